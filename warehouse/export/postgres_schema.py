"""The export's tables in a PostgreSQL schema: which are its own, and their columns, keys and comments.

A table is altered and never dropped, so that the views, grants and indexes that users put on it stay.
"""

import logging
from collections.abc import Collection, Iterable, Sequence
from typing import Any, LiteralString, NamedTuple

import psycopg
from psycopg.sql import SQL, Composable, Composed, Identifier, Literal

from ..errors import RunlakeError
from ..tables import Column, Table
from .postgres_database import Database

log = logging.getLogger("runlake")

TABLES, PARTS, STATE = "_runlake_tables", "_runlake_parts", "_runlake_state"
_BOOKKEEPING: dict[str, LiteralString] = {
    # A regclass tells our table from one that has taken its name, also after pg_dump and a restore.
    TABLES: "table_name text primary key, relation regclass not null, column_names text[] not null",
    PARTS: "table_name text, part text, digest text not null, primary key (table_name, part)",
    STATE: "name text primary key, value text not null",
}
# The table that each foreign key leads to.
DIMENSIONS = {"run_id": "runs", "metric_id": "metric_dimension"}
# As format_type spells them.
_TYPES: dict[str, LiteralString] = {
    "varchar": "text",
    "bigint": "bigint",
    "double": "double precision",
    "boolean": "boolean",
    "timestamptz": "timestamp with time zone",
}
_UNUSED = "No longer exported, and empty. It is kept while something depends on it."


class _Stored(NamedTuple):
    type: str
    comment: str | None


def listed(names: Iterable[str], *table: str) -> Composed:
    return SQL(", ").join(Identifier(*table, name) for name in names)


def declared(columns: Iterable[Column]) -> Composed:
    return SQL(", ").join(SQL("{} {}").format(Identifier(one.name), SQL(_TYPES[one.type])) for one in columns)


class Schema:
    def __init__(self, database: Database, connection: psycopg.Connection) -> None:
        self._database, self.connection = database, connection

    def __getitem__(self, table: str) -> Identifier:
        return Identifier(self._database.schema, table)

    def run(self, template: LiteralString, *parts: Composable, values: Sequence[Any] = ()) -> psycopg.Cursor:
        return self.connection.execute(SQL(template).format(*parts), values or None)

    def has(self, table: str) -> bool:
        return self._oid(table) is not None

    def has_rows(self, table: str) -> bool:
        return self.run("select from {} limit 1", self[table]).rowcount > 0

    def own_tables(self) -> dict[str, list[str]]:
        """The tables that exports made and that are still there, with the columns that they gave them."""
        if not self.has(TABLES):
            return {}
        rows = self.run("select table_name, relation::oid, column_names from {}", self[TABLES]).fetchall()
        return {name: columns for name, oid, columns in rows if oid == self._oid(name)}

    def columns(self, table: str) -> dict[str, _Stored]:
        query = (
            "select attname, format_type(atttypid, atttypmod), col_description(attrelid, attnum) "
            "from pg_attribute where attrelid = $1 and attnum > 0 and not attisdropped"
        )
        return {name: _Stored(*rest) for name, *rest in self.run(query, values=[self._oid(table)])}

    def claim(self, tables: Iterable[Table]) -> None:
        """Makes the schema and the bookkeeping, unless someone else has a table by one of these names."""
        own = self.own_tables()
        if taken := [table.name for table in tables if table.name not in own and self.has(table.name)]:
            raise RunlakeError(
                f"The schema {self._database.schema} of {self._database.name} has {', '.join(taken)}, which "
                "runlake did not make and will not replace. Name another schema with ?schema=NAME in the URL."
            )
        # IF NOT EXISTS would ask for the right to make schemas even when it is there.
        schema = self._database.schema
        if not self.run("select from pg_namespace where nspname = $1", values=[schema]).rowcount:
            self.run("create schema {}", Identifier(schema))
        for name, columns in _BOOKKEEPING.items():
            if not self.has(name):
                self.run("create table {} ({})", self[name], SQL(columns))
                self._comment("table", self[name], "Private to runlake's export.")

    def create(self, table: Table) -> None:
        """Without keys, which are quicker to add once the rows are there."""
        self.run("create table {} ({})", self[table.name], declared(table.columns))
        self._record(table)

    def alter(self, table: Table, made: Collection[str]) -> bool:
        """Gives an own table these columns in place of those `made`. Says whether any is new and empty."""
        stored, name = self.columns(table.name), self[table.name]
        if taken := [one for one in table.column_names if one in stored and one not in made]:
            raise RunlakeError(
                f"{table.name} in {self._database.name} has the column {taken[0]}, which runlake did not "
                "make and now needs. Rename that column."
            )
        unused = [one for one in made if one in stored and one not in table.column_names]
        kept = [one for one in unused if not self._drop_column(table.name, one, stored[one])]
        emptied = False
        for column in table.columns:
            kind = _TYPES[column.type]
            if column.name not in stored:
                self.run("alter table {} add column {}", name, declared([column]))
            elif stored[column.name].type != kind:
                self.run("alter table {} alter {} type {} using null", name, listed([column.name]), SQL(kind))
            elif stored[column.name].comment != _UNUSED:
                continue
            emptied = True
        if [*table.column_names, *kept] != list(made):
            self._record(table, kept)
        return emptied

    def describe(self, table: Table) -> None:
        [(comment,)] = self.run("select obj_description($1, 'pg_class')", values=[self._oid(table.name)])
        if comment != table.description:
            self._comment("table", self[table.name], table.description)
        stored = self.columns(table.name)
        for column in table.columns:
            if (stored[column.name].comment or "") != column.description:
                self._comment_on_column(table.name, column.name, column.description)

    def add_primary_key(self, table: Table) -> None:
        self.run("alter table {} add primary key ({})", self[table.name], listed(table.key))
        if "metric_id" in table.key[1:]:
            self.run("create index on {} (metric_id)", self[table.name])
        self.run("analyze {}", self[table.name])

    def add_foreign_keys(self, table: Table, new: Collection[str]) -> None:
        """Those of which one end is among the `new` tables."""
        for column, dimension in DIMENSIONS.items():
            is_reference = column in table.column_names and table.name != dimension
            if is_reference and (table.name in new or dimension in new):
                key = Identifier(column)
                self.run(
                    "alter table {} add foreign key ({}) references {}",
                    self[table.name],
                    key,
                    self[dimension],
                )

    def _drop_column(self, table: str, column: str, stored: _Stored) -> bool:
        # Asked first, as even a failed DROP waits for all readers.
        dependents = self.run(
            "select from pg_depend join pg_attribute on (attrelid, attnum) = (refobjid, refobjsubid) "
            "where refclassid = 'pg_class'::regclass and deptype = 'n' and attrelid = $1 and attname = $2",
            values=[self._oid(table), column],
        )
        if not dependents.rowcount:
            self.run("alter table {} drop column {}", self[table], Identifier(column))
            return True
        if stored.comment != _UNUSED:
            self.run("update {} set {} = null", self[table], Identifier(column))
            self._comment_on_column(table, column, _UNUSED)
            log.warning("%s.%s is no longer exported. A view uses it, so it stays, empty.", table, column)
        return False

    def _record(self, table: Table, unused: Sequence[str] = ()) -> None:
        self.run(
            "insert into {} values ($1, $2::oid, $3) on conflict (table_name) "
            "do update set relation = excluded.relation, column_names = excluded.column_names",
            self[TABLES],
            values=[table.name, self._oid(table.name), [*table.column_names, *unused]],
        )

    def _comment_on_column(self, table: str, column: str, text: str) -> None:
        self._comment("column", Identifier(self._database.schema, table, column), text)

    def _comment(self, kind: LiteralString, name: Identifier, text: str) -> None:
        self.run("comment on {} {} is {}", SQL(kind), name, Literal(text))

    def _oid(self, table: str) -> int | None:
        found = self.run(
            "select pg_class.oid from pg_class join pg_namespace on pg_namespace.oid = relnamespace "
            "where nspname = $1 and relname = $2",
            values=[self._database.schema, table],
        ).fetchone()
        return found[0] if found else None
