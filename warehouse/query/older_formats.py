"""Reading a snapshot of an older format as it lies, in the shape that this release declares."""

import duckdb

from ..storage.snapshot import Snapshot
from ..tables import Table
from .definitions import parquet_scan, quote_name


def stored_columns(connection: duckdb.DuckDBPyConnection, snapshot: Snapshot, table: str) -> dict[str, str]:
    """The names and types of a table's columns in this snapshot. Empty where it lacks the table."""
    files = snapshot.files_of(table)
    if not files:
        return {}
    found = connection.sql(f"from {parquet_scan([snapshot.path_of(files[0])])}")
    return dict(zip(found.columns, map(str, found.types), strict=True))


def as_declared(connection: duckdb.DuckDBPyConnection, snapshot: Snapshot, table: Table, query: str) -> str:
    """Wraps `query`, which reads the table's files: a missing column is NULL, and a missing table empty."""
    stored = stored_columns(connection, snapshot, table.name)
    # Within a macro, DuckDB refuses a bare column that is named like one of its arguments.
    columns = ", ".join(
        f"{'stored.' + quote_name(column.name) if column.name in stored else 'null'}::{column.type} "
        f"as {quote_name(column.name)}"
        for column in table.columns
    )
    return f"select {columns} from ({query}) as stored" if stored else f"select {columns} where false"
