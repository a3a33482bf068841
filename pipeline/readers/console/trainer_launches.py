"""The launches in a capture of the Hugging Face Trainer, whose entries do not say their step."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from .launch import COUNTED, Launch, cause_in, settings_in
from .printed import Record, whole_number
from .rules import Writer
from .scan import Draw, Ending, Event, Setting
from .trainer_steps import give_steps, intervals_on_the_bar, is_closing, is_training


def launches_of(events: Sequence[Event], writer: Writer) -> Iterator[Launch]:
    printed, events = len(events), _without_repeats(list(_without_echoes(events)))
    counted: list[Record] = []
    for start, stop in pairwise([0, *_starts(events), len(events)]):
        own = events[start:stop]
        records = [event for event in own if isinstance(event, Record)]
        total = _training_total(own)
        own = [event for event in own if not isinstance(event, Draw) or event.total == total]
        settings = settings_in(own)
        states_steps = all(record.step is not None for record in records)
        is_placed = give_steps(own, counted)
        counted = [] if is_placed else [*counted, *filter(is_training, records)]
        launch = Launch(records, writer.step_unit if is_placed else COUNTED, settings=settings)
        launch.intervals = set() if states_steps else intervals_on_the_bar(own, records)
        launch.is_settled = len(events) == printed and (states_steps or bool(launch.intervals))
        launch.is_finished = any(map(is_closing, records))
        launch.ended_because = cause_in(own[_last_sign_of_life(own) :])
        if is_placed:
            stated = next(filter(None, (record.steps_planned for record in records)), None)
            launch.steps_planned = stated or total or whole_number(settings.get("_steps_planned", ""))
            launch.steps_done = max((event.done for event in own if isinstance(event, Draw)), default=None)
        yield launch


def _without_echoes(events: Sequence[Event]) -> Iterator[Event]:
    """After training, scripts often print its result again, or each entry of log_history with its step."""
    closing = None
    for event in events:
        if isinstance(event, Record):
            if closing and (
                (event.step is not None and closing.step is None) or _closes_alike(event, closing)
            ):
                continue
            closing = event if is_closing(event) else None if is_training(event) else closing
        yield event


def _closes_alike(record: Record, closing: Record) -> bool:
    """The Trainer's own line may be rounded."""
    pairs = ((record.value_of(key), closing.value_of(key)) for key in ("train_runtime", "train_loss"))
    return all(
        isinstance(one, float) and isinstance(other, float) and math.isclose(one, other, rel_tol=1e-3)
        for one, other in pairs
    )


def _without_repeats(events: Sequence[Event]) -> list[Event]:
    """Each node prints every entry, and its buffer may hold them back for long."""
    kept: list[Event] = []
    printed: dict[tuple, str | None] = {}
    previous, furthest, has_moved = None, Draw(0, 0, 0, False), False
    for event in events:
        if isinstance(event, Record):
            content = event.shape, event.epoch, event.step, repr(event.values)
            # A job that has diverged prints the same again and again.
            is_next = content == previous and (
                has_moved or (event.rank is not None and event.rank == printed.get(content))
            )
            if content in printed and not is_next:
                continue
            printed[content], previous, has_moved = event.rank, content, False
        elif _begins(event) or (isinstance(event, Draw) and not event.done and event.total == furthest.total):
            printed, furthest = {}, Draw(0, 0, 0, False)
        elif isinstance(event, Draw) and (event.total, event.done) > (furthest.total, furthest.done):
            # The first draw after an entry is still at its step.
            has_moved = has_moved or not (kept and isinstance(kept[-1], Record) and event.is_redrawn)
            furthest = event
        kept.append(event)
    return kept


def _starts(events: Sequence[Event]) -> Iterator[int]:
    """Where each launch after the first begins."""
    anchors = [
        (at, event)
        for at, event in enumerate(events)
        if isinstance(event, Record) and (is_training(event) or is_closing(event))
    ]
    reached = 0
    for (before, earlier), (at, later) in pairwise(anchors):
        between = range(before + 1, at)
        draws = [(place, event) for place in between if isinstance(event := events[place], Draw)]
        shown = draws[-1][1] if draws else None
        opened = [place for place, draw in draws if shown and not draw.done and draw.total == shown.total]
        banners = [place for place in between if _begins(events[place])]
        endings = [place for place in between if isinstance(events[place], Ending)]
        goes_back = (later.step or later.epoch or 0) < (earlier.step or earlier.epoch or 0)
        if (
            is_closing(earlier)
            or (goes_back and not is_closing(later))
            or (endings and (opened or banners))
            or (opened and shown and shown.done <= reached and not is_closing(later))
            or (banners and later.epoch == earlier.epoch and not is_closing(later))
        ):
            first = min([*banners[-1:], *opened[-1:], at])
            # Its settings precede its bar, and the old launch's last words precede those.
            last_words = (
                place for place in between if place < first and isinstance(events[place], Ending | Record)
            )
            settings = range(max(last_words, default=first) + 1, first)
            yield next((place for place in settings if _is_argument(events[place])), first)
        reached = shown.done if shown else reached


def _training_total(events: Sequence[Event]) -> int | None:
    """The length of the training's bar. Evaluations draw others, which come to their end."""
    reached: dict[int, int] = {}
    for event in events:
        if isinstance(event, Draw):
            reached.pop(event.total, None)
            reached[event.total] = event.done
        elif isinstance(event, Record) and (is_training(event) or is_closing(event)) and reached:
            break
    stated = whole_number(settings_in(events).get("_steps_planned", ""))
    if stated:
        return stated if stated in reached else None
    running = [total for total, done in reached.items() if done < total]
    return (running or list(reached) or [None])[-1]


def _last_sign_of_life(events: Sequence[Event]) -> int:
    """A bar is drawn once more as the process exits, but gets no further."""
    last, reached = 0, 0
    for at, event in enumerate(events):
        if isinstance(event, Draw) and event.done > reached + 1:
            last, reached = at, event.done
        elif isinstance(event, Record):
            last = at
    return last


def _begins(event: Event) -> bool:
    return isinstance(event, Setting) and event.name == "_begins"


def _is_argument(event: Event) -> bool:
    return isinstance(event, Setting) and not event.name.startswith("_")
