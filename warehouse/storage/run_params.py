"""The run_params table: one row per run, and a typed column for each param and tag.

DuckDB allows no dynamic PIVOT in a view, so a commit builds it whenever its inputs change.
"""

import pyarrow as pa

from ..tables import PARAMS, RUNS, TAGS, Table
from . import parquet
from .snapshot import Snapshot, StoredFile

RUN_PARAMS = "run_params"

# What it is made from.
_INPUTS = {RUNS: ["run_id"], PARAMS: ["run_id", "param", "value_text"], TAGS: ["run_id", "tag", "tag_value"]}
# Beyond this, sorting the rows to compare them would take longer than building the table again.
_MOST_ROWS_COMPARED = 100_000


def changed_run_params(base: Snapshot | None, draft: Snapshot) -> parquet.EncodedFile | None:
    """The table for the next snapshot. None if that of `base` still holds."""
    if base and base.files_of(RUN_PARAMS) and all(_same_rows(base, draft, table) for table in _INPUTS):
        return None
    from .pivot import pivot_params  # imports polars, after which workers cannot be forked

    runs, params, tags = (_read(draft, table, draft.files_of(table.name), compact=True) for table in _INPUTS)
    return parquet.encode(None, pivot_params(runs, params, tags).to_arrow())


def _same_rows(base: Snapshot, draft: Snapshot, table: Table) -> bool:
    """A run that only grew moves to another shard's files."""
    before, after = set(base.files_of(table.name)), set(draft.files_of(table.name))
    gone, added = list(before - after), list(after - before)
    rows = sum(file.rows for file in gone)
    if rows > _MOST_ROWS_COMPARED or rows != sum(file.rows for file in added):
        return False
    order = [(column, "ascending") for column in table.key]
    return not rows or _read(base, table, gone).sort_by(order).equals(
        _read(draft, table, added).sort_by(order)
    )


def _read(snapshot: Snapshot, table: Table, files: list[StoredFile], compact: bool = False) -> pa.Table:
    return pa.concat_tables(
        parquet.decode(table, data, _INPUTS[table], compact) for data in snapshot.all_checked_bytes(files)
    )
