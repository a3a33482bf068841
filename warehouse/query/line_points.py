"""The points of one panel's lines. Each function is one query, however many lines there are."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from .definitions import quote_text
from .run_filter import id_list

if TYPE_CHECKING:
    from .session import Session

Spread = Literal["std", "ci"]

# More than a picture has room for, so thinning does not show.
_BUCKETS = 1000
_MOST_PAIRS = 5000
_BAND_POINTS = 300
_MOST_MARKS = 200


class Path(NamedTuple):
    x: list[float]
    y: list[float]


class Band(NamedTuple):
    x: list[float]
    low: list[float]
    high: list[float]


class Mean(NamedTuple):
    variant: str | None
    path: Path
    band: Band | None
    # The fewest and the most runs behind a point.
    sizes: tuple[int, int]

    @property
    def ends_without_spread(self) -> bool:
        """But for the rounding of the 32-bit floats that trainers log."""
        return self.band is not None and math.isclose(self.band.low[-1], self.band.high[-1], rel_tol=3e-6)


class Mark(NamedTuple):
    step: int
    x: float | None


class Curve(NamedTuple):
    key: str
    # One of the five axes or, where `is_paired`, another key.
    axis: str
    is_paired: bool
    smoothing: int

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys([self.key, self.axis] if self.is_paired else [self.key]))

    def query(self, run_ids: Collection[str]) -> str:
        """SQL for run_id, key, step, x, value and is_interpolated."""
        others = f"{quote_text(self.axis)}, {self.smoothing:d}, {id_list(run_ids)}"
        points = (
            f"from _paired_points({quote_text(self.key)}, {others})"
            if self.is_paired
            else "select run_id, key, step, x, smoothed as value, false as is_interpolated "
            f"from _curve_points([{quote_text(self.key)}], {others})"
        )
        return f"from ({points}) where isfinite(x) and isfinite(value)"


def placed_runs(session: "Session", curve: Curve, run_ids: Collection[str]) -> dict[str, bool]:
    """The runs that have a point to draw, and whether any of theirs is interpolated."""
    points = curve._replace(smoothing=1).query(run_ids)
    return dict(session.rows(f"select run_id, bool_or(is_interpolated) from ({points}) group by run_id").rows)


def run_paths(session: "Session", curve: Curve, run_ids: Collection[str]) -> dict[str, Path]:
    if not run_ids:
        return {}
    # Keeping each stretch's extremes would hollow out a cloud of pairs.
    kept = f"_evenly_thinned('drawn', {_MOST_PAIRS})" if curve.is_paired else f"_thinned('drawn', {_BUCKETS})"
    rows = session.rows(
        f"with drawn as ({curve.query(run_ids)}) "
        "select run_id, list(x order by step), list(value order by step) "
        f"from {kept} group by run_id"
    ).rows
    return {run_id: Path(x, y) for run_id, x, y in rows}


def group_means(
    session: "Session", curve: Curve, groups: Mapping[int, Sequence[str]], spread: Spread
) -> dict[int, list[Mean]]:
    """Each group's mean and band, once for each variant of the metric among its runs."""
    line_of = {run_id: str(line) for line, run_ids in groups.items() for run_id in run_ids}
    if not line_of:
        return {}
    half = "std" if spread == "std" else "margin"
    edges = ", ".join(
        f"list({edge} order by place) filter (isfinite({half}))"
        for edge in ("x", f"mean - {half}", f"mean + {half}")
    )
    rows = session.rows(
        f"with members as (select unnest({id_list(line_of)}) as run_id, "
        f"unnest({id_list(line_of.values())})::integer as line), "
        f"drawn as (from ({curve.query(line_of)}) join members using (run_id)) "
        f"select line, variant, min(n), max(n), list(x order by place), list(mean order by place), {edges} "
        f"from _line_bands('drawn', $keys, {curve.is_paired}, {_BAND_POINTS}) "
        "where isfinite(mean) and isfinite(x) group by line, variant order by line, variant",
        {"keys": curve.keys},
    ).rows
    means = defaultdict(list)
    for line, variant, fewest, most, x, y, *band in rows:
        means[line].append(Mean(variant, Path(x, y), Band(*band) if band[0] else None, (fewest, most)))
    return dict(means)


def non_finite_marks(
    session: "Session", key: str, axis: str, run_ids: Collection[str]
) -> dict[str, list[Mark]]:
    rows = session.rows(
        "select run_id, list((step, x) order by step) "
        f"from _non_finite_marks([$key], $axis, {_MOST_MARKS}, {id_list(run_ids)}) group by run_id",
        {"key": key, "axis": axis},
    ).rows
    return {run_id: list(map(Mark._make, marks)) for run_id, marks in rows}
