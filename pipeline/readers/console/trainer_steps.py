"""At which step the Trainer printed each entry of one launch.

Entries go to stdout and the bar to stderr. Where stdout is buffered they come late and in bursts, but the bar
is still blanked and drawn again at each of their steps.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from .launch import settings_in
from .printed import Record, whole_number
from .scan import Blanked, Draw, Event

Steps = list[int]


def is_training(record: Record) -> bool:
    return record.shape.rule.proves and not is_closing(record)


def is_closing(record: Record) -> bool:
    return "train_loss" in record.shape.keys and "train_runtime" in record.shape.keys


def give_steps(events: Sequence[Event], counted_before: Sequence[Record]) -> bool:
    """Sets each record's step, and says whether it is the true one. If not, it counts the training entries.

    `events` have the training's bar and no other. `counted_before` are earlier launches' training entries.
    """
    records = [event for event in events if isinstance(event, Record)]
    draws = [event for event in events if isinstance(event, Draw)]
    steps = _as_stated(records) or _by_the_bar(events, records, draws) or _by_epochs(events, records, draws)
    seconds = {draw.done: draw.seconds for draw in reversed(draws)} if steps else {}
    for record, step in zip(records, steps or _counted(records, counted_before), strict=True):
        record.step = step
        if draws:
            record.seconds = seconds.get(step)
    return bool(steps)


def intervals_on_the_bar(events: Sequence[Event], records: Sequence[Record]) -> set[int]:
    """Between the training entries, if each was printed on time and no other way to place them comes near."""
    before, after = _around_records(events) or ([], [])
    if [record.step for record in records] != after:
        return set()
    if before != after and _rise(records, before) and _are_regular(records, before):
        return set()
    for one, other in pairwise(records):
        if not is_training(other) and (one.step, one.epoch) != (other.step, other.epoch):
            return set()  # a buffer may have held it back
    own = _of_training(records, after)
    own = own[own[:1] == [1] :]
    intervals = {other - one for one, other in pairwise(own)}
    return intervals if min(intervals, default=0) > 0 and not own[0] % min(intervals) else set()


def _as_stated(records: Sequence[Record]) -> Steps | None:
    training = list(filter(is_training, records))
    if not training or any(record.step is None for record in training):
        return None
    step = 0
    return [step := step if record.step is None else record.step for record in records]


def _by_the_bar(events: Sequence[Event], records: Sequence[Record], draws: Sequence[Draw]) -> Steps | None:
    """A buffer may hold back only the evaluations, and then their epochs show it."""
    choices = filter(None, (_beside_the_bar(events, records), _by_redraws(draws, records)))
    return min(choices, key=lambda steps: max(_misfit(records, steps, of_all=True), 0.5), default=None)


def _around_records(events: Sequence[Event]) -> tuple[Steps, Steps] | None:
    """What the bar showed before each, and after it. None if training was logged before any bar."""
    before, after, waiting, done, is_blanked = [], [], [], None, False
    for event in events:
        if isinstance(event, Draw):
            done = event.done
            for at in waiting:
                after[at] = done
            waiting = []
        elif isinstance(event, Record):
            if done is None and is_training(event):
                return None
            waiting += [len(after)] * is_blanked
            before.append(done or 0)
            after.append(done or 0)
        is_blanked = isinstance(event, Blanked)
    return None if done is None else (before, after)


def _beside_the_bar(events: Sequence[Event], records: Sequence[Record]) -> Steps | None:
    """A fast bar skips steps, so it may lag before an entry. Right after, it has caught up."""
    if (around := _around_records(events)) is None:
        return None
    before, after = around
    choices = [steps for steps in (after, before) if _rise(records, steps)]
    choices.sort(key=lambda steps: (not _are_regular(records, steps), round(_misfit(records, steps), 1)))
    # W&B keeps only the last state of a bar, and a buffer may have held one entry back at a time.
    is_credible = choices and (_are_regular(records, choices[0]) or _misfit(records, choices[0]) <= 1)
    lone = len(_of_training(records, before)) == 1 and not any(isinstance(one, Blanked) for one in events)
    return choices[0] if is_credible and not (lone and not before[0]) else None


def _by_redraws(draws: Sequence[Draw], records: Sequence[Record]) -> Steps | None:
    redrawn = iter(sorted({draw.done for draw in draws if draw.is_redrawn}))
    steps, shapes, epoch = [], set(), None
    for record in records:
        if not steps or record.epoch != epoch or record.shape in shapes:
            is_late = bool(steps) and not is_training(record)
            if (step := next(redrawn, steps[-1] if is_late else None)) is None:
                return None
            shapes, epoch = set(), record.epoch
        else:
            step = steps[-1]
        shapes.add(record.shape)
        steps.append(step)
    if not (_are_regular(records, steps) and _misfit(records, steps) <= 1):
        return None
    last = max(draw.done for draw in draws)
    closed = next((at for at, record in enumerate(records) if is_closing(record)), len(steps))
    return steps[:closed] + [last] * (len(steps) - closed)


def _by_epochs(events: Sequence[Event], records: Sequence[Record], draws: Sequence[Draw]) -> Steps | None:
    """Where the length of an epoch is known, and the epochs are precise enough to allow one interval only."""
    epochs = [record.epoch for record in records if is_training(record) and record.epoch is not None]
    pace = _steps_per_epoch(events, records, draws)
    if not pace or len(epochs) < 3 or len(epochs) < sum(map(is_training, records)):
        return None
    (per_epoch, vagueness), rounding = pace, _rounding(records)
    # The first entry may be that of logging_first_step.
    estimate = (epochs[-1] - epochs[1]) * per_epoch / (len(epochs) - 2)
    error = estimate * vagueness + 2 * rounding * per_epoch / (len(epochs) - 2)
    interval, second = round(estimate), epochs[1] * per_epoch
    if not interval or not abs(estimate - interval) <= error < 0.5:
        return None
    if second * vagueness + rounding * per_epoch >= interval / 2:
        return None
    following = (round(second / interval) - 1) * interval
    steps, epoch = [], None
    for record in records:
        step = steps[-1] if steps else 0
        if is_training(record):
            step, following = max(following, 1), following + interval
        elif record.epoch is not None and record.epoch != epoch:
            step = max(round(record.epoch * per_epoch), step)
        steps.append(step)
        epoch = record.epoch
    return steps if _rise(records, steps) and _misfit(records, steps) <= 1 else None


def _steps_per_epoch(
    events: Sequence[Event], records: Sequence[Record], draws: Sequence[Draw]
) -> tuple[float, float] | None:
    """And the share by which that may be wrong."""
    closing = next(filter(is_closing, records), None)
    if closing and closing.epoch and draws and draws[-1].done:
        return draws[-1].done / closing.epoch, _rounding(records) / closing.epoch
    settings = settings_in(events)
    examples, batch = (whole_number(settings.get(name, "")) for name in ("_examples", "_batch"))
    return (examples / batch, batch / examples) if examples and batch else None


def _counted(records: Sequence[Record], earlier: Sequence[Record]) -> Steps:
    """A resumed launch counts on from where its first epoch lies."""
    epochs = [record.epoch or 0 for record in records if is_training(record)]
    count = 0
    if epochs and earlier and epochs[0] > (earlier[0].epoch or 0):
        at = bisect_left(earlier, epochs[0], key=lambda record: record.epoch or 0)
        count = earlier[at - 1].step or 0
    elif len(epochs) > 1 and (pace := (epochs[-1] - epochs[0]) / (len(epochs) - 1)) > 0:
        is_resumed = epochs[0] > 1.5 * pace + 2 * _rounding(records)
        count = min(round(epochs[0] / pace) - 1, 2**40) if is_resumed else 0
    return [count := count + is_training(record) for record in records]


def _of_training(records: Sequence[Record], steps: Steps) -> Steps:
    return [step for record, step in zip(records, steps, strict=True) if is_training(record)]


def _rise(records: Sequence[Record], steps: Steps) -> bool:
    return all(one < other for one, other in pairwise(_of_training(records, steps)))


def _are_regular(records: Sequence[Record], steps: Steps) -> bool:
    """Whether they are the multiples of one interval. The first step and the last may be logged besides."""
    own = _of_training(records, steps)
    inner = own[own[:1] == [1] : -1 if len(own) > 3 else None]
    return len(inner) < 2 or {other - one for one, other in pairwise(inner)} == {math.gcd(*inner)}


def _misfit(records: Sequence[Record], steps: Steps, of_all: bool = False) -> float:
    """How far the steps are from growing as the epochs do. Rounding and short last batches explain 1."""
    known = [
        (record.epoch, step)
        for record, step in zip(records, steps, strict=True)
        if (of_all or is_training(record)) and record.epoch is not None
    ]
    if not known or known[-1][0] <= 0 or not known[-1][1]:
        return 0
    per_step = known[-1][0] / known[-1][1]
    slack = 2 * _rounding(records) + per_step
    return max(abs(epoch - step * per_step) for epoch, step in known) / slack


def _rounding(records: Sequence[Record]) -> float:
    """What an epoch may have lost: it is printed with two decimals, or with four digits or more."""
    epochs = [record.epoch for record in records if record.epoch is not None]
    if all(epoch == round(epoch, 2) for epoch in epochs):
        return 0.005
    return 5e-4 * 10 ** math.floor(math.log10(max(map(abs, epochs))))
