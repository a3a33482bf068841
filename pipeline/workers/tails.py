"""Reading only what was added to a file, or to a run in a tracker's database, since the last load."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..crawl.crawler import LOOSE, Candidate, recognise
from ..crawl.jobs import Bookmarked, HomeJob
from ..identity.bookmarks import Bookmark, Growth, growth_of
from ..identity.logs import Summary
from ..points import PointFrame
from ..readers.base import Log, Reader
from ..readers.growing import AppendOnlyReader, TrackedRun
from ..sources.excerpts import Excerpt, Sample, is_sampled, read_from

# The excerpt of a run in a database, and the fewest rows for which one is worth making.
_FIRST_ROWS, _LAST_ROWS, _LEAST_ROWS = 500, 1500, 4000
# What was added is held in memory twice, where a whole file is read a slice at a time.
_MOST_ADDED_BYTES = 64 * 1024**2


class Tail(NamedTuple):
    stored: Summary
    # What the reader made of the excerpt.
    log: Log
    growth: Growth
    digest: int | None = None


class AsStored(Log):
    """Stands for a run of a database whose stored rows were not decoded."""


def place_in(sample: Sample) -> list[int] | None:
    return None if (checksum := sample.checksum()) is None else [sample.size, checksum]


def tail_of_file(candidate: Candidate, marked: Bookmarked, readers: Mapping[str, Reader]) -> Tail | None:
    """None if the whole file must be read."""
    file, bookmark = candidate.file, Bookmark.parse(marked.bookmark)
    reader = readers.get(marked.log.log_format)
    if not isinstance(reader, AppendOnlyReader) or reader.version != marked.log.reader_version:
        return None
    if not is_sampled(file) or not 0 < file.size - bookmark.place[0] <= _MOST_ADDED_BYTES:
        return None
    before, added, now = read_from(file, bookmark.place[0])
    if place_in(before) != bookmark.place or (place := place_in(now)) is None:
        return None
    # What is wrong with an excerpt is for the whole file to show.
    with suppress(Exception):
        if (content := reader.spliced(before.first, before.last)) is None:
            return None
        known, grown = Excerpt.of(file, content), Excerpt.of(file, content + added)
        is_loose = candidate.role == LOOSE
        taker = (
            recognise(grown, candidate.requested, readers.values()) if is_loose else readers[candidate.role]
        )
        if taker is reader:
            return _tail(marked.log, bookmark, list(reader.read(known)), list(reader.read(grown)), place)
    return None


class RunChooser:
    """Decodes of each run in a database what the warehouse lacks: nothing, the new rows, or all."""

    def __init__(self, job: HomeJob, path: str, version: int) -> None:
        self._source = path, version
        self._stored = job.digests if path in job.loaded else frozenset()
        self._bookmarks = job.bookmarks.get(path, {})
        self.tails: list[Tail] = []
        # By tracker's id, for the runs that were decoded whole.
        self.digests: dict[str | None, int] = {}
        self.places: dict[str | None, list[int]] = {}

    def __call__(self, run: TrackedRun) -> Sequence[Log]:
        digest = run.digest(*self._source)
        if digest not in self._stored:
            marked = self._bookmarks.get(run.tracker_id)
            if (
                not marked
                or marked.log.reader_version != self._source[1]
                or not (tail := _tail_of(run, marked))
            ):
                return self._whole(run, digest)
            self.tails.append(tail._replace(digest=digest))
        return [AsStored(PointFrame.empty(), tracker_id=run.tracker_id)]

    def _whole(self, run: TrackedRun, digest: int) -> list[Log]:
        logs, is_sound = run.logs()
        # Any other run is decoded each time, so that its warning stays.
        if is_sound and all(log.tracker_id == run.tracker_id for log in logs):
            self.digests[run.tracker_id] = digest
            if run.count >= _LEAST_ROWS:
                self.places[run.tracker_id] = _place_in(run)
        return logs


def _tail_of(run: TrackedRun, marked: Bookmarked) -> Tail | None:
    bookmark, rowids = Bookmark.parse(marked.bookmark), run.rowids
    count, checksum, *lengths = bookmark.place
    if run.checksum(lengths) != checksum or (np.diff(rowids) <= 0).any():
        return None
    excerpt = np.append(rowids[:_FIRST_ROWS], rowids[count - _LAST_ROWS :])
    (known, _), (grown, is_sound) = run.logs(excerpt[: _FIRST_ROWS + _LAST_ROWS]), run.logs(excerpt)
    return _tail(marked.log, bookmark, known, grown, _place_in(run)) if is_sound else None


def _place_in(run: TrackedRun) -> list[int]:
    return [run.count, run.checksum(run.lengths), *run.lengths]


def _tail(
    stored: Summary, bookmark: Bookmark, known: list[Log], grown: list[Log], place: list[int]
) -> Tail | None:
    growth = growth_of(bookmark, known[-1], grown[-1], place) if 0 < len(known) == len(grown) else None
    return growth and Tail(stored, grown[-1], growth)
