"""Logs of several formats in one output directory: whether they are one run, and what each adds."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .chains import is_timing
from .naming import trainer_of, wanted_names
from .points import OUTRANKED, REWOUND, Floats, Ints, Mask, Points
from .readers.registry import rank_of
from .readers.results import FORMAT as RESULTS
from .readers.trainer_state import FORMAT as TRAINER_STATE
from .run import Run

Quantity = tuple[str, str, str]

# Five significant digits, the fewest that the CSV writers keep; float32 is far finer.
_RELATIVE_PRECISION = 6e-5
_STEPS_TO_TRUST = 3


class Agreement(NamedTuple):
    """How far two logs agree on the steps that both have."""

    complete: bool
    # Steps before the first on which they differ.
    steps: int


def curves_of(points: Points, which: Mask | None = None) -> dict[Quantity, Ints]:
    """Positions of points by split, dataset and built-in name, each in the order logged."""
    names = wanted_names(points.series, trainer_of(points.series, None))
    quantities = [(one.split, one.dataset, name) for one, name in zip(points.series, names, strict=True)]
    number = {quantity: index for index, quantity in enumerate(dict.fromkeys(quantities))}
    positions = np.arange(len(points)) if which is None else np.flatnonzero(which)
    owner = points.per_point([number[quantity] for quantity in quantities], np.int64)[positions]
    ends = np.cumsum(np.bincount(owner, minlength=len(number)))
    parts = np.split(positions[np.argsort(owner, kind="stable")], ends[:-1])
    return {quantity: part for quantity, part in zip(number, parts, strict=False) if len(part)}


def close(one: Floats, other: Floats) -> Mask:
    """Equal to the precision of the coarser side. NaN equals null."""
    with np.errstate(invalid="ignore", over="ignore"):
        tolerance = np.maximum(max(_rounding(one), _rounding(other)), _RELATIVE_PRECISION * np.abs(one))
        return (
            (np.abs(one - other) <= tolerance) & np.isfinite(one)
            | (one == other)
            | (np.isnan(one) & np.isnan(other))
        )


def _rounding(values: Floats) -> float:
    finite = values[np.isfinite(values)][:1000]
    for decimals in range(3, 9):
        if (np.round(finite, decimals) == finite).all():
            return 0.51 * 10.0**-decimals
    return 0.0


def _pairs(steps: Ints, other_steps: Ints) -> tuple[Ints, Ints]:
    """For each of `steps` that the other has too: its position, and that of the other's last point there."""
    order = np.argsort(other_steps, kind="stable")
    at = order[np.maximum(np.searchsorted(other_steps[order], steps, "right") - 1, 0)]
    found = np.flatnonzero(other_steps[at] == steps)
    return found, at[found]


def agreement(stored: Points, incoming: Points, shift: int = 0) -> Agreement | None:
    """None if they share no point. Where a step was logged twice, one value in common is enough."""
    theirs, their_steps, our_steps = curves_of(stored), stored.step, incoming.step + shift
    shared, differing = [], []
    for quantity, ours in curves_of(incoming).items():
        if quantity not in theirs or is_timing(quantity[2]):
            continue
        other = theirs[quantity]
        here, there = _pairs(our_steps[ours], their_steps[other])
        back, forth = _pairs(their_steps[other], our_steps[ours])
        good = np.union1d(
            our_steps[ours[here]][close(incoming.value[ours[here]], stored.value[other[there]])],
            their_steps[other[back]][close(stored.value[other[back]], incoming.value[ours[forth]])],
        )
        shared.append(our_steps[ours[here]])
        differing.append(np.setdiff1d(shared[-1], good))
    steps = np.unique(np.concatenate(shared)) if shared else np.zeros(0, np.int64)
    if not len(steps):
        return None
    bad = np.concatenate(differing)
    return Agreement(not len(bad), int((steps < bad.min()).sum()) if len(bad) else len(steps))


def _other_formats(run: Run, incoming: Points) -> Points:
    own = {series.source_format for series in incoming.series}
    return run.points.select(
        run.points.per_point([series.source_format not in own for series in run.points.series])
    )


def best_agreeing(runs: Iterable[Run], incoming: Points) -> Run | None:
    """Agreement that ends is enough: the job may have died there, and resumed from an earlier checkpoint."""
    best, chosen = Agreement(False, _STEPS_TO_TRUST - 1), None
    for run in runs:
        found = agreement(_other_formats(run, incoming), incoming)
        if found and found >= best and (found.complete or found.steps >= _STEPS_TO_TRUST):
            best, chosen = found, run
    return chosen


def agrees_when_shifted(stored: Points, incoming: Points) -> bool:
    """Whether both hold the same curves on different steps, as when one counts epochs from 0 and one from 1."""
    if any(
        (found := agreement(stored, incoming, shift)) and found.complete and found.steps > 1
        for shift in (-1, 1)
    ):
        return True
    theirs = curves_of(stored)
    pairs = [
        (incoming.value[ours], stored.value[theirs[quantity]])
        for quantity, ours in curves_of(incoming).items()
        if quantity in theirs and not is_timing(quantity[2]) and min(len(ours), len(theirs[quantity])) > 1
    ]
    return any(np.ptp(one) > 0 for one, _ in pairs) and all(
        close(one[: len(other)], other[: len(one)]).all() for one, other in pairs
    )


def covers(runs: Iterable[Run], incoming: Points) -> bool:
    """Whether every point is in one of the runs already, in whatever format."""
    missing, steps = np.ones(len(incoming), bool), incoming.step
    ours = curves_of(incoming)
    for run in runs:
        missing &= ~np.isin(incoming.hashes(), run.points.hashes())
        theirs, their_steps = curves_of(run.points), run.points.step
        for quantity in ours.keys() & theirs.keys():
            here, there = _pairs(steps[ours[quantity]], their_steps[theirs[quantity]])
            here, there = ours[quantity][here], theirs[quantity][there]
            missing[here[close(incoming.value[here], run.points.value[there])]] = False
    return not missing.any()


def reconcile_formats(points: Points) -> Points:
    """A lower source keeps only its times, its steps after the better one's last, and series that that lacks."""
    ranks = [
        rank_of(TRAINER_STATE if one.source_format == RESULTS else one.source_format) for one in points.series
    ]
    if len(set(ranks)) < 2:
        return points
    rank, step, wall_time = points.per_point(ranks, np.int64), points.step, points.wall_time
    reason, keep = points.reason.copy(), np.ones(len(points), bool)
    times = points.records.wall_time.copy()
    for positions in curves_of(points).values():
        for lower_rank in np.unique(rank[positions])[1:]:
            better = positions[(rank[positions] < lower_rank) & keep[positions] & (reason[positions] == 0)]
            lower = positions[rank[positions] == lower_rank]
            if not len(better):
                continue
            overlapping = lower[(step[lower] <= step[better].max()) & (reason[lower] == 0)]
            here, there = _pairs(step[overlapping], step[better])
            reason[overlapping] = OUTRANKED
            reason[overlapping[here]] = REWOUND
            # A step that the better source logged twice must not come back as a third point.
            repeats = positions[(rank[positions] < lower_rank) & keep[positions]]
            for twins in (repeats[::-1], better):
                here, there = _pairs(step[overlapping], step[twins])
                same = close(points.value[overlapping[here]], points.value[twins[there]])
                copies, originals = overlapping[here][same], twins[there][same]
                keep[copies] = False
                untimed = np.isnan(wall_time[originals]) & ~np.isnan(wall_time[copies])
                times[points.record_index[originals[untimed]]] = wall_time[copies[untimed]]
    return replace(points, reason=reason, records=points.records._replace(wall_time=times)).select(keep)
