"""A log as the warehouse keeps it: what one writer recorded of one launch."""

import posixpath
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from zlib import crc32

from ..points import PointFrame
from ..readers.registry import rank_of
from ..readers.trainer.results import FORMAT as RESULTS
from ..readers.trainer.state import FORMAT as STATE

# What became of a log's run before this load. An `expired` one was forgotten over a week ago.
Standing = Literal["new", "stored", "forgotten", "expired"]

# One or two values may well be the same in two jobs.
ENOUGH_VALUES = 3

DECLARED = (
    *("name", "experiment", "trainer", "status", "step_unit", "steps_done", "steps_planned"),
    *("best_step", "best_value", "started_at", "purge_step", "open_ended", "ended_because"),
    *("last_line", "machine_gpus"),
)


class Param(NamedTuple):
    text: str | None
    number: float | None
    source: str


class Note(NamedTuple):
    """A logged value that is no number."""

    step: int
    entry: int
    raw_key: str
    json: str


class Link(NamedTuple):
    """A log's tie to a file that it came from."""

    is_log: bool
    saved_step: int | None = None
    held: bool = True


@dataclass
class Facts:
    """What a log declared, and what loads saw of it. Stored as JSON: a field may be added, not renamed."""

    name: str | None = None
    experiment: str | None = None
    trainer: str | None = None
    status: str | None = None
    step_unit: str | None = None
    steps_done: int | None = None
    steps_planned: int | None = None
    best_step: int | None = None
    best_value: float | None = None
    started_at: float | None = None
    purge_step: int | None = None
    open_ended: bool = False
    ended_because: str | None = None
    last_line: str | None = None
    machine_gpus: int | None = None
    owner: str | None = None
    # Modification times of its files, when they first and last added to it.
    first_written: float = 0.0
    last_written: float = 0.0
    # When it began by its own clock, else by its file's, and never before the log above it in its file.
    order: float = 0.0
    # Its file was found by content, and so need not belong with the others in its folder.
    loose: bool = False
    # What was added to its steps, if they only count its records.
    counted_from: int | None = None
    # How many of its points its file still held when last read, if not all.
    in_file: int | None = None
    # The keys of its evaluations that are stored as closing figures.
    late_keys: tuple[str, ...] = ()
    # The saved step at which it parted from its `parent`.
    fork_step: int | None = None
    # When the run that has this log's id was first seen, in microseconds.
    founded: int | None = None
    # The user's merges and splits, latest last. Each is "<kind>:<snapshot>:<part>".
    choices: tuple[str, ...] = ()
    # Only a sample of its points is left, to know a forgotten run by.
    sampled: bool = False
    # The hashes by which format 1 knew a forgotten run whose points it had dropped.
    legacy_hashes: tuple[int, ...] = ()
    # Where its file was read up to, if that ends with this log and holds all of it.
    bookmark: str | None = None


class Outline(NamedTuple):
    """What a log's points come to. Steps are those of training, if it trains."""

    trains: bool = False
    first_step: int = 0
    last_step: int = 0
    first_entry: int = 0
    last_entry: int = 0
    began: float | None = None
    ended: float | None = None
    has_elapsed: bool = False
    # The entry in which training closed, if none followed, and the runtime that it states.
    closed_at: int | None = None
    runtime: float | None = None
    # How many closings state a runtime, and the points of its longest training curve.
    runtimes: int = 0
    training_entries: int = 0
    last_evaluation: int = -1
    from_start: bool = False
    # Its leading curve as float32, how many different values that opens with, and keys for the index.
    curve: bytes = b""
    evidence: int = 0
    keys: tuple[int, ...] = ()
    # A key of its first value alone, which all jobs with its seed may share.
    start: int = 0


class Span(NamedTuple):
    """The steps of one series, and how much rounding its values may have lost."""

    first: int
    last: int
    interval: int
    points: int
    rounding: float
    varies: bool


class Summary(NamedTuple):
    """The small columns of a log's row in `_histories`, which a load has of all logs."""

    run_id: str
    log_id: str
    log_format: str
    home: str
    birthplace: str
    run_path: str
    tracker_id: str | None
    output_dir: str | None
    parent_id: str | None
    reader_version: int
    digest: int | None
    began: float
    from_start: bool
    opening: int | None
    stored_points: int
    index_keys: bytes

    @property
    def has_evidence(self) -> bool:
        return self.opening is not None and self.opening >= 0


@dataclass(eq=False)
class RunLog:
    format: str
    # The output directory, whose files are read together.
    home: str
    # What its run is named after. Launches with one path may continue one another.
    path: str
    file: str
    facts: Facts
    points: PointFrame
    notes: list[Note] = field(default_factory=list)
    params: dict[str, Param] = field(default_factory=dict)
    links: dict[str, Link] = field(default_factory=dict)
    tracker_id: str | None = None
    parent: "RunLog | str | None" = None
    version: int = 1
    # Of all that a tracker's file says about its run, so that an unchanged one is passed over.
    digest: int | None = None
    log_id: str = ""
    birthplace: str = ""
    run_id: str = ""
    standing: Standing = "new"
    # Itself as it was stored, and the ids of the logs that it has taken the place of.
    before: "RunLog | None" = None
    replaces: tuple[str, ...] = ()
    # Derived in each load.
    outline: Outline = field(default_factory=Outline)
    spans: tuple[Span, ...] = ()
    joined_because: str | None = None
    near_match: "tuple[RunLog | str, str] | None" = None
    # Its launch, and the last that it covers: a Trainer state carries earlier ones along.
    launch: int = 1
    through: int = 1
    # It adds nothing: it has another format's values on other steps, or `repeats` another file of its own.
    shifted: bool = False
    repeats: bool = False

    @property
    def rank(self) -> int:
        return rank_of(STATE if self.format == RESULTS else self.format)

    @property
    def is_state(self) -> bool:
        return self.format == STATE

    @property
    def is_beside_a_log(self) -> bool:
        """Results are, unless they came with an empty history and so are a run by themselves."""
        return self.format == RESULTS and self.facts.steps_done is None

    @property
    def is_timed(self) -> bool:
        return self.outline.began is not None and not self.is_state

    @property
    def is_forgotten(self) -> bool:
        return self.standing in ("forgotten", "expired")

    @property
    def held_in(self) -> set[str]:
        return {path for path, link in self.links.items() if link.is_log and link.held}

    @property
    def output_dir(self) -> str | None:
        recorded = self.params["output_dir"].text if "output_dir" in self.params else None
        return posixpath.normpath(recorded.replace("\\", "/")) if recorded else None

    @property
    def near(self) -> tuple[str | None, str | None]:
        """The id of its near match, and why that was kept apart."""
        other, doubt = self.near_match or (None, None)
        return other.log_id if isinstance(other, RunLog) else other, doubt

    def summary(self) -> Summary:
        outline, parent = self.outline, self.parent
        return Summary(
            *(self.run_id, self.log_id, self.format, self.home, self.birthplace, self.path, self.tracker_id),
            self.output_dir,
            parent.log_id if isinstance(parent, RunLog) else parent,
            *(self.version, self.digest, self.facts.order, outline.from_start),
            self._opening(),
            len(self.points),
            b"".join(key.to_bytes(4, "little") for key in (outline.start, *outline.keys)),
        )

    def _opening(self) -> int | None:
        """What a copy of it in another directory would share, and no other job."""
        if self.outline.evidence >= ENOUGH_VALUES:
            return crc32(self.outline.curve[:12])
        is_unique = self.tracker_id and self.outline.began
        return ~crc32(repr((self.tracker_id, self.outline.began)).encode()) if is_unique else None
