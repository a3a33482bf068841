"""The launches of a writer whose lines say at which step they were printed."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from .launch import COUNTED, Launch, cause_in, settings_in
from .printed import Record, Shape
from .rules import Writer
from .scan import Ending, Event

_RANKS_DIFFER = (
    "has ranks that print different losses for one step, of which the first is stored. "
    "To keep each rank's, write them to files of their own."
)


def launches_of(events: Sequence[Event], writer: Writer) -> Iterator[Launch]:
    """Cut where a process died. Where steps only go back, the load cuts it as it does any file."""
    unit = _give_steps([event for event in events if isinstance(event, Record)], writer)
    launch, start, last = Launch([], unit), 0, -1
    printed: dict[tuple[Shape, int | None], Record] = {}
    for at, record in enumerate(events):
        if not isinstance(record, Record) or record.step is None:
            continue
        between = events[last + 1 : at]
        if launch.records and _begins_again(record, launch.records[-1], between):
            yield _closed(launch, events[start : last + 1], between)
            launch, start, printed = Launch([], unit), last + 1, {}
        last, twin = at, printed.get((record.shape, record.step))
        if twin and _losses(twin) == _losses(record):
            continue
        if twin and twin.rank != record.rank:
            launch.warning = _RANKS_DIFFER
            continue
        printed[record.shape, record.step] = record
        launch.records.append(record)
    if launch.records:
        yield _closed(launch, events[start : last + 1], events[last + 1 :])


def _begins_again(record: Record, previous: Record, between: Sequence[Event]) -> bool:
    """A traceback that training goes on after was caught, and ended nothing."""
    ranks = [event.rank for event in between if isinstance(event, Ending)]
    return bool(ranks) and ((record.step or 0) < (previous.step or 0) or 1 in ranks)


def _closed(launch: Launch, own: Sequence[Event], after: Sequence[Event]) -> Launch:
    planned = (record.steps_planned for record in reversed(launch.records))
    launch.steps_planned = next(filter(None, planned), None)
    if launch.steps_planned:
        steps = [record.step or 0 for record in launch.records]
        # Some count their steps from 0.
        launch.is_finished = steps[-1] + (min(steps) == 0) >= launch.steps_planned
    launch.is_settled = _only_rise(launch.records)
    launch.settings, launch.ended_because = settings_in(own), cause_in(after)
    return launch


def _only_rise(records: Sequence[Record]) -> bool:
    """If not, a new line may be the twin of one that was printed long before."""
    reached: dict[Shape, int] = {}
    for record in records:
        if (step := record.step or 0) <= reached.get(record.shape, -1):
            return False
        reached[record.shape] = step
    return True


def _losses(record: Record) -> str:
    """What every rank prints alike, unlike its memory and its speed. As text, so that NaN equals NaN."""
    pairs = zip(record.shape.keys, record.values, strict=True)
    return repr([value for key, value in pairs if "loss" in key] or record.values)


def _give_steps(records: Sequence[Record], writer: Writer) -> str:
    """Returns their unit. A line without a step is at that of the line before."""
    if writer.on_bar:
        _step_by_bar(records)
        return writer.step_unit
    unit = writer.step_unit
    if all(record.step is None for record in records):
        training = [record for record in records if record.shape.split == "train"] or records
        epochs = [record.epoch for record in training if record.shape == training[0].shape]
        by_epoch = all(epoch is not None and epoch.is_integer() for epoch in epochs) and all(
            one != other for one, other in pairwise(epochs)
        )
        unit, count = "epoch" if by_epoch else COUNTED, 0
        for record in records:
            count += record.shape == training[0].shape
            record.step = (
                count if not by_epoch else None if record.epoch is None else math.floor(record.epoch)
            )
    step = 0
    for record in records:
        record.step = step = step if record.step is None else record.step
    return unit


def _step_by_bar(records: Sequence[Record]) -> None:
    """A bar shows a batch's values before it counts that batch. Later draws of them get no step."""
    shown = None
    for record in records:
        done, batches = record.step or 0, record.steps_planned or 0
        is_new, shown = repr(record.values) != shown, repr(record.values)
        record.step = int(record.epoch or 0) * batches + min(done + 1, batches) if is_new else None
        record.steps_planned = None
