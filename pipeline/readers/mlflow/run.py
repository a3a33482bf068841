"""An MLflow run as a log, from either kind of store."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...params import Scalar, redact_text
from ...points import DEFAULT_DATASET, Series
from .. import ray_tune
from ..base import Log, joined_warnings
from ..cells import Axes, Cells, Floats, Ints
from ..keys import series_of_keys
from ..misused_steps import real_steps
from ..records import as_number
from ..tracker_facts import LOGGED_STEP, is_whole, seconds_of, steps_warning
from ..tracker_status import fell_short
from ..trainer.callbacks import evaluation_of, is_trainer_config, planned_steps, trainer_progress
from .params import params_of

FORMAT = "mlflow"

# MLflow's own sampling of the machine, whose steps count samples.
_SYSTEM_METRIC = re.compile(
    r"system/(?:.*/)?(?:cpu_utilization|system_memory_usage|gpu_\d+_(?:utilization|memory_usage|power_usage)"
    r"|disk_(?:usage|available)|network_(?:receive|transmit))_(?:percentage|megabytes|gigabytes|watts)"
)


class Logged(NamedTuple):
    milliseconds: float
    value: float
    # As stored. MLflow lets any number pass.
    step: float


# By key and data set, in the order written.
Metrics = dict[tuple[str, str], list[Logged]]


@dataclass
class MlflowRun:
    run_id: str
    name: str | None
    experiment: str | None
    finished: bool
    started_milliseconds: float | None
    # In the order logged, where the store keeps it.
    params: dict[str, str] = field(default_factory=dict)
    metrics: Metrics = field(default_factory=dict)

    @property
    def tracker_id(self) -> str:
        return f"{FORMAT}/{self.run_id}"

    def as_log(self, path: str, warning: str | None = None) -> Log:
        params, by_trainer = params_of(self.params), is_trainer_config(self.params)
        metrics = {
            name: rows
            for name, rows in self.metrics.items()
            if rows and not _SYSTEM_METRIC.fullmatch(name[0])
        }
        if by_ray := ray_tune.is_result([key for key, _ in metrics]):
            metrics = _without_bookkeeping(metrics)
        if odd := [name for name, rows in metrics.items() if not all(is_whole(row.step) for row in rows)]:
            metrics = _numbered(metrics, odd)
            where = f"the key {redact_text(odd[0][0])} of the run {redact_text(self.name or self.run_id)}"
            warning = joined_warnings(warning, steps_warning(where))
        cells, steps, axes, is_settled = _decoded(metrics, by_trainer)
        unit = "optimizer_step" if by_trainer else _step_unit(cells, steps, params)
        if by_ray:
            unit = "step" if (ray_tune.ITERATION, DEFAULT_DATASET) in metrics else "report"
        status = None
        if by_trainer:
            # The epoch comes with every entry, so it is no sign of training.
            measured = cells.where(lambda one: one.raw_key != "epoch")
            status, _ = trainer_progress(cells.take(measured), steps[measured], axes.epoch, params)
        elif self.finished:
            # Values that were only numbered say nothing of the steps done.
            has_steps = any(row.step for rows in metrics.values() for row in rows)
            if fell_short(cells, steps * has_steps, axes.epoch, unit, params):
                status = "unfinished"
        started = float(seconds_of([self.started_milliseconds or np.nan])[0])
        return Log(
            cells.frame(steps, axes),
            params,
            path=path,
            tracker_id=self.tracker_id,
            name=redact_text(self.name or self.run_id[:8]),
            experiment=redact_text(self.experiment) if self.experiment else None,
            status=status or ("finished" if self.finished else "unfinished"),
            step_unit=unit,
            steps_planned=planned_steps(params) if by_trainer else None,
            started_at=None if np.isnan(started) else started,
            warning=warning,
            decisions=frozenset() if is_settled and not (self.finished or by_ray) else None,
        )


def _without_bookkeeping(metrics: Metrics) -> Metrics:
    """The number of the report is left out too, where it is the step."""
    return {
        name: rows
        for name, rows in metrics.items()
        if not ray_tune.is_bookkeeping(name[0])
        and not (name[0] == ray_tune.ITERATION and all(row.value == row.step for row in rows))
    }


def _numbered(metrics: Metrics, names: list[tuple[str, str]]) -> Metrics:
    """Numbers these keys' points by their steps, so that those of one step stay together."""
    steps = {as_number(row.step): row.milliseconds for name in names for row in metrics[name]}
    known = sorted(step for step in steps if step is not None and not np.isnan(step))
    numbers: dict[float | None, int] = {step: number for number, step in enumerate(known)}
    numbered = {
        name: [row._replace(step=numbers.get(as_number(row.step), len(known))) for row in metrics[name]]
        for name in names
    }
    kept = [Logged(steps[step], step, number) for number, step in enumerate(known)]
    return metrics | numbered | ({(LOGGED_STEP, DEFAULT_DATASET): kept} if kept else {})


def _decoded(metrics: Metrics, by_trainer: bool) -> tuple[Cells, Ints, Axes, bool]:
    """The values, the step of each, where their records lie, and whether that stays so as more come."""
    if not metrics:
        none = np.empty(0, np.int64)
        return Cells((), none, none, np.empty(0)), none, Axes(), False
    names = sorted(metrics)
    series = [
        one if dataset == DEFAULT_DATASET else one._replace(dataset=dataset)
        for one, (_, dataset) in zip(series_of_keys([key for key, _ in names], FORMAT), names, strict=True)
    ]
    curves = [_curve(metrics[name]) for name in names]
    times, values, steps = (np.concatenate(column) for column in zip(*curves, strict=True))
    series_index = np.repeat(np.arange(len(series)), [len(curve[0]) for curve in curves])
    logged_steps = steps
    if not by_trainer:
        steps = real_steps(series, series_index, steps, values, times)
    series, series_index = _with_running_totals(series, series_index, steps)

    # What was logged at one time for one step is one record.
    order = np.lexsort((steps, times))
    opens = np.append(True, (np.diff(times[order]) != 0) | (np.diff(steps[order]) != 0))
    record_index = np.empty(len(order), np.int64)
    record_index[order] = np.cumsum(opens) - 1
    first = order[opens]
    is_epoch = np.array([one.raw_key == "epoch" for one in series])[series_index]
    epoch_at = dict(zip(steps[is_epoch].tolist(), values[is_epoch].tolist(), strict=True))
    epochs = np.array([epoch_at.get(step, np.nan) for step in steps[first].tolist()]) if epoch_at else None
    cells = _with_evaluations(Cells(series, series_index, record_index, values))
    # An epoch is given to all records of its step, wherever they lie.
    is_settled = steps is logged_steps and not (epoch_at and (np.diff(steps[first]) < 0).any())
    return cells, steps, Axes(epochs, times[first]), is_settled


def _with_evaluations(cells: Cells) -> Cells:
    """Gives all that a Trainer's evaluation logged the split and the dataset that its timings name."""
    timed = cells.entry[
        cells.where(
            lambda one: (
                one.raw_key.endswith("_runtime") and one.split != "summary" and one.raw_key != "train_runtime"
            )
        )
    ]
    if not len(timed):
        return cells
    at = np.flatnonzero(np.isin(cells.entry, timed) & cells.where(lambda one: one.raw_key != "epoch"))
    at = at[np.argsort(cells.entry[at], kind="stable")]
    position, feeds = {one: index for index, one in enumerate(cells.series)}, cells.feeds.copy()
    moved: dict[bytes, list[int]] = {}
    for record in np.split(at, np.flatnonzero(np.diff(cells.entry[at])) + 1):
        if (layout := feeds[record].tobytes()) not in moved:
            own = [cells.series[index] for index in feeds[record]]
            if found := evaluation_of([one.raw_key for one in own]):
                own = [Series(*found, one.raw_key, FORMAT) for one in own]
            moved[layout] = [position.setdefault(one, len(position)) for one in own]
        feeds[record] = moved[layout]
    return cells._replace(series=list(position), feeds=feeds)


def _curve(rows: list[Logged]) -> tuple[Floats, Floats, Ints]:
    """By time, since asynchronous logging writes out of order."""
    milliseconds, values, steps = zip(*rows, strict=True)
    times = seconds_of(milliseconds)
    order = np.argsort(times, kind="stable")
    return times[order], np.array(values, np.float64)[order], np.array(steps, np.int64)[order]


def _with_running_totals(series: list[Series], series_index: Ints, steps: Ints) -> tuple[list[Series], Ints]:
    """A Trainer may log train_runtime, a closing figure, with each step too. That is a training curve."""
    for index, one in enumerate(list(series)):
        if one.split == "summary" and one.raw_key == "train_runtime":
            earlier = np.flatnonzero(series_index == index)[:-1]
            if len(np.unique(steps[earlier])) > 1:
                series_index[earlier] = len(series)
                series.append(one._replace(split="train"))
    return series, series_index


def _step_unit(cells: Cells, steps: Ints, params: Mapping[str, Scalar]) -> str:
    ahead = (cells.value - steps)[cells.where(lambda one: one.raw_key == "epoch")]
    if len(ahead) > 1 and np.isin(ahead, (-1, 0, 1)).all() and np.ptp(ahead) == 0:
        return "epoch"
    # Ultralytics and Keras log once an epoch, with no epoch key.
    if "epochs" in params and ("lr0" in params or "initial_epoch" in params):
        return "epoch"
    return "step"
