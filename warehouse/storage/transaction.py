"""Building the next snapshot and committing it."""

import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..catalog.refresh import catalog_begun, refresh_catalog
from ..checks.thresholds import SETTINGS_TABLE, changed_settings
from ..errors import RunlakeError, WarehouseError
from ..roots import Root
from ..tables import COPIES, FORMAT_VERSION, HISTORIES, METRICS, SHARDED_TABLES, TABLES, Table
from . import durable, parquet
from .layouts import Layout, claim, explained_write_errors
from .linked import LinkedLayout
from .parquet import EncodedFile
from .races import Overtaken
from .run_params import RUN_PARAMS, changed_run_params
from .shards import RunsOfFile, Shard, plan_merges, read_runs, rewritten
from .snapshot import Snapshot, StoredFile, file_name, has_expired, snapshot_name

DEFAULT_WAIT_SECONDS = 600.0
DEFAULT_GRACE_SECONDS = 3600.0
_SHARDS_AT_ONCE = 4


class Transaction:
    """Changes to a warehouse that readers see all together, after `commit`, or never.

    `read` gives the state that the transaction began with.
    """

    def __init__(self, root: Root, base: Snapshot | None, folder: Path, layout: Layout | None = None) -> None:
        """It stages its files in `folder`. Without a layout it cannot be committed."""
        self.root = root
        self.base = base
        self._layout = layout
        self._check_format()
        self.number = base.number + 1 if base else 1
        self.rules: dict[str, Any] = dict(base.rules) if base else {}
        self._staging = folder / f"{snapshot_name(self.number)}.partial"
        # Every file of the next snapshot, and whether it is in the staging folder.
        self._files: dict[StoredFile, bool] = dict.fromkeys(base.files, False) if base else {}
        self._stale_shards: set[int] = set()
        self._is_finished = False
        self.may_be_committed = False
        self._background = ExitStack()
        self._shard_numbers = count(max((file.shard or 0 for file in self._files), default=0) + 1)
        self._part_numbers = count(max((file.part or 0 for file in self._files), default=0) + 1)

    def read(
        self, table: Table, run_ids: Collection[str] | None = None, columns: Sequence[str] | None = None
    ) -> pa.Table:
        files = [file for file in self.base.files_of(table.name) if file.rows] if self.base else []
        if run_ids is not None and table.sharded:
            shards = {self._base_shard_of.get(run_id) for run_id in run_ids}
            files = [file for file in files if file.shard in shards]
        if not files or self.base is None:
            return parquet.from_rows(table, []).select(columns or table.column_names)
        contents = self.base.all_checked_bytes(files)
        if run_ids is None:
            return pa.concat_tables(parquet.decode(table, data, columns) for data in contents)
        return pa.concat_tables(
            part for data in contents for part in read_runs(table, data, run_ids, columns)
        )

    def read_staged(
        self, table: Table, run_ids: Iterable[str], columns: Sequence[str] | None = None
    ) -> pa.Table:
        """These runs' rows of a sharded table, as the next snapshot would have them now."""
        parts = [
            part
            for file, own in self._files_with(table, run_ids)
            for part in read_runs(table, self._checked_bytes(file), own, columns)
        ]
        return pa.concat_tables(parts or [parquet.from_rows(table, []).select(columns or table.column_names)])

    def read_encoded(self, table: Table, run_ids: Iterable[str]) -> list[RunsOfFile]:
        """Likewise, but still as Parquet, in a twentieth of the space. A file of mostly other runs is cut."""
        sizes, files = Counter(self._shard_of.values()), []
        for file, own in self._files_with(table, run_ids):
            data = self._checked_bytes(file)
            if len(own) < sizes[file.shard or 0] / 4:
                data = rewritten(table, [(data, own)]).data
            files += [(data, own)] if data else []
        return files

    def replace(self, table: Table, data: pa.Table) -> None:
        self.replace_file(table.name, parquet.encode(table, data))

    def append(self, table: Table, data: pa.Table) -> None:
        self.replace(table, pa.concat_tables([self.read(table), data]))

    def replace_file(self, table_name: str, content: EncodedFile) -> None:
        for file in [file for file in self._files if file.table == table_name]:
            self._drop(file)
        self._stage(table_name, None, content)

    def add_part(self, table: Table, data: pa.Table) -> None:
        """Adds rows to a table in a file of their own."""
        self._stage(table.name, None, parquet.encode(table, data), next(self._part_numbers))

    def parts_of(self, table: Table) -> list[StoredFile]:
        """Those that the next snapshot would have now, oldest first."""
        return [file for file in self._files if file.table == table.name and file.part]

    def read_part(self, file: StoredFile, columns: Sequence[str] | None = None) -> pa.Table:
        return parquet.decode(TABLES[file.table], self._checked_bytes(file), columns)

    def remove_part(self, file: StoredFile) -> None:
        self._drop(file)

    def add_shard(self, shard: Shard) -> None:
        """Stores whole runs, in place of what the warehouse held of them."""
        self.remove_runs(shard.run_ids)
        number = next(self._shard_numbers)
        for table_name, content in shard.files.items():
            self._stage(table_name, number, content)
        self._shard_of.update(dict.fromkeys(shard.run_ids, number))

    def remove_runs(self, run_ids: Collection[str]) -> None:
        """Removes runs from the sharded tables."""
        self._stale_shards.update(
            self._shard_of.pop(run_id) for run_id in run_ids if run_id in self._shard_of
        )

    def preview(self) -> Snapshot:
        """The files that the next snapshot would have at this moment. Queries need it `finished`."""
        staged = {file: self._staged_path(file) for file, is_staged in self._files.items() if is_staged}
        base = self.base or Snapshot(self.root, "", 0, 0, FORMAT_VERSION, {}, ())
        return replace(
            base,
            number=self.number,
            created_at=time.time(),
            format_version=FORMAT_VERSION,
            rules=self.rules,
            files=tuple(self._files),
            staged={file: path for file, path in base.staged.items() if file in self._files} | staged,
        )

    def begin_catalog(self) -> None:
        """Lets a first load build most of the catalog on a thread meanwhile."""
        if self.base is None and isinstance(self._layout, LinkedLayout):
            self._background.enter_context(catalog_begun(self._layout.root))

    def finished(self) -> Snapshot:
        """What `commit` will commit, to be queried. After this, no run and no rule may change."""
        if not self._is_finished:
            self._rewrite_shards()
        for table in TABLES.values():
            files = [file for file in self._files if file.table == table.name]
            if not files:
                self.replace(table, parquet.from_rows(table, []))
            elif len(files) > 1:
                for placeholder in (file for file in files if not file.rows):
                    self._drop(placeholder)
        if not self._is_finished:
            if settings := changed_settings(self.base, self.rules):
                self.replace_file(SETTINGS_TABLE, settings)
            if run_params := changed_run_params(self.base, self.preview()):
                self.replace_file(RUN_PARAMS, run_params)
        self._is_finished = True
        return self.preview()

    def commit(self) -> Snapshot:
        if self._layout is None:
            raise RuntimeError("Neither a dry run nor a single step of a migration is committed.")
        draft = self.finished()
        self.may_be_committed = True
        snapshot = self._layout.commit(draft, self.base)
        refresh_catalog(snapshot)
        return snapshot

    def discard(self) -> None:
        self._background.close()
        durable.remove_tree(self._staging)

    @cached_property
    def _base_shard_of(self) -> dict[str, int]:
        if self.base is None:
            return {}
        files = self.base.files_of(HISTORIES.name)
        return {
            run_id: file.shard
            for file, data in zip(files, self.base.all_checked_bytes(files), strict=True)
            if file.shard is not None
            for run_id in parquet.decode(HISTORIES, data, ["run_id"])[0].to_pylist()
        }

    @cached_property
    def _shard_of(self) -> dict[str, int]:
        return dict(self._base_shard_of)

    def _files_with(self, table: Table, run_ids: Iterable[str]) -> list[tuple[StoredFile, set[str]]]:
        members: dict[int | None, set[str]] = defaultdict(set)
        for run_id in run_ids:
            members[self._shard_of[run_id]].add(run_id)
        files = (file for file in self._files if file.table == table.name and file.shard in members)
        return [(file, members[file.shard]) for file in files]

    def _check_format(self) -> None:
        """A commit stamps this release's format on all files, also on those that it only carries over."""
        if self.base and self.base.is_older:
            raise WarehouseError(
                f"{self.root} has warehouse format {self.base.format_version}, and must be upgraded to "
                f"{FORMAT_VERSION} before it is written to. `runlake ingest` does that."
            )

    def _rewrite_shards(self) -> None:
        fresh = {file.shard for file, staged in self._files.items() if staged and file.shard}
        if not fresh and not self._stale_shards:
            return
        members: dict[int | None, set[str]] = defaultdict(set)
        for run_id, shard in self._shard_of.items():
            members[shard].add(run_id)
        for file in [file for file in self._files if file.shard is not None and file.shard not in members]:
            self._drop(file)
        points = dict.fromkeys(sorted(set(self._shard_of.values())), 0)
        for file in self._files:
            if file.shard and file.table in (METRICS.name, COPIES.name):
                points[file.shard] += file.rows
        groups = plan_merges(points, fresh)
        merged = {shard for group in groups for shard in group}
        groups += [[shard] for shard in sorted(self._stale_shards & points.keys() - merged)]
        draft = self.preview()

        def files_of(group: list[int], table: Table) -> list[StoredFile]:
            return [file for file in draft.files_of(table.name) if file.shard in group]

        def rewrite(group: list[int]) -> dict[Table, EncodedFile]:
            return {
                table: rewritten(
                    table, [(draft.checked_bytes(one), members[one.shard]) for one in files_of(group, table)]
                )
                for table in SHARDED_TABLES
            }

        threads = ThreadPoolExecutor(_SHARDS_AT_ONCE)
        try:
            for group, contents in zip(groups, threads.map(rewrite, groups), strict=True):
                number = next(self._shard_numbers)
                for table, content in contents.items():
                    for file in files_of(group, table):
                        self._drop(file)
                    if content.rows:
                        self._stage(table.name, number, content)
        finally:
            threads.shutdown(cancel_futures=True)

    def _checked_bytes(self, file: StoredFile) -> bytes:
        source = self.base if self.base and not self._files[file] else self.preview()
        return source.checked_bytes(file)

    def _staged_path(self, file: StoredFile) -> Path:
        return self._staging / file.table / file.name

    def _stage(
        self, table_name: str, shard: int | None, content: EncodedFile, part: int | None = None
    ) -> None:
        data, name = content.data, file_name(self.number, shard or part)
        file = StoredFile(table_name, name, shard, content.rows, len(data), zlib.crc32(data), part)
        (self._staging / table_name).mkdir(parents=True, exist_ok=True)
        durable.write_file(self._staged_path(file), data)
        self._files[file] = True

    def _drop(self, file: StoredFile) -> None:
        if self._files.pop(file):
            self._staged_path(file).unlink()


@contextmanager
def writing(
    root: Root,
    wait_seconds: float = DEFAULT_WAIT_SECONDS,
    grace_seconds: float = DEFAULT_GRACE_SECONDS,
    migrate: Callable[[Layout, Snapshot], Snapshot] | None = None,
) -> Iterator[Transaction]:
    """The one way to change a warehouse. Leaving without `commit` changes no table.

    An older format goes through `migrate` first, and is refused without it.
    """
    with explained_write_errors(root), (layout := claim(root)).held(wait_seconds) as base:
        transaction = None
        try:
            if base and base.is_older and migrate:
                layout.expire(grace_seconds)  # makes room
                base = migrate(layout, base)
            transaction = Transaction(root, base, layout.staging, layout)
            layout.expire(grace_seconds)
            if base:
                refresh_catalog(base)
            yield transaction
        except (RunlakeError, OSError) as error:
            # Work that may have been committed is never done again, whatever failed after it.
            if not (transaction and transaction.may_be_committed) and _was_cleaned_up(base):
                raise Overtaken(root) from error
            raise
        finally:
            if transaction:
                transaction.discard()
        if transaction and transaction.may_be_committed:
            layout.expire(grace_seconds)


def _was_cleaned_up(base: Snapshot | None) -> bool:
    """Without a lock, the winners of a race may remove the files that a slower writer is reading."""
    with suppress(RunlakeError):  # the writer's own error says more
        return bool(base and base.is_listed and has_expired(base))
    return False
