"""What a crawl found, compared with what the warehouse has seen: the work of a load."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from ...warehouse.storage import masks
from ...warehouse.storage.masks import Mask
from ..bookkeeping.ledger import Ledger, Source
from ..identity.logs import Summary
from ..readers.trainer import state as trainer_state
from ..sources.files import LocalStorage, Storage, is_within, parent_of
from ..sources.named import Root
from .crawler import LOOSE, PARAMS, RESULTS, Candidate, Crawl
from .growth import note_earlier_reads
from .jobs import OUTDATED, HomeJob, Verdict

# Ends the signature of a file that the user named or included, which is judged more leniently.
_REQUESTED = "!"
# A folder with more is a collection of logs, which are not compared with one another.
_LOOSE_FILES_OF_ONE_JOB = 12
# Each takes a scan of all paths.
_MOST_TOPS_SOUGHT = 100


class Reach:
    """The part of the world that a load has looked at."""

    def __init__(self, roots: Sequence[Root], crawl: Crawl) -> None:
        self.roots = [root for root in roots if root.path not in crawl.failed]
        self._tops = set(crawl.reach) - crawl.failed.keys()
        # What failed is left out, also where it lies within another source.
        self._covered: dict[str, bool] = dict.fromkeys(crawl.failed, False)

    def covers(self, path: str) -> bool:
        return path in self._tops or (self._covered.get(path, True) and self._covers_folder(parent_of(path)))

    def may_cover(self, paths: pa.ChunkedArray) -> Mask:
        """True of all that it covers, and of some more."""
        if len(self._tops) > _MOST_TOPS_SOUGHT:
            return paths.is_valid()
        return masks.any_of(masks.among(paths, ()), *(masks.starting_with(paths, top) for top in self._tops))

    def _covers_folder(self, folder: str) -> bool:
        if folder not in self._covered:
            self._covered[folder] = folder in self._tops or (
                folder != "/" and self._covers_folder(parent_of(folder))
            )
        return self._covered[folder]

    def is_gone(self, path: str, device: str) -> bool:
        storage = self._storage(path)
        return storage is not None and storage.is_gone(path, device, self.covers(path))

    def _storage(self, path: str) -> Storage | None:
        # A store that this load was not asked to read is not contacted.
        own = next((root.storage for root in self.roots if is_within(path, root.path)), None)
        return own or (None if "://" in path else LocalStorage())


class Changes:
    def __init__(self, ledger: Ledger, crawl: Crawl, reach: Reach) -> None:
        self._ledger, self._crawl, self._reach = ledger, crawl, reach
        ledger.sources.open_chosen(lambda stored: reach.may_cover(stored["file_path"]))
        # All that the crawl found or may have missed.
        self._sources = ledger.sources.open(crawl.candidates)
        self._homes_seen: set[str | None] = set()
        self._logs_of_home: dict[str, list[Summary]] = {}

    def jobs(self, reread: bool) -> list[HomeJob]:
        """One for each output directory with a new or changed file, in path order."""
        sources = self._sources
        changed, unchanged = [], []
        for path, candidate in self._crawl.candidates.items():
            known = sources.get(path)
            is_changed = reread or not known or _has_changed(candidate, known)
            (changed if is_changed else unchanged).append(candidate)
        self._open_homes(changed)
        jobs: dict[str, HomeJob] = {}
        for candidate in changed:
            known = sources.get(candidate.file.path)
            if candidate.role != PARAMS or known or self._has_logs(candidate.home):
                home = self._home_of(candidate, known)
                if known and known.signature.endswith(_REQUESTED):
                    candidate = candidate._replace(requested=True)
                jobs.setdefault(home, HomeJob(home)).changed.append(candidate)
        if not jobs:
            return []

        beside = {one.file.path: one for one in unchanged if sources[one.file.path].home in jobs}
        linked = {
            path for links in self._ledger.links.open_where("file_path", beside).values() for path in links
        }
        self._ledger.links.open(log.log_id for home in jobs for log in self._logs_of_home.get(home, ()))
        for path, candidate in beside.items():
            known = sources[path]
            job = jobs[known.home or ""]
            if candidate.role == PARAMS or (candidate.role == RESULTS and known.file_status == "ignored"):
                job.idle.append(candidate)
            elif known.file_path not in linked and (
                known.file_status == "empty" or candidate.role == RESULTS
            ):
                if candidate.role != trainer_state.FORMAT:
                    job.idle.append(candidate)
                elif any(other.role == RESULTS for other in job.changed):
                    job.changed.append(candidate)  # with results beside it, an empty state is a run
        completed = [self._completed(job) for _, job in sorted(jobs.items())]
        if not reread:
            note_earlier_reads(self._ledger, completed, self._logs_of_home)
        return completed

    def _completed(self, job: HomeJob) -> HomeJob:
        ledger, logs = self._ledger, self._logs_of_home.get(job.home, [])
        as_they_were = (
            one.file.path
            for one in job.changed
            if (known := ledger.sources.get(one.file.path))
            and known.signature.removeprefix(OUTDATED).removesuffix(_REQUESTED) == one.file.signature
        )
        return replace(
            job,
            unchanged=frozenset(as_they_were),
            has_stored_logs=bool(logs),
            digests=frozenset(log.digest for log in logs if log.digest and ledger.held_in(log.log_id)),
        )

    def note_verdicts(self, job: HomeJob, verdicts: Mapping[str, Verdict]) -> None:
        for candidate in (*job.changed, *job.idle):
            if verdict := verdicts.get(candidate.file.path):
                signature = "" if verdict.retry else candidate.file.signature
                signature += _REQUESTED * (candidate.requested and candidate.role == LOOSE)
                self._ledger.note_verdict(candidate.file, verdict, job.home, signature)

    def note_absences(self) -> None:
        """Records the files that were deleted, and what the crawl passed over."""
        sources, crawl = self._ledger.sources, self._crawl
        sources.open(crawl.skipped)
        gone = set()
        for path in (
            self._sources.keys() - crawl.candidates.keys() - crawl.skipped.keys() - crawl.completions.keys()
        ):
            source = sources[path]
            if not source.file_present or not self._reach.covers(path):
                continue
            if source.home is None:
                del sources[path]
            elif self._reach.is_gone(path, source.device):
                gone.add(path)
        for path, status, reason, signature, looks_like_log in crawl.skipped.values():
            known = sources.get(path) or Source(path, None, None, status, reason, True, False, None, "", "")
            sources[path] = known._replace(
                file_status=status, reason=reason, passed_over=looks_like_log, signature=signature
            )
        self._ledger.note_gone(gone)

    def _home_of(self, candidate: Candidate, known: Source | None) -> str:
        if known and known.home and known.home in self._logs_of_home:
            return known.home
        if candidate.role != LOOSE or self._has_logs(candidate.home):
            return candidate.home
        # On its own, so that a folder of thousands of such logs is read in parallel.
        return candidate.file.path

    def _has_logs(self, home: str) -> bool:
        return home in self._homes_with_logs or (home in self._homes_seen and home in self._logs_of_home)

    @cached_property
    def _homes_with_logs(self) -> set[str]:
        candidates = self._crawl.candidates.values()
        loose = Counter(one.home for one in candidates if one.role == LOOSE)
        return {one.home for one in candidates if one.role not in (PARAMS, RESULTS, LOOSE)} | {
            home for home, files in loose.items() if files <= _LOOSE_FILES_OF_ONE_JOB
        }

    def _open_homes(self, changed: Sequence[Candidate]) -> None:
        """Finds the stored logs of each home that these files have or may get."""
        homes: set[str] = set()
        for candidate in changed:
            known = self._sources.get(candidate.file.path)
            homes |= {candidate.home, candidate.file.path, (known and known.home) or candidate.home}
        sources = self._ledger.sources.open_where("home", homes)
        self._homes_seen = {source.home for source in sources.values()} if homes else set()
        for log in self._ledger.logs.open_where("home", homes).values() if homes else ():
            self._logs_of_home.setdefault(log.home, []).append(log)


def _has_changed(candidate: Candidate, known: Source) -> bool:
    if not known.file_present or known.signature.removesuffix(_REQUESTED) != candidate.file.signature:
        return True
    newly_requested = (
        candidate.requested and candidate.role == LOOSE and not known.signature.endswith(_REQUESTED)
    )
    return newly_requested and known.file_status == "ignored"
