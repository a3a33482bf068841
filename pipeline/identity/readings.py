"""What was read, as recognising takes it: logs of one launch each, with their notes apart."""

from dataclasses import dataclass, field, replace

import polars as pl

from ..crawl.jobs import HomeJob, Verdict
from ..params import with_safe_keys
from ..points import PointFrame
from .continuing import Continuation
from .logs import Note, RunLog


@dataclass
class Reading:
    """What the changed files of a directory hold, or of one run in a tracker's store."""

    job: HomeJob
    # Shared by all readings of the job.
    verdicts: dict[str, Verdict]
    tracker_id: str | None = None
    # The files that were read, which hold these logs and no others.
    files: set[str] = field(default_factory=set)
    logs: list[RunLog] = field(default_factory=list)
    # Of files that have parameters and no points.
    declarations: list[RunLog] = field(default_factory=list)
    empty_state: RunLog | None = None
    # Of the files that were read only from their bookmarks on. These are not among `files`.
    continuations: list[Continuation] = field(default_factory=list)


def apart_from_notes(points: PointFrame) -> tuple[PointFrame, list[Note]]:
    """Every point and note that is read passes here, so this is where their keys lose credentials."""
    points = with_safe_keys(points)
    if points.rows["text"].null_count() == len(points):
        return points, []
    is_note = pl.col("text").is_not_null()
    notes = (
        points.rows.filter(is_note)
        .sort("entry", maintain_order=True)
        .select("step", "entry", "series", "text")
    )
    return points.filter(~is_note), [
        Note(step, entry, points.series[index].raw_key, text)
        for step, entry, index, text in notes.iter_rows()
    ]


def stretch_of(whole: RunLog, start: int | None, stop: int | None) -> RunLog:
    first, last = start or 0, 2**62 if stop is None else stop - 1
    facts = replace(whole.facts)
    if start is not None:
        facts = replace(facts, started_at=None, purge_step=None)
    if stop is not None:
        # How far the file got is no news of its earlier launches.
        facts = replace(
            facts,
            status=None,
            steps_done=None,
            steps_planned=None,
            best_step=None,
            best_value=None,
            open_ended=False,
            ended_because=None,
            last_line=None,
        )
    return replace(
        whole,
        facts=facts,
        points=whole.points.filter(pl.col("entry").is_between(first, last)),
        notes=[note for note in whole.notes if first <= note.entry <= last],
        params=dict(whole.params),
        links=dict(whole.links),
    )
