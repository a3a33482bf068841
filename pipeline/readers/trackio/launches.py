"""Which process made each call of a Trainer's run.

The Trainer resumes the run that has its name. So one id may hold a relaunch, an unrelated job, and even jobs
that ran at the same time, and only `train/global_step` tells them apart.
"""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..stretches import SECONDS_TO_RESTART
from ..tracked_steps import TRAINER_STEP
from .calls import Call

_LOSS = "train/loss"


@dataclass
class _Process:
    # The positions of its entries among all calls.
    entries: list[int]
    latest: Call
    latest_loss: Call | None = None
    # How far Trackio's count and the Trainer's step last moved.
    pace: tuple[int, int] | None = None

    def may_log(self, call: Call) -> bool:
        step, before = call.values[TRAINER_STEP], self.latest_loss
        repeats = before and _LOSS in call.values and before.values[TRAINER_STEP] == step
        if before and repeats and call.time - before.time >= SECONDS_TO_RESTART:
            return False
        return step >= self.latest.values[TRAINER_STEP]

    def surprise(self, call: Call) -> tuple[int, int]:
        """How far the call is from what this process would log next."""
        counted, stepped = self._moved(call)
        usual_count, usual_step = self.pace or (1, self.latest.values[TRAINER_STEP])
        return abs(stepped - usual_step * (_LOSS in call.values)), abs(counted - usual_count)

    def take(self, position: int, call: Call) -> None:
        if _LOSS in call.values:
            self.pace = self._moved(call) if self.entries else None
            self.latest_loss = call
        self.entries.append(position)
        self.latest = call

    def _moved(self, call: Call) -> tuple[int, int]:
        return call.step - self.latest.step, call.values[TRAINER_STEP] - self.latest.values[TRAINER_STEP]


def is_entry(call: Call) -> bool:
    """Whether the Trainer's callback made it. TRL logs its timings and tables in calls of their own."""
    step = call.values.get(TRAINER_STEP)
    return type(step) is int and 0 <= step < 2**63


def by_launch(calls: Sequence[Call]) -> list[list[Call]]:
    """The calls of each launch. Each call has a whole step, and some are entries."""
    entries = [position for position, call in enumerate(calls) if is_entry(call)]
    processes = _processes(calls, entries)
    launch_of = {position: number for number, one in enumerate(processes) for position in one.entries}
    launch_of |= dict.fromkeys(range(entries[0]), 0)
    for before, after in pairwise([*entries, len(calls)]):
        ours = launch_of[before]
        theirs = launch_of.get(after, ours)
        change = after if ours == theirs else _first_of_next(calls, before, after)
        launch_of |= {at: ours if at < change else theirs for at in range(before + 1, after)}
    launches: list[list[Call]] = [[] for _ in processes]
    for position, call in enumerate(calls):
        launches[launch_of[position]].append(call)
    return launches


def on_trainer_steps(calls: Sequence[Call]) -> list[Call]:
    """The calls of one launch, each with the Trainer's step as its own.

    A call that is no entry keeps a step that lies between those of the entries around it. Any other is only
    Trackio's count, and gives way to the last entry's.
    """
    entries = [position for position, call in enumerate(calls) if is_entry(call)]
    steps = [calls[position].values[TRAINER_STEP] for position in entries]
    interval = max((later - earlier for earlier, later in pairwise(steps)), default=steps[0])
    bounds = [0, *steps, steps[-1] + interval]
    placed = []
    for position, call in enumerate(calls):
        done = bisect(entries, position)
        is_given = not is_entry(call) and bounds[done] <= call.step <= bounds[done + 1]
        placed.append(call if is_given else call._replace(step=bounds[max(done, 1)]))
    return placed


def _processes(calls: Sequence[Call], entries: list[int]) -> list[_Process]:
    # A process counts on from the highest step that it finds, so the count rises unless two overlap.
    is_counted = any(calls[at].step != calls[at].values[TRAINER_STEP] for at in entries[-8:])
    overlap = is_counted and any(calls[one].step >= calls[other].step for one, other in pairwise(entries))
    processes: list[_Process] = []
    for position in entries:
        call = calls[position]
        running = [one for one in processes if one.latest.step < call.step] if overlap else processes[-1:]
        fitting = (one for one in reversed(running) if one.may_log(call))
        process = min(fitting, key=lambda one: one.surprise(call), default=None)
        if process is None:
            processes.append(process := _Process([], call))
        process.take(position, call)
    return processes


def _first_of_next(calls: Sequence[Call], before: int, after: int) -> int:
    """Between two launches' entries: where the step falls below the first's, else the longest pause."""
    last, between = calls[before], range(before + 1, after + 1)
    reached = min(last.step, last.values[TRAINER_STEP])
    fall = next((at for at in between[:-1] if calls[at].step < reached), None)
    return fall or max(between, key=lambda at: calls[at].time - calls[at - 1].time)
