"""Which runs a commit changes, told by comparing their rows, and the time that `runs.updated_at` gets."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...warehouse.storage import parquet
from ...warehouse.storage.transaction import Transaction
from ...warehouse.tables import EDITS, POINT_TABLES, RUNS, SAMPLE_BATCHES, SAMPLE_TABLES, SHARDED_TABLES

if TYPE_CHECKING:
    import polars as pl

# Points last: nearly every change shows in a smaller table first.
_BY_COST = sorted(
    (table for table in SHARDED_TABLES if table.public), key=lambda table: table in POINT_TABLES
)
# What the view completions takes from `_sample_batches`.
_SHOWN = ["run_id", "step", "file_path", "first_sample", "repeated"]


class RunChanges(NamedTuple):
    new: set[str]
    updated: set[str]
    removed: set[str]


def next_update_time(transaction: Transaction) -> int:
    """Now, or if this clock is behind an earlier writer's, just after all that was stamped before."""
    # A run that had the latest time may have been forgotten, but that left an edit.
    stamped = ((RUNS, "updated_at"), (EDITS, "edited_at"))
    times = (transaction.read(table, columns=[column])[0].cast(pa.int64()) for table, column in stamped)
    latest = max(pc.call_function("max", [own]).as_py() or 0 for own in times)
    return max(round(time.time() * 1e6), latest + 1)


def runs_that_differ(before: pa.Table, after: pa.Table) -> set[str]:
    """Between two states of a table with a run_id, whatever the order of their rows."""
    if before.equals(after):
        return set()
    return set(_digests(before).vstack(_digests(after)).unique(keep="none")["run_id"])


def changed_in_shards(transaction: Transaction, groups: Iterable[set[str]]) -> set[str]:
    """The stored runs whose public rows are not what they were. Each group fits in memory."""
    changed: set[str] = set()
    for group in groups:
        for table in _BY_COST:
            if undecided := group - changed:
                before, after = transaction.read(table, undecided), transaction.read_staged(table, undecided)
                changed |= runs_that_differ(before, after)
    return changed


def changed_in_samples(transaction: Transaction, batches: pa.Table) -> set[str]:
    """The runs whose completions differ, by the next `_sample_batches`. The old text must still be there."""
    states = [data.select(["batch_id", *_SHOWN]) for data in (transaction.read(SAMPLE_BATCHES), batches)]
    changed = runs_that_differ(*(data.select(_SHOWN) for data in states))
    # Samples that are read again are stored under new numbers, also if they are the same.
    if not (renumbered := runs_that_differ(*states) - changed):
        return changed
    rows = [
        [row for row in zip(*parquet.to_columns(data), strict=True) if row[1] in renumbered]
        for data in states
    ]
    texts, wanted = Counter[int](), {row[0] for own in rows for row in own}
    for file in (file for table in SAMPLE_TABLES for file in transaction.parts_of(table)):
        if not wanted.isdisjoint(transaction.read_part(file, ["batch_id"])[0].to_pylist()):
            texts.update(dict(_digests(transaction.read_part(file), "batch_id").rows()))
    before, after = ({(row[1], row[2:], texts[row[0]]) for row in own} for own in rows)
    return changed | {run_id for run_id, _, _ in before ^ after}


def _digests(data: pa.Table, key: str = "run_id") -> "pl.DataFrame":
    """For each value of `key`, a hash of the rest of its rows. Only this process can compare them."""
    import polars as pl

    # The hash of a category depends on the file that it came from.
    rows = pl.DataFrame(data).lazy().cast({pl.Categorical: pl.String}).drop_nulls(key)
    hashed = rows.select(key, digest=pl.struct(pl.exclude(key)).hash())
    return hashed.group_by(key).sum().collect(engine="streaming")
