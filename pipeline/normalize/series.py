"""The `series` table: each curve's names and statistics."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from ..identity.runs import Run
from ..names.variants import variants_of
from .long_table import Standing

step, value = pl.col("step"), pl.col("value")


def series_table(runs: Sequence[Run], standing: Standing, keys: pl.DataFrame) -> pl.DataFrame:
    """In the order of the curves."""
    standing_keys, statistics, values = [], [], []
    for points in standing.in_pieces():
        standing_keys.append(points["key"].rle().struct.field("value").unique())
        statistics.append(_statistics(points.select(pl.col("curve").set_sorted(), "step", "value")))
        values.append(points["value"])
    names = (
        keys[pl.concat(standing_keys)]
        .unique(["curve", "raw_key"])
        .sort("raw_key")
        .group_by("curve")
        .agg(
            pl.col("run", "run_id", "split", "dataset", "metric", "better").first(),
            raw_keys=pl.col("raw_key").str.join(", "),
        )
    )
    series = names.join(pl.concat(statistics), on="curve").sort("curve")
    variants = _variants(runs, series, pl.concat(values, rechunk=False))
    return series.with_columns(variant=pl.Series(variants, dtype=pl.String))


def _statistics(points: pl.DataFrame) -> pl.DataFrame:
    extent = points.group_by("curve").agg(
        points=pl.len(),
        non_finite_points=value.is_finite().not_().sum(),
        first_step=step.first(),
        last_step=step.last(),
    )
    tenth = (pl.len() // 10).clip(lower_bound=1)
    figures = (
        points.filter(value.is_finite())
        .group_by("curve")
        .agg(
            first_value=value.first(),
            last_value=value.last(),
            min_value=value.min(),
            max_value=value.max(),
            step_at_min=step.get(value.arg_min()),
            step_at_max=step.get(value.arg_max()),
            mean_value=value.mean(),
            std_value=value.std(),
            head_mean=value.head(tenth).mean(),
            tail_mean=value.tail(tenth).mean(),
            head_std=value.head(tenth).std(),
            tail_std=value.tail(tenth).std(),
            window_points=tenth,
        )
    )
    # A sum of finite values can still overflow.
    floats = pl.col(pl.Float64)
    return extent.join(figures, on="curve", how="left").with_columns(
        pl.when(floats.is_finite()).then(floats), pl.col("window_points").fill_null(0)
    )


def _variants(runs: Sequence[Run], series: pl.DataFrame, values: pl.Series) -> list[str | None]:
    start = pl.col("points").cum_sum() - pl.col("points")
    curves = series.select("run", "split", "metric", start.alias("start"), "points", "raw_keys").rows()
    names: list[dict[str, str]] = [{} for _ in runs]
    training: dict[tuple[int, str], tuple[int, int]] = {}
    for run, split, metric, first, length, raw_keys in curves:
        names[run].setdefault(metric, raw_keys)
        if split == "train":
            names[run][metric] = raw_keys
            training[run, metric] = first, length

    def training_values(run: int, metric: str) -> pl.Series:
        return values.slice(*training.get((run, metric), (0, 0)))

    found = [
        variants_of(names[number], run.trainer, run.param, partial(training_values, number))
        for number, run in enumerate(runs)
    ]
    # A closing figure such as eval_loss means what its curve does.
    return [
        found[run].get(metric.partition("_")[2] if split == "summary" else metric)
        for run, split, metric, *_ in curves
    ]
