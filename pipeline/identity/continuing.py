"""Adding what was read from a bookmark on to the stored log that the bookmark belongs to."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from ..points import PointFrame
from .bookmarks import Bookmark, are_equal
from .logs import Note, RunLog, Summary
from .rounding import is_capture
from .runs import Run

entry = pl.col("entry")


class Continuation(NamedTuple):
    log_id: str
    file: str
    modified: float
    # They take the place of the log's last entry, and count their entries from 0. None if nothing was logged.
    added: tuple[PointFrame, list[Note]] | None
    # Values for its `Facts`.
    progress: dict[str, Any]
    bookmark: str
    digest: int | None
    # Between them, they have the keys by which the longer log finds the others of its job.
    summaries: list[Summary]


def continue_logs(stored: Sequence[RunLog], continuations: Sequence[Continuation]) -> None:
    by_id = {log.log_id: log for log in stored} if continuations else {}
    for one in continuations:
        log = by_id[one.log_id]
        vars(log.facts).update(one.progress, bookmark=one.bookmark)
        log.digest = one.digest
        if one.added is not None:
            _add(log, *one.added)
            log.facts.last_written = max(log.facts.last_written, one.modified)


def drop_stale_bookmarks(runs: Sequence[Run]) -> None:
    """A bookmark holds only as long as the log is stored just as its file gave it."""
    for run in runs:
        for log in (log for log in run.logs if log.facts.bookmark):
            is_as_read = Bookmark.parse(log.facts.bookmark or "").points == len(log.points)
            if not is_as_read or log.facts.in_file is not None or _may_lose_its_clock(log, run):
                log.facts.bookmark = None


def _add(log: RunLog, points: PointFrame, notes: list[Note]) -> None:
    last = max([log.points.rows.select(entry.max()).item(), *(note.entry for note in log.notes)])
    shift = log.facts.counted_from or 0
    moved = PointFrame(points.series, points.rows.with_columns(entry + last, pl.col("step") + shift))
    # Mostly the last entry was whole, and the stored points need not be copied to leave it out.
    if are_equal(log.points.filter(entry == last), moved.filter(entry == last)):
        log.points = PointFrame.joined([log.points, moved.filter(entry > last)])
    else:
        log.points = PointFrame.joined([log.points.filter(entry < last), moved])
    log.notes = [note for note in log.notes if note.entry < last]
    log.notes += [note._replace(step=note.step + shift, entry=note.entry + last) for note in notes]


def _may_lose_its_clock(log: RunLog, run: Run) -> bool:
    """Beside a better clock a capture's is not stored, yet only it may tell how long a launch took."""
    if not is_capture(log) or not log.outline.has_elapsed:
        return False
    if any(one.is_timed and one.launch == one.through == log.through for one in run.logs):
        return False
    return any(one.through > 1 or (one.outline.has_elapsed and not is_capture(one)) for one in run.logs)
