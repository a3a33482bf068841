"""The records that one start of a process printed, each with its step."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from .printed import Record
from .scan import Ending, Event, Setting

# The `step_unit` of a launch whose steps only count its lines.
COUNTED = "record"


@dataclass
class Launch:
    records: list[Record]
    step_unit: str
    steps_planned: int | None = None
    steps_done: int | None = None
    is_finished: bool = False
    settings: dict[str, str] = field(default_factory=dict)
    ended_because: str | None = None
    warning: str | None = None
    # Whether more lines like these leave its records and their steps as they are.
    is_settled: bool = False
    # The steps between its training entries, if a bar gave them.
    intervals: set[int] = field(default_factory=set)


def settings_in(events: Iterable[Event]) -> dict[str, str]:
    """The first value of each: an evaluation states its number of examples too."""
    return dict(reversed([event for event in events if isinstance(event, Setting)]))


def cause_in(events: Iterable[Event]) -> str | None:
    """Why the process ended, from what followed its last sign of life."""
    endings = [event for event in events if isinstance(event, Ending)]
    # Of a chain of exceptions the last one ended it. Slurm cancels the job before its steps.
    return min(reversed(endings), key=lambda ending: ending.rank).cause if endings else None
