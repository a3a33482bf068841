"""Which runs a commit changes, told by comparing their rows, and the time that `runs.updated_at` gets."""

import time
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from ..warehouse.storage import parquet
from ..warehouse.storage.transaction import Transaction
from ..warehouse.tables import EDITS, POINT_TABLES, RUNS, SHARDED_TABLES

# Points last: nearly every change shows in a smaller table first.
_BY_COST = sorted(
    (table for table in SHARDED_TABLES if table.public), key=lambda table: table in POINT_TABLES
)


class RunChanges(NamedTuple):
    new: set[str]
    updated: set[str]
    removed: set[str]


def next_update_time(transaction: Transaction) -> int:
    """Now, or if this clock is behind an earlier writer's, just after all that was stamped before."""
    # A run that had the latest time may have been forgotten, but that left an edit.
    stamped = (
        parquet.to_columns(transaction.read(table, columns=[column]))[0]
        for table, column in ((RUNS, "updated_at"), (EDITS, "edited_at"))
    )
    latest = max((at for times in stamped for at in times), default=0)
    return max(round(time.time() * 1e6), latest + 1)


def runs_that_differ(before: pa.Table, after: pa.Table) -> set[str]:
    """Between two states of a table with a run_id, whatever the order of their rows."""
    return set() if before.equals(after) else {run_id for run_id, _ in _digests(before) ^ _digests(after)}


def changed_in_shards(transaction: Transaction, groups: Iterable[set[str]]) -> set[str]:
    """The stored runs whose public rows are not what they were. Each group fits in memory."""
    changed: set[str] = set()
    for group in groups:
        for table in _BY_COST:
            if undecided := group - changed:
                before, after = transaction.read(table, undecided), transaction.read_staged(table, undecided)
                changed |= runs_that_differ(before, after)
    return changed


def _digests(data: pa.Table) -> set[tuple[str, int]]:
    import polars as pl

    if not data.num_rows:
        return set()
    # The hash of a category depends on the file that it came from.
    columns = pl.struct(pl.exclude(pl.Categorical), pl.col(pl.Categorical).cast(pl.String))
    hashed = pl.DataFrame(data).lazy().select(pl.col("run_id").cast(pl.String), digest=columns.hash())
    return set(hashed.drop_nulls().group_by("run_id").sum().collect(engine="streaming").iter_rows())
