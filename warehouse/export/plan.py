"""The star schema of one snapshot, in parts that an export can keep or replace one by one.

A part is one run's rows of a table, or the whole of a table that has no run_id. Its digest follows from its
content, so whatever changes a row is noticed, be it a load, an edit, a setting or another run.
"""

import json
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

import duckdb
import pyarrow as pa

from ..checks.health import checks_session
from ..config import ExportSection
from ..query.definitions import built_in, in_dependency_order, parquet_scan, quote_name, quote_text
from ..query.run_filter import among, id_list
from ..query.session import Session
from ..storage.parquet import arrow_schema
from ..storage.snapshot import Snapshot, StoredFile
from ..tables import METRICS, Column, ColumnType, Table
from .csv_text import with_text_cells
from .result_file import writing_to
from .stamp import digest
from .tables import GRIDS, Recipe, dictionary_recipe, point_recipes, summary_recipes

# The one part of a table that has no run_id.
WHOLE = ""

_BATCH_ROWS = 60_000
# DuckDB spills to disk what takes more. Each thread needs a share.
_LIMITS = {"memory_limit": "600MB", "threads": str(min(os.cpu_count() or 1, 4))}
# The columns of metrics that each table is made of.
_MADE_OF = {"curves": (*METRICS.key, "value", "non_finite"), "points": METRICS.column_names}


def bounded_session(snapshot: Snapshot) -> Session:
    return Session(snapshot, _LIMITS)


class Changes(NamedTuple):
    """Parts, to be deleted first and written then. One that changed is in both."""

    delete: list[str]
    write: list[str]


class Plan:
    """Reads one file of points at a time, and keeps the other tables in `scratch`."""

    def __init__(
        self, session: Session, settings: ExportSection, run_ids: Collection[str], memo: str, scratch: Path
    ) -> None:
        self._session, self._settings, self._scratch = session, settings, scratch
        self._run_ids = frozenset(run_ids)
        self._remembered = _parse_memo(memo)
        self._orders: dict[str, str] = {}
        self._digests: dict[str, dict[str, str]] = {}
        # For curves and points: by file of metrics, the digest of the points of each run in it.
        self._contents: dict[str, dict[StoredFile, dict[str, str]]] = {}
        listed = id_list(run_ids)
        self._grids = session.run(
            f"from _export_grids({listed}, {settings.buckets})", None, lambda rows: rows.to_arrow_table()
        )
        self.tables = [self._summarize(recipe) for recipe in summary_recipes(session, settings, listed)]
        self.tables += [self._survey(recipe) for recipe in point_recipes(session, settings, listed)]
        self.tables.append(self._summarize(dictionary_recipe(self.tables)))

    @property
    def memo(self) -> str:
        """What saves the next plan from reading the files of points that are still the same."""
        return json.dumps(
            {
                self._memo_key(name, file): runs
                for name, files in self._contents.items()
                for file, runs in files.items()
            }
        )

    def digests(self, table: Table) -> dict[str, str]:
        """By part. A run without rows has no part. All digests change when the table's columns do."""
        return self._digests[table.name]

    def changes(self, table: Table, held: Mapping[str, str]) -> Changes:
        """What makes this table of one whose parts have the digests `held`."""
        wanted = self.digests(table)
        return Changes(
            delete=[part for part in held if held[part] != wanted.get(part)],
            write=[part for part in wanted if wanted[part] != held.get(part)],
        )

    def estimated_rows(self, table: Table) -> int:
        if table.name not in self._contents:
            return self._session.rows(f"select count(*) from {self._kept(table.name)}").rows[0][0]
        most = f"least(points, {self._settings.buckets})" if table.name == "curves" else "points"
        return (
            self._session.rows(f"select sum({most}) from series where {among(self._run_ids)}").rows[0][0] or 0
        )

    def batches(self, table: Table, parts: Collection[str]) -> Iterator[pa.RecordBatch]:
        """The rows of these parts, with the types of `arrow_schema(table)`. A part's come together."""
        for session, query in self._queries(table, parts):
            ordered = f"{query} order by {', '.join(table.key)}"
            for batch in session.batches(ordered, None, {GRIDS: self._grids}, _BATCH_ROWS):
                yield batch.cast(arrow_schema(table))

    def write_file(self, table: Table, path: Path) -> int:
        """Writes the whole table, as Parquet or CSV by the name's ending. Returns its number of rows."""
        if table.name in self._contents:
            query = self._point_query(table, self._run_ids)
        else:
            query = f"from {self._kept(table.name)}"
        if order := self._orders[table.name]:
            query += f" order by {order}"
        return self._session.run(query, None, lambda rows: _copy(rows, path), {GRIDS: self._grids})

    def _queries(self, table: Table, parts: Collection[str]) -> Iterator[tuple[Session, str]]:
        if table.name in self._contents:
            for file, runs in self._contents[table.name].items():
                if wanted := runs.keys() & parts:
                    yield self._session_on(file), self._point_query(table, wanted)
        elif parts:
            chosen = "true" if WHOLE in parts else among(parts)
            yield self._session, f"from {self._kept(table.name)} where {chosen}"

    def _point_query(self, table: Table, run_ids: Collection[str]) -> str:
        recipes = point_recipes(self._session, self._settings, id_list(run_ids))
        return next(recipe.query for recipe in recipes if recipe.name == table.name)

    def _session_on(self, points: StoredFile) -> Session:
        """One whose table metrics is this file alone."""
        snapshot = self._session.snapshot
        files = tuple(file for file in snapshot.files if file.table != METRICS.name or file == points)
        return bounded_session(replace(snapshot, files=files))

    def _kept(self, name: str) -> str:
        return parquet_scan([self._scratch_file(name)])

    def _scratch_file(self, name: str) -> Path:
        # A session would make any view whose name is a word of the path.
        return self._scratch / f"exported_{name}.parquet"

    def _summarize(self, recipe: Recipe) -> Table:
        """Works the table out once, so that the rows that are given out are those that were digested."""

        def keep(rows: duckdb.DuckDBPyRelation) -> Table:
            with writing_to(path := self._scratch_file(recipe.name)):
                rows.to_parquet(str(path))
            return _declared(recipe, rows)

        session = self._session
        if recipe.name == "findings":
            session = checks_session(session.snapshot, limits=_LIMITS)
        table = session.run(recipe.query, None, keep)
        part = "run_id" if "run_id" in table.key else quote_text(WHOLE)
        cells = ", ".join(map(quote_name, table.column_names))
        content = f"bit_xor(md5_number(row({cells})::varchar))"
        found = self._session.rows(f"select {part}, {content} from {self._kept(table.name)} group by 1")
        return self._note(recipe, table, dict(sorted(found.rows)))

    def _survey(self, recipe: Recipe) -> Table:
        """Digests what the table is made of, which costs far less than making it."""
        table = self._session.run(
            recipe.query, None, lambda rows: _declared(recipe, rows), {GRIDS: self._grids}
        )
        self._contents[recipe.name] = contents = {
            file: self._remembered.get(self._memo_key(recipe.name, file)) or self._read(recipe.name, file)
            for file in self._session.snapshot.files_of(METRICS.name)
            if file.rows
        }
        bucketing = self._bucketing if recipe.name == "curves" else {}
        sources = {
            run_id: (points, bucketing.get(run_id))
            for runs in contents.values()
            for run_id, points in runs.items()
            if run_id in self._run_ids
        }
        macros = in_dependency_order(["_export_curves", "_metric_id"], built_in())
        return self._note(recipe, table, sources, digest([macro.text for macro in macros]))

    def _note(self, recipe: Recipe, table: Table, sources: Mapping[str, object], rules: str = "") -> Table:
        layout = digest([(column.name, column.type) for column in table.columns], rules)
        self._digests[table.name] = {part: digest(layout, source) for part, source in sources.items()}
        self._orders[table.name] = recipe.order
        return table

    def _read(self, name: str, file: StoredFile) -> dict[str, str]:
        # Hashed again, as the hash of several columns only mixes those of each.
        hashed = f"sum(hash(hash({', '.join(_MADE_OF[name])})))"
        found = self._session_on(file).rows(f"select run_id, {hashed} from metrics group by run_id")
        return {run_id: digest(points) for run_id, points in sorted(found.rows)}

    @cached_property
    def _bucketing(self) -> dict[str, tuple[int, int]]:
        """By run, what decides its buckets."""
        widths = "bit_xor(md5_number(metric_id || ' ' || width))"
        query = (
            f"select run_id, {widths} from series join {GRIDS} using (split, dataset, metric) group by run_id"
        )
        found = self._session.run(query, None, lambda rows: rows.fetchall(), {GRIDS: self._grids})
        return {run_id: (self._settings.buckets, widths) for run_id, widths in found}

    def _memo_key(self, name: str, file: StoredFile) -> str:
        return f"{name} {self._session.snapshot.format_version} {file.rows} {file.size} {file.crc32}"


def _parse_memo(memo: str) -> dict[str, dict[str, str]]:
    try:
        return {key: dict(runs) for key, runs in json.loads(memo).items()}
    except (ValueError, TypeError, AttributeError):
        return {}


def _declared(recipe: Recipe, rows: duckdb.DuckDBPyRelation) -> Table:
    kinds = [str(kind).lower().replace("timestamp with time zone", "timestamptz") for kind in rows.types]
    columns = tuple(
        Column(name, cast(ColumnType, kind), recipe.description_of(name))
        for name, kind in zip(rows.columns, kinds, strict=True)
    )
    return Table(recipe.name, recipe.relation.description, recipe.key, columns)


def _copy(rows: duckdb.DuckDBPyRelation, path: Path) -> int:
    if path.suffix == ".csv":
        rows, options = with_text_cells(rows), "format csv, header"
    else:
        # DuckDB marks a column required if it can prove that it holds no NULL today. TRY hides the proof.
        rows = rows.project(", ".join(f"try({name}) as {name}" for name in map(quote_name, rows.columns)))
        options = "format parquet, compression zstd"
    with writing_to(path):
        count = rows.query("exported", f"copy exported to {quote_text(str(path))} ({options})")
        return cast(duckdb.DuckDBPyRelation, count).fetchall()[0][0]
