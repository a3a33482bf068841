"""What a reader is, and what it yields."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cached_property
from typing import Literal

from ..params import Scalar
from ..points import PointFrame
from ..sources.files import Folder, SourceFile


class NoLog(Exception):
    """The file only looked like a log. It is `ignored`, with this message as the reason."""


@dataclass
class Log:
    """What one file holds about one run. Only `points` is required."""

    points: PointFrame
    params: dict[str, Scalar] = field(default_factory=dict)
    # What the run is named after. By default the output directory, or the file if it was found by content.
    # Only launches with the same path continue one another.
    path: str | None = None
    # Set by a tracker, whose runs are told apart by id and not by their history.
    tracker_id: str | None = None
    name: str | None = None
    experiment: str | None = None
    trainer: str | None = None
    status: Literal["finished", "unfinished"] | None = None
    step_unit: str | None = None
    steps_done: int | None = None
    steps_planned: int | None = None
    best_step: int | None = None
    best_value: float | None = None
    started_at: float | None = None
    # The writer never repeats a step, so a repeated one marks a new launch.
    one_record_per_step: bool = False
    # Damage that the reader stepped over. The file counts as loaded, with this as its reason and a warning.
    warning: str | None = None

    # The fields below are private: for the built-in readers, and they may change.

    # The last record may be half-written, yet was read, as a CSV file's last line without a newline is.
    open_ended: bool = False
    # The writer declared that what earlier launches logged from this step on is void.
    purge_step: int | None = None
    # The one line that says why the process died, without credentials.
    ended_because: str | None = None
    # What a process that has not finished printed last, without credentials.
    last_line: str | None = None
    # How many GPUs its machine had.
    machine_gpus: int | None = None
    # For the readers of growing.py: what was decided by all records, and must be so in an excerpt
    # too. None if more records of the same kinds could still tip a decision.
    decisions: frozenset[str] | None = field(default=None, repr=False)


def joined_warnings(*warnings: str | None) -> str | None:
    """One warning of several, each of which goes on from the file's name."""
    return " It ".join(dict.fromkeys(filter(None, warnings))) or None


class Reader:
    """Recognises the files of one format and reads them. The rest of the pipeline is common to all."""

    # The value of `source_format`.
    format: str
    # Where formats overlap in one run, the lowest rank stands.
    rank: int = 50
    # Globs for names that are always this format. A broken file with such a name is rejected, with a warning.
    patterns: tuple[str, ...] = ()
    # Endings of other files that may be this format. `recognises` decides, and the rest are ignored.
    suffixes: tuple[str, ...] = ()
    # Raise it when the reader's result for the same file changes; files are then read again.
    version: int = 1

    def claim(self, folder: Folder) -> dict[str, str]:
        """The names of this format's files in a folder, each with the output directory that it belongs to."""
        return dict.fromkeys(self.matching(folder.files), folder.path)

    def skip(self, folder: Folder) -> Iterable[str]:
        """Subfolders that the crawl should not enter."""
        return ()

    def recognises(self, file: SourceFile, head: bytes, requested: bool) -> bool:
        """Judges a file with one of the `suffixes`, or one that the user `requested`, by its first bytes."""
        return False

    def read(self, file: SourceFile) -> Iterable[Log]:
        """Raises BadFile with cause and fix, or NoLog. Yields nothing for a file that is still empty."""
        raise NotImplementedError

    def matching(self, names: Iterable[str]) -> list[str]:
        return list(filter(self._pattern.match, names)) if self.patterns else []

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(translate, self.patterns)))
