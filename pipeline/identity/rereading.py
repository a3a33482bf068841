"""Replacing logs that an older reader made with what today's makes of the same files."""

from collections import defaultdict
from collections.abc import Collection

import polars as pl

from ..params.redaction import REDACTED
from ..points import PointFrame
from .fingerprints import fingerprints
from .forgotten_in_format_1 import opens_with
from .logs import RunLog
from .outlines import set_outlines
from .params import source_name
from .recognise import take_place
from .states import keep_times


def replace_outdated(
    known: list[RunLog], fresh: list[RunLog], were_held: dict[RunLog, set[str]], unchanged: Collection[str]
) -> None:
    """Takes each fresh log that replaces a `known` one out of `fresh`, and puts it in that one's place.

    `unchanged` are the files that were read again though their bytes are the same.
    """
    versions = {log.format: log.version for log in fresh}
    outdated = [
        log
        for log in known
        if log.format in versions
        and (log.version < versions[log.format] or not were_held[log].isdisjoint(unchanged))
    ]
    pools: dict[tuple, list[RunLog]] = defaultdict(list)
    for log in fresh if outdated else ():
        for path in (log.path, None):
            pools[log.format, log.tracker_id, path].append(log)
    values: dict[tuple, pl.DataFrame] = {}
    for log in sorted(outdated, key=lambda log: log.facts.order):
        key = log.format, log.tracker_id, log.path
        key = key if key in pools and not log.tracker_id else (*key[:2], None)
        if not (pool := pools.get(key)):
            continue
        timed = pool[0].is_timed
        if key not in values:
            parts = (_values(one.points, timed).unique().to_frame("mark") for one in pool)
            values[key] = pl.concat(part.with_columns(log=number) for number, part in enumerate(parts))
        if heir := _heir(log, pool, values[key], were_held[log] & set(unchanged)):
            reread = {source_name(log.home, file) for file in were_held[log] if log.links[file].is_log}
            log.params = {name: one for name, one in log.params.items() if one.source not in reread}
            log.notes = log.notes if not were_held[log] else []
            known.remove(log)
            if not heir.log_id:
                fresh.remove(heir)
                known.append(heir)
            keep_times(log, heir)
            take_place(heir, log)


def _heir(log: RunLog, pool: list[RunLog], values: pl.DataFrame, unchanged: set[str]) -> RunLog | None:
    """The fresh log that takes over, if nothing that only the warehouse has would be lost."""
    if not len(log.points):
        return next((one for one in pool if log.tracker_id or _was_hashed(one, log, unchanged)), None)
    timed = pool[0].is_timed
    own = _values(log.points, timed)
    shared = dict(values.filter(pl.col("mark").is_in(own.implode())).group_by("log").len().iter_rows())
    overlap = {one: shared.get(number, 0) for number, one in enumerate(pool)}
    distinct = own.n_unique()
    lacking = ~own.is_in(values["mark"].implode())
    if log.version and log.facts.in_file is None and (log.file in unchanged or log.facts.sampled):
        # The file is as it was and held all of the log, so whatever differs is the reader's correction.
        pool = [one for one in pool if log.file in one.links]
    elif lacking.any():
        if timed and not lacking.all():
            log.points = log.points.filter(lacking)
            set_outlines([log])
        return None

    def fit(one: RunLog) -> tuple:
        starts_alike = one.outline.first_step == log.outline.first_step
        surplus = abs(len(one.points) - len(own))
        return overlap[one] == distinct, not one.log_id, starts_alike, overlap[one], -surplus

    return max(pool, key=fit, default=None)


def _was_hashed(fresh: RunLog, forgotten: RunLog, unchanged: set[str]) -> bool:
    if fresh.file in unchanged and any(REDACTED in one.raw_key for one in fresh.points.series):
        return not fresh.log_id  # the hashes cover keys with their credentials, so the file must vouch
    return bool(hashes := forgotten.facts.legacy_hashes) and opens_with(fresh, hashes)


def _values(points: PointFrame, timed: bool) -> pl.Series:
    """A reader's fix may change keys and steps, so only values and times are compared."""
    return fingerprints(points, *["wall_time"] * timed, keyed=False)
