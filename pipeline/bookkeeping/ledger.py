"""The warehouse's bookkeeping tables, read on first use, changed in memory and written back."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import NamedTuple

import pyarrow as pa

from ...warehouse.storage import masks, parquet, parts
from ...warehouse.storage.parquet import Row
from ...warehouse.storage.transaction import Transaction
from ...warehouse.tables import (
    ACTIVITY,
    CHECKPOINT_SIZES,
    FORGOTTEN,
    GIVEN_NAMES,
    HISTORIES,
    LINKS,
    MERGED,
    RUN_ALIASES,
    RUNS,
    SAMPLE_BATCHES,
    SAMPLE_TABLES,
    SOURCES,
    TAGS,
    Table,
)
from ..alerts.activity import Activity
from ..completions.batches import SampleBatch, arrange
from ..crawl.checkpoint_sizes import CheckpointSize
from ..crawl.jobs import Verdict
from ..identity.logs import Link, Summary
from ..params import redact_text
from ..sources.files import SourceFile
from .stored_rows import Form, StoredRows, Value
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


def _as_tuples(
    table: Table, key: str, kind: Callable[..., Value], together: str | None = None
) -> Form[Value]:
    def to_values(data: pa.Table) -> dict[str, Value]:
        return dict(zip(data[key].to_pylist(), map(kind, *parquet.to_columns(data)), strict=True))

    return Form(table, key, to_values, lambda _, value: [value], together=together)  # pyright: ignore[reportArgumentType]


def _links_by_log(data: pa.Table) -> dict[str, dict[str, Link]]:
    links: dict[str, dict[str, Link]] = {}
    for log_id, path, *link in zip(*parquet.to_columns(data), strict=True):
        links.setdefault(log_id, {})[path] = Link(*link)
    return links


_run_cells = itemgetter(*RUNS.column_names)
_SUMMARIES = replace(
    HISTORIES, columns=tuple(one for one in HISTORIES.columns if one.name in Summary._fields)
)

LOG_ROWS = _as_tuples(_SUMMARIES, "log_id", Summary, together="run_id")
SOURCE_ROWS = _as_tuples(SOURCES, "file_path", Source)
LINK_ROWS = Form[dict[str, Link]](
    LINKS,
    "log_id",
    _links_by_log,
    lambda log_id, links: ((log_id, path, *link) for path, link in links.items()),
    copy=dict,
    together="log_id",
)
_SIZE_ROWS = _as_tuples(CHECKPOINT_SIZES, "checkpoint_path", CheckpointSize)
_RUN_ROWS = Form[Row](
    RUNS,
    "run_id",
    lambda data: {row["run_id"]: row for row in parquet.to_rows(data)},
    lambda _, row: [_run_cells(row)],
    copy=dict,
)


class Ledger:
    """Tables with a row for each run or file are `StoredRows`, so that the work follows what changed."""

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
    def sources(self) -> StoredRows[Source]:
        return self._rows(SOURCE_ROWS)

    @cached_property
    def logs(self) -> StoredRows[Summary]:
        """By log_id, for forgotten runs too. A run's logs are opened together."""
        return StoredRows(LOG_ROWS, self.transaction.read(HISTORIES, columns=Summary._fields))

    @cached_property
    def links(self) -> StoredRows[dict[str, Link]]:
        """By log_id and file path."""
        return self._rows(LINK_ROWS)

    @cached_property
    def runs(self) -> StoredRows[Row]:
        return self._rows(_RUN_ROWS)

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
    def checkpoint_sizes(self) -> StoredRows[CheckpointSize]:
        return self._rows(_SIZE_ROWS)

    @cached_property
    def sample_batches(self) -> list[SampleBatch]:
        batches = list(map(SampleBatch, *self._columns(SAMPLE_BATCHES)))
        self._stored_batch_ids = {batch.batch_id for batch in batches}
        return batches

    def logs_of(self, run_ids: Collection[str]) -> dict[str, list[Summary]]:
        """By run_id, for those of the runs that have logs."""
        found: dict[str, list[Summary]] = {}
        wanted = set(run_ids)
        for log in self.logs.open_where("run_id", wanted).values():
            if log.run_id in wanted:
                found.setdefault(log.run_id, []).append(log)
        return found

    def logs_linked_to(self, paths: Collection[str]) -> list[Summary]:
        if not (wanted := set(paths)):
            return []
        links = self.links.open_where("file_path", wanted)
        log_ids = [log_id for log_id, own in links.items() if not wanted.isdisjoint(own)]
        logs = self.logs.open(log_ids)
        return [logs[log_id] for log_id in log_ids if log_id in logs]

    def links_of(self, log_id: str) -> dict[str, Link]:
        return self.links.get(log_id, {})

    def held_in(self, log_id: str) -> list[str]:
        return [path for path, link in self.links_of(log_id).items() if link.is_log and link.held]

    def logs_held_by(self, paths: Collection[str]) -> list[str]:
        """Their ids. No row is opened."""
        links = self.links.table()
        holds = masks.all_of(links["is_log"], links["held"], masks.among(links["file_path"], paths))
        return links["log_id"].filter(holds).to_pylist()

    def runs_held_by(self, paths: Collection[str]) -> set[str]:
        logs = self.logs.table()
        return set(logs["run_id"].filter(masks.among(logs["log_id"], self.logs_held_by(paths))).to_pylist())

    def note_verdict(self, file: SourceFile, verdict: Verdict, home: str, signature: str) -> None:
        self.sources[file.path] = Source(
            file.path,
            file.size,
            round(file.modified * 1e6),
            verdict.status,
            verdict.reason and redact_text(verdict.reason),  # it may quote the file
            file_present=True,
            passed_over=verdict.looks_like_log,
            home=home,
            signature=signature,
            device=file.device,
        )

    def note_gone(self, paths: set[str]) -> None:
        for path in paths:
            self.sources[path] = self.sources[path]._replace(file_present=False)
        for log in self.logs_linked_to(paths):
            links = self.links[log.log_id]
            for path in paths.intersection(links):
                links[path] = links[path]._replace(held=False)

    def note_tracked(self, tracked: Mapping[str, set[str]]) -> None:
        """Takes the ids of the runs that trackers' files hold now. Others have been deleted from them."""
        for log in self.logs_linked_to(tracked):
            links = self.links[log.log_id] if log.tracker_id else {}
            for path in [path for path in links if log.tracker_id not in tracked.get(path, [log.tracker_id])]:
                links[path] = links[path]._replace(held=False)

    def note_forgotten_files(self) -> None:
        """Sets the status of the files that hold only forgotten runs, and of those that no longer do."""
        logs = [log for own in self.logs_of(self.forgotten).values() for log in own] if self.forgotten else []
        hidden = self._held_files(logs)
        hidden -= self._held_files(
            log for log in self.logs_linked_to(hidden) if log.run_id not in self.forgotten
        )
        self.sources.open(hidden)
        for path, source in self.sources.open_where("file_status", ["forgotten"]).items():
            if path in hidden and source.file_status in ("loaded", "covered"):
                self.sources[path] = source._replace(file_status="forgotten", reason=_FORGOTTEN_REASON)
            elif path not in hidden and source.file_status == "forgotten" and source.file_present:
                self.sources[path] = source._replace(file_status="loaded", reason=None, signature="")

    def save(self) -> None:
        """Stages the tables, with all that derives from the links. `save_runs` must follow."""
        from .file_tables import FileTables  # imports polars, after which workers cannot be forked

        self.note_forgotten_files()
        self._save_sample_batches()
        all_rows = (self.runs, self.logs, self.links, self.sources, self.checkpoint_sizes)
        files = FileTables(*(rows.table() for rows in all_rows))
        presence = files.corrected_presence()
        self.runs.open(presence)
        for run_id, is_present in presence.items():
            self.runs[run_id]["source_present"] = is_present
        for table, data in files.tables().items():
            self._replace(table, data)
        if self._can_compare:  # a file that is gone or back keeps its row in run_files
            self.touched |= {log.run_id for log in self.logs_linked_to(self._gone_or_back())}
        run_ids = self.runs.column("name")
        self._stage(ACTIVITY, [row for run_id, row in self.activity.items() if run_id in run_ids])
        if "tags" in vars(self):
            kept = (run_id for run_id in self.tags if run_id in run_ids)
            self._stage(TAGS, [(run_id, *tag) for run_id in kept for tag in self.tags[run_id].items()])
        for table, rows in (
            (FORGOTTEN, self.forgotten.values()),
            (MERGED, self.merged),
            (RUN_ALIASES, [row for row in self.merged if row["run_id"] in run_ids]),
        ):
            self._replace(table, parquet.from_rows(table, rows))

    def save_runs(self) -> RunChanges:
        """Stages `runs`, with a new `updated_at` for each run of which anything differs."""
        runs, before = self.runs.open(self.touched.union(*self.stored_again)), self.runs.before
        kept = before.keys() & runs.keys()
        updated = kept & self.touched
        if self._can_compare:
            updated |= kept & self.runs.changed()
            undecided = kept - updated
            updated |= changed_in_shards(self.transaction, (own & undecided for own in self.stored_again))
        changes = RunChanges(runs.keys() - kept, updated, before.keys() - kept)
        for run_id in changes.new | updated:
            runs[run_id]["updated_at"] = self.update_time
        if any(changes) or not self._can_compare:
            self.transaction.replace(RUNS, self.runs.table().sort_by("name"))
        return changes

    @property
    def _can_compare(self) -> bool:
        """An upgrade starts from other tables, and says itself which runs it changes."""
        base = self.transaction.base
        return base is not None and not base.is_older

    def _held_files(self, logs: Iterable[Summary]) -> set[str]:
        log_ids = [log.log_id for log in logs]
        links = self.links.open(log_ids) if log_ids else {}
        return {path for log_id in log_ids for path, link in links.get(log_id, {}).items() if link.held}

    def _gone_or_back(self) -> set[str]:
        now, before = self.sources.opened, self.sources.before
        return {
            path for path in now.keys() & before.keys() if now[path].file_present != before[path].file_present
        }

    def _save_sample_batches(self) -> None:
        """Samples follow their log: to another run, out of sight with a forgotten one, and away for good."""
        if "sample_batches" not in vars(self) and not self._has_regrouped():
            return
        if not self.sample_batches and not self._stored_batch_ids:
            return
        run_of, forgotten = self.logs.column("run_id"), self.forgotten
        dropped = {None, *(run_id for run_id, row in forgotten.items() if row["thinned"])}
        kept = []
        for batch in self.sample_batches:
            if run_of.get(batch.log_id) not in dropped:
                kept.append(batch)
            elif source := self.sources.get(batch.file_path):
                self.sources[batch.file_path] = source._replace(signature="")
        arrange(kept, {log_id: None if run_id in forgotten else run_id for log_id, run_id in run_of.items()})
        rows = map(attrgetter(*SAMPLE_BATCHES.column_names), kept)
        data = parquet.from_tuples(SAMPLE_BATCHES, rows)
        self.transaction.replace(SAMPLE_BATCHES, data)
        if self._can_compare:
            self.touched |= changed_in_samples(self.transaction, data)
        unused = self._stored_batch_ids - {batch.batch_id for batch in kept}
        for table in SAMPLE_TABLES if unused else ():
            parts.remove_rows(self.transaction, table, "batch_id", unused)

    def _has_regrouped(self) -> bool:
        """Whether a stored log is gone or in another run, or a run was forgotten, thinned or restored."""
        logs = self.logs.opened
        return any(
            log_id not in logs or logs[log_id].run_id != log.run_id
            for log_id, log in self.logs.before.items()
        ) or not (self._can_compare and self._is_stored(FORGOTTEN, self.forgotten.values()))

    def _is_stored(self, table: Table, rows: Iterable[Row]) -> bool:
        return parquet.from_rows(table, rows).equals(self.transaction.read(table))

    def _stage(self, table: Table, rows: Collection[tuple]) -> None:
        self._replace(table, parquet.from_tuples(table, sorted(rows)))

    def _replace(self, table: Table, data: pa.Table) -> None:
        if self._can_compare:
            if (stored := self.transaction.read(table)).equals(data):
                return
            if table.public and "run_id" in table.column_names:
                self.touched |= runs_that_differ(stored, data)
        self.transaction.replace(table, data)

    def _rows(self, form: Form[Value]) -> StoredRows[Value]:
        return StoredRows(form, self.transaction.read(form.table))

    def _columns(self, table: Table) -> list[list]:
        return parquet.to_columns(self.transaction.read(table))
