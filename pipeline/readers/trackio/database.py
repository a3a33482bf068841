"""Trackio's SQLite store, which holds the runs of one project."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from pydantic_core import from_json

from ...sources.files import SourceFile
from ..base import Log, NoLog
from ..growing import RunReader, TrackedRun
from ..sqlite_copy import opened_copy, rows_by_run, tables_of
from ..tracker_facts import seconds_at
from .calls import TABLE, Call, Config, TrackioRun, project_name, values_of
from .logs import launch_logs

SCHEMA = re.compile(rb'CREATE TABLE "?metrics"? ?\([^)]{0,400}\brun_name\b[^)]{0,400}\bmetrics\b')

_COLUMNS = {"timestamp", "run_name", "step", "metrics"}
# A longer row holds a table, of which no point is made.
_COMPARED_METRICS = ("length(metrics)", "substr(metrics, 1, 65536)")

_Configs = dict[str, list[Any]]


class Database:
    """Yields the runs one at a time: all, or the one that `only` names."""

    def __init__(self, file: SourceFile, only: str | None = None) -> None:
        self._file, self._only = file, only
        # The rows that hold no JSON object.
        self.damaged: dict[str, None] = {}

    def __iter__(self) -> Iterator[TrackioRun]:
        with opened_copy(self._file) as database:
            yield from (with_calls(f"[{run.listed}]") for run, with_calls in self._runs(database))

    def logs(self, logs_of: RunReader) -> list[Log]:
        with opened_copy(self._file) as database:
            return [log for run, _ in self._runs(database) for log in logs_of(run)]

    def calls_with_tables(
        self, is_wanted: Callable[[TrackioRun, Call], bool]
    ) -> Iterator[tuple[TrackioRun, Call, dict[str, Any]]]:
        """Each with all that it logged. `is_wanted` sees a call before its values are read."""
        with opened_copy(self._file) as database:
            columns = _metric_columns(database)
            rows = database.execute(
                f"select {_run_key(columns)}, cast(run_name as text), rowid, timestamp, step, "
                f"{_log_id(columns)} from metrics where instr(cast(metrics as blob), ?) order by rowid",
                [TABLE.encode()],
            )
            query = "select cast(metrics as blob) from metrics where rowid = ?"
            for run_key, name, row, timestamp, step, log_id in rows:
                run = self._run(run_key, name, columns)
                call = Call(seconds_at(timestamp), step, {}, log_id, str(row))
                if is_wanted(run, call):
                    (text,) = database.execute(query, [row]).fetchone()
                    yield run, call, self._object(text, "metrics", row) or {}

    def _runs(self, database: sqlite3.Connection) -> Iterator[tuple[TrackedRun, Callable[[str], TrackioRun]]]:
        """Each with what gives it with the calls of some rows."""
        columns, configs = _metric_columns(database), self._configs(database)
        compared = ("run_name", "timestamp", "step", _log_id(columns), *_COMPARED_METRICS)
        found = rows_by_run(database, _run_key(columns), compared, "cast(run_name as text)", self._only)
        for key, name, rowids, texts in found:
            with_calls = partial(self._with_calls, database, columns, configs, key)
            tracker_id, config = (
                self._run(key, name, columns).tracker_id,
                configs.get(key) or configs.get(name),
            )
            yield TrackedRun(tracker_id, config, rowids, texts, partial(self._logs, with_calls)), with_calls

    def _with_calls(
        self, database: sqlite3.Connection, columns: set[str], configs: _Configs, key: str, rowids: str
    ) -> TrackioRun:
        run = self._run(key, None, columns)
        for name, row, timestamp, step, metrics, log_id in database.execute(
            f"select cast(run_name as text), rowid, timestamp, step, cast(metrics as blob), "
            f"{_log_id(columns)} from metrics where rowid in (select value from json_each(?)) order by rowid",
            [rowids],
        ):
            run.name = name or run.name
            if (logged := self._object(metrics, "metrics", row)) is not None:
                run.calls.append(Call(seconds_at(timestamp), step, values_of(logged), log_id, str(row)))
        if found := configs.get(key) or configs.get(run.name):
            row, created, settings = found
            run.configs = [Config(seconds_at(created), self._object(settings, "configs", row) or {})]
        return run

    def _logs(self, with_calls: Callable[[str], TrackioRun], rowids: str) -> tuple[list[Log], bool]:
        earlier, self.damaged = self.damaged, {}
        logs = list(launch_logs(with_calls(rowids), self._file.path))
        is_sound = not self.damaged and not any(log.warning for log in logs)
        self.damaged = earlier | self.damaged if self.damaged else earlier
        return logs, is_sound

    def _run(self, key: str | None, name: str | None, columns: set[str]) -> TrackioRun:
        project = project_name(self._file.name.rpartition(".")[0])
        return TrackioRun(project, key if "run_id" in columns else None, name or key or project)

    def _configs(self, database: sqlite3.Connection) -> _Configs:
        columns = _columns(database, "configs")
        if not {"run_name", "config", "created_at"} <= columns:
            return {}
        query = f"select {_run_key(columns)}, rowid, created_at, cast(config as blob) from configs"
        return {key: rest for key, *rest in database.execute(query)}

    def _object(self, text: bytes | None, table: str, row: int) -> dict[str, Any] | None:
        with suppress(ValueError):
            if isinstance(found := from_json(text or b""), dict):
                return found
        self.damaged[f"row {row} of `{table}`"] = None
        return None


@lru_cache(maxsize=16)
def run_keys(file: SourceFile, journals: tuple[SourceFile, ...]) -> frozenset[str]:
    """The id of each run, or in an old database its name. The `journals` only tell a stale answer."""
    with opened_copy(file) as database:
        columns = _columns(database, "metrics")
        query = f"select distinct {_run_key(columns)} from metrics"
        return frozenset(key for (key,) in (database.execute(query) if _COLUMNS.issubset(columns) else ()))


def _metric_columns(database: sqlite3.Connection) -> set[str]:
    if not _COLUMNS.issubset(columns := _columns(database, "metrics")):
        raise NoLog("is an SQLite database, but not Trackio's.")
    return columns


def _log_id(columns: set[str]) -> str:
    return "log_id" if "log_id" in columns else "null"


def _run_key(columns: set[str]) -> str:
    return "cast(coalesce(run_id, run_name) as text)" if "run_id" in columns else "cast(run_name as text)"


def _columns(database: sqlite3.Connection, table: str) -> set[str]:
    query = "select name from pragma_table_info(?)"
    return {name for (name,) in database.execute(query, [table])} if table in tables_of(database) else set()
