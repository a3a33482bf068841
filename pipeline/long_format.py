"""The points of many runs as one long table, ordered by metric, with one point standing at each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..warehouse import parquet
from ..warehouse.tables import METRICS
from .points import NULL_BITS, REASONS, REPEATED_STEP, Floats, Ints, Points, Records, Series

_TOKEN_COUNTERS = ("num_tokens", "num_input_tokens_seen")
_NON_FINITE = ("nan", "inf", "-inf")
_WORD_COLUMNS = ("split", "dataset", "raw_key", "source_format", "metric")
# The year 9999, beyond which Python and most BI tools cannot show a time.
LATEST_TIME = 253_402_300_799


class NamedPoints(NamedTuple):
    run_id: str
    points: Points
    # The metric of each of `points.series`.
    names: tuple[str, ...]
    # The time from which `elapsed_seconds` counts where it was not logged.
    began: float | None


class Curve(NamedTuple):
    run: int
    split: str
    dataset: str
    metric: str
    raw_keys: str


@dataclass(frozen=True)
class LongFormat:
    metrics: pa.Table
    superseded: pa.Table
    curves: list[Curve]
    # Curve i is the rows of `metrics` from bounds[i] to bounds[i + 1].
    bounds: Ints
    step: Ints
    value: Floats


def long_format(runs: Sequence[NamedPoints]) -> LongFormat:
    words = _Words(runs)
    records = Records.joined(map(_with_elapsed, runs))
    record_starts = np.cumsum([0, *(len(run.points.records.step) for run in runs)])
    series = _joined([run.points.series_index for run in runs], words.series_starts)
    record = _joined([run.points.record_index for run in runs], record_starts)
    value = np.concatenate([run.points.value for run in runs])
    reason = np.concatenate([run.points.reason for run in runs])

    standing, gave_way = _ordered(words.curve_of_series[series], records.step[record], reason)
    kept_series, kept_record, kept_value = series[standing], record[standing], value[standing]
    step = records.step[kept_record]
    curves, bounds = words.curves(np.bincount(kept_series, minlength=len(words.curve_of_series)))

    tokens = np.full(len(records.step), np.nan)
    for run, curve in _token_counters(curves).items():
        rows, own = slice(*bounds[curve : curve + 2]), slice(*record_starts[run : run + 2])
        tokens[own] = _tokens_at(records.step[own], step[rows], kept_value[rows])
    axes = _axis_columns(records, tokens)

    metrics = _table(words, axes, kept_series, kept_record, kept_value)
    superseded = _table(words, axes, series[gave_way], record[gave_way], value[gave_way])
    reasons = parquet.dictionary(reason[gave_way].astype(np.int32) - 1, REASONS[1:])
    return LongFormat(metrics, superseded.append_column("reason", reasons), curves, bounds, step, kept_value)


class _Words:
    """The text columns, as a code for each series of each run."""

    def __init__(self, runs: Sequence[NamedPoints]) -> None:
        layouts: dict[tuple[tuple[Series, ...], tuple[str, ...]], int] = {}
        layout_of_run = [layouts.setdefault((run.points.series, run.names), len(layouts)) for run in runs]
        rows = [(*one, name) for series, names in layouts for one, name in zip(series, names, strict=True)]
        starts = np.cumsum([0, *(len(names) for _, names in layouts)])
        row_of_series = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in layout_of_run])
        counts = [len(run.names) for run in runs]

        self.series_starts = np.cumsum([0, *counts])
        self.vocabulary = {"run_id": [run.run_id for run in runs]}
        self.codes = {"run_id": np.repeat(np.arange(len(runs), dtype=np.int32), counts)}
        for position, column in enumerate(_WORD_COLUMNS):
            self.vocabulary[column] = sorted({row[position] for row in rows})
            code_of = {word: code for code, word in enumerate(self.vocabulary[column])}
            self.codes[column] = np.array([code_of[row[position]] for row in rows], np.int32)[row_of_series]

        keys = np.stack([self.codes[name] for name in ("raw_key", "dataset", "split", "run_id", "metric")])
        self._order = np.lexsort(keys)
        self.curve_of_series = np.zeros(len(self._order), np.int32)
        self.curve_of_series[self._order[1:]] = np.cumsum(np.diff(keys[1:, self._order]).any(axis=0))

    def curves(self, points_of_series: Ints) -> tuple[list[Curve], Ints]:
        """The curves that have points, in table order, and their bounds."""
        used = self._order[points_of_series[self._order] > 0]
        opens = np.diff(self.curve_of_series[used], prepend=-1) > 0
        split, dataset, metric, raw_key = (
            map(self.vocabulary[column].__getitem__, self.codes[column][used].tolist())
            for column in ("split", "dataset", "metric", "raw_key")
        )
        curves: list[Curve] = []
        found = map(Curve, self.codes["run_id"][used].tolist(), split, dataset, metric, raw_key)
        for curve, is_new in zip(found, opens.tolist(), strict=True):
            if is_new:
                curves.append(curve)
            elif curve.raw_keys not in curves[-1].raw_keys.split(", "):
                curves[-1] = curve._replace(raw_keys=f"{curves[-1].raw_keys}, {curve.raw_keys}")
        ends = np.cumsum(np.concatenate([[0], points_of_series[used]]))
        return curves, ends[np.append(opens, True)]


def _joined(indices: list[Ints], starts: Ints) -> Ints:
    return np.concatenate(indices) + np.repeat(starts[:-1], list(map(len, indices)))


def _with_elapsed(run: NamedPoints) -> Records:
    records = run.points.records
    if run.began is None:
        return records
    return records._replace(
        elapsed=np.where(np.isnan(records.elapsed), records.wall_time - run.began, records.elapsed)
    )


def _ordered(curve: NDArray[np.int32], step: Ints, reason: NDArray[np.uint8]) -> tuple[Ints, Ints]:
    """Positions of the points that stand and of the others, by curve and step. Marks repeats in `reason`."""
    order = np.argsort(curve, kind="stable")
    standing = order[reason[order] == 0] if reason.any() else order
    curves, steps = curve[standing], step[standing]
    disordered = (curves[1:] == curves[:-1]) & (steps[1:] <= steps[:-1])
    if disordered.any():
        at = np.flatnonzero(np.isin(curves, curves[1:][disordered]))
        at_in_order = at[np.lexsort((steps[at], curves[at]))]
        standing, steps = standing.copy(), steps.copy()
        standing[at], steps[at] = standing[at_in_order], steps[at_in_order]
        repeated = np.append((curves[1:] == curves[:-1]) & (steps[1:] == steps[:-1]), False)
        reason[standing[repeated]] = REPEATED_STEP
        standing = standing[~repeated]
    return standing, order[reason[order] > 0] if len(standing) < len(order) else order[:0]


def _token_counters(curves: list[Curve]) -> dict[int, int]:
    """For each run that counts tokens, the curve that does, whatever the user has named it."""
    found: dict[int, tuple[int, int]] = {}
    for index, curve in enumerate(curves):
        if curve.split == "train" and "token" in curve.raw_keys:
            names = (curve.metric, curve.raw_keys.removeprefix("train/"))
            for rank, counter in enumerate(_TOKEN_COUNTERS):
                if counter in names:
                    found[curve.run] = min(found.get(curve.run, (rank, index)), (rank, index))
    return {run: index for run, (_, index) in found.items()}


def _tokens_at(steps: Ints, counter_steps: Ints, counter: Floats) -> Floats | float:
    known = (counter >= 0) & (counter < 2.0**62)
    counter_steps, counter = counter_steps[known], counter[known]
    # A resumed job counts from zero again. What falls all the time is a count per step, and no axis.
    resets = counter[1:] < counter[:-1]
    if not len(counter) or resets.sum() > max(2, len(counter) // 10):
        return np.nan
    counter[1:] += np.cumsum(counter[:-1] * resets)
    at = np.minimum(np.searchsorted(counter_steps, steps), len(counter) - 1)
    return np.where(counter_steps[at] == steps, counter[at], np.nan)


class _Axis(NamedTuple):
    values: NDArray[Any]
    known: NDArray[np.bool_]


def _axis_columns(records: Records, tokens: Floats) -> dict[str, _Axis]:
    def whole(values: Floats, known: NDArray[np.bool_]) -> _Axis:
        return _Axis(np.rint(np.where(known, values, 0)).astype(np.int64), known)

    always = np.ones(len(records.step), bool)
    timed = np.abs(records.wall_time) < LATEST_TIME
    return {
        "step": _Axis(records.step, always),
        "epoch": _Axis(records.epoch, np.isfinite(records.epoch)),
        "tokens": whole(tokens, tokens < 2.0**63),
        "wall_time": whole(np.where(timed, records.wall_time, 0) * 1e6, timed),
        "elapsed_seconds": _Axis(records.elapsed, np.isfinite(records.elapsed)),
        "entry": _Axis(records.entry, always),
    }


def _table(words: _Words, axes: dict[str, _Axis], series: Ints, record: Ints, value: Floats) -> pa.Table:
    schema = parquet.arrow_schema(METRICS)
    columns = {
        name: parquet.dictionary(codes[series], words.vocabulary[name]) for name, codes in words.codes.items()
    }
    for name, (values, known) in axes.items():
        kind = schema.field(name).type
        if known.any():
            columns[name] = parquet.numbers(values[record], kind, None if known.all() else known[record])
        else:
            columns[name] = pa.nulls(len(record), kind)

    finite = np.isfinite(value)
    others = np.flatnonzero(~finite)
    others = others[value[others].view(np.uint64) != NULL_BITS]
    kinds, labelled = np.zeros(len(value), np.int32), np.zeros(len(value), bool)
    kinds[others], labelled[others] = (value[others] > 0) + 2 * (value[others] < 0), True
    columns["value"] = parquet.numbers(value, pa.float64(), finite)
    columns["non_finite"] = parquet.dictionary(kinds, _NON_FINITE, labelled)
    return pa.Table.from_arrays([columns[name] for name in schema.names], schema.names)
