"""All of a report but its curves: what the server would answer about runs, findings and comparisons."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...warehouse.query.session import Session
from ...warehouse.wording import counted, listed
from ..page import as_json
from ..queries import screens
from ..queries.run_table import (
    GROUP_COLUMNS,
    differing_names,
    read_columns,
    run_table,
    shareable_params,
)
from .curves import packed

# The column for the groups of --group-by.
CHOSEN_GROUP = "chosen_group"
_LONGEST_VALUE = 300
_MOST_COMPARED = 4
_PARAMS_BYTES = 1_500_000
_FINDINGS_BYTES = 1_000_000
_PATHS = ("file_path", "checkpoint_path")


def overview(
    session: Session,
    run_ids: Sequence[str],
    members: Mapping[str, Sequence[str]],
    group_by: Sequence[str],
    keys: Sequence[str],
    thresholds: Mapping[str, float] | None,
    omissions: list[str],
) -> dict[str, Any]:
    """`members` are the groups that have bands, and `keys` the curves, the most wanted first."""
    table = run_table(session, run_ids)
    ids = table["facts"]["run_id"]
    settings = differing_names(session, ids)
    params = _params(session, ids, settings, omissions)
    columns = read_columns(session, GROUP_COLUMNS, ids)
    if group_by:
        columns[CHOSEN_GROUP] = {run_id: name for name, own in members.items() for run_id in own}
    directed = {entry["key"] for entry in table["keys"] if entry["better"]}
    compared = [key for key in keys if key in directed][:_MOST_COMPARED]
    makeup = screens.makeup_of_runs(session, ids)
    for row in (row for parts in makeup.values() for rows in parts.values() for row in rows):
        for path in _PATHS:
            row.pop(path, None)
    return {
        "table": table | {"params": [*params, *([CHOSEN_GROUP] if group_by else [])]},
        "columns": params | {name: list(map(column.get, ids)) for name, column in columns.items()},
        "settings": [name for name in settings if name in params],
        "health": _health(session, ids, thresholds, omissions),
        "makeup": makeup,
        "groups": members,
        "comparisons": {
            key: screens.comparison(session, run_ids, key, "tail_mean", group_by) for key in compared
        },
    }


def _params(
    session: Session, ids: Sequence[str], settings: Sequence[str], omissions: list[str]
) -> dict[str, list[Any]]:
    """A value for each run, of as many params as there is room for. Those that differ come first."""
    names = shareable_params(session)
    columns = read_columns(session, names, ids)
    kept, dropped, room = {}, [], _PARAMS_BYTES
    for name in dict.fromkeys([*(name for name in settings if name in columns), *names]):
        if columns[name]:
            values = list(map(columns[name].get, ids))
            size = len(packed(as_json(values)))
            if size > room or any(isinstance(value, str) and len(value) > _LONGEST_VALUE for value in values):
                dropped.append(name)
            else:
                kept[name], room = values, room - size
    if dropped:
        omissions.append(
            f"Left out, as too long or too many: {counted(len(dropped), 'param')} ({listed(dropped)}). "
            "`runlake show RUN --all` has them."
        )
    return {name: kept[name] for name in names if name in kept}


def _health(
    session: Session, ids: Sequence[str], thresholds: Mapping[str, float] | None, omissions: list[str]
) -> dict[str, Any]:
    health = screens.health(session, ids, thresholds)
    if len(packed(as_json(health))) <= _FINDINGS_BYTES:
        return health
    # Every finding stays, or a filter on them would be wrong.
    for finding in health["findings"]:
        if finding["severity"] != "critical":
            finding |= {"evidence": "", "advice": ""}
    omissions.append("Left out: the evidence of findings that are not critical. `runlake doctor` has it.")
    return health
