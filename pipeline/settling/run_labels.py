"""What becomes of names and tags when runs appear, merge and part."""

import json
from collections.abc import Mapping, Sequence

from ...warehouse.storage.parquet import Row
from ..bookkeeping.ledger import Ledger
from .run_names import free_name, give_names


def label_runs(ledger: Ledger, new: Sequence[Row], heirs: Mapping[str, str]) -> None:
    """Names the `new` rows of `runs`. `heirs` gives, for each run that is no more, the one with its logs."""
    former = {row["former_run_id"] for row in ledger.merged} - {row["run_id"] for row in ledger.merged}
    merged_at = {row["former_run_id"]: position for position, row in enumerate(ledger.merged)}
    # Latest first, since a name may have given way more than once.
    for row in sorted(
        (row for row in new if row["run_id"] in former), key=lambda row: -merged_at[row["run_id"]]
    ):
        _part(ledger, row)
    for run_id in sorted(heirs, key=lambda run_id: _seniority(ledger, run_id)):
        _merge(ledger, run_id, heirs[run_id])
    ledger.logs.open(row["former_run_id"] for row in ledger.merged)
    for row in ledger.merged:
        log = ledger.logs.get(row["former_run_id"])
        row["run_id"] = log.run_id if log else heirs.get(row["run_id"], row["run_id"])
    if unnamed := [row for row in new if row["run_id"] not in former]:
        give_names(unnamed, _names_in_use(ledger, {row["run_id"] for row in unnamed}))


def _names_in_use(ledger: Ledger, unnamed: set[str]) -> dict[str, str | None]:
    """Each with its run's path."""
    used: dict[str, str | None] = {row["former_name"]: None for row in ledger.merged}
    logs_of = ledger.logs_of(ledger.forgotten)
    used |= {row["run_name"]: logs_of[run_id][-1].run_path for run_id, row in ledger.forgotten.items()}
    names, paths = ledger.runs.column("name"), ledger.runs.column("path")
    return used | {name: paths[run_id] for run_id, name in names.items() if run_id not in unnamed}


def _seniority(ledger: Ledger, run_id: str) -> tuple:
    row = ledger.runs.get(run_id) or ledger.forgotten[run_id]
    return row["first_seen_at"], row.get("name", ""), run_id


def _merge(ledger: Ledger, run_id: str, heir_id: str) -> None:
    if ledger.forgotten.pop(run_id, None):
        return
    row, tags = ledger.runs.pop(run_id), ledger.tags.pop(run_id, {})
    lent = {tag: value for tag, value in tags.items() if tag not in ledger.tags[heir_id]}
    ledger.tags[heir_id] |= lent
    ledger.merged.append(_alias(row, heir_id, tags, lent))
    heir = ledger.runs.get(heir_id)
    if heir and _has_better_name(ledger, row, heir):
        ledger.merged.append(_alias(heir, heir_id, {}, {}))
        heir["name"] = row["name"]


def _has_better_name(ledger: Ledger, row: Row, heir: Row) -> bool:
    """A user's name wins. Of runs first seen together, so does the directory's plain one."""
    if heir["name"] in ledger.given_names or row["name"] in ledger.given_names:
        return heir["name"] not in ledger.given_names
    if row["first_seen_at"] != heir["first_seen_at"]:
        return False
    if heir["name"].startswith(f"{row['name']}~"):
        return True
    own, heirs = ledger.logs.get(row["run_id"]), ledger.logs[heir["run_id"]]
    is_directory = row["path"] == heir["path"] and not (own and own.tracker_id)
    return (
        is_directory
        and heirs.tracker_id is not None
        and heirs.run_path != heir["path"]
        and all(alias["former_run_id"] != heir["run_id"] for alias in ledger.merged)
    )


def _alias(row: Row, heir_id: str, tags: dict[str, str], lent: dict[str, str]) -> Row:
    return {
        "run_id": heir_id,
        "former_run_id": row["run_id"],
        "former_name": row["name"],
        "first_seen_at": row["first_seen_at"],
        "tags": json.dumps(tags),
        "lent_tags": json.dumps(lent),
    }


def _part(ledger: Ledger, row: Row) -> None:
    """Gives a run that has come out of another what it had before."""
    alias = _take_alias(ledger, row["run_id"])
    assert alias is not None
    holder_id, name = alias["run_id"], alias["former_name"]
    for tag, value in json.loads(alias["lent_tags"]).items():
        if ledger.tags[holder_id].get(tag) == value:
            del ledger.tags[holder_id][tag]
    ledger.tags[row["run_id"]] = json.loads(alias["tags"])
    holder = ledger.runs.get(holder_id)
    if holder and holder["name"] == name and (own := _take_alias(ledger, holder_id)):
        holder["name"] = own["former_name"]
    used = {name for run_id, name in ledger.runs.column("name").items() if run_id != row["run_id"]}
    row |= {"name": free_name(name, used), "first_seen_at": alias["first_seen_at"]}


def _take_alias(ledger: Ledger, run_id: str) -> Row | None:
    """Removes the latest row about a former run."""
    alias = next((row for row in reversed(ledger.merged) if row["former_run_id"] == run_id), None)
    if alias:
        ledger.merged.remove(alias)
    return alias
