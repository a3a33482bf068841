"""Cutting an append-only file where a new process took it up, and went back to an earlier step."""

from typing import TYPE_CHECKING

import numpy as np

from ..points import PointFrame

if TYPE_CHECKING:
    import polars as pl

# Trackers may write a little out of order, and no job restarts as fast as this.
SECONDS_TO_RESTART = 1.0

# A file that goes back more often than this has steps out of order, as from parallel workers.
_MOST_REWINDS = 200
# The points that are looked at together, so that a long log is not copied whole.
_PIECE = 500_000


def launch_starts(points: PointFrame, one_per_step: bool = False, least_pause: float = 0) -> list[int]:
    """The entries at which the launches after the first begin.

    `one_per_step`: the writer never repeats a step. `least_pause`: seconds that a restart takes at least.
    """
    rows = points.rows
    if all(_goes_on(rows.slice(at, _PIECE + 1), one_per_step) for at in range(0, len(rows), _PIECE)):
        return []
    index, step, entry = (
        rows[name].to_numpy().astype(np.int64, copy=False) for name in ("series", "step", "entry")
    )
    if (np.diff(entry) < 0).any():
        order = np.argsort(entry, kind="stable")
        index, step, entry = index[order], step[order], entry[order]
    training = np.array([one.split == "train" for one in points.series])[index]
    # A validation folder's file has no training series to tell its launches apart.
    restarts_only = not training.any()
    judged = ~training if restarts_only and rows["wall_time"].null_count() == 0 else training
    starts = _starts(index, step, entry, judged, one_per_step, restarts_only)
    if starts and least_pause and not rows["wall_time"].null_count():
        time, at = rows["wall_time"].to_numpy(), rows["entry"].to_numpy()
        return [one for one in starts if time[at >= one].min() - time[at < one].max() >= least_pause * 1e6]
    return starts


def _goes_on(rows: "pl.DataFrame", one_per_step: bool) -> bool:
    """Whether each series lies in one place and never goes back, as in most logs."""
    index, step = rows["series"].to_numpy(), rows["step"].to_numpy()
    onward = step[1:] > step[:-1] if one_per_step else step[1:] >= step[:-1]
    return bool(((index[1:] > index[:-1]) | ((index[1:] == index[:-1]) & onward)).all())


def _starts(
    index: np.ndarray,
    step: np.ndarray,
    entry: np.ndarray,
    judged: np.ndarray,
    one_per_step: bool,
    restarts_only: bool,
) -> list[int]:
    """The points are in the order of their entries."""
    order = np.flatnonzero(judged)
    order = order[np.argsort(index[order].astype(np.int32), kind="stable")]
    series, steps, entries = index[order], step[order], entry[order]
    back = steps[1:] <= steps[:-1] if one_per_step else steps[1:] < steps[:-1]
    back &= (series[1:] == series[:-1]) & (entries[1:] > entries[:-1])
    if not back.any():
        return []

    length = np.bincount(series)
    leader = max(np.unique(series[1:][back]).tolist(), key=length.__getitem__)
    first_step = steps[np.searchsorted(series, leader)]
    rewinds = 1 + np.flatnonzero(back & (series[1:] == leader))
    if restarts_only or len(rewinds) > _MOST_REWINDS:
        rewinds = rewinds[steps[rewinds] == first_step]
    if len(rewinds) > _MOST_REWINDS:
        return []
    span = int(entry[-1]) + 1
    places, present = series * span + entries, np.flatnonzero(length)
    starts, is_counter = {}, False
    for rewind in rewinds.tolist():
        # Records that a launch writes before this series, such as an opening evaluation, belong to it.
        since, until = np.searchsorted(entry, [entries[rewind - 1] + 1, entries[rewind]])
        ahead = step[since:until] >= steps[rewind] if one_per_step else step[since:until] > steps[rewind]
        start = int(entry[since:until][ahead].max(initial=entries[rewind - 1])) + 1
        after = np.searchsorted(places, present * span + start)
        after = after[(after > 0) & (after < len(places))]
        after = np.unique(after[series[after - 1] == series[after]])
        going_on, weights = steps[after] > steps[after - 1], length[series[after]]
        # A series with a counter of its own, which starts again each epoch, must not cut the run up.
        if weights[going_on].sum() > weights[~going_on].sum() or (
            steps[rewind] <= first_step and going_on.sum() >= (~going_on).sum()
        ):
            is_counter = True
        else:
            starts[start] = len(after) > 1
    return [start for start, confirmed in starts.items() if confirmed or not is_counter]
