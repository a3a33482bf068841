"""Loading the completions that are new, after a load's runs have been settled."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ...warehouse.storage import parquet, parts
from ...warehouse.tables import SAMPLE_TABLES
from ..bookkeeping.ledger import Ledger
from ..crawl.jobs import Verdict, judging
from ..identity.logs import Summary
from ..readers.base import NoLog
from ..sources.files import SourceFile
from .batches import SampleBatch
from .finding import VERL_DUMP, WANDB_TABLE, is_of_completions, signature_of
from .owners import SAME_MOMENT, Owners
from .samples import LoggedBatch, batches_of
from .tables import LoggedTable, table_of, trackio_tables

_NO_RUN = (
    "holds completions of a run that is not loaded. It is read once that run's log is. "
    "A dump must lie in the folder that its run recorded, in one named after the run, or beside its only log."
)
_NEW_LAUNCH = "was written anew by a launch that has logged nothing else yet. It is read once that has."
_FORGOTTEN = "holds completions of a forgotten run. Load with --restore-forgotten."
_WAITING = (_NO_RUN, _NEW_LAUNCH, _FORGOTTEN)
# Text is held in memory until there is this much, which then makes one file.
_PART_CHARACTERS = 64 * 1024**2


class Outcome(NamedTuple):
    files_read: int = 0
    has_changed: bool = False
    # On the Trackio files whose tables could not be read.
    trackio_verdicts: Mapping[str, Verdict] = {}


def remove_present(ledger: Ledger, paths: Collection[str]) -> Outcome:
    """Removes the samples that these files gave. A sample whose only copy is the warehouse's stays."""
    batches = ledger.sample_batches
    leaving = {batch.batch_id for batch in batches if batch.file_path in paths}
    batches[:] = [batch for batch in batches if batch.batch_id not in leaving]
    for batch in batches if leaving else ():
        batch.run_id = None  # to be numbered again
    for path in paths:
        if path in ledger.sources and is_of_completions(ledger.sources[path].signature):
            del ledger.sources[path]
    return Outcome(has_changed=bool(leaving))


def files_to_read(
    ledger: Ledger, files: Collection[SourceFile], runs_changed: bool, reread: bool
) -> list[SourceFile]:
    """The new and changed ones, and those that wait for a run which may have come. Oldest step first."""

    def has_changed(file: SourceFile) -> bool:
        known = ledger.sources.get(file.path)
        return reread or not known or not known.file_present or known.signature != signature_of(file)

    changed = {file.path for file in files if has_changed(file)}
    folders = {file.folder for file in files if file.path in changed}
    chosen = [
        file
        for file in files
        if file.path in changed
        or ((runs_changed or file.folder in folders) and ledger.sources[file.path].reason in _WAITING)
    ]
    return sorted(chosen, key=lambda file: (file.folder, _position(file)))


def _position(file: SourceFile) -> int:
    table = WANDB_TABLE.fullmatch(file.name)
    return int((table[1] or 0) if table else re.findall(r"\d+", file.name)[0])


class CompletionLoad:
    def __init__(self, ledger: Ledger, reread: bool) -> None:
        self._ledger, self._reread = ledger, reread
        self._owners = Owners(ledger)
        self._batches = batches = ledger.sample_batches
        self._next_id = max((batch.batch_id for batch in batches), default=0) + 1
        # Copies of a batch share its stored samples.
        self._ids: dict[tuple[str, bytes], int] = {}
        self._known: dict[tuple[str, int, bytes], list[SampleBatch]] = {}
        self._last_step: dict[str, int] = {}
        for batch in batches:
            self._note(batch, is_current=not reread)
        self._stored_files = {batch.file_path for batch in batches}
        self._waiting_folders: set[str] = set()
        self._samples: list[tuple] = []
        self._rewards: list[tuple] = []
        self._characters = 0
        self._has_changed = False

    def read(
        self,
        files: Sequence[SourceFile],
        trackio_files: Iterable[SourceFile],
        progress: Callable[[int, int], None],
    ) -> Outcome:
        near = {
            file.path: self._owners.near(file.folder, bool(VERL_DUMP.fullmatch(file.name))) for file in files
        }
        self._owners.prepare({log.run_id for logs in near.values() for log in logs})
        verdicts: dict[str, Verdict] = {}
        for done, file in enumerate(files):
            if done % 100 == 0:
                progress(done, len(files))
            with judging(file, verdicts):
                verdicts[file.path] = self._read_file(file, near[file.path])
            verdict = verdicts.pop(file.path)
            self._ledger.note_verdict(file, verdict, file.folder, "" if verdict.retry else signature_of(file))
            self._flush(_PART_CHARACTERS)
        for file in trackio_files:
            with judging(file, verdicts):
                self._read_trackio(file)
        self._flush(1)
        for table in SAMPLE_TABLES:
            parts.merge_small(self._ledger.transaction, table)
        return Outcome(len(files), self._has_changed, verdicts)

    def _read_file(self, file: SourceFile, logs: list[Summary]) -> Verdict:
        if not logs:
            raise NoLog(_NO_RUN)
        if all(map(self._is_dropped, logs)):
            return Verdict("ignored", _FORGOTTEN)
        table = table_of(file)
        if not table.rows:
            return Verdict("empty", "holds no samples. It is read again when it changes.")
        if not (batches := batches_of(table)):
            return Verdict("ignored", "is a table without prompts and completions.")
        for logged in batches:
            log, hashes = self._owners.choose(logs, logged.step, table.time), logged.hashes()
            if self._is_dropped(log):
                return Verdict("ignored", _FORGOTTEN)
            if self._precedes_its_log(file, log, logged.step, hashes):
                self._waiting_folders.add(file.folder)
                return Verdict("ignored", _NEW_LAUNCH)
            self._add(logged, hashes, log, file, table)
        return Verdict("loaded", table.warning)

    def _read_trackio(self, file: SourceFile) -> None:
        logs = self._ledger.logs
        known = {(logs[batch.log_id].tracker_id or "", batch.logged_at) for batch in self._batches}
        for table in trackio_tables(file, () if self._reread else known):
            own = self._owners.of_tracker(table.tracker_id or "", file.path)
            for logged in batches_of(table) if own else ():
                if not self._is_dropped(log := self._owners.choose(own, logged.step, table.time)):
                    self._add(logged, logged.hashes(), log, file, table)
            self._flush(_PART_CHARACTERS)

    def _is_dropped(self, log: Summary) -> bool:
        return bool((forgotten := self._ledger.forgotten.get(log.run_id)) and forgotten["thinned"])

    def _precedes_its_log(self, file: SourceFile, log: Summary, step: int, hashes: bytes) -> bool:
        """A rerun overwrites the first steps' files before it saves a state, and may be another job."""
        went_back = file.path in self._stored_files and step < self._last_step.get(log.run_id, step)
        return (
            (went_back or file.folder in self._waiting_folders)
            and (log.run_id, step, hashes) not in self._known
            and file.modified > self._owners.last_activity(log.run_id) + SAME_MOMENT
        )

    def _add(
        self, logged: LoggedBatch, hashes: bytes, log: Summary, file: SourceFile, table: LoggedTable
    ) -> None:
        if (batch_id := self._ids.get((log.run_id, hashes))) is None:
            batch_id = self._store(logged, log.run_id)
        twins = self._known.get((log.run_id, logged.step, hashes), [])
        for twin in twins:
            twin.batch_id = batch_id
        self._ids[log.run_id, hashes] = batch_id
        # Each log keeps its own row, for a split. Trackio's are known again by their times.
        for twin in (twin for twin in twins if twin.log_id == log.log_id):
            if not table.tracker_id or twin.logged_at == table.time:
                source = self._ledger.sources.get(twin.file_path)
                twin.file_path = twin.file_path if source and source.file_present else file.path
                return
        batch = SampleBatch(
            batch_id, log.log_id, logged.step, file.path, table.time, logged.is_buffer, hashes
        )
        self._batches.append(batch)
        self._has_changed = True
        self._note(batch, is_current=True)

    def _note(self, batch: SampleBatch, is_current: bool) -> None:
        run_id = self._ledger.logs[batch.log_id].run_id
        self._known.setdefault((run_id, batch.step, batch.hashes), []).append(batch)
        self._last_step[run_id] = max(batch.step, self._last_step.get(run_id, batch.step))
        if is_current:
            self._ids[run_id, batch.hashes] = batch.batch_id

    def _store(self, logged: LoggedBatch, run_id: str) -> int:
        batch_id, self._next_id = self._next_id, self._next_id + 1
        self._has_changed = True
        for position, (*cells, by_function) in enumerate(logged.samples(self._owners.rewarding(run_id))):
            self._samples.append((batch_id, position, *cells))
            self._rewards += [(batch_id, position, *reward) for reward in by_function.items()]
            self._characters += 100 + sum(len(cell) for cell in cells if isinstance(cell, str))
        return batch_id

    def _flush(self, least_characters: int) -> None:
        if self._characters < least_characters:
            return
        for table, rows in zip(SAMPLE_TABLES, (self._samples, self._rewards), strict=True):
            if rows:
                self._ledger.transaction.add_part(table, parquet.from_tuples(table, rows))
        self._samples, self._rewards, self._characters = [], [], 0
