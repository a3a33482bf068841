"""The warehouse's bookkeeping tables, read on first use, changed in memory and written back."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import pyarrow as pa

from ..warehouse.storage import parquet, parts
from ..warehouse.storage.parquet import Row
from ..warehouse.storage.transaction import Transaction
from ..warehouse.tables import (
    ACTIVITY,
    CHECKPOINT_SIZES,
    CHECKPOINTS,
    FILES,
    FORGOTTEN,
    GIVEN_NAMES,
    HISTORIES,
    LINKS,
    MERGED,
    RUN_ALIASES,
    RUN_FILES,
    RUNS,
    SAMPLE_BATCHES,
    SAMPLE_TABLES,
    SOURCES,
    TAGS,
    Table,
)
from .activity import Activity
from .completions.batches import SampleBatch, arrange
from .crawl.checkpoint_sizes import CheckpointSize
from .identity.logs import Link, Summary
from .sources.files import parent_of
from .updates import RunChanges, changed_in_samples, changed_in_shards, next_update_time, runs_that_differ

_FORGOTTEN_REASON = "holds a forgotten run. Load with --restore-forgotten."


class Source(NamedTuple):
    """A row of `_sources`. That of a folder which was passed over has no home."""

    file_path: str
    size_bytes: int | None
    modified_at: int | None
    file_status: str
    reason: str | None
    file_present: bool
    passed_over: bool
    home: str | None
    signature: str
    device: str


class Ledger:
    def __init__(self, transaction: Transaction) -> None:
        self.transaction = transaction
        # The runs that are known to have changed, and those of each shard that has been staged.
        self.touched: set[str] = set()
        self.stored_again: list[set[str]] = []
        self._stored_batch_ids: set[int] = set()

    @cached_property
    def update_time(self) -> int:
        return next_update_time(self.transaction)

    @cached_property
    def sources(self) -> dict[str, Source]:
        return {source.file_path: source for source in map(Source, *self._columns(SOURCES))}

    @cached_property
    def logs(self) -> dict[str, Summary]:
        """By log_id, for forgotten runs too."""
        columns = parquet.to_columns(self.transaction.read(HISTORIES, columns=Summary._fields))
        return {log.log_id: log for log in map(Summary, *columns)}

    @cached_property
    def links(self) -> dict[str, dict[str, Link]]:
        """By log_id and file path."""
        links: dict[str, dict[str, Link]] = defaultdict(dict)
        for log_id, path, *link in zip(*self._columns(LINKS), strict=True):
            links[log_id][path] = Link(*link)
        return links

    @cached_property
    def runs(self) -> dict[str, Row]:
        return {row["run_id"]: row for row in parquet.to_rows(self.transaction.read(RUNS))}

    @cached_property
    def forgotten(self) -> dict[str, Row]:
        return {row["run_id"]: row for row in parquet.to_rows(self.transaction.read(FORGOTTEN))}

    @cached_property
    def merged(self) -> list[Row]:
        return parquet.to_rows(self.transaction.read(MERGED))

    @cached_property
    def tags(self) -> dict[str, dict[str, str]]:
        tags: dict[str, dict[str, str]] = defaultdict(dict)
        for run_id, tag, value in zip(*self._columns(TAGS), strict=True):
            tags[run_id][tag] = value
        return tags

    @cached_property
    def given_names(self) -> set[str]:
        return set(self._columns(GIVEN_NAMES)[0])

    @cached_property
    def activity(self) -> dict[str, Activity]:
        """Of the unfinished runs."""
        return {row.run_id: row for row in map(Activity, *self._columns(ACTIVITY))}

    @cached_property
    def checkpoint_sizes(self) -> dict[str, CheckpointSize]:
        return {row.checkpoint_path: row for row in map(CheckpointSize, *self._columns(CHECKPOINT_SIZES))}

    @cached_property
    def sample_batches(self) -> list[SampleBatch]:
        batches = list(map(SampleBatch, *self._columns(SAMPLE_BATCHES)))
        self._stored_batch_ids = {batch.batch_id for batch in batches}
        return batches

    def logs_by_run(self) -> dict[str, list[Summary]]:
        found: dict[str, list[Summary]] = defaultdict(list)
        for log in self.logs.values():
            found[log.run_id].append(log)
        return found

    def held_in(self, log_id: str) -> list[str]:
        return [path for path, link in self.links[log_id].items() if link.is_log and link.held]

    def runs_held_by(self, paths: set[str]) -> set[str]:
        return {log.run_id for log in self.logs.values() if not paths.isdisjoint(self.held_in(log.log_id))}

    def note_gone(self, paths: Collection[str]) -> None:
        for path in paths:
            self.sources[path] = self.sources[path]._replace(file_present=False)
        for links in self.links.values() if paths else ():
            for path in [path for path in links if path in paths]:
                links[path] = links[path]._replace(held=False)

    def note_tracked(self, tracked: Mapping[str, set[str]]) -> None:
        """Takes the ids of the runs that trackers' files hold now. Others have been deleted from them."""
        for log in self.logs.values() if tracked else ():
            links = self.links[log.log_id] if log.tracker_id else {}
            for path in [path for path in links if log.tracker_id not in tracked.get(path, [log.tracker_id])]:
                links[path] = links[path]._replace(held=False)

    def note_forgotten_files(self) -> None:
        """Sets the status of the files that hold only forgotten runs, and of those that no longer do."""
        holding: dict[bool, set[str]] = {True: set(), False: set()}
        for run_id, path, link in self._run_links() if self.forgotten else ():
            if link.held:
                holding[run_id in self.forgotten].add(path)
        hidden = holding[True] - holding[False]
        for path, source in self.sources.items():
            if path in hidden and source.file_status in ("loaded", "covered"):
                self.sources[path] = source._replace(file_status="forgotten", reason=_FORGOTTEN_REASON)
            elif path not in hidden and source.file_status == "forgotten" and source.file_present:
                self.sources[path] = source._replace(file_status="loaded", reason=None, signature="")

    def save(self) -> None:
        """Stages the tables, with all that derives from the links. `save_runs` must follow."""
        self.note_forgotten_files()
        self._save_sample_batches()
        links = [link for link in self._run_links() if link[0] in self.runs]
        present = {run_id for run_id, _, link in links if link.is_log and link.held}
        for run_id, row in self.runs.items():
            row["source_present"] = run_id in present
        saved = [(run_id, path, link) for run_id, path, link in links if link.saved_step is not None]
        # Where a step was saved twice, the last wins: one on disk, and checkpoint-N over last-checkpoint.
        saved.sort(key=lambda one: (one[2].held, "/checkpoint-" in one[1], one[1]))
        checkpoints = {
            (run_id, link.saved_step): (parent_of(path), link.held, self._bytes_of(path, link))
            for run_id, path, link in saved
        }
        log_links = [
            (log_id, path, *link) for log_id in self.logs for path, link in self.links[log_id].items()
        ]
        linked = {link[1] for link in log_links}
        sources = sorted(one for one in self.sources.values() if one.file_present or one.file_path in linked)
        source_table = parquet.from_tuples(SOURCES, sources)
        self.transaction.replace(SOURCES, source_table)
        self.transaction.replace(FILES, source_table.select(FILES.column_names))
        self._stage(LINKS, log_links)
        self._touch_runs_of_moved_files(links)
        self._stage(RUN_FILES, {link[:2] for link in links})
        self._stage(CHECKPOINTS, [(*key, *rest) for key, rest in checkpoints.items()])
        folders = {parent_of(source.file_path) for source in sources}
        self._stage(CHECKPOINT_SIZES, [one for path, one in self.checkpoint_sizes.items() if path in folders])
        self._stage(ACTIVITY, [row for run_id, row in self.activity.items() if run_id in self.runs])
        if "tags" in vars(self):
            self._stage(TAGS, [(run_id, *tag) for run_id in self.runs for tag in self.tags[run_id].items()])
        for table, rows in (
            (FORGOTTEN, self.forgotten.values()),
            (MERGED, self.merged),
            (RUN_ALIASES, [row for row in self.merged if row["run_id"] in self.runs]),
        ):
            self._replace(table, parquet.from_rows(table, rows))

    def save_runs(self) -> RunChanges:
        """Stages `runs`, with a new `updated_at` for each run of which anything differs."""
        before = {row["run_id"]: row for row in parquet.to_rows(self.transaction.read(RUNS))}
        kept = before.keys() & self.runs.keys()
        updated = kept & self.touched
        if self._can_compare:
            updated |= {run_id for run_id in kept if self.runs[run_id] != before[run_id]}
            undecided = kept - updated
            updated |= changed_in_shards(self.transaction, (own & undecided for own in self.stored_again))
        changes = RunChanges(self.runs.keys() - kept, updated, before.keys() - kept)
        for run_id in changes.new | updated:
            self.runs[run_id]["updated_at"] = self.update_time
        rows = sorted(self.runs.values(), key=lambda row: row["name"])
        self.transaction.replace(RUNS, parquet.from_rows(RUNS, rows))
        return changes

    @property
    def _can_compare(self) -> bool:
        """An upgrade starts from other tables, and says itself which runs it changes."""
        base = self.transaction.base
        return base is not None and not base.is_older

    def _touch_runs_of_moved_files(self, links: list[tuple[str, str, Link]]) -> None:
        """Of a file that is gone or back. Its row in run_files stays as it is."""
        if self._can_compare:
            stored = parquet.to_columns(self.transaction.read(FILES, columns=["file_path", "file_present"]))
            moved = {
                path
                for path, was_present in zip(*stored, strict=True)
                if path in self.sources and self.sources[path].file_present != was_present
            }
            self.touched.update(run_id for run_id, path, _ in links if path in moved)

    def _bytes_of(self, state: str, link: Link) -> int | None:
        """A checkpoint that is gone keeps its size, but not if another run's has taken its place."""
        size, source = self.checkpoint_sizes.get(parent_of(state)), self.sources.get(state)
        is_replaced = not link.held and source is not None and source.file_present
        return size.checkpoint_bytes if size and not is_replaced else None

    def _save_sample_batches(self) -> None:
        """Samples follow their log: to another run, out of sight with a forgotten one, and away for good."""
        dropped = {run_id for run_id, row in self.forgotten.items() if row["thinned"]}
        kept = []
        for batch in self.sample_batches:
            if (log := self.logs.get(batch.log_id)) and log.run_id not in dropped:
                kept.append(batch)
            elif source := self.sources.get(batch.file_path):
                self.sources[batch.file_path] = source._replace(signature="")
        if not kept and not self._stored_batch_ids:
            return
        arrange(
            kept, {key: log.run_id if log.run_id in self.runs else None for key, log in self.logs.items()}
        )
        rows = map(attrgetter(*SAMPLE_BATCHES.column_names), kept)
        data = parquet.from_tuples(SAMPLE_BATCHES, rows)
        self.transaction.replace(SAMPLE_BATCHES, data)
        if self._can_compare:
            self.touched |= changed_in_samples(self.transaction, data)
        unused = self._stored_batch_ids - {batch.batch_id for batch in kept}
        for table in SAMPLE_TABLES if unused else ():
            parts.remove_rows(self.transaction, table, "batch_id", unused)

    def _run_links(self) -> Iterator[tuple[str, str, Link]]:
        for log in self.logs.values():
            yield from ((log.run_id, *link) for link in self.links[log.log_id].items())

    def _stage(self, table: Table, rows: Collection[tuple]) -> None:
        self._replace(table, parquet.from_tuples(table, sorted(rows)))

    def _replace(self, table: Table, data: pa.Table) -> None:
        if table.public and self._can_compare:
            self.touched |= runs_that_differ(self.transaction.read(table), data)
        self.transaction.replace(table, data)

    def _columns(self, table: Table) -> list[list]:
        return parquet.to_columns(self.transaction.read(table))
