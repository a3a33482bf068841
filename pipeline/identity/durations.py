"""How long a launch took, counting no second that another launch or run has counted."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from .launches import CLOCK_SLACK
from .logs import RESULTS, RunLog

_RUNTIME = "train_runtime"


class Duration(NamedTuple):
    began: float | None = None
    ended: float | None = None
    seconds: float | None = None


def duration_of(number: int, logs: Sequence[RunLog], earlier: Sequence[Duration]) -> Duration:
    """`logs` are all that may tell of this launch, best first."""
    own = [log for log in logs if log.launch == log.through == number and log.format != RESULTS]
    free_from = max((one.ended or 0 for one in earlier), default=0)
    timed = [log for log in own if log.outline.began is not None]
    began = min((_began(log, free_from) for log in timed), default=None)
    ended = max((log.outline.ended or 0 for log in timed), default=None)
    by_times = ended - began if began and ended else None
    closed = (log for log in logs if log.through == number and log.outline.closed_at is not None)
    stated = next((one for log in closed if 0 < (one := log.outline.runtime or 0) < math.inf), None)
    if stated and free_from and ended and stated > ended - free_from + CLOCK_SLACK:
        stated = None  # it cannot have run that long, so its figure counts the earlier launches too
    if not stated and by_times:
        return Duration(began, ended, by_times)

    state = next((log for log in logs if log.is_state and log.launch <= number <= log.through), None)
    *carried, latest = _runtimes_in(state) if state else [None]
    seconds = stated or (latest if state and state.through == number else None)
    seconds = seconds or max(filter(None, (_by_own_clock(log, number) for log in own)), default=None)
    if state and state.launch == number and (number == state.through or not seconds):
        seconds = sum(filter(None, [seconds, *carried])) or None
    return Duration(began, ended, seconds or by_times)


def elapsed_by_step(log: RunLog) -> pl.DataFrame:
    """Steps, and the `seconds` that a log with no times of day had counted by then, in the order logged."""
    points = log.points
    if log.outline.has_elapsed:
        rows = points.rows.select("step", "entry", seconds="elapsed_seconds")
    else:
        own = points.where(lambda one: one.raw_key == _RUNTIME and one.split == "train")
        rows = points.rows.filter(own).select("step", "entry", seconds="value")
    return rows.filter(pl.col("seconds").is_finite()).unique("entry").sort("entry")


def has_own_clock(log: RunLog) -> bool:
    return log.outline.has_elapsed or any(
        one.raw_key == _RUNTIME and one.split == "train" for one in log.points.series
    )


def _began(log: RunLog, free_from: float) -> float:
    """A tracker's run that was resumed still states when its first launch began."""
    first, stated = log.outline.began or 0, log.facts.started_at
    return stated if stated and free_from <= stated < first else first


def _runtimes_in(state: RunLog) -> list[float | None]:
    """Those of the launches that a state holds. The last is the latest launch's, or None if it gave none."""
    outline, points = state.outline, state.points
    if outline.runtimes <= (outline.closed_at is not None) and not has_own_clock(state):
        return [None]
    stated = points.where(lambda one: one.raw_key == _RUNTIME and one.split in ("train", "summary"))
    seconds = pl.col("value")
    rows = (
        points.rows.filter(
            stated, seconds.is_finite(), seconds >= 0, pl.col("step") > (state.facts.fork_step or -1)
        )
        .sort("entry")
        .select("step", seconds, closes=points.in_split("summary"))
        .filter(seconds.ne_missing(seconds.shift()) | ~pl.col("closes").shift(fill_value=False))
    )
    ends = rows.filter(pl.col("closes") | (seconds.shift(-1) < seconds).fill_null(True))
    went_on = ends.is_empty() or (ends["closes"][-1] and outline.closed_at is None)
    return [*ends["value"], *[None] * went_on]


def _by_own_clock(log: RunLog, number: int) -> float | None:
    """A later launch's clock may start again, or go on from its checkpoint's."""
    if log.is_state or not has_own_clock(log):
        return None
    seconds = elapsed_by_step(log)["seconds"].to_numpy()
    if not len(seconds):
        return None
    gaps = np.diff(seconds)
    gaps = np.where(gaps < 0, seconds[1:], gaps)
    is_first = number == 1 and log.outline.from_start
    opening = seconds[0] if is_first else min(seconds[0], gaps.max(initial=0))
    return float(opening + gaps.sum())
