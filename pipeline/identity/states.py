"""Comparing Trainer states. Histories that are prefixes of one another are one log."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import polars as pl

from ..points import PointFrame, Series
from .curves import is_timing, kind_of
from .fingerprints import fingerprints, is_start_of
from .logs import RunLog
from .outlines import set_outlines

# What decides, from the first that both states have results in.
_TIERS: tuple[Callable[[Series], bool], ...] = (
    lambda one: one.split == "train",
    lambda one: one.split != "summary",
    lambda one: True,
)


class Comparison(NamedTuple):
    related: bool
    # For two that begin alike, the first step of training on which they differ.
    parted_at: int | None = None


def compare_states(one: RunLog, other: RunLog) -> Comparison:
    """Timings are left out, since a step that is done again with the same result takes another time."""
    tier = next((tier for tier in _TIERS if _has_results(one, tier) and _has_results(other, tier)), None)
    if tier is None and (_has_results(one, _TIERS[-1]) or _has_results(other, _TIERS[-1])):
        return Comparison(False)
    if not len(one.points) or not len(other.points):
        begin_alike = all(ours == theirs for ours, theirs in zip(one.notes, other.notes, strict=False))
        return Comparison(begin_alike and len(one.points) == len(other.points))
    if tier is not _TIERS[0] and one.outline.trains != other.outline.trains:
        # One that has not trained is the start of the other only if it is the shorter.
        untrained, trained = sorted((one, other), key=lambda log: log.outline.trains)
        if untrained.outline.last_step > trained.outline.last_step:
            return Comparison(False)
    if is_start_of(one.points, other.points, "step") or is_start_of(other.points, one.points, "step"):
        return Comparison(True)
    ours, theirs = (_deciding(log, tier) for log in (one, other))
    both = min(ours["step"].max(), theirs["step"].max())  # pyright: ignore[reportArgumentType]
    differing = [
        own.filter(pl.col("step") <= both, ~pl.col("mark").is_in(rest["mark"].implode()))["step"]
        for own, rest in ((ours, theirs), (theirs, ours))
    ]
    if not ours["mark"].is_in(theirs["mark"].implode()).any():
        return Comparison(False)
    if any(steps.is_empty() for steps in differing):
        return Comparison(True)
    return Comparison(False, min(pl.concat(differing)) if tier is _TIERS[0] else None)


def keep_times(old: RunLog, new: RunLog) -> None:
    """A state has times only from format 1, which took them from files that may be gone by now."""
    if old.is_state and old.outline.began is not None and len(new.points):
        times = old.points.rows.group_by("step").agg(pl.min("wall_time"))
        rows = new.points.rows.update(times, on="step", maintain_order="left")
        new.points = PointFrame(new.points.series, rows)
        set_outlines([new])


def saved_between(states: list[RunLog], first: int, stop: int) -> int | None:
    """The last step from `first` and before `stop` at which one of these states saved a checkpoint."""
    saves = {link.saved_step for state in states for link in state.links.values()}
    for interval in (state.params.get("state.save_steps") for state in states):
        if interval and interval.number and interval.number >= 1:
            # The checkpoint itself may have been rotated away before any load saw it.
            saves.add(int((stop - 1) // interval.number * interval.number))
    return max((step for step in saves if step is not None and first <= step < stop), default=None)


def note_fork(child: RunLog, compared: Mapping[RunLog, Comparison]) -> None:
    for parent, (_, parted_at) in compared.items():
        step = saved_between([child, parent], child.outline.first_step, parted_at) if parted_at else None
        if step is not None and step > (child.facts.fork_step or -1):
            child.parent, child.facts.fork_step = parent, step


def _has_results(log: RunLog, tier: Callable[[Series], bool]) -> bool:
    return any(tier(one) and kind_of(one.raw_key) == "result" for one in log.points.series)


def _deciding(log: RunLog, tier: Callable[[Series], bool] | None) -> pl.DataFrame:
    points = log.points
    if tier:
        points = points.filter(points.where(lambda one: tier(one) and not is_timing(one.raw_key)))
    return pl.DataFrame({"step": points.rows["step"], "mark": fingerprints(points, "step")})
