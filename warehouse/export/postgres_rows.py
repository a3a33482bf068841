"""Sending rows to PostgreSQL."""

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from psycopg.sql import SQL, Composable, Literal

from ..tables import Table
from .postgres_names import NUL, column_name, shortened
from .postgres_schema import DIMENSIONS, Schema, declared, listed

# Exists only inside the transaction. A temporary table would need a right that users often lack.
_INCOMING = "_runlake_incoming"
# An entry of an index holds about 2,700 bytes.
_KEY_BYTES = 2000
# It quotes every text, and so tells an empty one from NULL.
_CSV = pyarrow.csv.WriteOptions(include_header=False)


def copy_rows(schema: Schema, table: Table, batches: Iterable[pa.RecordBatch], into: str = "") -> int:
    """Appends the rows to the table, or to another with its columns. Returns their number."""
    statement = SQL("copy {} ({}) from stdin (format csv)").format(
        schema[into or table.name], listed(table.column_names)
    )
    rows = 0
    for batch in batches:
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(_storable(table, batch), text, _CSV)
        # One COPY each: the driver would queue all that the server has not yet taken.
        with schema.connection.cursor().copy(statement) as copy:
            copy.write(memoryview(text.getvalue()))
        rows += batch.num_rows
    return rows


def merge_rows(
    schema: Schema, table: Table, parts: Sequence[str], batches: Iterable[pa.RecordBatch], delete: bool
) -> int:
    """Makes the batches the rows of these parts, and returns by how many rows the table grew.

    Only rows that differ are written. One that stays is never deleted, so users' tables can refer to it.
    """
    name, incoming, columns = schema[table.name], schema[_INCOMING], listed(table.column_names)
    schema.run("create unlogged table {} ({})", incoming, declared(table.columns))
    copy_rows(schema, table, batches, _INCOMING)
    schema.run("analyze {} ({})", incoming, listed(table.key))
    chosen = _in_parts(table, parts)
    same = SQL("({}) = ({})").format(listed(table.key, "held"), listed(table.key, "sent"))
    others = [column for column in table.column_names if column not in table.key]
    old, new = listed(others, "held"), listed(others, "sent")
    schema.run(
        "update {} held set ({}) = row({}) from {} sent where {} and {} and ({}) is distinct from ({})",
        *(name, listed(others), new, incoming, chosen, same, old, new),
    )
    grown = 0
    if delete:
        grown -= schema.run(
            "delete from {} held where {} and not exists (select from {} sent where {})",
            *(name, chosen, incoming, same),
        ).rowcount
    grown += schema.run(
        "insert into {} ({}) select * from {} sent where not exists (select from {} held where {} and {})",
        *(name, columns, incoming, name, chosen, same),
    ).rowcount
    schema.run("drop table {}", incoming)
    return grown


def delete_parts(schema: Schema, table: Table, parts: Sequence[str]) -> int:
    """Returns the number of rows."""
    return schema.run("delete from {} held where {}", schema[table.name], _in_parts(table, parts)).rowcount


def _in_parts(table: Table, parts: Sequence[str]) -> Composable:
    if "run_id" not in table.key:
        return SQL("true")
    return SQL("held.run_id = any({})").format(Literal(list(parts)))


def _storable(table: Table, batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = []
    for column, values in zip(table.columns, batch.columns, strict=True):
        if column.type == "varchar":
            values = _storable_texts(table, column.name, values)
        columns.append(values)
    return pa.RecordBatch.from_arrays(columns, table.column_names)


def _storable_texts(table: Table, column: str, texts: pa.Array) -> pa.Array:
    data = texts.buffers()[2]
    if data and b"\0" in data.to_pybytes():  # far quicker than looking in each text
        texts = pc.call_function("replace_substring", [texts], pc.ReplaceSubstringOptions("\0", NUL))
    if (table.name, column) == ("data_dictionary", "column_name"):
        return _mapped(texts, column_name)
    if column in table.key and column not in DIMENSIONS:
        return _mapped(texts, lambda text: shortened(text, _KEY_BYTES))
    return texts


def _mapped(texts: pa.Array, change: Callable[[str], str]) -> pa.Array:
    given = texts.to_pylist()
    changed = list(map(change, given))
    return texts if changed == given else pa.array(changed, pa.string())
