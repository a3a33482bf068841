"""What W&B recorded of one launch, and its log."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....warehouse.errors import BadFile
from ...params import redact_text
from ...points import DEFAULT_DATASET, Series
from ...sources.decoding import decode_field
from ..base import Log, joined_warnings
from ..cells import Axes, Cells
from ..records import Layout, as_number, decode_records
from ..tracked_rows import is_own, placed_rows
from ..tracked_steps import TRAINER_STEP, Placed, unit_of
from ..tracker_facts import LOGGED_STEP, CountedLog, is_whole, seconds_of, steps_warning
from ..tracker_status import fell_short
from ..trainer.callbacks import is_trainer_config, planned_steps, trainer_progress
from ..trainer.tracked_settings import tracked_params
from .values import value_of, values_of

FORMAT = "wandb"

# What define_metric can have W&B work out for a key.
_AGGREGATES = ("min", "max", "mean", "best", "last", "first")


@dataclass
class Launch:
    run_id: str = ""
    project: str = ""
    name: str = ""
    started_at: float | None = None
    # None if its files cannot tell.
    finished: bool | None = None
    # None if the file does not describe the machine.
    gpus: int | None = None
    config: dict[str, Any] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    has_aggregates: bool = False
    declared_axes: dict[str, str] = field(default_factory=dict)
    rows: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _has_odd_steps: bool = False
    # Sorted, so that the keys of one group lie together. Some may have left the summary.
    _summary_keys: list[str] = field(default_factory=list)

    def take(self, record: Any) -> None:
        """A record of a .wandb file."""
        if record.HasField("history"):
            row = values_of(record.history.item)
            if record.history.HasField("step"):
                row["_step"] = record.history.step.num
            self.add_row(row)
        elif record.HasField("summary"):
            self._summarize(record.summary)
        elif record.HasField("config"):
            self._configure(record.config)
        elif record.HasField("metric"):
            metric = record.metric
            self.has_aggregates |= metric.HasField("summary")
            if metric.step_metric:
                name = decode_field(metric.name or metric.glob_name)
                self.declared_axes[name] = decode_field(metric.step_metric)
        elif record.HasField("run"):
            run = record.run
            self.run_id = self.run_id or decode_field(run.run_id)
            self.project = self.project or decode_field(run.project)
            self.name = decode_field(run.display_name) or self.name
            (started,) = seconds_of([run.start_time.seconds * 1000 + run.start_time.nanos / 1e6]).tolist()
            self.started_at = self.started_at or (None if np.isnan(started) else started)
            self._configure(run.config)
        elif record.HasField("environment"):
            self.gpus = max(self.gpus or 0, record.environment.gpu_count)
        elif record.HasField("exit"):
            self.finished = record.exit.exit_code == 0 and not record.exit.not_complete

    def add_row(self, row: dict[str, Any]) -> None:
        if row.get("_step") is None:
            row["_step"] = self.rows[-1]["_step"] + 1 if self.rows and not self._has_odd_steps else 0
        self._has_odd_steps |= not is_whole(row["_step"])
        self.rows.append(row)
        for key in self.summary.keys() & row.keys():
            del self.summary[key]  # log() overwrites what was set by hand

    def _summarize(self, changes: Any) -> None:
        # Newer versions repeat each row here.
        updates = () if changes.update and changes.update[0].latest_from_history else changes.update
        keys = self._summary_keys
        for item in (*updates, *changes.remove):
            name = decode_field(b"/".join(item.nested_key) or item.key)
            self.summary.pop(name, None)
            if item.value_json[:1] in (b"", b"{"):
                group = slice(bisect_left(keys, f"{name}/"), bisect_left(keys, f"{name}0"))  # 0 follows /
                for key in keys[group]:
                    self.summary.pop(key, None)
                del keys[group]
        for key, value in values_of(updates).items():
            self.summary[key], at = value, bisect_left(keys, key)
            if keys[at : at + 1] != [key]:
                keys.insert(at, key)

    def _configure(self, changes: Any) -> None:
        for item in (*changes.update, *changes.remove):
            *groups, key = map(decode_field, item.nested_key or [item.key])
            settings = self.config
            for group in groups:
                if not isinstance(settings.get(group), dict):
                    settings[group] = {}
                settings = settings[group]
            if item.value_json:
                settings[key] = value_of(item.value_json)
            else:
                settings.pop(key, None)

    def as_log(self, path: str) -> Log:
        """A launch without an id is named after its folder, as any other log is."""
        warnings = list(self.warnings)
        try:
            # W&B's own entry describes the machine and its user.
            params = tracked_params({key: value for key, value in self.config.items() if key != "_wandb"})
        except BadFile as error:
            params = {}
            warnings.append(f"was loaded without its config, which {error}")
        rows = self.rows
        if self._has_odd_steps:
            rows = [{LOGGED_STEP: row["_step"], **row, "_step": number} for number, row in enumerate(rows)]
            warnings.append(steps_warning("`_step`"))
        (cells, step, _, axes, decisions), placed = self._decoded(rows)
        by_trainer = is_trainer_config(self.config) and TRAINER_STEP in axes
        status = trainer_progress(cells, step, placed.epoch, params)[0] if by_trainer else None
        unit = unit_of(axes[0]) if axes else None
        counts_rows = axes in ([], ["_step"]) and all(row["_step"] == n for n, row in enumerate(rows))
        # A count of the calls of log() says nothing of the steps done.
        steps_done = np.zeros_like(step) if counts_rows else step
        if not by_trainer and self.finished and fell_short(cells, steps_done, placed.epoch, unit, params):
            status = "unfinished"
        if status is None and self.finished is not None:
            status = "finished" if self.finished else "unfinished"
        return (CountedLog if counts_rows and self.run_id else Log)(
            cells.frame(step, placed),
            params,
            path=path,
            tracker_id=f"{FORMAT}/{self.project}/{self.run_id}" if self.run_id else None,
            name=redact_text(self.name or self.run_id) or None,
            experiment=redact_text(self.project) or ("uncategorized" if self.run_id else None),
            status=status,
            step_unit=unit,
            steps_planned=planned_steps(params) if unit == "optimizer_step" else None,
            started_at=self.started_at,
            machine_gpus=self.gpus or None,
            warning=joined_warnings(*warnings),
            decisions=None if self.finished or self._has_odd_steps else decisions,
        )

    def _decoded(self, rows: list[dict[str, Any]]) -> tuple[Placed, Axes]:
        """The values on their steps, and where their rows lie."""
        (cells, step, epochs, axes, decisions), times = placed_rows(rows, FORMAT, self.declared_axes)
        # The closing figures are a record after the last value, with no time and no epoch.
        last = int(cells.entry.max(initial=-1)) + 1
        if closing := self._closing_figures(bool(cells.is_point.any())):
            step = np.append(step, np.full(len(closing.value), step[cells.is_point].max(initial=0)))
            cells = cells.followed_by(closing._replace(entry=closing.entry + last))
            decisions = None if len(closing.value) else decisions
        times = None if times is None else np.append(times[:last], np.nan)
        epochs = np.append(epochs[:last], np.nan)
        return Placed(cells, step, epochs, axes, decisions), Axes(epochs, times)

    def _closing_figures(self, has_history: bool) -> Cells | None:
        """What the script put in run.summary. W&B itself adds each key's last value, and its min or max."""
        figures = {key: value for key, value in self.summary.items() if not is_own(key)}
        latest: dict[str, Any] = {}
        for row in self.rows if figures else ():
            latest |= row

        def is_derived(key: str, value: Any) -> bool:
            of, _, aggregate = key.rpartition("/")
            if key in latest:
                return value == latest[key] or str(as_number(value)) == str(as_number(latest[key])) != "None"
            return self.has_aggregates and of in latest and aggregate in _AGGREGATES

        figures = {key: value for key, value in figures.items() if not is_derived(key, value)}
        if not has_history and all(as_number(value) is None for value in figures.values()):
            return None
        return decode_records([figures], _closing_layout, FORMAT).cells


def _closing_layout(keys: tuple[str, ...], count: int) -> Layout:
    return [Series("summary", DEFAULT_DATASET, key, FORMAT) for key in keys]
