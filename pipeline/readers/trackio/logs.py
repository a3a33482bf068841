"""A Trackio run as logs, one for each launch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from ....warehouse.errors import BadFile
from ...params import redact_text
from ..base import Log
from ..cells import Axes
from ..stretches import SECONDS_TO_RESTART, launch_starts
from ..tracked_rows import placed_rows
from ..tracked_steps import TRAINER_STEP, unit_of
from ..tracker_facts import LOGGED_STEP, is_whole, seconds_at, steps_warning
from ..trainer.callbacks import planned_steps, trainer_progress
from ..trainer.tracked_settings import tracked_params
from .calls import FORMAT, Call, Config, TrackioRun
from .launches import by_launch, is_entry, on_trainer_steps

# Trackio leaves the figures out of the Trainer's closing entry. These keys are what is left of it.
_CLOSING = {TRAINER_STEP, "train/epoch", "train/num_input_tokens_seen", "train/num_tokens"}


@dataclass
class _Launch(Log):
    # A load passes over a tracker's log that is as stored. This has it take a run's launches all or none.
    calls_of_run: int = 0


def launch_logs(run: TrackioRun, path: str) -> Iterator[Log]:
    calls, warning = _with_whole_steps(run.in_order(), run.name)
    if not calls:
        return
    by_trainer = any(map(is_entry, calls))
    launches = list(map(on_trainer_steps, by_launch(calls))) if by_trainer else [calls]
    configs = _config_of_each(launches, run.configs)
    logs = [_as_log(*launch, by_trainer) for launch in zip(launches, configs, strict=True)]
    if not by_trainer and (starts := _restarts(logs[0])):
        launches = [calls[start:stop] for start, stop in pairwise([0, *starts, len(calls)])]
        configs = _config_of_each(launches, run.configs)
        logs = [_as_log(*launch, by_trainer) for launch in zip(launches, configs, strict=True)]
    created = [seconds_at(config.settings.get("_Created")) for config in run.configs]
    # Which launch made a call is told from all calls, as is the step of one between a Trainer's entries.
    is_settled = len(logs) == 1 and (not by_trainer or _only_count_entries(calls))
    ended = 0.0
    for launch, log in zip(launches, logs, strict=True):
        yield replace(
            log,
            path=path,
            tracker_id=run.tracker_id,
            name=redact_text(run.name),
            experiment=redact_text(run.project),
            started_at=max((time for time in created if ended < time <= launch[0].time), default=None),
            warning=warning or log.warning,
            calls_of_run=len(calls),
            decisions=log.decisions if is_settled else None,
        )
        ended = launch[-1].time


def placed_calls(run: TrackioRun) -> list[Call]:
    """With the steps that their values are stored at."""
    calls, _ = _with_whole_steps(run.in_order(), run.name)
    if not any(map(is_entry, calls)):
        return calls
    return [call for launch in by_launch(calls) for call in on_trainer_steps(launch)]


def _only_count_entries(calls: list[Call]) -> bool:
    return all(map(is_entry, calls)) and all(one.step < other.step for one, other in pairwise(calls))


def _restarts(log: Log) -> list[int]:
    return launch_starts(log.points, False, SECONDS_TO_RESTART) if len(log.points) else []


def _with_whole_steps(calls: list[Call], name: str) -> tuple[list[Call], str | None]:
    """If a step is no whole number, the calls are numbered, and their steps are kept as a metric."""
    whole, following = [], 0
    for call in calls:
        step = following if call.step is None else call.step
        if not is_whole(step):
            numbered = [
                one._replace(step=number, values={LOGGED_STEP: one.step, **one.values})
                for number, one in enumerate(calls)
            ]
            return numbered, steps_warning(f"the run {redact_text(name)}")
        whole.append(call._replace(step=int(step)))
        following = max(following, int(step) + 1)
    return whole, None


def _config_of_each(launches: Sequence[list[Call]], configs: Sequence[Config]) -> list[dict[str, Any]]:
    """A config is written with a launch's first call, and replaces that of the launches before it."""
    own: dict[int, dict[str, Any]] = {}
    for written, settings in sorted(configs, key=lambda config: config.written):
        begun = sum(not launch[0].time > written for launch in launches)
        own[max(begun - 1, 0)] = settings
    found: list[dict[str, Any]] = [{}]
    for number in range(len(launches)):
        found.append(own.get(number, found[-1]))
    return found[1:]


def _as_log(calls: list[Call], settings: dict[str, Any], by_trainer: bool) -> _Launch:
    rows = [{**call.values, "_step": call.step, "_timestamp": call.time} for call in calls]
    declared = {}
    if by_trainer:
        rows, declared = [row | {TRAINER_STEP: row["_step"]} for row in rows], {"*": TRAINER_STEP}
    (cells, step, epochs, axes, decisions), times = placed_rows(rows, FORMAT, declared)
    log = _Launch(cells.frame(step, Axes(epochs, times)), step_unit=unit_of(axes[0]) if axes else None)
    log.decisions = decisions
    try:
        log.params = tracked_params({key: value for key, value in settings.items() if not _is_own(key)})
    except BadFile as error:
        log.warning = f"was loaded without a run's config, which {error}"
    if by_trainer:
        entries = [call for call in calls if is_entry(call)]
        log.status, _ = trainer_progress(cells, step, epochs, log.params)
        log.steps_planned = planned_steps(log.params)
        last = max((at for at, call in enumerate(entries) if "train/loss" in call.values), default=0)
        if closing := [call for call in entries[last:] if call.values.keys() <= _CLOSING]:
            log.status, log.steps_done = "finished", closing[0].step
    return log


def _is_own(key: str) -> bool:
    """Trackio adds `_Username`, `_Command`, `_Environment` and the like. `_name_or_path` is a model's."""
    return (key[:1] == "_" and key[1:2].isupper()) or key == "allow_val_change"
