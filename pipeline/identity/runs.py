"""A run: the logs of one job, and what they say of it together."""

import hashlib
from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

from ..names.rules import trainer_of
from ..readers.trainer.results import FORMAT as RESULTS
from .devices import gpus_of
from .durations import Duration, duration_of
from .launches import NEVER, cause_of_end
from .logs import Param, RunLog
from .params import set_params, source_name
from .rounding import is_capture


@dataclass(eq=False)
class Run:
    # Best first, and within a format in the order of their launches.
    logs: list[RunLog]
    run_id: str = ""
    # For each series of each log, the step from which it was abandoned. Empty if none was.
    cuts: dict[RunLog, list[int]] = field(default_factory=dict)

    @cached_property
    def anchor(self) -> RunLog:
        """The log whose id the run has: that of the run seen first."""
        return min(self.logs, key=lambda log: (log.facts.founded or 2**63, log.format == RESULTS, log.rank))

    @cached_property
    def placed(self) -> RunLog:
        """The log that the run is named after. A directory says more than a tracker's folder does."""
        return min(
            self.logs,
            key=lambda log: (
                is_capture(log) and any(one.outline.trains and not is_capture(one) for one in self.logs),
                log.tracker_id is not None,
                log.format == RESULTS,
                log.repeats,
                not log.outline.trains,
            ),
        )

    @property
    def is_forgotten(self) -> bool:
        return self.anchor.is_forgotten and self.anchor.run_id == self.run_id

    @cached_property
    def params(self) -> dict[str, Param]:
        params: dict[str, Param] = {}
        for log in sorted(self.logs, key=lambda log: (log.outline.trains, log.through, -log.rank)):
            set_params(params, log.params)
        return params

    def param(self, name: str) -> str | None:
        return self.params[name].text if name in self.params else None

    def declared(self, name: str) -> Any:
        """As the best log of the latest launch has it."""
        logs = (
            sorted(self.logs, key=lambda log: (not log.outline.trains, -log.through))
            if self.logs[1:]
            else self.logs
        )
        return next((value for log in logs if (value := getattr(log.facts, name)) is not None), None)

    @cached_property
    def trainer(self) -> str | None:
        series = tuple(dict.fromkeys(one for log in self.logs for one in log.points.series))
        return self.declared("trainer") or trainer_of(series, self.param("args_class"))

    @cached_property
    def reached(self) -> int | None:
        """The last step of training that stands."""
        return max(
            (self._last_step(log) for log in self.logs if log.outline.trains and not log.shifted),
            default=None,
        )

    @cached_property
    def steps_done(self) -> int | None:
        """Another log may have gone further than the last saved state."""
        stated = [
            log.facts.steps_done
            for log in self.logs
            if log.facts.steps_done is not None and not log.shifted and self._cut(log) > log.facts.steps_done
        ]
        if self.reached is None and not stated:
            return max((log.outline.last_step for log in self.logs if len(log.points)), default=None)
        return max([*stated, *([] if self.reached is None else [self.reached])])

    @property
    def status(self) -> str:
        if len(self.logs) == 1:
            return self.logs[0].facts.status or "unknown"
        logs = [log for log in self.logs if log.outline.trains] or self.logs
        done, planned, last = (
            self.steps_done or 0,
            self.declared("steps_planned"),
            max(log.through for log in logs),
        )
        for log in logs:
            is_current = log.through == last and (
                log.shifted or max(log.facts.steps_done or 0, log.outline.last_step) >= done
            )
            # A tracker calls a job finished when its process exits, even by an exception.
            is_credible = not log.tracker_id or log.outline.closed_at is not None or done >= (planned or 0)
            if log.facts.status == "finished" and is_current and is_credible:
                return "finished"
        return "unfinished" if any(log.facts.status for log in logs) else "unknown"

    @cached_property
    def began(self) -> float | None:
        """Where elapsed_seconds counts from, if any log has times."""
        times = [log.outline.began for log in self.logs if log.outline.began is not None]
        return min(*times, *(log.facts.started_at or times[0] for log in self.logs)) if times else None

    def launches(self) -> Iterator[tuple]:
        """Number, first and last step, beginning, end, seconds, cause of death and GPUs of each."""
        logs = [log for log in self.logs if log.outline.trains and not log.shifted] or self.logs
        by_launch: dict[int, list[RunLog]] = {}
        for log in logs:
            by_launch.setdefault(log.launch, []).append(log)
        # Results close the last launch, unless training went on after them.
        results = [
            log
            for log in self.logs
            if log.format == RESULTS and not 0 < log.outline.last_step < (self.reached or 0)
        ]
        durations: list[Duration] = []
        telling, covering = _by_launches_covered(logs + results), _by_launches_covered(self.logs)
        for number, members in sorted(by_launch.items()):
            own = [log for log in members if log.through == number]
            # Where only a state tells of a launch, it lasted until the next one's first step at least.
            following = (log.outline.first_step - 1 for log in by_launch.get(number + 1, members))
            last = max(log.outline.last_step for log in own) if own else min(following)
            durations.append(duration_of(number, telling[number], durations))
            first = min(log.outline.first_step for log in members)
            ending = [log for log in covering[number] if log.through == number]
            yield number, first, last, *durations[-1], cause_of_end(ending), self._gpus(ending)

    def _gpus(self, own: list[RunLog]) -> int | None:
        """A job may be resumed on other devices, so the launch's own settings come first."""
        on_machine = max((log.facts.machine_gpus or 0 for log in own), default=0) or None
        settings = [log.params for log in own if self.logs[1:]]
        return gpus_of(ChainMap(*settings, self.params) if settings else self.params, on_machine)

    def _cut(self, log: RunLog) -> int:
        cuts = zip(log.points.series, log.spans, self.cuts.get(log, ()), strict=False)
        return max(
            (cut for one, span, cut in cuts if one.split == "train" and span.last == log.outline.last_step),
            default=NEVER,
        )

    def _last_step(self, log: RunLog) -> int:
        return min(log.outline.last_step, max(self._cut(log), 0) - 1)


def _by_launches_covered(logs: list[RunLog]) -> dict[int, list[RunLog]]:
    covering: dict[int, list[RunLog]] = defaultdict(list)
    for log in logs:
        for number in range(log.launch, log.through + 1):
            covering[number].append(log)
    return covering


def give_ids(logs: Sequence[RunLog], taken: Collection[str]) -> None:
    """The same log in the same place gets the same id, unless that has been given out."""
    used = {*taken, *(log.log_id for log in logs)}
    for log in logs:
        if not log.log_id:
            file = "" if log.is_state or log.format == RESULTS else source_name(log.home, log.file)
            seed = (log.path, log.format, file, log.tracker_id, log.outline.first_step, log.outline.began)
            ids = (hashlib.sha256(repr((*seed, attempt)).encode()).hexdigest()[:16] for attempt in count())
            log.log_id, log.birthplace = next(new for new in ids if new not in used), log.home
            used.add(log.log_id)
