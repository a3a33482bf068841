"""Shards: the files of the sharded tables for one group of whole runs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..tables import HISTORIES, METRICS, TABLES, Table
from . import masks, parquet
from .parquet import EncodedFile

SHARD_POINTS = 2_000_000
SMALL_SHARD_POINTS = SHARD_POINTS // 4

# A file's bytes, and the runs that are wanted of it.
RunsOfFile = tuple[bytes, Collection[str]]


@dataclass(frozen=True)
class Shard:
    run_ids: frozenset[str]
    # By table name. A table without rows for these runs has no file.
    files: dict[str, EncodedFile]

    @classmethod
    def of(cls, tables: Mapping[str, Any]) -> "Shard":
        """Each of `tables` is as `parquet.encode` takes it."""
        encoded = {name: parquet.encode(TABLES[name], data) for name, data in tables.items()}
        files = {name: file for name, file in encoded.items() if file.rows}
        return cls(frozenset(tables[HISTORIES.name]["run_id"].to_pylist()), files)


def rows_of_runs(data: pa.Table, run_ids: Collection[str]) -> pa.Table:
    owners = data["run_id"]
    # A long run has row groups to itself, which need no copy.
    if pa.types.is_dictionary(owners.type) and all(
        run_id in run_ids for chunk in owners.chunks for run_id in chunk.dictionary.to_pylist()
    ):
        return data
    return data.filter(masks.among(owners, run_ids))


def rows_of_other_runs(data: pa.Table, run_ids: Collection[str]) -> pa.Table:
    return data.filter(masks.inverse(masks.among(data["run_id"], run_ids)))


def read_runs(
    table: Table, data: bytes, run_ids: Collection[str], columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """These runs' rows of a file, in parts. A shard's points are never all in memory."""
    for part in parquet.decode_by_row_group(table, data, columns):
        yield rows_of_runs(part, run_ids)


def rewritten(table: Table, files: Sequence[RunsOfFile]) -> EncodedFile:
    """One file from a table's files in some shards."""
    parts = (part for data, run_ids in files for part in read_runs(table, data, run_ids) if part.num_rows)
    if len(files) == 1:
        return parquet.encode(table, (combine(table.name, [part]) for part in parts))
    whole = list(parts)
    return parquet.encode(table, combine(table.name, whole) if whole else iter(()))


def combine(table_name: str, parts: Sequence[pa.Table]) -> pa.Table:
    """One table from parts that hold different runs. Points come out ordered by metric again."""
    data = pa.concat_tables(parts).unify_dictionaries().combine_chunks()
    if not data.num_rows:
        return data
    data = pa.table([_drop_unused_words(column.chunk(0)) for column in data.columns], schema=data.schema)
    if table_name != METRICS.name or len(parts) == 1:
        return data
    metric = data["metric"].chunk(0)
    rank = pc.call_function("rank", [metric.dictionary]).take(metric.indices)
    return data.take(pc.call_function("array_sort_indices", [rank]))


def _drop_unused_words(column: pa.Array) -> pa.Array:
    # Parquet repeats the whole dictionary in every row group, with the ids of runs long gone.
    if not isinstance(column, pa.DictionaryArray):
        return column
    codes = column.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(codes.indices, column.dictionary.take(codes.dictionary))


def plan_merges(points: Mapping[int, int], fresh: Collection[int]) -> list[list[int]]:
    """Groups of small shards to be written as one, given each shard's number of points."""
    small = [shard for shard, count in points.items() if count < SMALL_SHARD_POINTS]
    if len(small) <= 2 and all(shard in fresh for shard in small):
        return []  # just written side by side; the next load merges them
    groups: list[list[int]] = [[]]
    for shard in small:
        if sum(points[member] for member in groups[-1]) + points[shard] > SHARD_POINTS:
            groups.append([])
        groups[-1].append(shard)
    return [group for group in groups if len(group) > 1]
