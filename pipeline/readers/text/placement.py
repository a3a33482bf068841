"""Places the records of a JSON or CSV log: their step, times, split, dataset and run."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...names.rules import split_words
from ...params import redact_text
from ..cells import Axes, Floats, Ints, Mask
from . import axes
from .dates import Times, read_times
from .dialects import Dialect, plain
from .steps import LARGEST_STEP, Column, choose_step, is_unrivalled, whole_steps

_NAME_KEYS = ("metric", "metric_name", "tag", "key", "name")
# As in {"event": "val_epoch_end"}.
_EVENT_ENDING = re.compile(r"(?:[_/-](?:step|batch|iter|epoch|metrics|log|end))+$")


class Table(Protocol):
    """A file's records, seen as columns."""

    # In the order first seen.
    keys: Sequence[str]

    def __len__(self) -> int: ...

    def column(self, key: str) -> Sequence[Any]:
        """One value for each record: None where it has none."""
        ...


class Label(NamedTuple):
    """The split, metric and dataset that a record names in its values, as in {"mode": "val"}."""

    split: str | None = None
    # In a log with one number a record, the name of that number.
    metric: str | None = None
    dataset: str | None = None


@dataclass(frozen=True)
class Placement:
    """Where each record of a table lies on the axes, and what it belongs to."""

    step: Ints
    axes: Axes
    # The records that have no step of their own.
    has_no_step: Mask
    # The records whose step is too large to be stored.
    left_out: Mask
    labels: list[Label]
    # The keys that gave an axis, a label, the run or its progress, and so are no metrics.
    placing_keys: frozenset[str]
    step_key: str
    epoch_key: str
    step_unit: str
    # In a file that holds several runs, each record's.
    runs: Sequence[Any] | None
    # The records of each run. A file with one run has one item.
    rows_of_runs: dict[str, Ints]
    # The names that the file gives those runs, if it tells them apart by something else.
    names_of_runs: dict[str, str]
    warnings: list[str]
    # As a Log has them.
    decisions: frozenset[str] | None


def place_records(
    table: Table, dialect: Dialect, evaluations: Sequence[bool] = (), default: Label | None = None
) -> Placement | None:
    """Finds each record's step, epoch, times, label and run. None if no record has a step or an epoch.

    `evaluations` marks the records that are already known to be evaluations. `default` is what the file says
    of records that say nothing else.
    """
    as_written = {plain(key): key for key in reversed(table.keys)}

    def columns(
        names: Iterable[str], parse: Callable[[Sequence[Any]], Floats] = axes.numbers
    ) -> list[Column]:
        found = (Column(key, parse(table.column(key))) for key in filter(None, map(as_written.get, names)))
        return [column for column in found if np.isfinite(column.values).any()]

    none = Column("", np.full(len(table), np.nan))
    epoch = next(iter(columns(dialect.epoch)), none)
    step_columns = columns(dialect.step)
    chosen = choose_step(step_columns, epoch, columns(dialect.counters), dialect)
    if chosen is None:
        return None
    placing_keys = {epoch.key, chosen.key, dialect.planned or "", dialect.done or ""}
    runs = _runs(table, dialect, as_written, placing_keys)
    rows_of_runs = _rows_of_runs(runs, len(table))
    steps, unit, warnings = whole_steps(chosen, epoch, rows_of_runs.values(), dialect)
    if unit == "record" and chosen is not epoch:
        placing_keys.remove(chosen.key)
    has_no_step, left_out = ~(np.abs(steps) < LARGEST_STEP), np.abs(steps) >= LARGEST_STEP

    splits = _splits(table, dialect, as_written, placing_keys, evaluations)
    known = ~has_no_step
    if dialect.evaluations_follow:
        known &= np.array([split in (None, "train") for split in splits])
    steps = np.where(has_no_step, np.nan, steps)
    for rows in rows_of_runs.values():
        if dialect.steps_restart_each_epoch and chosen is not epoch:
            counted = rows[known[rows] & ~(epoch.values[rows] < 0)]
            steps[counted] = axes.counted_across_epochs(steps[counted], epoch.values[counted])
        steps[rows] = np.nan_to_num(axes.carried_forward(steps[rows], known[rows]))

    times = _times(table, dialect, as_written, placing_keys)
    if times.problem:
        lacking = "some of its times" if np.isfinite(times.seconds).any() else "times"
        warnings.append(f"was loaded without {lacking}: {times.problem}")
    elapsed = next(iter(columns(dialect.elapsed, axes.durations)), none)
    labels = _labels(table, splits, default or Label(), as_written, placing_keys)
    names = _text_column(table, filter(None, [dialect.run_name]), as_written, placing_keys) if runs else None
    placing_keys = {*placing_keys, elapsed.key} - {""}
    is_settled = (
        is_unrivalled(chosen, step_columns)
        and np.array_equal(steps[known], chosen.values[known])
        and not (warnings or unit == "record" or dialect.is_download)
    )
    decided = repr((dialect.name, chosen.key, epoch.key, sorted(placing_keys), list(rows_of_runs)))
    return Placement(
        step=steps.astype(np.int64),
        axes=Axes(epoch.values, times.seconds, elapsed.values),
        has_no_step=has_no_step,
        left_out=left_out,
        labels=labels,
        placing_keys=frozenset(placing_keys),
        step_key=chosen.key,
        epoch_key=epoch.key,
        step_unit=unit,
        runs=runs,
        rows_of_runs=rows_of_runs,
        names_of_runs={run: name for run, name in zip(runs or (), names or (), strict=False) if run and name},
        warnings=warnings,
        decisions=frozenset([decided]) if is_settled else None,
    )


def _runs(
    table: Table, dialect: Dialect, as_written: dict[str, str], placing_keys: set[str]
) -> list[str | None] | None:
    """The run that each record names. Each fold of a cross-validation is a run."""
    runs = _text_column(table, dialect.run, as_written, placing_keys)
    if not dialect.run or not (key := as_written.get("fold")):
        return runs
    placing_keys.add(key)
    folds = [None if fold is None else _fold_name(fold) for fold in table.column(key)]
    return [
        " ".join(filter(None, both)) or None for both in zip(runs or [None] * len(folds), folds, strict=True)
    ]


def _fold_name(fold: Any) -> str:
    text = redact_text(str(fold)).removesuffix(".0")
    return f"fold_{text}" if text.isdigit() else text


def _rows_of_runs(runs: Sequence[str | None] | None, records: int) -> dict[str, Ints]:
    """A record that names no run goes with the one before."""
    number = {run: index for index, run in enumerate(dict.fromkeys(filter(None, runs or ())))}
    if not runs or len(number) < 2:
        return {next(iter(number), ""): np.arange(records)}
    named = np.array([number.get(run or "", np.nan) for run in runs])
    owner = np.nan_to_num(axes.carried_forward(named, ~np.isnan(named)))
    order = np.argsort(owner, kind="stable")
    return dict(
        zip(number, np.split(order, np.searchsorted(owner[order], np.arange(1, len(number)))), strict=True)
    )


def _times(table: Table, dialect: Dialect, as_written: dict[str, str], placing_keys: set[str]) -> Times:
    """Reads the first key that holds times, and adds it to `placing_keys`."""
    problem = None
    for key in filter(None, map(as_written.get, dialect.wall_time)):
        values, keys = table.column(key), [key]
        if plain(key) == "time" and (date_key := as_written.get("date")):
            both = list(zip(table.column(date_key), values, strict=True))
            if all(
                type(date) is type(time) is str and ":" in time and ":" not in date for date, time in both
            ):
                values, keys = list(map(" ".join, both)), [date_key, key]
        times = read_times(keys[0], values)
        if np.isfinite(times.seconds).any():
            placing_keys.update(keys)
            return times
        problem = problem or times.problem
    return Times(np.full(len(table), np.nan), problem)


def _labels(
    table: Table, splits: list[str | None], default: Label, as_written: dict[str, str], placing_keys: set[str]
) -> list[Label]:
    metrics = _text_column(table, _NAME_KEYS, as_written, placing_keys) if "value" in as_written else None
    datasets = _text_column(table, ("dataset",), as_written, set())
    if not (any(splits) or metrics or datasets):
        return [default] * len(table)
    columns = (
        [own or fallback for own in column or [None] * len(table)]
        for column, fallback in zip((splits, metrics, datasets), default, strict=True)
    )
    return list(map(Label, *columns))


def _splits(
    table: Table,
    dialect: Dialect,
    as_written: dict[str, str],
    placing_keys: set[str],
    evaluations: Sequence[bool],
) -> list[str | None]:
    """Reads each record's split from the first key that names one, and adds that to `placing_keys`."""
    if any(evaluations):
        return ["eval" if is_one else None for is_one in evaluations]
    words = split_words()
    for key in filter(None, map(as_written.get, dialect.split)):
        values = [value if type(value) is str else "" for value in table.column(key)]
        meaning = {value: words.get(_EVENT_ENDING.sub("", plain(value[:40]))) for value in set(values)}
        splits = list(map(meaning.__getitem__, values))
        if any(splits):
            placing_keys.add(key)
            return splits
    return [None] * len(table)


def _text_column(
    table: Table, names: Iterable[str], as_written: dict[str, str], placing_keys: set[str]
) -> list[str | None] | None:
    """Reads the first of these keys that holds text, redacted, and adds it to `placing_keys`."""
    for key in filter(None, map(as_written.get, names)):
        texts = [redact_text(value) if type(value) is str else None for value in table.column(key)]
        if any(texts):
            placing_keys.add(key)
            return texts
    return None
