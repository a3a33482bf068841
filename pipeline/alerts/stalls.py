"""A load's look at the unfinished runs under its paths: when each last gave a sign of life."""

import json
import time
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import pairwise
from statistics import median, median_low
from typing import Any

from ...warehouse.checks.thresholds import DEFAULT_THRESHOLDS
from ...warehouse.storage import parquet
from ...warehouse.tables import INGESTS
from ..bookkeeping.ledger import Ledger
from ..crawl.changes import Reach
from ..identity.logs import STATE
from ..sources.files import is_within
from .activity import Activity

_MINUTE = 60 * 10**6
# Between the clocks of a file server and of this machine.
_SKEW = 5 * _MINUTE
# A log that names no time zone can be this far off. One whose file is newer still was copied.
_ZONES = 26 * 60 * _MINUTE
# A run that began and died between two loads is news for this long.
_NEWS_FOR = 7 * 24 * 60 * _MINUTE
# Checkpoints that are closer in time were written by a copy, a clone or a download.
_LEAST_CHECKPOINT_SECONDS = 60
_RECENT_CHECKPOINTS = 10


def now() -> int:
    return round(time.time() * 1e6)


class Watch:
    """Made before the crawl, so that no silence is counted beyond the moment when the files were seen."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._now = ledger, now()
        self._before = dict(ledger.activity)
        # Whether the look is worth a snapshot, and the runs that fell silent after a load saw them alive.
        self.has_news = False
        self.stalled: set[str] = set()

    def look(self, reach: Reach, found: Collection[str], will_commit: bool) -> None:
        """`found` are the files that the crawl saw."""
        activity, transaction = self._ledger.activity, self._ledger.transaction
        limits = _thresholds(transaction.rules)
        former = _thresholds(transaction.base.rules) if transaction.base else limits
        due = [row for row in activity.values() if self._is_due(row, limits)]
        self.has_news = bool(self._seen(due, reach, found))
        if not will_commit and not self.has_news:
            return
        seen = self._seen(activity.values(), reach, found)
        for run_id, row in activity.items():
            old, is_seen = self._before.get(run_id), run_id in seen
            if old is None or old.active_at is None or _has_advanced(row, old):
                row = self._with_sign_of_life(row, old, limits) if is_seen or old != row else row
            activity[run_id] = row = row._replace(looked_at=self._now) if is_seen else row
            was_stalled = old and old.was_alive and old.is_stalled(old.looked_at, former)
            if row.was_alive and row.is_stalled(row.looked_at, limits) and not was_stalled:
                self.stalled.add(run_id)

    def _is_due(self, row: Activity, limits: Mapping[str, float]) -> bool:
        """Whether a look at it now would change what queries say."""
        if row.looked_at is None:
            return row.active_at is None or row.interval_seconds is not None
        return row.is_stalled(self._now, limits) and not row.is_stalled(row.looked_at, limits)

    def _seen(self, rows: Collection[Activity], reach: Reach, found: Collection[str]) -> set[str]:
        ledger = self._ledger
        if not rows:
            return set()
        held = {row.log_id for row in rows}.intersection(ledger.logs_held_by(found))
        ledger.logs.open(held)
        ledger.links.open(held)
        return {row.run_id for row in rows if row.log_id in held and self._was_seen(row, reach, found)}

    def _was_seen(self, row: Activity, reach: Reach, found: Collection[str]) -> bool:
        """Whether this load would have noticed if the run had logged."""
        ledger = self._ledger
        log, files = ledger.logs[row.log_id], ledger.held_in(row.log_id)
        # The next checkpoint is a new file.
        needs_home = log.log_format == STATE and log.run_path == log.home
        return (
            bool(files)
            and all(path in found and ledger.sources[path].file_status != "rejected" for path in files)
            and (not needs_home or reach.covers(log.home))
        )

    def _with_sign_of_life(
        self, row: Activity, old: Activity | None, limits: Mapping[str, float]
    ) -> Activity:
        """A file's time counts as a sign of life only where it cannot be that of a copy."""
        ledger, log = self._ledger, self._ledger.logs[row.log_id]
        files = ledger.held_in(row.log_id)
        times = (ledger.sources[path].modified_at or 0 for path in files)
        written = min(max(times, default=self._now), self._now)
        logged = row.logged_at and (row.logged_at if row.logged_at <= self._now else written)
        is_watched = bool(
            old
            and old.looked_at
            and written > old.looked_at - _SKEW
            and (logged is None or written - logged < _ZONES)
        )
        # A tracker's store changes with any of its runs.
        active = logged if logged and (log.tracker_id or not is_watched) else max(written, logged or 0)
        has_clock = logged is not None
        if log.log_format == STATE and (pace := self._checkpoint_pace(row, is_watched)):
            row = row._replace(interval_seconds=pace[0], step_seconds=pace[1])
            has_clock = True
        elif old and is_watched and not row.is_self_timed:
            row = _with_pace_since(row, old, active)
        row = row._replace(active_at=active)
        is_recent = has_clock and (
            not row.is_stalled(self._now, limits) or self._came_between_loads(log.home, active)
        )
        return row._replace(was_alive=row.was_alive or is_watched or is_recent)

    def _checkpoint_pace(self, row: Activity, is_watched: bool) -> tuple[float, float] | None:
        """Seconds between checkpoints and for a step, by their files' times, also of those rotated away."""
        sources, links = self._ledger.sources, self._ledger.links_of(row.log_id)
        saved = {link.saved_step: sources[path].modified_at for path, link in links.items()}
        recent = sorted((step, at / 1e6) for step, at in saved.items() if step is not None and at)
        gaps = [
            (at - before, step - earlier)
            for (earlier, before), (step, at) in pairwise(recent[-_RECENT_CHECKPOINTS:])
        ]
        least = 0 if is_watched else _LEAST_CHECKPOINT_SECONDS
        if not gaps or min(gaps)[0] <= 0 or (interval := median_low(gap for gap, _ in gaps)) < least:
            return None
        return interval, median(gap / steps for gap, steps in gaps)

    def _came_between_loads(self, home: str, active: int) -> bool:
        """Whether it still ran after the last stored load of its folder."""
        if self._now - active > _NEWS_FOR:
            return False
        loaded = [at for root, at in self._last_loads.items() if is_within(home, root)]
        return bool(loaded) and active > max(loaded)

    @cached_property
    def _last_loads(self) -> dict[str, int]:
        ingests = self._ledger.transaction.read(INGESTS, columns=["sources", "ingest_started_at"])
        latest = dict(zip(*parquet.to_columns(ingests), strict=True))
        by_time = sorted(latest.items(), key=lambda one: one[1])
        return {root: at for roots, at in by_time for root in json.loads(roots)}


def _thresholds(rules: Mapping[str, Any]) -> dict[str, float]:
    return {name: one.default for name, one in DEFAULT_THRESHOLDS.items()} | rules.get("checks", {})


def _has_advanced(row: Activity, old: Activity) -> bool:
    return row.step != old.step or (row.logged_at or 0) > (old.logged_at or 0)


def _with_pace_since(row: Activity, old: Activity, active: int) -> Activity:
    """For a log with no clock, by the times at which loads found its file changed."""
    if old.active_at is None or (gap := (active - old.active_at) / 1e6) <= 0:
        return row
    steps = (row.step or 0) - (old.step or 0)
    return row._replace(
        interval_seconds=(gap + (old.interval_seconds or gap)) / 2,
        step_seconds=gap / steps if steps > 0 else row.step_seconds,
    )
