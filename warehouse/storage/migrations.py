"""Bringing a warehouse of an older format to this release's, step by step and in one commit.

Each step writes what it changes into a folder of its own. Only the last result is committed.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from ..checks.thresholds import SETTINGS_TABLE
from ..errors import WarehouseError
from ..roots import Root
from ..tables import FORMAT_VERSION, HISTORIES, TABLES
from . import parquet
from .layouts import Layout, explained_write_errors
from .parquet import EncodedFile, stored_schema
from .run_params import RUN_PARAMS
from .shards import combine, rows_of_other_runs
from .snapshot import Snapshot, StoredFile, snapshot_name
from .transaction import Transaction

log = logging.getLogger("runlake")

# The commit builds these from the others.
_DERIVED_TABLES = (RUN_PARAMS, SETTINGS_TABLE)


class Migration(Transaction):
    """What a step works on: a transaction that also knows tables by name alone, as its format stores them.

    Reads give the previous step's result. What the step leaves alone is carried over, and it never commits.
    """

    base: Snapshot  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(self, root: Root, base: Snapshot, folder: Path) -> None:
        super().__init__(root, base, folder)
        self._staging = folder / f"{snapshot_name(self.number)}-format-{base.format_version + 1}.partial"
        self._leaving: dict[int, set[str]] = defaultdict(set)

    def shards(self) -> list[int]:
        """The numbers of the stored shards. Each holds whole runs, and fits in memory."""
        return sorted({file.shard for file in self.base.files if file.shard is not None})

    def read_stored(
        self, table_name: str, shard: int | None = None, columns: Sequence[str] | None = None
    ) -> pa.Table:
        """A table, or its rows in one shard, with the columns that it was written with."""
        files = self.base.files_of(table_name)
        if not files:
            raise KeyError(f"Format {self.base.format_version} has no table {table_name}.")
        own = [file for file in files if shard in (None, file.shard)]
        parts = [_decode(self.base, file, columns) for file in own]
        return pa.concat_tables(parts) if parts else self._no_rows(files[0], columns)

    def replace_in_shard(self, shard: int, table_name: str, content: EncodedFile) -> None:
        """Sets a table's rows in one shard. They must be of runs that the shard holds."""
        for file in [file for file in self._files if file.table == table_name]:
            if file.shard in (shard, None):
                self._drop(file)
        if content.rows:
            self._stage(table_name, shard, content)
        elif content.data and not any(file.table == table_name for file in self._files):
            self._stage(table_name, None, content)  # tells the next step its columns

    def drop_table(self, table_name: str) -> None:
        for file in [file for file in self._files if file.table == table_name]:
            self._drop(file)

    def remove_runs(self, run_ids: Collection[str]) -> None:
        for run_id in run_ids:
            if run_id in self._shard_of:
                self._leaving[self._shard_of.pop(run_id)].add(run_id)

    def result(self) -> Snapshot:
        """The files of the next format. No reader finds the new ones."""
        for name in _DERIVED_TABLES:
            self.drop_table(name)
        for file in [file for file in self._files if file.shard in self._leaving]:
            self._rewrite_without_leaving_runs(file)
        filled = {file.table for file in self._files if file.rows}
        for placeholder in [file for file in self._files if not file.rows and file.table in filled]:
            self._drop(placeholder)
        version = self.base.format_version + 1
        return replace(self.preview(), number=self.base.number, format_version=version)

    @cached_property
    def _base_shard_of(self) -> dict[str, int]:
        """From every sharded table, as the one that lists a shard's runs depends on the format."""
        return {
            run_id: file.shard
            for file in self.base.files
            if file.shard is not None
            for run_id in _decode(self.base, file, ["run_id"])[0].unique().to_pylist()
        }

    def _check_format(self) -> None:
        """A step is the one writer that may begin on an older format."""

    def _no_rows(self, like: StoredFile, columns: Sequence[str] | None) -> pa.Table:
        data = pa.Table.from_batches([], stored_schema(self.base, like))
        return data.select(columns or data.column_names)

    def _rewrite_without_leaving_runs(self, file: StoredFile) -> None:
        assert file.shard is not None
        data = _decode(self.preview(), file)
        kept = combine(file.table, [rows_of_other_runs(data, self._leaving[file.shard])])
        if kept.num_rows < file.rows:
            self.replace_in_shard(file.shard, file.table, parquet.encode(TABLES.get(file.table), kept))


# By the format that each leads to.
Steps = Mapping[int, Callable[[Migration], None]]


def migrate(layout: Layout, base: Snapshot, steps: Steps) -> Snapshot:
    """Commits the result of all pending steps as the next snapshot. The caller holds the warehouse."""
    root = layout.root
    log.warning(
        "Upgrading %s from format %d to %d. Earlier releases of runlake cannot open it afterwards.",
        root,
        base.format_version,
        FORMAT_VERSION,
    )
    with _after_steps(root, base, steps, layout.staging) as result:
        transaction = Transaction(root, result, layout.staging, layout)
        try:
            return transaction.commit()
        finally:
            transaction.discard()


@contextmanager
def migrated_copy(root: Root, base: Snapshot, steps: Steps) -> Iterator[Snapshot]:
    """The declared tables as `migrate` would commit them, in a temporary folder."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="runlake-")))
        with explained_write_errors(folder):
            copy = stack.enter_context(_after_steps(root, base, steps, folder))
        yield copy


@contextmanager
def _after_steps(root: Root, base: Snapshot, steps: Steps, folder: Path) -> Iterator[Snapshot]:
    pending = range(base.format_version + 1, FORMAT_VERSION + 1)
    if not steps.keys() >= set(pending):
        raise WarehouseError(
            f"{root} has warehouse format {base.format_version}, which this runlake cannot upgrade, so "
            "nothing was changed. Use the release that wrote it."
        )
    with ExitStack() as stack:
        for version in pending:
            migration = Migration(root, base, folder)
            stack.callback(migration.discard)
            steps[version](migration)
            if version == FORMAT_VERSION:
                _declare_empty_tables(migration)
            base, earlier = migration.result(), base
            for replaced in set(earlier.staged.values()) - set(base.staged.values()):
                replaced.unlink()
        if fault := next(_departures_from_format(base), None):
            raise WarehouseError(
                f"The upgrade of {root} to format {FORMAT_VERSION} went wrong: {fault}. Nothing was changed. "
                "Report this as a fault of runlake, and load with the earlier release meanwhile."
            )
        yield base


def _declare_empty_tables(migration: Migration) -> None:
    """So that no step need write a table, or a new column, that has no rows."""
    for table in TABLES.values():
        if not any(file.rows for file in migration.preview().files_of(table.name)):
            migration.replace(table, parquet.from_rows(table, []))


def _departures_from_format(result: Snapshot) -> Iterator[str]:
    """What forbids stamping these files with this release's format."""
    listed = {file.shard for file in result.files_of(HISTORIES.name)}
    for file in result.files:
        if (table := TABLES.get(file.table)) is None:
            yield f"the table {file.table} was left behind"
        elif (stored := _typed_names(stored_schema(result, file))) != _typed_names(
            parquet.arrow_schema(table)
        ):
            yield f"{file.table} has the columns {', '.join(stored)}"
        elif file.rows and table.sharded != (file.shard is not None):
            yield f"{file.table} is {'not ' if table.sharded else ''}in shards"
        elif file.shard is not None and file.shard not in listed:
            yield f"{HISTORIES.name} lacks the runs of {file.table}/{file.name}"  # a commit would drop them


def _typed_names(schema: pa.Schema) -> list[str]:
    """As Parquet knows them: how a writer held its text in memory makes no difference."""
    held_otherwise = {pa.large_string(): "string", pa.string_view(): "string"}
    held_otherwise |= {pa.large_binary(): "binary", pa.binary_view(): "binary"}
    kinds = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in schema.types)
    return [
        f"{name} {held_otherwise.get(kind, kind)}" for name, kind in zip(schema.names, kinds, strict=True)
    ]


def _decode(snapshot: Snapshot, file: StoredFile, columns: Sequence[str] | None = None) -> pa.Table:
    return parquet.decode(TABLES.get(file.table), snapshot.checked_bytes(file), columns)
