"""The steps of a Trainer's history, also of one that a callback or a script has added to."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ...points import DEFAULT_DATASET, PointFrame, Series
from ..cells import Cells, Ints
from ..records import LayoutOf, PackedRecords, as_number
from ..tracker_facts import LOGGED_STEP, is_whole, steps_warning


class History(NamedTuple):
    points: PointFrame
    # No training followed its last closing figure.
    is_closed: bool
    # The highest of any entry, if there is a point.
    last_step: int | None
    warning: str | None = None
    is_renumbered: bool = False


class Entries:
    """A history's entries, which are added a slice at a time."""

    def __init__(self) -> None:
        self.packed = PackedRecords()
        # As logged, since packing makes floats of them.
        self.steps: list[Any] = []

    def add(self, entries: Sequence[dict[str, Any]]) -> None:
        self.packed.add(entries)
        self.steps += map(dict.get, entries, repeat("step"))


def on_steps(entries: Entries, layout_of: LayoutOf, source_format: str) -> History:
    decoded = entries.packed.decode(layout_of, source_format)
    cells, warning, is_renumbered = decoded.cells, None, False
    if (np.abs(decoded.step) < 2**53).all() and not (decoded.step % 1).any():
        entries.steps.clear()
        of_entry = decoded.step.astype(np.int64)
        frame, last = cells.frame_by_record(of_entry, decoded.axes), int(of_entry.max(initial=0))
    else:
        logged = list(map(_number, entries.steps))
        if is_renumbered := not all(one is None or is_whole(one) for one in logged):
            cells, logged = _with_logged_steps(cells, logged, source_format), _numbered(logged)
            warning = steps_warning("its log_history")
        step = _of_values(cells, logged)
        last = int(max([step.max(initial=0), *filter(None, logged)]))
        stepless = [at for at in np.unique(cells.entry[cells.is_point]).tolist() if logged[at] is None]
        if stepless and any(one is not None for one in logged):
            warning = warning or (
                f"has entries without a step: {len(stepless):,} in all, the first number {stepless[0] + 1}. "
                "They were placed after the entry before them; give them a `step` to place them otherwise."
            )
        frame = cells.frame(step, decoded.axes)
    is_closed = (closing := cells.last_entry("summary")) >= 0 and closing > cells.last_entry("train")
    return History(frame, is_closed, last if cells.is_point.any() else None, warning, is_renumbered)


def _number(step: Any) -> float | None:
    """A whole number stays one, since a float cannot tell it from its neighbours above 2^53."""
    number = step if type(step) is int and abs(step) < 2**63 else as_number(step)
    return number if number is not None and math.isfinite(number) else None


def _numbered(logged: list[float | None]) -> list[float | None]:
    numbers: dict[float, int] = {}
    return [None if one is None else numbers.setdefault(one, len(numbers)) for one in logged]


def _with_logged_steps(cells: Cells, logged: list[float | None], source_format: str) -> Cells:
    first = {one: at for at, one in reversed(list(enumerate(logged))) if one is not None}
    entry = np.sort(list(first.values()))
    values = np.array([logged[at] for at in entry.tolist()], np.float64)
    series = Series("train", DEFAULT_DATASET, LOGGED_STEP, source_format)
    return cells.followed_by(Cells([series], np.zeros_like(entry), entry, values))


def _of_values(cells: Cells, logged: list[float | None]) -> Ints:
    """A point without a step takes the last one logged, or the next that its series has not been given."""
    reached, of_entry = 0, []
    for one in logged:
        reached = reached if one is None else int(one)
        of_entry.append(reached)
    of_record = np.array(of_entry, np.int64)
    step = of_record[cells.entry]
    stepless = np.array([one is None for one in logged], bool)[cells.entry]
    given: dict[int, int] = {}
    for at in np.flatnonzero(stepless & cells.is_point).tolist():
        feed = int(cells.feeds[at])
        step[at] = given[feed] = min(max(int(step[at]), given.get(feed, -1) + 1), 2**63 - 1)
        of_record[cells.entry[at]] = step[at]
    # An annotation lies with the points of its entry.
    return np.where(cells.is_point, step, of_record[cells.entry])
