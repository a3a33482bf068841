"""Writing a catalog: every table, view and macro, with its comments."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

import duckdb

from .catalog_sql import Columns, changing_table, declared_table, marker_schema, stand_in
from .definitions import Definition, escape_glob, in_dependency_order, quote_name, quote_text
from .dictionary import Relation, describe_column, relations_of
from .session import Session
from .snapshot import Snapshot
from .tables import TABLES

log = logging.getLogger("runlake")

# DuckDB 1.x refuses the file that 2.0 writes by default.
_SETTINGS = {"storage_compatibility_version": "v1.0.0", "threads": 1}
# Views are stored parsed, and 1.x parses these into other things, so it has no such functions.
_FOR_OLD_DUCKDB = ['create macro "if"(test, yes, no) as case when test then yes else no end']


def write_catalog(path: Path, snapshot: Snapshot, definitions: Mapping[str, Definition]) -> None:
    """`path` is in the warehouse's root."""
    root = path.parent
    public = [name for name, definition in definitions.items() if definition.public]
    with duckdb.connect(path, config=_SETTINGS) as connection:
        connection.begin()
        tables = {
            name: _columns_of(connection, snapshot, name) for name in {file.table for file in snapshot.files}
        }
        # DuckDB binds all that lies under a view to make it. Stand-ins spare it opening files each time.
        for name, columns in tables.items():
            connection.execute(f"create view {quote_name(name)} as {stand_in(columns)}")
        for definition in in_dependency_order(public, definitions):
            connection.execute(definition.statement)
        for name, columns in tables.items():
            query = declared_table(root, name) if name in TABLES else changing_table(root, name, columns)
            connection.execute(f"create or replace view {quote_name(name)} as {query}")
        for relation in relations_of(Session(snapshot)):
            connection.execute(";".join(_comments(connection, relation)))
        connection.execute(";".join([f"create schema {marker_schema(root)}", *_FOR_OLD_DUCKDB]))
        connection.commit()


def _columns_of(connection: duckdb.DuckDBPyConnection, snapshot: Snapshot, table: str) -> Columns:
    if table in TABLES:
        return {column.name: column.type for column in TABLES[table].columns}
    path = escape_glob(str(snapshot.path_of(snapshot.files_of(table)[0])))
    found = connection.sql(f"from read_parquet({quote_text(path)}, hive_partitioning = false)")
    return dict(zip(found.columns, map(str, found.types), strict=True))


def _comments(connection: duckdb.DuckDBPyConnection, relation: Relation) -> Iterator[str]:
    name = quote_name(relation.name)
    if relation.kind == "macro":
        yield f"comment on macro table {name} is {quote_text(relation.description)}"
        return
    yield f"comment on view {name} is {quote_text(relation.description)}"
    for column in connection.sql(f"from {name}").columns:
        if text := describe_column(relation, column):
            yield f"comment on column {name}.{quote_name(column)} is {quote_text(text)}"
