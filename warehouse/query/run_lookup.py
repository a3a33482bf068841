"""Finding the runs that a user named."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from ..errors import RunlakeError
from ..wording import listed, nearest

# A row of run_aliases.
Alias = tuple[str, str, str]


def match_runs(
    patterns: Iterable[str], names: Mapping[str, str], aliases: Sequence[Alias] = (), what: str = "run"
) -> list[str]:
    """Ids for names, globs or id prefixes, in the order given. `names` maps each run_id to its name."""
    found: dict[str, None] = {}
    by_name = {name: run_id for run_id, name in sorted(names.items(), key=lambda pair: pair[1])}
    by_former_name = {name: run_id for run_id, _, name in aliases}
    by_id = {former: run_id for run_id, former, _ in aliases} | {run_id: run_id for run_id in names}
    for pattern in patterns:
        if run_id := by_name.get(pattern) or by_former_name.get(pattern) or by_id.get(pattern):
            matches = [run_id]
        elif is_glob(pattern):
            matches = _by_glob(pattern, by_name) or _by_glob(pattern, by_former_name)
        else:
            matches = list(dict.fromkeys(by_id[one] for one in by_id if pattern and one.startswith(pattern)))
            if len(matches) > 1:
                some = ", ".join(f"{run_id} ({names[run_id]})" for run_id in matches[:5])
                raise RunlakeError(f"More than one id starts with {pattern}: {some}. Give more of it.")
        if not matches:
            near = [name for name in by_name if pattern.lower() in name.lower()] or nearest(pattern, by_name)
            hint = (
                f"Did you mean {', '.join(near[:3])}?"
                if near
                else "Give a name, a glob or the start of an id."
            )
            raise RunlakeError(f"No {what} matches {pattern}. {hint}")
        found.update(dict.fromkeys(matches))
    return list(found)


def match_one_run(pattern: str, names: Mapping[str, str], aliases: Sequence[Alias]) -> str:
    run_id, *others = matches = match_runs([pattern], names, aliases)
    if others:
        raise RunlakeError(f"{pattern} matches {listed([names[match] for match in matches])}. Name one run.")
    return run_id


def is_glob(pattern: str) -> bool:
    return bool(set(pattern) & set("*?["))


def _by_glob(pattern: str, by_name: Mapping[str, str]) -> list[str]:
    return [run_id for name, run_id in by_name.items() if fnmatchcase(name, pattern)]
