"""The tables that a run logged to Trackio, such as TRL's completions."""

import math
from collections.abc import Container, Iterator
from functools import cache
from typing import Any, NamedTuple

from ...sources.files import SourceFile
from ..tracker_facts import MEDIA_TYPE
from .calls import TABLE, Call, TrackioRun
from .logs import placed_calls
from .reader import store_in


class Table(NamedTuple):
    tracker_id: str
    # In seconds since 1970. Tables that were flushed together share it.
    time: float
    # The step that the run's metrics have there. None if each row has a `step` of its own.
    step: int | None
    rows: list[dict[str, Any]]


def tables_in(file: SourceFile, known: Container[tuple[str, float]]) -> Iterator[Table]:
    """Those of a database, or of the inbox folder that this file is the first of. Raises BadFile.

    The `known` ones, each a tracker's id and a time, are left out. Damage is left to the reader to report.
    """
    if (store := store_in(file)) is None:
        return

    def time_of(call: Call) -> float:
        return file.modified if math.isnan(call.time) else call.time

    def is_new(run: TrackioRun, call: Call) -> bool:
        return (run.tracker_id, time_of(call)) not in known

    @cache
    def steps() -> dict[tuple[str, str], int]:
        return {(run.tracker_id, call.key): call.step for run in store for call in placed_calls(run)}

    for run, call, logged in store.calls_with_tables(is_new):
        for rows in filter(None, map(_rows_of, logged.values())):
            has_steps = all(row.get("step") is not None for row in rows)
            step = None if has_steps else steps().get((run.tracker_id, call.key))
            yield Table(run.tracker_id, time_of(call), step, rows)


def _rows_of(value: Any) -> list[dict[str, Any]]:
    """A table is `{"_type": "trackio.table", "_value": [{column: cell}, ...]}`."""
    rows = value.get("_value") if isinstance(value, dict) and value.get(MEDIA_TYPE) == TABLE else None
    return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []
