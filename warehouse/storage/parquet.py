"""Tables to and from Parquet bytes."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..tables import METRICS, POINT_TABLES, SAMPLES, SERIES, Table
from .snapshot import Snapshot, StoredFile

if TYPE_CHECKING:
    import polars as pl

ROW_GROUP_ROWS = 60_000
# A row of these is a page of text, and most queries want one batch of them.
_SAMPLE_GROUP_ROWS = 4_000

_ARROW_TYPES = {
    "varchar": pa.string(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "timestamptz": pa.timestamp("us", tz="UTC"),
    "blob": pa.binary(),
}

_WORDS = pa.dictionary(pa.int32(), pa.string())

# In the tables of points. Parquet then keeps no NULL flags for them, which is quicker to write and to read.
_ALWAYS_SET = (*METRICS.key, "raw_key", "source_format", "entry", "log_id")

# Times in rows are whole microseconds since 1970, which is far quicker than datetime objects.
Row = dict[str, Any]


@cache
def arrow_schema(table: Table) -> pa.Schema:
    required = _ALWAYS_SET if table in POINT_TABLES else ()
    return pa.schema((one.name, _ARROW_TYPES[one.type], one.name not in required) for one in table.columns)


def from_frame(table: Table, frame: "pl.DataFrame") -> pa.Table:
    return frame.select(table.column_names).to_arrow().cast(arrow_schema(table))


def from_rows(table: Table, rows: Iterable[Mapping[str, Any]]) -> pa.Table:
    return from_tuples(table, map(itemgetter(*table.column_names), rows))


def from_tuples(table: Table, rows: Iterable[Sequence[Any]]) -> pa.Table:
    if not (columns := list(zip(*rows, strict=True))):
        return pa.Table.from_batches([], arrow_schema(table))
    # Through polars: Arrow's own conversion of Python values imports pandas, which outlasts most loads.
    import polars as pl

    kinds = {"varchar": pl.String, "double": pl.Float64, "boolean": pl.Boolean, "blob": pl.Binary}
    named = zip(table.columns, columns, strict=True)
    return from_frame(
        table,
        pl.DataFrame([pl.Series(one.name, values, kinds.get(one.type, pl.Int64)) for one, values in named]),
    )


def from_points(table: Table, points: "pl.DataFrame", keys: pa.StructArray) -> pa.Table:
    """A table of points. Its other columns are those of the row of `keys` that each point's `key` names."""
    # The points of a key lie side by side, so each stretch of them is looked up once.
    stretches = points["key"].rle().struct.unnest()
    named, lengths, columns = keys.take(stretches["value"].to_arrow()), stretches["len"].to_numpy(), []
    for field in arrow_schema(table):
        if field.name in points.columns:
            column = points[field.name].to_arrow()
            if pa.types.is_dictionary(column.type):
                column = column.cast(_WORDS)
        else:
            # Parquet repeats the dictionary in each row group, so it gets only the words that are used here.
            words = named.field(field.name).cast(pa.string()).dictionary_encode()
            codes = pa.py_buffer(np.from_dlpack(words.indices).repeat(lengths))
            column = pa.DictionaryArray.from_buffers(_WORDS, len(points), [None, codes], words.dictionary)
        columns.append((field.with_type(column.type), column))
    return pa.Table.from_arrays(
        [column for _, column in columns], schema=pa.schema(field for field, _ in columns)
    )


def to_columns(data: pa.Table) -> list[list[Any]]:
    return [
        (column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column).to_pylist()
        for column in data.columns
    ]


def to_rows(data: pa.Table) -> list[Row]:
    names = data.column_names
    return [dict(zip(names, values, strict=True)) for values in zip(*to_columns(data), strict=True)]


class EncodedFile(NamedTuple):
    data: bytes
    rows: int


def encode(table: Table | None, data: pa.Table | Iterator[pa.Table]) -> EncodedFile:
    """Parquet for a declared table, or with None for any other. The rows may come a part at a time."""
    parts: Iterator[Any] = iter([data]) if isinstance(data, pa.Table) else data
    if (first := next(parts, None)) is None:
        return EncodedFile(b"", 0)
    sink, rows = io.BytesIO(), 0
    # Without the Arrow schema, every reader sees plain strings where we hold dictionaries.
    with pq.ParquetWriter(sink, first.schema, store_schema=False, **_options(table)) as writer:
        for part in chain([first], parts):
            writer.write_table(part, _SAMPLE_GROUP_ROWS if table == SAMPLES else ROW_GROUP_ROWS)
            rows += part.num_rows
    return EncodedFile(sink.getvalue(), rows)


def _options(table: Table | None) -> dict[str, Any]:
    options: dict[str, Any] = {"compression": "zstd", "compression_level": 1}
    if table and table in POINT_TABLES:
        options |= {
            "use_dictionary": _text_columns(table),
            "column_encoding": dict.fromkeys(("step", "entry", "tokens", "wall_time"), "DELTA_BINARY_PACKED"),
            # With the count of nulls, the health checks skip the row groups that have no NaN.
            "write_statistics": ["split", "metric", "value"],
            "write_batch_size": ROW_GROUP_ROWS,
            "max_rows_per_page": ROW_GROUP_ROWS,
            "compression_level": 2,
        }
    elif table == SAMPLES:
        options |= {"write_statistics": ["batch_id"], "use_dictionary": ["batch_id", "prompt"]}
    elif table == SERIES:
        options = {"compression": "snappy"}  # most views spend their time on decoding it
    return options


def decode(
    table: Table | None, data: bytes, columns: Sequence[str] | None = None, compact: bool = False
) -> pa.Table:
    """The rows of a Parquet file. Text stays dictionary-encoded if `compact`, and always in tables of points.

    Arrow's own threads must never hold `data`: one that lets go of it while Python exits aborts the process
    (apache/arrow#34314). So all rows that Arrow reads are read here, on the caller's thread.
    """
    return _opened(data, compact or table in POINT_TABLES).read(columns=columns, use_threads=False)


def decode_by_row_group(
    table: Table, data: bytes, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """As `decode`, for a file with rows, in far less memory."""
    file = _opened(data, table in POINT_TABLES)
    for number in range(file.num_row_groups):
        yield file.read_row_group(number, columns=columns, use_threads=False)


def _opened(data: bytes, compact: bool) -> pq.ParquetFile:
    texts = None
    if compact:
        # By the file's own columns, which an older format has fewer of.
        texts = [field.name for field in pq.read_schema(pa.BufferReader(data)) if field.type == pa.string()]
    return pq.ParquetFile(pa.BufferReader(data), read_dictionary=texts, pre_buffer=False)


def stored_schema(snapshot: Snapshot, file: StoredFile) -> pa.Schema:
    return pq.read_schema(pa.BufferReader(snapshot.checked_bytes(file)))


def _text_columns(table: Table) -> list[str]:
    return [column.name for column in table.columns if column.type == "varchar"]
