"""Checking a snapshot: whole files, unique keys, references, and `series` against `metrics`."""

import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ..errors import QueryError
from ..query.definitions import quote_name
from ..query.session import Session
from ..stores import Store
from ..tables import (
    ACTIVITY,
    FORGOTTEN,
    HISTORIES,
    LINKS,
    LOGS,
    POINT_TABLES,
    SAMPLE_BATCHES,
    SAMPLE_TABLES,
    SAMPLES,
    SHARDED_TABLES,
    TABLES,
    Table,
)
from .parquet import stored_schema
from .snapshot import Snapshot, StoredFile


class Damage(NamedTuple):
    where: str
    problem: str


class _Check(NamedTuple):
    # The first is the table that is blamed.
    tables: tuple[str, ...]
    problem: str
    # Gives the rows that are wrong.
    query: str
    # Tables and columns for which an older format's NULLs would look like damage.
    needs: tuple[tuple[str, str], ...] = ()


def find_damage(snapshot: Snapshot) -> list[Damage]:
    broken = {file: problem for file in snapshot.files if (problem := _file_problem(snapshot, file))}
    found = [Damage(snapshot.name_of(file), problem) for file, problem in broken.items()]
    found += _misplaced_files(snapshot)
    lacking = _lacking_columns(snapshot, broken) if snapshot.is_older else set()
    # A shard holds whole runs, so it can be checked alone, in little memory.
    for shard in sorted({file.shard for file in snapshot.files if file.rows and file.shard is not None}):
        files = tuple(file for file in snapshot.files if file.shard == shard)
        if not broken.keys() & set(files):
            checks = _shard_checks({file.table for file in files})
            found += _failures(replace(snapshot, files=files), checks, lacking)
    unusable = {file.table for file in broken} | (TABLES.keys() - {file.table for file in snapshot.files})
    checks = (check for check in _warehouse_checks() if not unusable & set(check.tables))
    return found + _failures(snapshot, checks, lacking)


def _lacking_columns(snapshot: Snapshot, broken: Collection[StoredFile]) -> set[tuple[str, str]]:
    """The declared tables and columns that no whole file has."""
    samples = {file.table: file for file in snapshot.files if file not in broken}
    stored = {
        (table, column) for table, file in samples.items() for column in stored_schema(snapshot, file).names
    }
    return {(table.name, column) for table in TABLES.values() for column in table.column_names} - stored


def _file_problem(snapshot: Snapshot, file: StoredFile) -> str | None:
    try:
        data = snapshot.read(file)
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        if isinstance(snapshot.root, Store):  # an outage is no damage
            raise snapshot.root.explained(error, "read") from error
        return f"cannot be read ({error.strerror})"
    if len(data) != file.size:
        return f"has {len(data):,} bytes, but was written with {file.size:,}"
    return None if zlib.crc32(data) == file.crc32 else "changed after it was written (wrong checksum)"


def _misplaced_files(snapshot: Snapshot) -> Iterator[Damage]:
    for name in sorted(TABLES.keys() - snapshot.table_names):
        yield Damage(f"{snapshot.root}/{snapshot.folder}/{name}", "is not in the snapshot's manifest")
    if snapshot.is_listed or isinstance(snapshot.root, Store):
        return  # its folder has other snapshots' files too
    found = set((snapshot.root / snapshot.folder).glob("*/*.parquet"))
    for path in sorted(found - set(map(snapshot.path_of, snapshot.files))):
        yield Damage(str(path), "was not written by runlake, and other programs would read it. Remove it")


def _failures(snapshot: Snapshot, checks: Iterable[_Check], lacking: set[tuple[str, str]]) -> list[Damage]:
    session, found = Session(snapshot), []
    for tables, problem, query, needs in checks:
        if lacking.intersection(needs):
            continue
        files = snapshot.files_of(tables[0])
        where = (
            snapshot.name_of(files[0])
            if len(files) == 1
            else f"{snapshot.root}/{snapshot.folder}/{tables[0]}"
        )
        try:
            count, example = session.rows(
                f"select count(*), min(wrong::varchar) from ({query}) as wrong"
            ).rows[0]
        except QueryError as error:
            found.append(Damage(where, f"cannot be queried: {str(error).splitlines()[0]}"))
            continue
        if count:
            found.append(Damage(where, f"has {count:,} {problem}, such as {example}"))
    return found


def _shard_checks(present: set[str]) -> Iterator[_Check]:
    for table in (table for table in SHARDED_TABLES if table.name in present):
        if table.key:
            yield _unique(table)
        yield _reference(table.name, "run_id", HISTORIES.name, "run_id")
        if table in POINT_TABLES:
            yield _reference(table.name, "log_id", HISTORIES.name, "log_id")
    if present & {"metrics", "series"}:
        blamed = "series" if "series" in present else "metrics"
        yield _Check((blamed,), "curves on which series and metrics disagree", "from _series_mismatches")
    if "metrics" in present:
        yield _Check(
            ("metrics",),
            "values that are not finite, or are marked as not finite",
            "select run_id, metric, step from metrics "
            "where not isfinite(value) or (value is not null and non_finite is not null)",
        )


def _warehouse_checks() -> Iterator[_Check]:
    for table in TABLES.values():
        if table.key and (table == HISTORIES or not table.sharded):
            yield _unique(table)
    for name in (
        LOGS.name,
        "run_aliases",
        "tags",
        "checkpoints",
        "run_files",
        SAMPLE_BATCHES.name,
        ACTIVITY.name,
    ):
        yield _reference(name, "run_id", "runs", "run_id")
    yield _reference("runs", "run_id", HISTORIES.name, "run_id")
    yield _reference("runs", "forked_from", "runs", "run_id")
    yield _reference("runs", "contained_in", "runs", "run_id")
    yield _reference("run_files", "file_path", "files", "file_path")
    yield _reference(LINKS.name, "file_path", "files", "file_path")
    yield _reference(LINKS.name, "log_id", HISTORIES.name, "log_id")
    yield _reference(SAMPLE_BATCHES.name, "log_id", HISTORIES.name, "log_id")
    yield _reference(SAMPLE_BATCHES.name, "batch_id", SAMPLES.name, "batch_id")
    for table in SAMPLE_TABLES:
        yield _reference(table.name, "batch_id", SAMPLE_BATCHES.name, "batch_id")
    yield _Check(
        (HISTORIES.name, "runs", FORGOTTEN.name),
        "values of run_id that are not in runs",
        f"select run_id from {HISTORIES.name} except select run_id from runs "
        f"except select run_id from {FORGOTTEN.name}",
    )
    yield _Check(("runs",), "names used twice", "select name from runs group by name having count(*) > 1")


def _unique(table: Table) -> _Check:
    key = ", ".join(map(quote_name, table.key))
    unset = " or ".join(f"{quote_name(column)} is null" for column in table.key)
    query = f"select {key} from {table.name} group by all having count(*) > 1 or {unset}"
    needs = tuple((table.name, column) for column in table.key)
    return _Check((table.name,), "keys that are repeated or NULL", query, needs)


def _reference(table: str, column: str, target: str, key: str) -> _Check:
    query = (
        f"select distinct own.{column} from {table} as own anti join {target} as other "
        f"on own.{column} = other.{key} where own.{column} is not null"
    )
    return _Check((table, target), f"values of {column} that are not in {target}", query, ((target, key),))
