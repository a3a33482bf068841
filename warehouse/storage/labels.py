"""What users say about runs: tags and names. No load changes either."""

from collections.abc import Mapping

from ..errors import RunlakeError
from ..tables import FORGOTTEN, GIVEN_NAMES, RUN_ALIASES, RUNS, TAGS
from . import parquet
from .transaction import Transaction

# By run_id and tag. None takes the tag off.
TagChanges = Mapping[tuple[str, str], str | None]

_TRUTH = {**dict.fromkeys(("true", "yes", "1"), "true"), **dict.fromkeys(("false", "no", "0"), "false")}


def run_names(transaction: Transaction) -> dict[str, str]:
    return dict(zip(*parquet.to_columns(transaction.read(RUNS, columns=["run_id", "name"])), strict=True))


def run_aliases(transaction: Transaction) -> list[tuple[str, str, str]]:
    return list(zip(*parquet.to_columns(transaction.read(RUN_ALIASES)), strict=True))


def checked_tag(tag: str, value: str) -> tuple[str, str | None]:
    """The tag as it is stored. An empty value takes it off."""
    tag, value = tag.strip(), value.strip()
    if not tag or not tag.isprintable():
        raise RunlakeError(f"{tag!r} cannot be a tag's name. Use printable text, as in data=clean.")
    if value.encode(errors="replace").decode() != value:
        raise RunlakeError(f"The value of {tag} is not UTF-8 text. Type it again.")
    if tag.lower() == "excluded":
        if value and value.lower() not in _TRUTH:
            raise RunlakeError(f"excluded must be true or false, not {value}. Put the reason in another tag.")
        return "excluded", _TRUTH.get(value.lower())
    # Spreadsheets write TRUE.
    return tag, value.lower() if value.lower() in ("true", "false") else value or None


def stage_tags(transaction: Transaction, changes: TagChanges) -> dict[str, dict[str, dict[str, str | None]]]:
    """Returns what that changes: by run_id and tag, the value it goes `from` and `to`."""
    tags = {(row["run_id"], row["tag"]): row["tag_value"] for row in parquet.to_rows(transaction.read(TAGS))}
    changed: dict[str, dict[str, dict[str, str | None]]] = {}
    for (run_id, tag), value in changes.items():
        if (before := tags.get((run_id, tag))) != value:
            changed.setdefault(run_id, {})[tag] = {"from": before, "to": value}
    if changed:
        rows = sorted((*key, value) for key, value in {**tags, **changes}.items() if value is not None)
        transaction.replace(TAGS, parquet.from_tuples(TAGS, rows))
    return changed


def claim_name(transaction: Transaction, run_id: str, name: str) -> bool:
    """Refuses a name that the run cannot have, and stages it as a user's. False if the run has it already."""
    if not name or name != name.strip() or not name.isprintable():
        raise RunlakeError(f"{name!r} cannot be a name. Use printable text with no space at either end.")
    runs = parquet.to_rows(transaction.read(RUNS))
    if holder := next((run for run in runs if name in (run["name"], run["run_id"])), None):
        if holder["run_id"] != run_id:
            raise RunlakeError(f"{name} already names the run at {holder['path']}. Choose another name.")
        if holder["name"] == name:
            return False
    if name in transaction.read(FORGOTTEN, columns=["run_name"])[0].to_pylist():
        raise RunlakeError(f"{name} is kept for a forgotten run, in case it comes back. Choose another name.")
    if any(owner != run_id and name in former for owner, *former in run_aliases(transaction)):
        raise RunlakeError(f"{name} still leads to the run that it was merged into. Choose another name.")
    given = {name, *transaction.read(GIVEN_NAMES)[0].to_pylist()}
    transaction.replace(GIVEN_NAMES, parquet.from_tuples(GIVEN_NAMES, zip(sorted(given))))
    return True
