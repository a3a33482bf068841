"""How far pairs of logs agree on the steps that both have, computed for all pairs at once."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import polars as pl

from ..points import Series, stacked
from .curves import Kind, by_preference, curves_of, kind_of
from .logs import RunLog, Span
from .rounding import relative_rounding

Pair = tuple[RunLog, RunLog]

# Five significant digits, the fewest that the CSV writers keep; float32 is far finer.
RELATIVE_PRECISION = 6e-5
# How many curves of each split are compared. More would cost time and tell nothing new.
_COMPARED: dict[Kind, int] = {"result": 5, "schedule": 1, "duration": 2}
_MATCH = {
    **dict.fromkeys(("pair", "key", "other"), pl.UInt32),
    **dict.fromkeys(("kind", "split"), pl.String),
    **dict.fromkeys(("rounding", "relative"), pl.Float64),
}

step, value, same, kind, split = map(pl.col, ("step", "value", "same", "kind", "split"))


class Agreement(NamedTuple):
    # The most different results that one curve agrees on before they part. Zero and NaN are none.
    evidence: int
    agreed_to: int | None
    parted_at: int | None
    training_parted_at: int | None
    # Whether they timed the same work alike. None if they timed none in common.
    timings: bool | None


def is_close(one: pl.Expr, other: pl.Expr, rounding: pl.Expr) -> pl.Expr:
    """To the precision of the coarser. NaN equals null."""
    one, other = one.fill_null(float("nan")), other.fill_null(float("nan"))
    tolerance = pl.max_horizontal(rounding, RELATIVE_PRECISION * one.abs())
    return (one == other) | (one.is_finite() & ((one - other).abs() <= tolerance))


def is_crowded(span: Span) -> bool:
    """It has so many values at a step that pairing them with another such would never end."""
    return span.points > 16 * (span.last - span.first + 1)


def agreements(pairs: Sequence[Pair], by_position: bool = False) -> dict[Pair, Agreement]:
    """For the pairs that share a point. `by_position` compares each curve's nth values, not its steps."""
    logs = list(dict.fromkeys(log for pair in pairs for log in pair))
    first_key = dict(zip(logs, accumulate((len(log.points.series) for log in logs), initial=0), strict=False))
    rows = [
        (number, first_key[pair[0]] + ours, first_key[pair[1]] + theirs, *rest)
        for number, pair in enumerate(pairs)
        for ours, theirs, *rest in _matches(pair, by_position)
    ]
    if not rows:
        return {}
    matches = pl.DataFrame(rows, _MATCH, orient="row").with_row_index("match")
    compared = pl.concat([matches["key"], matches["other"]]).implode()
    points = stacked([log.points for log in logs], "step", "value")
    points = points.filter(pl.col("key").is_in(compared))
    if by_position:
        points = points.filter(value.is_finite()).with_columns(step=pl.int_range(pl.len()).over("key"))
    rounding = pl.max_horizontal("rounding", pl.col("relative") * value.abs())
    cells = (
        matches.select("match", "key", "other", "rounding", "relative")
        .join(points, on="key")
        .join(points, left_on=["other", "step"], right_on=["key", "step"])
        .group_by("match", "step")
        # Where a step was logged twice, one value in common is enough.
        .agg(value.first(), same=is_close(value, pl.col("value_right"), rounding).any(), n=pl.len())
        # Early YOLOv8 logs every batch's loss at the epoch's step, and their mean elsewhere.
        .filter(same | (pl.col("n") <= 4))
        .join(matches.select("match", "pair", "kind", "split"), on="match")
        .sort("step")
    )
    # In the order given, since that breaks ties between pairs and polars's own differs from load to load.
    return {pairs[number]: Agreement(*found) for number, *found in _per_pair(cells).sort("pair").iter_rows()}


def _per_pair(cells: pl.DataFrame) -> pl.DataFrame:
    differs = ~same & (kind != "duration") & (split != "summary")
    parted = pl.col("parted")
    agrees = same & (kind == "result") & (step < parted).fill_null(True)
    # Among thousands of timings some are equal by chance, so only the first count, and no round ones.
    is_measured = (value - value.round(2)).abs() > 1e-6 * value.abs()
    curves = (
        cells.with_columns(parted=pl.when(differs).then(step).min().over("pair"))
        .group_by("match")
        .agg(
            pl.first("pair", "parted", "kind"),
            evidence=value.filter(agrees & value.is_finite() & (value != 0)).n_unique(),
            agreed=pl.when(agrees).then(step).max(),
            trained=pl.when(differs & (split == "train")).then(step).min(),
            timed=pl.len().clip(upper_bound=3),
            equal=same.head(3).sum(),
            measured=(same & is_measured).head(3).sum(),
        )
    )
    timed, equal, measured = (
        (pl.col(name) * (kind == "duration")).sum() for name in ("timed", "equal", "measured")
    )
    return curves.group_by("pair").agg(
        pl.max("evidence", "agreed"),
        pl.min("parted", "trained"),
        timings=pl.when((equal == timed) & (measured > 1)).then(True).when(2 * equal < timed).then(False),
    )


def _matches(pair: Pair, by_position: bool) -> Iterator[tuple[int, int, str, str, float, float]]:
    one, other = pair
    for (kind, split), shared in _shared_series(one.points.series, other.points.series).items():
        usable = (
            (ours, theirs, own, their)
            for ours, theirs in shared
            for own, their in [(one.spans[ours], other.spans[theirs])]
            if by_position or _can_meet(own, their)
        )
        telling = sorted(usable, key=lambda match: not (match[2].varies or match[3].varies))
        for ours, theirs, own, their in telling[: _COMPARED[kind]]:
            relative = max(relative_rounding(one, own), relative_rounding(other, their))
            yield ours, theirs, kind, split, max(own.rounding, their.rounding), relative


def _can_meet(own: Span, their: Span) -> bool:
    return own.first <= their.last and their.first <= own.last and not (is_crowded(own) and is_crowded(their))


@lru_cache(maxsize=4096)
def _shared_series(
    ours: tuple[Series, ...], theirs: tuple[Series, ...]
) -> dict[tuple[Kind, str], list[tuple[int, int]]]:
    """By kind and split, the positions of each curve that both have."""
    curves = curves_of(ours + theirs)
    own, their = curves[: len(ours)], curves[len(ours) :]
    found: dict[tuple[Kind, str], list[tuple[int, int]]] = {}
    for curve in by_preference(set(own) & set(their)):
        if (kind := kind_of(curve[2])) in _COMPARED:
            found.setdefault((kind, curve[0]), []).append((own.index(curve), their.index(curve)))
    return found
