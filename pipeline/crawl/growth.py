"""Telling each job how far its changed files were read before."""

import json
from collections.abc import Mapping, Sequence

from ...warehouse.storage import parquet
from ...warehouse.tables import HISTORIES
from ..bookkeeping.ledger import Ledger
from ..identity.logs import STATE, Summary
from ..sources.excerpts import LEAST_BYTES
from .jobs import OUTDATED, Bookmarked, HomeJob

# A database may have thousands of runs. The short ones are soon read, and their bookmarks are not looked for.
_LEAST_TRACKED_POINTS = 2000


def note_earlier_reads(ledger: Ledger, jobs: Sequence[HomeJob], logs: Mapping[str, list[Summary]]) -> None:
    """Fills in `loaded` and `bookmarks`. `logs` are the stored ones, by home."""
    wanted: dict[str, tuple[HomeJob, str, Summary]] = {}
    for job in (job for job in jobs if job.has_stored_logs):
        files = [one.file for one in job.changed if _was_loaded(ledger, one.file.path)]
        job.loaded = frozenset(file.path for file in files) - job.unchanged
        large = {file.path for file in files if file.size >= LEAST_BYTES} & job.loaded
        for log in logs[job.home] if large else ():
            is_short = log.tracker_id and log.stored_points < _LEAST_TRACKED_POINTS
            held_in = [] if is_short or log.log_format == STATE else ledger.held_in(log.log_id)
            if len(held_in) == 1 and held_in[0] in large:
                wanted[log.log_id] = job, held_in[0], log
    if not wanted:
        return
    run_ids = {log.run_id for _, _, log in wanted.values()}
    stored = ledger.transaction.read(HISTORIES, run_ids, ["run_id", "log_id", "memory"])
    for _, log_id, memory in zip(*parquet.to_columns(stored), strict=True):
        if log_id in wanted and (bookmark := json.loads(memory).get("bookmark")):
            job, path, log = wanted[log_id]
            job.bookmarks.setdefault(path, {})[log.tracker_id] = Bookmarked(log, bookmark)


def _was_loaded(ledger: Ledger, path: str) -> bool:
    """By today's reader, and with no order to read it again."""
    source = ledger.sources.get(path)
    if source is None or source.signature[:1] in ("", OUTDATED):
        return False
    return source.file_present and source.file_status in ("loaded", "covered", "forgotten")
