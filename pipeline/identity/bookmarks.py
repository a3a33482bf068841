"""What is kept of a long log to go on reading it, and whether an excerpt of its file may be trusted to.

A reader gets the excerpt twice: as the file was, and with what was added. The first must give what the whole
file gave, and the second must only go on from the first. In any other case the whole file is read.
"""

import json
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple
from zlib import crc32

import polars as pl

from ..params import redact_text, with_safe_keys
from ..pieces import PIECE_POINTS
from ..points import PointFrame, Series
from ..readers.base import Log
from ..readers.tracker_facts import CountedLog
from .logs import ENOUGH_VALUES, RunLog

# What may change with any record. Another change, such as the end of the job, has the whole file read.
PROGRESS = ("steps_done", "steps_planned", "open_ended", "last_line")

_COMPARED_ENTRIES = 8
# Where a launch begins is a vote of the series, which more points could tip if many had voted against.
_MOST_DISSENT = 0.1

entry, step = pl.col("entry"), pl.col("step")


class Bookmark(NamedTuple):
    """Stored as JSON, with checksums in place of all text but the warning."""

    # How much of its source was read, and checksums of that.
    place: list[int]
    points: int
    # Of the last entries, and of all that the log declared.
    ending: int
    declared: int
    decisions: list[int]
    # For each series that is well under way: its last step before the last entry, and the least rise.
    steps: dict[str, list[int]]
    note_keys: list[int]
    is_counted: bool
    warning: str | None

    @classmethod
    def parse(cls, text: str) -> "Bookmark":
        return cls(**json.loads(text))

    def __str__(self) -> str:
        return json.dumps(self._asdict(), separators=(",", ":"))


class Growth(NamedTuple):
    # From the stored log's last entry on, which may have been half-written. That is entry 0 here.
    points: PointFrame | None
    # With no new point it stays as it was, its warning included, so that its excerpt keeps the last entries.
    bookmark: Bookmark
    # Of the file as it is now.
    warning: str | None


def bookmark_of(log: Log, launches: Sequence[RunLog], place: list[int]) -> Bookmark | None:
    """For the last of the `launches` that a file's last log was cut into. None if growth may change them."""
    points = launches[-1].points
    if log.decisions is None or log.status == "finished" or with_safe_keys(log.points) is not log.points:
        return None
    last = _last_entry(log.points)
    courses = [_courses(one.points, last) for one in launches]
    least = int(log.one_record_per_step)
    if any(course.rise < least for own in courses for course in own.values()) or _are_disputed(courses):
        return None
    return Bookmark(
        place,
        len(points),
        _ending(log.points),
        _declared(log),
        sorted(map(_checksum, log.decisions)),
        {
            str(_checksum(series)): [course.last, min(course.rise, 1)]
            for series, course in courses[-1].items()
            if course.points >= ENOUGH_VALUES
        },
        sorted({_checksum(note.raw_key) for note in launches[-1].notes}),
        isinstance(log, CountedLog),
        _redacted(log.warning),
    )


def growth_of(bookmark: Bookmark, known: Log, grown: Log, place: list[int]) -> Growth | None:
    """`known` and `grown` are the last logs of the two excerpts. None if the whole file must be read."""
    if not _stands_for_whole(known, bookmark) or not _is_decided_alike(grown, bookmark):
        return None
    if _declared(known) != _declared(replace(grown, **{name: getattr(known, name) for name in PROGRESS})):
        return None
    warning = bookmark.warning
    if known.warning != grown.warning:
        # A number in it would count the lines or bytes of the excerpt.
        if _redacted(known.warning) != warning or any(map(str.isdigit, grown.warning or "")):
            return None
        warning = _redacted(grown.warning)
    if are_equal(known.points, grown.points):
        return Growth(None, bookmark, warning)
    last = _last_entry(known.points)
    new = grown.points.filter(entry >= last)
    if not len(new) or not are_equal(known.points.filter(entry < last), grown.points.filter(entry < last)):
        return None
    if known.points.began() != grown.points.began() or (steps := _steps_after(new, bookmark)) is None:
        return None
    again = known.points.filter(entry == last)
    return Growth(
        new.with_rows(new.rows.with_columns(entry - last)),
        bookmark._replace(
            place=place,
            points=bookmark.points + len(_numbers(new)) - len(_numbers(again)),
            ending=_ending(grown.points),
            declared=_declared(grown),
            steps=steps,
            warning=warning,
        ),
        warning,
    )


def _stands_for_whole(known: Log, bookmark: Bookmark) -> bool:
    # With all the points, they might all lie in the first part, and what followed them in the middle.
    return (
        0 < len(_numbers(known.points)) < bookmark.points
        and _is_decided_alike(known, bookmark)
        and (_ending(known.points), _declared(known)) == (bookmark.ending, bookmark.declared)
    )


def _is_decided_alike(log: Log, bookmark: Bookmark) -> bool:
    return log.decisions is not None and set(map(_checksum, log.decisions)) <= set(bookmark.decisions)


def _steps_after(new: PointFrame, bookmark: Bookmark) -> dict[str, list[int]] | None:
    """The next bookmark's, if the new points only take known series further."""
    numbers, notes = _numbers(new), new.filter(pl.col("text").is_not_null())
    if not {_checksum(one.raw_key) for one in notes.series} <= set(bookmark.note_keys):
        return None
    if bookmark.is_counted and new.rows.select((step - entry).n_unique()).item() > 1:
        return None
    steps, last = dict(bookmark.steps), _last_entry(new)
    for series, course in _courses(numbers, last + 1).items():
        if series.split == "summary" or (known := steps.get(str(_checksum(series)))) is None:
            return None
        if min(course.first - known[0], course.rise) < known[1]:
            return None
    for series, course in _courses(numbers, last).items():
        key = str(_checksum(series))
        steps[key] = [course.last, steps[key][1]]
    return steps


class _Course(NamedTuple):
    """The steps of one series."""

    first: int
    last: int
    rise: int
    points: int


def _courses(points: PointFrame, until: int) -> dict[Series, _Course]:
    """Of the entries before `until`."""
    found: dict[Series, _Course] = {}
    # A piece at a time, so that a long log is not copied whole.
    for piece in points.rows.iter_slices(PIECE_POINTS):
        rows = piece.lazy().filter(entry < until).group_by("series")
        courses = rows.agg(first=step.first(), last=step.last(), rise=step.diff().min(), n=pl.len())
        for index, first, last, rise, count in courses.collect().iter_rows():
            rises = [] if rise is None else [rise]
            if before := found.get(series := points.series[index]):
                rises += [first - before.last, *[before.rise] * (before.points > 1)]
                first, count = before.first, before.points + count
            found[series] = _Course(first, last, min(rises, default=1), count)
    return found


def _are_disputed(launches: list[dict[Series, _Course]]) -> bool:
    """Whether a good part of the training went on where a new launch was found."""
    reached: dict[Series, _Course] = {}
    for own in launches:
        votes = [
            (course.first > before.last, course.points + before.points)
            for series, course in own.items()
            if series.split == "train" and (before := reached.get(series))
        ]
        if sum(points for goes_on, points in votes if goes_on) > _MOST_DISSENT * sum(n for _, n in votes):
            return True
        reached |= own
    return False


def _numbers(points: PointFrame) -> PointFrame:
    return points.filter(pl.col("text").is_null())


def _last_entry(points: PointFrame) -> int:
    return points.rows.select(entry.max()).item()


def _ending(points: PointFrame) -> int:
    last = _last_entry(points)
    rows = points.rows.filter(entry > last - _COMPARED_ENTRIES).with_columns(entry - last)
    return _checksum(sorted(repr((points.series[index], rest)) for index, *rest in rows.iter_rows()))


def _declared(log: Log) -> int:
    names = [one.name for one in fields(Log) if one.name not in ("points", "params", "warning", "decisions")]
    return _checksum(([getattr(log, name) for name in names], sorted(log.params.items())))


def are_equal(one: PointFrame, other: PointFrame) -> bool:
    if len(one) != len(other) or set(one.series) != set(other.series):
        return False
    ours, theirs = (
        points.rows_among(one.series).sort("series", maintain_order=True) for points in (one, other)
    )
    return ours.equals(theirs)


def _redacted(warning: str | None) -> str | None:
    return warning and redact_text(warning)


def _checksum(value: object) -> int:
    return crc32(repr(value).encode(errors="replace"))
