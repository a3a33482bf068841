"""MLflow's SQLite store, which holds many runs."""

import sqlite3
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import copysign, inf, nan

from ...points import DEFAULT_DATASET
from ...sources.files import SourceFile
from ..base import Log, NoLog
from ..growing import RunReader, TrackedRun
from ..sqlite_copy import opened_copy, rows_by_run, tables_of
from ..tracker_facts import with_all_warnings
from .run import Logged, MlflowRun

_TABLES = {"experiments", "runs", "metrics", "params", "tags"}
_RUNS = """
    select
        cast(runs.run_uuid as text),
        cast(coalesce(nullif(runs.name, ''), tags.value) as text),
        cast(experiments.name as text),
        runs.status is 'FINISHED',
        cast(runs.start_time as real)
    from runs
    left join experiments using (experiment_id)
    left join tags on tags.run_uuid = runs.run_uuid and tags.key = 'mlflow.runName'
    where runs.run_uuid is not null
        and runs.lifecycle_stage is not 'deleted' and experiments.lifecycle_stage is not 'deleted'
"""
_PARAMS = "select run_uuid, cast(key as text), cast(value as text) from params order by rowid"
_METRICS = """
    select cast(key as text), timestamp, value, step, is_nan
    from metrics
    where rowid in (select value from json_each(?))
    order by rowid
"""
_COLUMNS = ("key", "timestamp", "value", "step", "is_nan")


def read_database(file: SourceFile, logs_of: RunReader) -> list[Log]:
    with opened_copy(file) as database:
        if not _TABLES.issubset(tables_of(database)):
            raise NoLog("is an SQLite database, but not MLflow's.")
        return with_all_warnings([log for run in _runs(database, file.path) for log in logs_of(run)])


def _runs(database: sqlite3.Connection, path: str) -> Iterator[TrackedRun]:
    """Those that have metrics, one at a time."""
    runs = {row[0]: MlflowRun(*row) for row in database.execute(_RUNS)}
    for run_id, key, value in database.execute(_PARAMS):
        if run_id in runs and key is not None:
            runs[run_id].params[key] = value
    for run_id, _, rowids, texts in rows_by_run(database, "run_uuid", _COLUMNS):
        if run := runs.pop(run_id, None):
            yield TrackedRun(run.tracker_id, run, rowids, texts, partial(_decoded, database, run, path))


def _decoded(database: sqlite3.Connection, run: MlflowRun, path: str, rowids: str) -> tuple[list[Log], bool]:
    run = replace(run, metrics={})
    for key, milliseconds, value, step, is_nan in database.execute(_METRICS, [rowids]):
        logged = Logged(milliseconds, _as_logged(value, is_nan), step or 0)
        run.metrics.setdefault((key or "", DEFAULT_DATASET), []).append(logged)
    log = run.as_log(path)
    return [log], not log.warning


def _as_logged(value: float, is_nan: int) -> float:
    """MLflow stores NaN as 0 with a flag, and an infinity as the largest double."""
    if is_nan:
        return nan
    return copysign(inf, value) if abs(value) == sys.float_info.max else value
