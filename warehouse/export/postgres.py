"""The export as tables in a schema of a PostgreSQL database, changed in one transaction."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from ..tables import Column, Table
from .postgres_database import Database
from .postgres_names import as_stored
from .postgres_schema import PARTS, STATE, Schema, listed
from .postgres_update import Update
from .stamp import Stamp
from .target import ExportTarget

if TYPE_CHECKING:
    from .plan import Plan

log = logging.getLogger("runlake")

_STATUS = Table(
    "runlake_export",
    "What the export in this schema holds. One row.",
    # Under logical replication, no row can be deleted from a table without a key.
    ("snapshot",),
    (
        Column("snapshot", "bigint", "The snapshot of the warehouse that all tables are from."),
        Column("whole", "boolean", "Always true, as an export is one transaction."),
        Column("runs", "bigint", "How many runs it has."),
        Column("warehouse", "varchar", "When the warehouse's first load began, which identifies it."),
        Column("exported_at", "timestamptz", "When the last export that had something to do ended."),
    ),
)


class PostgresTarget(ExportTarget):
    _schema: Schema

    def __init__(self, url: str) -> None:
        self._database = Database(url)
        self.name = self._database.name

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self._database.transaction() as connection:
            self._schema = Schema(self._database, connection)
            yield

    def stamp(self) -> Stamp | None:
        return Stamp.parse(self._state("stamp"))

    def memo(self) -> str:
        return self._state("memo")

    def unstamped_runs(self) -> Collection[str]:
        schema = self._schema
        if "runs" not in schema.own_tables():
            return ()
        return [run_id for (run_id,) in schema.run("select run_id from {}", schema["runs"])]

    def is_intact(self, stamp: Stamp) -> bool:
        schema, own = self._schema, self._schema.own_tables()
        return all(
            name in own
            and schema.columns(name).keys() >= set(own[name])
            and schema.has_rows(name) == (rows > 0)
            for name, rows in (stamp.rows | {_STATUS.name: 1}).items()
        )

    def write(self, plan: "Plan", begun: Stamp) -> Stamp:
        schema = self._schema
        tables = [as_stored(table) for table in (*plan.tables, _STATUS)]
        with schema.connection.transaction():  # a savepoint, for when the snapshot expires
            schema.claim(tables)
            own, before = schema.own_tables(), self.stamp()
            new = [table.name for table in tables if table.name not in own]
            for table in tables:
                if table.name in new:
                    schema.create(table)
                elif schema.alter(table, own[table.name]):
                    schema.run(
                        "update {} set digest = '' where table_name = $1", schema[PARTS], values=[table.name]
                    )
                schema.describe(table)
            for name in own.keys() - {table.name for table in tables}:
                self._empty(name)
            if _STATUS.name in new:
                schema.add_primary_key(_STATUS)
            rows = Update(schema, plan, new).write(before.rows if before else {})
            stamp = replace(begun, whole=True, rows=rows)
            self._put_stamp(stamp, plan.memo)
        return stamp

    def _empty(self, table: str) -> None:
        """Left as it is, it would be of another snapshot than the rest, and keep forgotten runs."""
        if self._schema.has_rows(table):
            self._schema.run("truncate {}", self._schema[table])
            log.warning(
                "%s in %s is no longer exported, and was emptied. "
                "To keep every point there, set `all_points = true` under [export] in runlake.toml.",
                *(table, self.name),
            )

    def _state(self, name: str) -> str:
        schema = self._schema
        if not schema.has(STATE):
            return ""
        found = schema.run("select value from {} where name = $1", schema[STATE], values=[name]).fetchone()
        return found[0] if found else ""

    def _put_stamp(self, stamp: Stamp, memo: str) -> None:
        schema = self._schema
        schema.run(
            "insert into {} as held values ('stamp', $1), ('memo', $2) "
            "on conflict (name) do update set value = excluded.value where held.value != excluded.value",
            schema[STATE],
            values=[stamp.to_json(), memo],
        )
        schema.run("delete from {}", schema[_STATUS.name])
        schema.run(
            "insert into {} ({}) values ($1, $2, $3, $4, clock_timestamp())",
            *(schema[_STATUS.name], listed(_STATUS.column_names)),
            values=[stamp.snapshot, stamp.whole, stamp.runs, stamp.warehouse],
        )
