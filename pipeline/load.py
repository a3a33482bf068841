"""One load, stage by stage. `ingest` calls the stages directly; the Prefect flow calls them as tasks."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from tempfile import SpooledTemporaryFile

from ..warehouse.errors import RunlakeError
from ..warehouse.export.refresh import refresh_export
from ..warehouse.location import PathLike
from ..warehouse.storage import parquet
from ..warehouse.storage.races import until_committed
from ..warehouse.storage.snapshot import find_snapshot
from ..warehouse.storage.transaction import Transaction
from ..warehouse.tables import FORMAT_VERSION, INGESTS
from ..warehouse.version import VERSION
from .alerts.news import UNCHECKED, findings_brought, newly_rejected
from .alerts.notices import stage_notices
from .alerts.stalls import Watch
from .attempts import recorded_attempt, recorded_failure, root_to_record_in
from .bookkeeping.ledger import Ledger
from .completions.stage import CompletionLoad, Outcome, files_to_read, remove_present
from .crawl.changes import Changes, Reach
from .crawl.checkpoint_sizes import note_sizes
from .crawl.crawler import Crawl, Crawler
from .crawl.jobs import OUTDATED, HomeJob, Verdict
from .edits import forgetting
from .names.rules import UserRules, built_in_digest
from .readers.console.reader import FORMAT as CONSOLE
from .readers.registry import all_readers, plug_in_problems, readers_with
from .readers.trackio.reader import TrackioReader
from .report import ExportFailed, FailedSource, FileProblem, IngestReport, LoadFailed
from .request import Paths, Request
from .settling.families import families_for
from .settling.settlement import Settlement
from .sources.choice import unfinished
from .sources.files import is_within
from .sources.named import Root, emptiness
from .transactions import open_dry_run, open_transaction
from .workers.batch import BatchRunner
from .workers.messages import Batch, BatchResult, Family, Waiting
from .workers.pool import local_runner, usable_cores

_WAITING_BYTES_IN_MEMORY = 256 * 1024**2
# Among the stored rules: the runs that failed to take them, and that the next load tries again.
_LEFT_BEHIND = "left_behind"
_REFUSED = ("ignored", "rejected", "empty")

# Called with a stage's name, how much of it is done, and of how much, where that is known.
Progress = Callable[[str, int, int | None], None]


def ingest(
    sources: Paths = None,
    warehouse: PathLike | None = None,
    *,
    config: PathLike | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    jobs: int | None = None,
    dry_run: bool = False,
    restore_forgotten: bool = False,
    reread: bool = False,
    export: PathLike | None = None,
    strict: bool = False,
) -> IngestReport:
    """Loads the training logs under `sources` into the warehouse, reading only what has changed.

    Sources and warehouse default to those of runlake.toml, or of the file that `config` names. A file that
    cannot be used is listed in the report. If a source is empty or out of reach, or a file is rejected
    under `strict`, the rest is loaded, and then LoadFailed is raised with the report.
    """
    with recorded_failure(root_to_record_in(warehouse, config, dry_run)):
        request = Request.of(
            sources,
            warehouse,
            config=config,
            include=include,
            exclude=exclude,
            jobs=jobs,
            dry_run=dry_run,
            restore_forgotten=restore_forgotten,
            reread=reread,
            export=export,
            strict=strict,
        )
    return run_load(request)


def run_load(request: Request, progress: Progress | None = None) -> IngestReport:
    def load_once() -> IngestReport:
        with open_load(request, progress) as load:
            load.crawl()
            load.read()
            report = load.commit()
            load.export(report)
            load.conclude(report)
            return report

    with recorded_attempt(None if request.dry_run else request.warehouse, request.sources.paths) as attempt:
        attempt.report = until_committed(load_once, request.config.lock_wait_seconds)
        return attempt.report


@contextmanager
def open_load(request: Request, progress: Progress | None = None) -> Iterator["Load"]:
    """Holds the warehouse's lock, unless it is a dry run."""
    root, config = request.warehouse, request.config
    if request.dry_run:
        with open_dry_run(root) as transaction:
            yield Load(request, transaction, progress)
        return
    if request.restore_forgotten and find_snapshot(root):
        with open_transaction(root, config) as transaction:
            forgetting.restore_under(transaction, [one.path for one in request.roots])
    with open_transaction(root, config) as transaction:
        yield Load(request, transaction, progress)


class Load:
    def __init__(self, request: Request, transaction: Transaction, progress: Progress | None) -> None:
        self.request = request
        self._transaction = transaction
        self._progress: Progress = progress or (lambda stage, done, total: None)
        self._started = time.time()
        self._ledger = Ledger(transaction)
        self._watch = Watch(self._ledger)
        self._jobs: dict[str, HomeJob] = {}
        self._settlement = Settlement(self._ledger, self._started)
        self._verdicts: dict[str, Verdict] = {}
        self._failures: list[FileProblem] = []
        self._to_name_again = self._adopt_rules()

    @cached_property
    def workers(self) -> int:
        return self.request.jobs or usable_cores()

    def crawl(self, will_retry: bool = False) -> None:
        """Goes on without the sources that fail, unless one may come back and the caller `will_retry`."""
        request, sources = self.request, self._ledger.sources
        roots, unreachable = request.sources.for_crawl()
        signatures = sources.column("signature")
        readers = readers_with(self._transaction.rules.get("console", ()))
        sizes = {} if request.reread else self._ledger.checkpoint_sizes
        crawler = Crawler(request.include, request.exclude, signatures, readers.values(), sizes)
        crawl = crawler.crawl(roots, lambda folders: self._progress("Listing folders", folders, None))
        crawl.failed |= {source.path: source for source in unreachable}
        self._note_empty(roots, crawl)
        self._reach, self._failed = Reach(roots, crawl), list(crawl.failed.values())
        would_begin_empty = not self._reach.roots and self._transaction.base is None
        if would_begin_empty or (will_retry and any(source.transient for source in self._failed)):
            raise request.nothing_loaded(self._failed)
        self._found, self._completion_files = crawl.candidates, crawl.completions
        self._has_new_sizes = note_sizes(self._ledger.checkpoint_sizes, crawl.checkpoints)
        self._changes = Changes(self._ledger, crawl, self._reach)
        self._jobs = {job.home: job for job in self._changes.jobs(request.reread)}
        self._changes.note_absences()

    def read(self, runner: BatchRunner | None = None, workers: int | None = None) -> None:
        """Reads, identifies and normalizes, on this machine unless a runner and its workers are given."""
        if not self._jobs and not self._to_name_again:
            return
        workers = workers or self.workers
        with (
            nullcontext(runner) if runner else local_runner(workers) as runner,
            SpooledTemporaryFile(_WAITING_BYTES_IN_MEMORY) as spool,
        ):
            self._settlement.spool, waiting = spool, list[Waiting]()
            homes = [Family(jobs=[job]) for job in self._jobs.values()]
            for result in self._settle("Reading logs", homes, partial(self._with_catalog, runner), workers):
                for one in result.waiting:
                    waiting.append(one._replace(pickled=b"", place=(spool.tell(), spool.write(one.pickled))))
            # Only now is it known which stored runs, and which other batches, a directory has to do with.
            waiting.sort(key=lambda one: (one.home, one.tracker_id or ""))
            families = families_for(
                self._ledger, self._settlement.batch_of, waiting, self._jobs, self._reach.is_gone
            )
            for _ in self._settle("Grouping logs", self._with_forced(families), runner, workers):
                pass

    def commit(self) -> IngestReport:
        transaction, base = self._transaction, self._transaction.base
        new, updated = self._settlement.record()
        completions = self._load_completions(runs_changed=bool(new or updated))
        self._progress("Committing", 0, None)
        if self._jobs:
            for job in self._jobs.values():
                self._changes.note_verdicts(job, self._verdicts)
            self._ledger.note_forgotten_files()
        report = self._report(new, updated)
        report.files_read += completions.files_read
        unchanged = base and base.rules == transaction.rules and not self._ledger.sources.changed()
        has_news = bool(new or updated or completions.has_changed or self._has_new_sizes or not unchanged)
        self._watch.look(self._reach, self._found, has_news)
        has_news = has_news or self._watch.has_news
        if not self.request.dry_run and (has_news or UNCHECKED in transaction.rules):
            self._ledger.touched |= self._watch.stalled
            self._ledger.save()
            changes = self._ledger.save_runs()
            self._record_ingest(report)
            report.new_findings = findings_brought(transaction, new | updated | self._watch.stalled)
            rejected = newly_rejected(report.rejected, self._ledger.sources.before)
            stage_notices(transaction, changes, report.new_findings, rejected)
            if has_news or UNCHECKED not in transaction.rules:
                report.snapshot = transaction.commit().number
        report.seconds = round(time.time() - self._started, 3)
        return report

    def export(self, report: IngestReport) -> None:
        request = self.request
        if request.export and not request.dry_run:
            self._progress("Exporting", 0, None)
            try:
                report.exported = refresh_export(request.warehouse, request.export, request.config.export)
            except RunlakeError as error:
                raise ExportFailed("\n".join([*request.faults_in(report), str(error)]), report) from error
            report.seconds = round(time.time() - self._started, 3)

    def conclude(self, report: IngestReport) -> None:
        if faults := self.request.faults_in(report):
            raise LoadFailed("\n".join(faults), report)

    def _note_empty(self, roots: list[Root], crawl: Crawl) -> None:
        """After the crawl, as a mount can go during it. A load that only waits for a first log is spared."""
        empty = [found for root in roots if root.path not in crawl.failed and (found := emptiness(root))]
        if not empty:
            return
        held = (
            path for path, is_present in self._ledger.sources.column("file_present").items() if is_present
        )
        if (
            crawl.failed
            or len(empty) < len(roots)
            or any(is_within(path, one.path) for path in held for one in empty)
        ):
            crawl.failed |= {source.path: source for source in empty}

    def _load_completions(self, runs_changed: bool) -> Outcome:
        ledger, files, reread = self._ledger, self._completion_files, self.request.reread
        trackio = [
            one.file for job in self._jobs.values() for one in job.changed if one.role == TrackioReader.format
        ]
        if not self._transaction.rules.get("completions", True):
            return remove_present(ledger, {*files, *(file.path for file in trackio)}) if reread else Outcome()
        changed = files_to_read(ledger, files.values(), runs_changed, reread)
        if not changed and not trackio:
            return Outcome()
        outcome = CompletionLoad(ledger, reread).read(
            changed, trackio, partial(self._progress, "Reading completions")
        )
        for path, verdict in outcome.trackio_verdicts.items():
            if path in self._verdicts and self._verdicts[path].status == "loaded":
                self._verdicts[path] = verdict._replace(status="loaded", looks_like_log=False)
        return outcome

    def _adopt_rules(self) -> set[str]:
        """The stored runs whose metrics were named by other rules."""
        rules, before = self._transaction.rules, dict(self._transaction.rules)
        if self.request.has_config_file or not before:
            rules |= self.request.config.stored_rules()
        if self.request.has_config_file or "completions" in self.request.config.model_fields_set:
            rules["completions"] = self.request.config.completions
            if rules["completions"] and before.get("completions") is False:
                self._mark_outdated_files({TrackioReader.format: sys.maxsize})  # its tables are in its store
        rules |= {"built_in": built_in_digest(), "readers": [VERSION, *all_readers()]}
        has_other_lines = before.get("console", []) != rules.get("console", [])
        if has_other_lines or before.get("readers") != rules["readers"]:
            # Another release, a new reader or a new rule may understand what was refused.
            for path, source in self._ledger.sources.open_where("file_status", _REFUSED).items():
                if source.file_status in _REFUSED:
                    self._ledger.sources[path] = source._replace(signature="")
        rules["reader_versions"] = {name: reader.version for name, reader in all_readers().items()}
        if has_other_lines:
            self._mark_outdated_files({CONSOLE: sys.maxsize})
        if before.get("reader_versions") != rules["reader_versions"]:
            self._mark_outdated_files(rules["reader_versions"])
        left_behind = set(rules.pop(_LEFT_BEHIND, ()))
        if before and (UserRules.of(before), before["built_in"]) != (UserRules.of(rules), rules["built_in"]):
            return set(self._ledger.runs)
        return {run_id for run_id in left_behind if run_id in self._ledger.runs}

    def _mark_outdated_files(self, versions: dict[str, int]) -> None:
        """The mark is stored, since this load may not reach them all."""
        ledger = self._ledger
        for log in ledger.logs.values():
            if log.reader_version < versions.get(log.log_format, 0):
                for source in map(ledger.sources.__getitem__, ledger.held_in(log.log_id)):
                    signature = OUTDATED + source.signature.removeprefix(OUTDATED)
                    ledger.sources[source.file_path] = source._replace(signature=signature)

    def _settle(
        self, stage: str, families: list[Family], runner: BatchRunner, workers: int
    ) -> Iterator[BatchResult]:
        ledger = self._ledger
        for result in self._settlement.settle(families, runner, workers, partial(self._progress, stage)):
            self._verdicts |= result.verdicts
            ledger.note_tracked(result.tracked)
            self._failures += [
                FileProblem(path=ledger.runs[run_id]["path"], reason=f"stays as it was stored ({error}).")
                for run_ids, error in result.failures
                for run_id in sorted(run_ids)
                if run_id in ledger.runs
            ]
            for run_ids, _ in result.failures:
                if failed := run_ids & self._to_name_again:
                    rules = self._transaction.rules
                    rules[_LEFT_BEHIND] = sorted({*rules.get(_LEFT_BEHIND, ()), *failed})
            yield result

    def _with_catalog(
        self, runner: BatchRunner, batches: Iterable[Batch], count: int
    ) -> Iterator[BatchResult]:
        def beginning_it() -> Iterator[Batch]:
            for number, batch in enumerate(batches, 1):
                # Workers are forked when the first batch is handed out, and no thread may be running by then.
                if number == min(2, count) and not self.request.dry_run:
                    self._transaction.begin_catalog()
                yield batch

        return runner(beginning_it(), count)

    def _with_forced(self, families: list[Family]) -> list[Family]:
        """With the runs that must be stored again though nothing was read for them."""
        forced = {run_id for family in self._settlement.expired() for run_id in family.run_ids}
        forced |= self._to_name_again
        for family in families:
            family.is_forced = not forced.isdisjoint(family.run_ids)
            forced -= family.run_ids
        return families + [Family({run_id}, is_forced=True) for run_id in self._ledger.logs_of(forced)]

    def _report(self, new: set[str], updated: set[str]) -> IngestReport:
        ledger, reach = self._ledger, self._reach
        sources = [
            source
            for source in ledger.sources.opened.values()
            if source.file_present and reach.covers(source.file_path)
        ]
        present = {source.file_path for source in sources}
        seen = ledger.runs_held_by(present)
        problems = {
            status: [
                FileProblem(path=source.file_path, reason=source.reason)
                for source in sorted(
                    source for source in sources if source.file_status == status and source.reason
                )
                if source.reason
            ]
            for status in ("rejected", "loaded")
        }
        return IngestReport(
            warehouse=str(self.request.warehouse),
            dry_run=self.request.dry_run,
            runs_new=len(new),
            runs_updated=len(updated),
            runs_unchanged=len(seen - new - updated - ledger.forgotten.keys()),
            runs_forgotten=len(seen & ledger.forgotten.keys()),
            files_read=sum(len(job.changed) for job in self._jobs.values()),
            files_rejected=len(problems["rejected"]),
            rejected=problems["rejected"],
            warnings=[
                *(FileProblem(path=name, reason=why) for name, why in plug_in_problems().items()),
                *problems["loaded"],
                *self._failures,
            ],
            passed_over=[
                FileProblem(path=source.file_path, reason=source.reason or "")
                for source in sorted(source for source in sources if source.passed_over)
            ],
            failed_sources=[
                *self._failed,
                *(
                    FailedSource(path=root.path, reason=reason)
                    for root in reach.roots
                    if (reason := unfinished(root.path, problems["rejected"]))
                ),
            ],
        )

    def _record_ingest(self, report: IngestReport) -> None:
        row = report.model_dump() | {
            "ingest_id": self._transaction.number,
            "ingest_started_at": round(self._started * 1e6),
            "ingest_finished_at": round(time.time() * 1e6),
            "sources": json.dumps([root.path for root in self._reach.roots], ensure_ascii=False),
            "runlake_version": VERSION,
            "format_version": FORMAT_VERSION,
        }
        self._transaction.append(INGESTS, parquet.from_rows(INGESTS, [row]))
