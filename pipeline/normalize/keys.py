"""Names for a batch's series. The rules run once for each distinct series, never for a point."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from ..identity.runs import Run
from ..names.rules import UserRules, better_directions, metric_names
from ..pieces import GroupedRows
from ..points import Series

CURVE = ("metric", "run", "split", "dataset")

_SCHEMA = {
    "run": pl.UInt32,
    **dict.fromkeys(("run_id", "log_id", *Series._fields, "metric", "better"), pl.String),
}


def named_keys(runs: Sequence[Run], points: pl.DataFrame, rules: UserRules) -> pl.DataFrame:
    """One row for each `key`, that is each series of each log, with its name and the number of its curve.

    Curves are numbered in the order in which `metrics` stores them.
    """
    steps_of = _StandingSteps(points)
    rows: list[tuple[object, ...]] = []
    for number, run in enumerate(runs):
        own = [(log.log_id, one) for log in run.logs for one in log.points.series]
        names = _names(run, len(rows), [one for _, one in own], rules, steps_of)
        rows += [(number, run.run_id, log_id, *one, *names[one]) for log_id, one in own]
    keys = pl.DataFrame(dict(zip(_SCHEMA, zip(*rows, strict=True), strict=False)), _SCHEMA)
    return keys.with_columns(curve=pl.struct(CURVE).rank("dense").cast(pl.UInt32) - 1)


def _names(
    run: Run, first_key: int, keys: list[Series], rules: UserRules, steps_of: "_StandingSteps"
) -> dict[Series, tuple[str, str | None]]:
    """The metric and the better direction of each series of a run."""
    series = tuple(dict.fromkeys(keys))

    def steps(index: int) -> set[int]:
        return {
            step for key, one in enumerate(keys, first_key) if one == series[index] for step in steps_of[key]
        }

    def overlap(one: int, other: int) -> bool:
        return not steps(one).isdisjoint(steps(other))

    names = metric_names(series, run.trainer, rules, overlap)
    return _with_directions(series, names, run.trainer, rules)


@lru_cache(maxsize=4096)
def _with_directions(
    series: tuple[Series, ...], names: tuple[str, ...], trainer: str | None, rules: UserRules
) -> dict[Series, tuple[str, str | None]]:
    directions = better_directions(series, names, trainer, rules)
    return dict(zip(series, zip(names, directions, strict=True), strict=True))


class _StandingSteps:
    """By key. They are needed only where two keys want one name."""

    def __init__(self, points: pl.DataFrame) -> None:
        self._points = points

    def __getitem__(self, key: int) -> list[int]:
        steps, starts = self._by_key
        return steps[starts[key] : starts[key + 1]].tolist() if key + 1 < len(starts) else []

    @cached_property
    def _by_key(self) -> tuple[np.ndarray, list[int]]:
        key, step, stands = self._points["key"], self._points["step"], self._points["reason"].is_null()
        order = (rows.filter(stands.gather(rows)) for rows in GroupedRows(key).pieces())
        steps = np.concatenate([step.gather(rows).to_numpy() for rows in order])
        return steps, [0, *np.bincount(key.filter(stands).to_numpy()).cumsum().tolist()]
