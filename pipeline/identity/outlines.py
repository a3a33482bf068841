"""What the points of many logs come to, computed for all of them at once."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from zlib import crc32

import numpy as np
import polars as pl

from ..pieces import GroupedRows
from ..points import Series, stacked
from .curves import by_preference, curves_of, kind_of, shows_training
from .logs import ENOUGH_VALUES, Outline, RunLog, Span
from .rounding import MOST_DECIMALS, capture_keys, is_capture, rounded_key

_ROLES = ("training", "timer", "evaluation", "closing", "runtime")
_TRAINING, _TIMER, _EVALUATION, _CLOSING, _RUNTIME = range(len(_ROLES))
# How much of a curve's start is looked at to judge its interval, its rounding and whether it is constant.
_SAMPLE = 32

step, entry, value, role = map(pl.col, ("step", "entry", "value", "role"))


def set_outlines(logs: Sequence[RunLog]) -> None:
    logs = [log for log in logs if len(log.points)]
    if not logs:
        return
    points = stacked([log.points for log in logs], "step", "entry", "wall_time", "elapsed_seconds", "value")
    layouts = [_layout(log.points.series) for log in logs]
    owner = np.repeat(np.arange(len(logs)), [len(roles) for roles, _ in layouts])
    by_key = GroupedRows(points["key"])
    keys = (
        pl.concat(_per_key(points[rows]) for rows in by_key.pieces())
        .sort("key")
        .with_columns(log=owner, role=np.concatenate([roles for roles, _ in layouts]))
    )
    leading = np.zeros(len(keys), bool)
    first_keys = np.searchsorted(owner, np.arange(len(logs))).tolist()
    varies = keys["varies"].to_list()
    leaders = [
        _leaders(choices, first, varies) for first, (_, choices) in zip(first_keys, layouts, strict=True)
    ]
    leading[[key for own in leaders for key in own]] = True
    curves = points.select("step", "value")[by_key.of(leading)]
    steps, values = curves["step"].to_numpy(), curves["value"].cast(pl.Float32).fill_null(np.nan).to_numpy()
    bounds = np.append(0, np.cumsum(keys["points"].to_numpy() * leading, dtype=np.int64)).tolist()
    for log, own, figures in zip(logs, leaders, _per_log(keys), strict=True):
        parts = [slice(bounds[key], bounds[key + 1]) for key in own]
        log.outline = _with_curves(log, Outline(**figures), [(steps[one], values[one]) for one in parts])


def set_spans(logs: Sequence[RunLog]) -> None:
    for are_printed in (False, True):
        if some := [log for log in logs if len(log.points) and is_capture(log) == are_printed]:
            _set_spans(some, are_printed)


def _set_spans(logs: Sequence[RunLog], are_printed: bool) -> None:
    sample = value.head(_SAMPLE)
    counts = range(2, MOST_DECIMALS + 1) if are_printed else range(3, 9)
    decimals = pl.coalesce(*(pl.when(sample.round(n) == sample).then(n) for n in counts), 99).max()
    largest = sample.abs().max()
    # A learning rate of 1e-6 is no rounded figure, however few digits it has.
    is_rounded = (largest >= 10.0 ** (1 - decimals)) | (largest == 0) | are_printed
    spans = (
        stacked([log.points for log in logs], "step", "value")
        .group_by("key")
        .agg(
            first=step.min(),
            last=step.max(),
            interval=step.head(_SAMPLE // 4).diff().max().fill_null(0).clip(lower_bound=0),
            points=pl.len(),
            rounding=pl.when(is_rounded).then(0.51 * 10.0**-decimals).otherwise(0),
            varies=(value.min() != value.max()).fill_null(False),
        )
        .sort("key")
    )
    rows = map(Span._make, spans.drop("key").iter_rows())
    for log in logs:
        log.spans = tuple(next(rows) for _ in log.points.series)


@lru_cache(maxsize=4096)
def _layout(series: tuple[Series, ...]) -> tuple[np.ndarray, list[list[int]]]:
    """The role of each series, and the positions of its training, evaluation and closing results."""
    curves = curves_of(series)
    roles = [
        (_TRAINING if shows_training(name) else _TIMER)
        if split == "train"
        else (_RUNTIME if name == "train_runtime" else _CLOSING)
        if split == "summary"
        else _EVALUATION
        for split, _, name in curves
    ]
    results = by_preference({curve for curve in curves if kind_of(curve[2]) == "result"})
    splits = (("train",), ("eval", "test"), ("summary",))
    choices = [[curves.index(curve) for curve in results if curve[0] in some] for some in splits]
    return np.array(roles, np.int8), choices


def _leaders(choices: list[list[int]], first_key: int, varies: list[bool]) -> list[int]:
    """The keys of the few series that stand for a log. The loss of a GRPO job may be zero throughout."""
    training, evaluations, closing = (
        sorted((first_key + one for one in some), key=varies.__getitem__, reverse=True)[:3]
        for some in choices
    )
    return training + evaluations[: 1 if training else 3] or closing


def _per_key(points: pl.DataFrame) -> pl.DataFrame:
    return points.group_by(pl.col("key").set_sorted()).agg(
        first=step.min(),
        last=step.max(),
        first_entry=entry.min(),
        last_entry=entry.max(),
        began=pl.min("wall_time"),
        ended=pl.max("wall_time"),
        elapsed=pl.max("elapsed_seconds"),
        value=value.last(),
        points=pl.len(),
        varies=(value.head(ENOUGH_VALUES).min() != value.head(ENOUGH_VALUES).max()).fill_null(False),
    )


def _per_log(keys: pl.DataFrame) -> list[dict]:
    def of(column: str, *roles: int) -> pl.Expr:
        return pl.when(role.is_in(roles)).then(column)

    tiers = ((_TRAINING,), (_TIMER, _EVALUATION), (_CLOSING, _RUNTIME))
    closing, training = of("last_entry", _RUNTIME).max(), of("last_entry", _TRAINING).max()
    figures = keys.group_by("log").agg(
        trains=(role == _TRAINING).any(),
        first_step=pl.coalesce(of("first", *roles).min() for roles in tiers),
        last_step=pl.coalesce(of("last", *roles).max() for roles in ((_TRAINING, _TIMER), *tiers[1:])),
        first_entry=pl.min("first_entry"),
        last_entry=pl.max("last_entry"),
        began=pl.min("began") / 1e6,
        ended=pl.max("ended") / 1e6,
        has_elapsed=pl.max("elapsed").is_not_null(),
        closed_at=pl.when(closing >= training.fill_null(-1)).then(closing),
        runtime=of("value", _RUNTIME).max(),
        runtimes=of("points", _RUNTIME).sum(),
        training_entries=of("points", _TRAINING).max().fill_null(0),
        last_evaluation=of("last_entry", _EVALUATION).max().fill_null(-1),
    )
    return figures.sort("log").drop("log").to_dicts()


def _with_curves(log: RunLog, outline: Outline, curves: list[tuple[np.ndarray, np.ndarray]]) -> Outline:
    keys, curve, evidence = [], b"", 0
    for _, values in curves:
        start = values[np.isfinite(values) & (values != 0)][:_SAMPLE]
        listed = start.tolist()
        if (distinct := min(len(set(listed)), ENOUGH_VALUES)) > evidence:
            curve, evidence = values.tobytes(), distinct
        if len(set(listed[:3])) > (len(listed) > 1):
            keys += [] if keys else [rounded_key(listed[:1])]
            keys.append(crc32(start[:3].tobytes()))
            if len(keys) < 5:  # for a writer that rounds
                keys.append(rounded_key(listed[:3]))
    keys = keys or [0]
    if evidence:
        keys += [crc32(curve[-12:]), rounded_key(np.frombuffer(curve[-12:], np.float32).tolist())]
    elif outline.began is not None and not log.is_state:
        keys.append(crc32(struct.pack("d", outline.began)))
    steps = curves[0][0][: _SAMPLE // 4].tolist() if curves else [outline.first_step]
    stated = log.params.get("logging_steps")
    interval = max(map(int.__sub__, steps[1:], steps), default=(stated and stated.number) or 1)
    from_start = outline.trains and (log.is_state or min(steps[0], outline.first_step) <= max(interval, 1))
    if is_capture(log):
        keys += capture_keys(curves, from_start)
    return outline._replace(
        from_start=from_start,
        curve=curve,
        evidence=evidence,
        start=keys[0],
        keys=tuple(dict.fromkeys(keys[1:])),
    )
