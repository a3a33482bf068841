"""The points of many runs as one long table: ordered by curve, one at each step, with all axes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from ..identity.resolve import REASONS
from ..pieces import GroupedRows
from ..points import of_key

_NON_FINITE = ("nan", "inf", "-inf")
_TOKEN_COUNTERS = ("num_tokens", "num_input_tokens_seen")
# A run and a step fit one integer, which is far quicker to look up than the pair.
_STEPS_OF_A_RUN = 2**40

step, value, curve = map(pl.col, ("step", "value", "curve"))


@dataclass(frozen=True)
class Standing:
    """The points that stand, ordered by curve and step. They are copied only as they are asked for."""

    points: pl.DataFrame
    keys: pl.DataFrame
    # Their row numbers, in pieces of whole curves.
    pieces: list[pl.Series]

    @cached_property
    def _rows(self) -> pl.Series:
        return pl.concat(self.pieces, rechunk=False)

    def __getitem__(self, part: slice) -> pl.DataFrame:
        return self.points[self._rows[part]]

    def in_pieces(self) -> Iterator[pl.DataFrame]:
        """The key, curve, step and value of each."""
        return map(self._values, self.pieces)

    def of_keys(self, is_wanted: pl.Series) -> pl.DataFrame:
        """Likewise, for some keys."""
        key = self.points["key"]
        return self._values(
            pl.concat(rows.filter(is_wanted.gather(key.gather(rows))) for rows in self.pieces)
        )

    def _values(self, rows: pl.Series) -> pl.DataFrame:
        return self.points.select("key", "step", "value")[rows].with_columns(of_key(self.keys["curve"]))


def settled(points: pl.DataFrame, keys: pl.DataFrame) -> tuple[Standing, pl.DataFrame]:
    """The points that stand, and those that gave way. Of two at one step of a curve, the later stands."""
    gave_way, pieces = [points[points["reason"].is_not_null().arg_true()]], []
    for rows in GroupedRows(points["key"], keys["curve"]).pieces():
        if len(gave_way[0]):
            rows = rows.filter(points["reason"].gather(rows).is_null())
        own = points.select("key", "step")[rows].with_columns(rows, of_key(keys["curve"]))
        # Most logs are in step order already.
        if own.select(((curve == curve.shift()) & (step <= step.shift())).any()).item():
            own = own.sort("curve", "step", maintain_order=True)
            is_repeated = ((curve == curve.shift(-1)) & (step == step.shift(-1))).fill_null(False)
            repeated = points[own.filter(is_repeated)["row"]]
            gave_way.append(repeated.with_columns(reason=pl.lit("repeated_step", REASONS)))
            rows = own.filter(~is_repeated)["row"]
        pieces.append(rows)
    return Standing(points, keys, pieces), pl.concat(gave_way)


def token_counts(standing: Standing, keys: pl.DataFrame) -> pl.DataFrame:
    """The tokens seen by each step of each run that counts them, whatever the user has named the counter."""
    spellings = pl.col("metric"), pl.col("raw_key").str.strip_prefix("train/")
    rank = pl.coalesce(
        pl.when(one == name).then(n) for n, name in enumerate(_TOKEN_COUNTERS) for one in spellings
    )
    counters = (
        keys.filter(pl.col("split") == "train", pl.col("raw_key").str.contains("token"), rank.is_not_null())
        .sort(rank, "curve")
        .unique("run", keep="first")
    )
    counts = standing.of_keys(keys["curve"].is_in(counters["curve"].implode())).filter(
        value.is_between(0, 2.0**62, closed="left"), step.is_between(0, _STEPS_OF_A_RUN - 1)
    )
    # A resumed job counts from zero again. What falls all the time is a count per step, and no axis.
    fell = (value < value.shift()) & (curve == curve.shift())
    carried = pl.col("carried")
    return (
        counts.with_columns(carried=pl.when(fell).then(value.shift()))
        .filter(carried.count().over("curve") <= (pl.len().over("curve") // 10).clip(lower_bound=2))
        .select(place=_place(keys), tokens=value + carried.fill_null(0).cum_sum().over("curve"))
        .with_columns(pl.col("tokens").round().cast(pl.Int64, strict=False))
        .sort("place")
        .rechunk()
    )


def with_axes(
    points: pl.DataFrame, keys: pl.DataFrame, tokens: pl.DataFrame, clock_starts: Sequence[int | None]
) -> pl.DataFrame:
    """With `tokens`, `elapsed_seconds` where only a time was logged, and `value` split from `non_finite`."""
    if any(clock_starts):
        start = of_key(pl.Series(clock_starts, dtype=pl.Int64)[keys["run"]])
        since_start = ((pl.col("wall_time") - start) / 1e6).round(6)
        points = points.with_columns(pl.coalesce("elapsed_seconds", since_start))
    points = points.with_columns(
        tokens=_tokens_at(points.select(_place(keys)).to_series(), tokens),
        wall_time=pl.col("wall_time").cast(pl.Datetime("us", "UTC")),
    )
    if points["value"].is_finite().all():
        return points.with_columns(non_finite=pl.lit(None, pl.Enum(_NON_FINITE)))
    return points.with_columns(
        pl.when(value.is_finite()).then(value),
        non_finite=pl.coalesce(
            pl.when(value == float(name)).then(pl.lit(name, pl.Enum(_NON_FINITE))) for name in _NON_FINITE
        ),
    )


def _place(keys: pl.DataFrame) -> pl.Expr:
    run_start = of_key(keys["run"].cast(pl.Int64) * (_STEPS_OF_A_RUN + 2))
    return run_start + step.clip(-1, _STEPS_OF_A_RUN)


def _tokens_at(places: pl.Series, tokens: pl.DataFrame) -> pl.Expr:
    if tokens.is_empty():
        return pl.lit(None, pl.Int64)
    nearest = tokens[tokens["place"].search_sorted(places).clip(0, len(tokens) - 1)]
    return pl.when(nearest["place"] == places).then(nearest["tokens"])
