"""The data files of a Delta table. Each holds whole runs, so that a run's change replaces one small file.

deltalake's own writers would mix the runs that grow with those that are done, and rewrite both each time.
"""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..storage.parquet import arrow_schema
from ..tables import Table
from .destination import Destination
from .plan import WHOLE, Plan

# By the name of a file, the digests of the parts in it.
Contents = dict[str, dict[str, str]]

DATA_FILES = "runlake-*.parquet"

_FILES_IN_A_TABLE = 100
_FEWEST_ROWS, _MOST_ROWS = 2_000, 2_000_000
_ROW_GROUP_ROWS = 120_000
# As many files as this may be under half the size before they are compacted.
_SMALL_FILES = 4


class DataFile(NamedTuple):
    name: str
    size: int
    rows: int


class Revision(NamedTuple):
    added: list[DataFile]
    # None for all that the table has.
    removed: list[DataFile] | None
    # Of the table as it will be.
    contents: Contents
    rows: int


def revise(
    plan: Plan, table: Table, files: list[DataFile] | None, known: Contents, destination: Destination
) -> Revision:
    """Writes the files that the table lacks. Without `files`, or with one that is not known, that is all."""
    anew = files is None or any(file.name not in known for file in files)
    held = [] if anew else files or []
    wanted = plan.digests(table)
    changed = plan.changes(
        table, {part: one for file in held for part, one in known[file.name].items()}
    ).write
    kept = [file for file in held if known[file.name].items() <= wanted.items()]
    file_rows = min(max(plan.estimated_rows(table) // _FILES_IN_A_TABLE, _FEWEST_ROWS), _MOST_ROWS)

    def written(parts: Iterable[str]) -> Iterator[tuple[DataFile, list[str]]]:
        return _write(table, plan.batches(table, set(parts)), file_rows, destination)

    # Runs that changed will likely change again, so they get files apart from their former neighbours.
    added = list(written(changed))
    if added or len(kept) < len(held):
        compacted = _to_compact(kept, file_rows, sum(file.rows for file, _ in added))
        kept = [file for file in kept if file not in compacted]
    contents = {file.name: known[file.name] for file in kept}
    added += written(wanted.keys() - chain(changed, *contents.values()))
    contents |= {file.name: {part: wanted[part] for part in parts} for file, parts in added}
    new = [file for file, _ in added]
    removed = None if anew else [file for file in held if file.name not in contents]
    return Revision(new, removed, contents, sum(file.rows for file in kept + new))


def _to_compact(files: list[DataFile], file_rows: int, changed_rows: int) -> list[DataFile]:
    """The smallest, up to one full file or as much as changed. So no single export pays for many."""
    small = sorted((file for file in files if file.rows < file_rows / 2), key=lambda file: file.rows)
    if len(small) <= _SMALL_FILES:
        return []
    while sum(file.rows for file in small) > max(file_rows, changed_rows):
        small.pop()
    return small


def _write(
    table: Table, batches: Iterable[pa.RecordBatch], file_rows: int, destination: Destination
) -> Iterator[tuple[DataFile, list[str]]]:
    """Gives each file with its parts, once it is in the table's folder."""
    for _, pieces in groupby(_numbered_by_file(_by_part(table, batches), file_rows), itemgetter(0)):
        with destination.drafting() as folder:
            draft = folder / DATA_FILES.replace("*", uuid.uuid4().hex)
            parts = _write_file(table, (piece[1:] for piece in pieces), draft)
            file = DataFile(draft.name, draft.stat().st_size, sum(parts.values()))
            destination.publish(draft, table.name)
        yield file, list(parts)


def _by_part(table: Table, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, pa.RecordBatch]]:
    for batch in batches:
        if "run_id" not in table.key:
            yield WHOLE, batch
            continue
        runs, start = pc.call_function("run_end_encode", [batch["run_id"]]), 0
        for run_id, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            yield run_id, batch.slice(start, end - start)
            start = end


def _numbered_by_file(
    pieces: Iterable[tuple[str, pa.RecordBatch]], file_rows: int
) -> Iterator[tuple[int, str, pa.RecordBatch]]:
    """A file ends with the part that fills it."""
    number, rows, last = 0, 0, None
    for part, piece in pieces:
        if part != last and rows >= file_rows:
            number, rows = number + 1, 0
        rows, last = rows + piece.num_rows, part
        yield number, part, piece


def _write_file(table: Table, pieces: Iterable[tuple[str, pa.RecordBatch]], path: Path) -> Mapping[str, int]:
    """Returns the number of rows of each part."""
    rows: dict[str, int] = {}
    group: list[pa.RecordBatch] = []
    waiting = 0
    # A dictionary of numbers that hardly repeat is larger than the numbers.
    texts = [column.name for column in table.columns if column.type == "varchar"]
    options = {"compression": "zstd", "use_dictionary": texts, "store_schema": False}
    with path.open("wb") as file, pq.ParquetWriter(file, arrow_schema(table), **options) as writer:
        for part, piece in pieces:
            rows[part] = rows.get(part, 0) + piece.num_rows
            group.append(piece)
            if (waiting := waiting + piece.num_rows) >= _ROW_GROUP_ROWS:
                writer.write_table(pa.Table.from_batches(group))
                group, waiting = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))
    return rows
