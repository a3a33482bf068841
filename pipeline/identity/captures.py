"""Comparing console captures with the logs that may be of their job.

A capture lies anywhere, has rounded values, and may only count its steps.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from ..points import PointFrame
from ..readers.console.launch import COUNTED
from .agreement import RELATIVE_PRECISION, Agreement, Pair, agreements, is_close
from .curves import Curve, by_preference, curves_of, kind_of, training_spans
from .logs import ENOUGH_VALUES, RunLog
from .outlines import set_outlines, set_spans
from .rounding import FOUR_DIGITS, is_capture, relative_rounding

_TELLING = ("loss", "reward", "grad_norm")
_CLOSING = ("train_runtime", "train_loss")
_ENOUGH_FOR_ONE_CURVE = 5
_MOST_COMPANIONS = 32

series, step, value = map(pl.col, ("series", "step", "value"))


class Match(NamedTuple):
    found: Agreement
    reason: str
    # The capture on the other log's steps, where it can then add the ones that follow.
    renumbered: RunLog | None = None
    adds_nothing: bool = False


def is_counted(log: RunLog) -> bool:
    return is_capture(log) and log.facts.step_unit == COUNTED


def was_captured_by(capture: RunLog, other: RunLog) -> bool:
    """W&B keeps what a launch printed in the folder of that launch."""
    return other.tracker_id is not None and capture.path == other.path


def capture_pairs(logs: Sequence[RunLog], candidates: Iterable[Pair]) -> list[Pair]:
    """Each capture, with a log of another file that it may join."""
    near: dict[RunLog, list[RunLog]] = defaultdict(list)
    for one, other in candidates:
        near[one].append(other)
        near[other].append(one)
    stored: dict[str, list[RunLog]] = defaultdict(list)
    in_file: dict[str, list[RunLog]] = defaultdict(list)
    for log in logs:
        stored[log.run_id].append(log)
        in_file[log.file].append(log)
    pairs = []
    for log in filter(is_capture, logs):
        # A log that has grown has other keys than those by which the capture found it.
        others = [*near[log], *(stored[log.run_id][:_MOST_COMPANIONS] if log.run_id else ())]
        if not log.outline.from_start:
            # The captures of its job's other launches may have found what it cannot.
            siblings = [*filter(is_capture, near[log]), *in_file[log.file][:_MOST_COMPANIONS]]
            others += [other for sibling in siblings for other in near[sibling] if not is_capture(other)]
        pairs += [
            (log, other)
            for other in dict.fromkeys(others)
            if other.file != log.file and (not is_capture(other) or _standing(log) < _standing(other))
        ]
    return pairs


def _standing(log: RunLog) -> tuple:
    """Of two captures, the lower joins the higher."""
    outline = log.outline
    return not is_counted(log), -outline.first_step, outline.last_step, len(log.points), log.file


def on_its_steps(pairs: Sequence[Pair]) -> dict[Pair, Match]:
    compared = agreements([(one, other) for one, other in pairs if is_counted(one) == is_counted(other)])
    return {
        pair: Match(found, "same values and timings" if found.timings else "same values")
        for pair, found in compared.items()
        if found.evidence
    }


def on_other_steps(pairs: Sequence[Pair]) -> dict[Pair, Match]:
    """Finds the capture's first values in the other log, and compares them from there on."""
    trials = {pair: trial for pair in pairs if (trial := _on_steps_of(*pair))}
    set_outlines(list(trials.values()))
    set_spans(list(trials.values()))
    compared = agreements([(trial, other) for (_, other), trial in trials.items()])
    matches = {}
    for (capture, other), trial in trials.items():
        if (found := compared.get((trial, other))) and found.evidence > 1:
            goes_on = trial.outline.last_step > other.outline.last_step
            if is_counted(capture) and goes_on and _evaluates_where_it_logs(capture):
                matches[capture, other] = Match(found, "same values", trial)
            else:
                matches[capture, other] = Match(found, "same values on other steps", adds_nothing=True)
    return matches


def by_one_curve(pairs: Sequence[Pair]) -> dict[Pair, Match]:
    """Megatron prints the mean of the losses that it gives TensorBoard, beside the same gradient norms."""
    parts = {
        capture: [
            replace(capture, points=capture.points.filter(series == index))
            for index, curve in enumerate(curves_of(capture.points.series))
            if curve[2] in _TELLING and capture.spans[index].points >= _ENOUGH_FOR_ONE_CURVE
        ]
        for capture in {capture for capture, other in pairs if not is_capture(other)}
    }
    set_spans([part for own in parts.values() for part in own])
    trials = {
        (part, other): (capture, other)
        for capture, other in pairs
        if not is_counted(capture) and not is_capture(other)
        for part in parts[capture]
    }
    return {
        trials[pair]: Match(found, "same values", adds_nothing=True)
        for pair, found in agreements(list(trials)).items()
        if found.evidence >= _ENOUGH_FOR_ONE_CURVE and found.parted_at is None
    }


def by_closing_figures(pairs: Sequence[Pair]) -> dict[Pair, Match]:
    """A short job may log a loss once or never, but its runtime and its mean loss are its own."""
    figures = {log: _closing_figures(log) for log in {log for pair in pairs for log in pair}}
    return {
        (capture, other): Match(Agreement(1, None, None, None, True), "same values and timings", None, True)
        for capture, other in pairs
        if len(figures[capture]) == len(figures[other]) == len(_CLOSING)
        and all(map(partial(math.isclose, rel_tol=FOUR_DIGITS), figures[capture], figures[other]))
    }


def _closing_figures(log: RunLog) -> list[float]:
    """Zero and NaN are none."""
    where = {curve[2]: at for at, curve in enumerate(curves_of(log.points.series)) if curve[0] == "summary"}
    found = (_course(log, where[name])[1] for name in _CLOSING if name in where)
    return [values[-1] for values in found if len(values) and abs(values[-1]) > 0]


def by_folder(pairs: Sequence[Pair]) -> dict[Pair, Match]:
    """W&B's own capture is of its launch, even where it has too few values to show it."""
    matches = {}
    for capture, other in pairs:
        if was_captured_by(capture, other):
            repeats = is_counted(capture) or training_spans(capture).keys() & training_spans(other).keys()
            found = Agreement(0, None, None, None, None)
            matches[capture, other] = Match(
                found, "printed by it", None, other.outline.trains and bool(repeats)
            )
    return matches


# The surest first.
COMPARISONS = (on_its_steps, on_other_steps, by_one_curve, by_closing_figures, by_folder)


def take_steps(capture: RunLog, renumbered: RunLog, unit: str | None) -> None:
    for name in ("points", "notes", "outline", "spans"):
        setattr(capture, name, getattr(renumbered, name))
    capture.facts = replace(capture.facts, step_unit=unit)


def renamed_series(capture: RunLog, logs: Sequence[RunLog]) -> set[int]:
    """The positions of its series that a better log has under another name."""
    found: set[int] = set()
    for other in (log for log in logs if log.rank < capture.rank):
        own, theirs = _curves(capture, other)
        unmet = [at for at, curve in enumerate(own) if curve not in theirs and capture.spans[at].varies]
        rivals = [at for at, curve in enumerate(theirs) if curve not in own]
        if not unmet or not rivals:
            continue
        ours = capture.points.rows.filter(series.is_in(unmet)).group_by("series").head(16)
        fixed = pl.Series([span.rounding for span in capture.spans])
        shares = pl.Series([relative_rounding(capture, span) for span in capture.spans])
        rounding = pl.max_horizontal(
            pl.lit(fixed).gather(series), pl.lit(shares).gather(series) * value.abs()
        )
        met = (
            ours.join(other.points.rows.filter(series.is_in(rivals)), on="step")
            .with_columns(same=is_close(value, pl.col("value_right"), rounding))
            .group_by("series", "series_right")
            .agg(is_twin=pl.col("same").all() & (value.n_unique() > 1))
        )
        found.update(met.filter("is_twin")["series"])
    return found


def _curves(one: RunLog, other: RunLog) -> tuple[tuple[Curve, ...], tuple[Curve, ...]]:
    curves = curves_of(one.points.series + other.points.series)
    return curves[: len(one.points.series)], curves[len(one.points.series) :]


def _on_steps_of(capture: RunLog, other: RunLog) -> RunLog | None:
    own, theirs = _curves(capture, other)
    telling = (
        curve
        for curve in by_preference(set(own) & set(theirs))
        if curve[0] == "train" and kind_of(curve[2]) == "result" and capture.spans[own.index(curve)].varies
    )
    if (curve := next(telling, None)) is None:
        return None
    (counts, printed), (steps, values) = (
        _course(capture, own.index(curve)),
        _course(other, theirs.index(curve)),
    )
    span = capture.spans[own.index(curve)]
    share = max(relative_rounding(capture, span), RELATIVE_PRECISION)
    slack = np.maximum(span.rounding, share * np.abs(printed))
    at = next(_places(printed, slack, values), None)
    if at is None or (np.diff(counts) <= 0).any():
        return None
    known = steps[at : at + len(counts)]
    pace = known[-1] - known[-2]
    # Before its first entry and after the other's last, it is taken to have logged at the same pace.
    counts = np.append(counts[0] - 1, counts)
    steps = np.concatenate([[max(known[0] - pace, 0)], known, known[-1] + pace * np.arange(1, len(counts))])

    def placed(some: np.ndarray) -> np.ndarray:
        return steps[np.searchsorted(counts, some, "right").clip(1) - 1]

    rows = capture.points.rows.with_columns(step=placed(capture.points.rows["step"].to_numpy()))
    closings = [span.last for one, span in zip(theirs, other.spans, strict=True) if one[0] == "summary"]
    if closings and at + len(printed) == len(values):
        is_closing = capture.points.in_split("summary")
        rows = rows.with_columns(step=pl.when(is_closing).then(max(closings)).otherwise(step))
    notes = [note._replace(step=int(placed(np.array([note.step]))[0])) for note in capture.notes]
    return replace(capture, points=PointFrame(capture.points.series, rows), notes=notes)


def _course(log: RunLog, index: int) -> tuple[np.ndarray, np.ndarray]:
    rows = log.points.rows.filter(series == index)
    return rows["step"].to_numpy(), rows["value"].fill_null(np.nan).to_numpy()


def _places(printed: np.ndarray, slack: np.ndarray, values: np.ndarray) -> Iterator[int]:
    """The positions in `values` from which they are those that were printed first."""
    with np.errstate(invalid="ignore"):
        for at in np.flatnonzero(np.abs(values - printed[0]) <= slack[0]).tolist():
            count = min(len(printed), len(values) - at, ENOUGH_VALUES)
            is_same = (np.abs(values[at : at + count] - printed[:count]) <= slack[:count]).all()
            if is_same and count >= (ENOUGH_VALUES if at else 2):
                yield at


def _evaluates_where_it_logs(capture: RunLog) -> bool:
    """An evaluation between two training entries has the count of the first, and its step stays unknown."""
    epochs = capture.points.rows.group_by("step").agg(pl.col("epoch").n_unique())
    return epochs["epoch"].max() == 1
