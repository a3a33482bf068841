"""Format 3: tables get their new columns as NULL, and later loads fill them in."""

import pyarrow as pa

from ...warehouse.storage import parquet
from ...warehouse.storage.migrations import Migration
from ...warehouse.tables import ACTIVITY, TABLES, Table


def add_new_columns(migration: Migration) -> None:
    """Leaves alone the files that have them: the step before writes with today's declarations."""
    base = migration.base
    if not base.files_of(ACTIVITY.name):
        migration.rules["built_in"] = ""  # so the next load derives all runs again
    for file in base.files:
        table = TABLES.get(file.table)
        if table and file.rows and len(parquet.stored_schema(base, file)) < len(table.columns):
            content = parquet.encode(table, _widened(table, migration.read_stored(table.name, file.shard)))
            if file.shard is None:
                migration.replace_file(table.name, content)
            else:
                migration.replace_in_shard(file.shard, table.name, content)


def _widened(table: Table, data: pa.Table) -> pa.Table:
    for field in list(parquet.arrow_schema(table))[data.num_columns :]:
        data = data.append_column(field, pa.nulls(data.num_rows, field.type))
    return data
