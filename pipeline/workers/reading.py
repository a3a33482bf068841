"""Reading one output directory's changed files into logs."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from zlib import crc32

from ..crawl.crawler import LOOSE, PARAMS, RESULTS, Candidate, recognise
from ..crawl.jobs import HomeJob, Verdict, judging
from ..identity.bookmarks import PROGRESS, bookmark_of
from ..identity.continuing import Continuation
from ..identity.logs import DECLARED, STATE, Facts, Link, RunLog
from ..identity.outlines import set_outlines
from ..identity.params import as_params, source_name
from ..identity.readings import Reading, apart_from_notes, stretch_of
from ..params import redact_text
from ..points import PointFrame
from ..readers.base import Log, Reader
from ..readers.growing import AppendOnlyReader, DatabaseReader
from ..readers.stretches import SECONDS_TO_RESTART, launch_starts
from ..readers.tracker_facts import CountedLog
from ..readers.trainer import results
from ..readers.trainer.state import is_checkpoint, parse_as_start_of, parse_state
from ..readers.trainer.state_text import StateText
from ..sources.excerpts import Sampled, is_sampled
from ..sources.files import SourceFile, child_of, reject_lfs_pointer
from .tails import AsStored, RunChooser, Tail, place_in, tail_of_file

_NO_LOG = "is no training log in a known format."
_STILL_EMPTY = "is empty. It is read again when it changes; if its job has ended, exclude it."


class HomeReader:
    def __init__(self, job: HomeJob, readers: Mapping[str, Reader]) -> None:
        self._job, self._readers = job, readers
        self.verdicts: dict[str, Verdict] = {}
        # For each tracker's file, the runs in it. One that is as stored has no reading.
        self.tracked: dict[str, set[str]] = {}
        self._readings: dict[str | None, Reading] = {None: Reading(job, self.verdicts)}
        self._states: list[tuple[SourceFile, bool]] = []

    def read(self) -> list[Reading]:
        job = self._job
        for candidate in (*job.changed, *job.idle):
            if candidate.role not in (PARAMS, RESULTS):
                with judging(candidate.file, self.verdicts):
                    self._read_file(candidate)
        self._read_states()
        plain = self._readings[None]
        has_side_files = any(one.role in (PARAMS, RESULTS) for one in job.changed)
        if not (plain.files or plain.continuations or has_side_files):
            del self._readings[None]
        return list(self._readings.values())

    def _read_file(self, candidate: Candidate) -> None:
        file, is_loose, readers = candidate.file, candidate.role == LOOSE, self._readers
        marked = next(iter(self._job.bookmarks.get(file.path, {}).values()), None)
        if marked and (tail := tail_of_file(candidate, marked, readers)):
            self._continue(tail, file, is_loose)
            self.verdicts[file.path] = Verdict("loaded", tail.growth.warning)
            return
        reader = (
            recognise(file, candidate.requested, readers.values()) if is_loose else readers[candidate.role]
        )
        if reader is None:
            reject_lfs_pointer(file.head() if candidate.requested else b"")
            self.verdicts[file.path] = Verdict("ignored", _NO_LOG, looks_like_log=candidate.requested)
            return
        if reader.format == STATE:
            self._states.append((file, is_loose))
            return
        logs, decoded = self._logs_in(file, reader, is_loose)
        verdict = Verdict("empty", "holds no metrics. It is read again when it changes.")
        if tracked := {log.tracker_id for log, _ in logs if log.tracker_id}:
            self.tracked[file.path] = tracked
            verdict = Verdict("empty", "belongs to a run that has logged nothing.")
        if not tracked or not all(log.tracker_id for log, _ in logs):
            self._readings[None].files.add(file.path)
        above: dict[tuple, float] = {}
        for log, stretches in logs:
            verdict = (
                Verdict("loaded", log.warning) if len(log.points) or isinstance(log, AsStored) else verdict
            )
            is_wanted = log.tracker_id in decoded or file.path in self._job.unchanged
            if stretches and (is_wanted or stretches[0].digest not in self._job.digests):
                reading = self._reading_of(log.tracker_id)
                reading.files.add(file.path)
                (reading.logs if len(log.points) else reading.declarations).extend(stretches)
            for stretch in stretches:
                # A clock may go back, but a file's order holds.
                place = stretch.path, stretch.tracker_id
                above[place] = stretch.facts.order = max(stretch.facts.order, above.get(place, 0) + 0.001)
        self.verdicts[file.path] = verdict

    def _logs_in(
        self, file: SourceFile, reader: Reader, is_loose: bool
    ) -> tuple[list[tuple[Log, list[RunLog]]], Mapping[str | None, int]]:
        """Each with its launches, and the digests of the runs of a database that were found to be needed."""
        digests, places = {}, {}
        if isinstance(reader, DatabaseReader):
            found = reader.read_runs(file, chooser := RunChooser(self._job, file.path, reader.version))
            digests, places = chooser.digests, chooser.places
            for tail in chooser.tails:
                self._continue(tail, file, is_loose)
        elif isinstance(reader, AppendOnlyReader) and is_sampled(file):
            found = list(reader.read(sampled := Sampled.of(file)))
            places = {log.tracker_id: place_in(sampled.sample) for log in found[-1:]}
        else:
            found = reader.read(file)
        logs = [
            (log, self._stretches(log, file, reader, is_loose, digests.get(log.tracker_id))) for log in found
        ]
        for log, stretches in reversed(logs):
            if (place := places.pop(log.tracker_id, None)) and len(log.points):
                bookmark = bookmark_of(log, stretches, place)
                stretches[-1].facts.bookmark = bookmark and str(bookmark)
        return logs, digests

    def _continue(self, tail: Tail, file: SourceFile, is_loose: bool) -> None:
        stored, (added, bookmark, _) = tail.stored, tail.growth
        excerpt = self._as_run_log(tail.log, file, stored.log_format, is_loose, file.name)
        excerpt.facts.order = stored.began
        set_outlines([excerpt])
        self._reading_of(stored.tracker_id).continuations.append(
            Continuation(
                *(stored.log_id, file.path, file.modified),
                None if added is None else apart_from_notes(added),
                {name: getattr(excerpt.facts, name) for name in PROGRESS},
                str(bookmark),
                tail.digest,
                [stored._replace(run_id="", log_id=""), excerpt.summary()],
            )
        )

    def _reading_of(self, tracker_id: str | None) -> Reading:
        return self._readings.setdefault(tracker_id, Reading(self._job, self.verdicts, tracker_id))

    def _stretches(
        self, log: Log, file: SourceFile, reader: Reader, is_loose: bool, digest: int | None
    ) -> list[RunLog]:
        """A log for each launch."""
        if not len(log.points) and (log.tracker_id or not log.params):
            return []
        whole = self._as_run_log(log, file, reader.format, is_loose, source_name(self._job.home, file.path))
        whole.digest = digest
        if log.tracker_id and digest is None:
            described = repr(
                (file.path, reader.version, log.points.series, replace(log, points=PointFrame.empty()))
            )
            whole.digest = int(log.points.rows.hash_rows().sum()) % 2**62 ^ crc32(
                described.encode(errors="replace")
            )
        whole.facts.counted_from = 0 if isinstance(log, CountedLog) else None
        pause = SECONDS_TO_RESTART * bool(log.tracker_id)
        starts = launch_starts(whole.points, log.one_record_per_step, pause) if len(whole.points) else []
        stretches = (
            [stretch_of(whole, *bounds) for bounds in pairwise([None, *starts, None])] if starts else [whole]
        )
        for stretch in stretches:
            declared = None if len(stretch.points) else log.started_at
            stretch.facts.order = stretch.points.began() or declared or file.modified
        return stretches

    def _as_run_log(self, log: Log, file: SourceFile, log_format: str, is_loose: bool, source: str) -> RunLog:
        home, written = self._job.home, file.modified
        declared = {name: getattr(log, name) for name in DECLARED}
        declared |= {name: redact_text(one) for name, one in declared.items() if isinstance(one, str)}
        facts = Facts(
            **declared,
            owner=file.owner,
            first_written=written,
            last_written=written,
            order=written,
            loose=is_loose,
        )
        path = log.path or (file.path if is_loose else home)
        if path.startswith(file.path):  # a packed or rotated copy stands for the plain file
            path = child_of(file.folder, file.name) + path.removeprefix(file.path)
        return RunLog(
            *(log_format, home, path, file.path, facts),
            *apart_from_notes(log.points),
            as_params(log.params, source),
            {
                file.path: Link(
                    True, log.steps_done if log_format == STATE and is_checkpoint(file.folder) else None
                )
            },
            log.tracker_id,
            version=self._readers[log_format].version,
        )

    def _read_states(self) -> None:
        """Largest first, so that each checkpoint's history is compared with a longer one and not parsed."""
        reading, home = self._readings[None], self._job.home
        parsed: list[tuple[StateText, RunLog]] = []
        for file, is_loose in sorted(
            self._states, key=lambda state: (state[1], -state[0].size, state[0].path)
        ):
            with judging(file, self.verdicts):
                text = StateText.read(file)
                if text is None:
                    self.verdicts[file.path] = Verdict("rejected", _STILL_EMPTY)
                    continue
                by_age = sorted(parsed, key=lambda pair: pair[1].facts.order)
                found = next(
                    ((own, log) for longer, log in by_age if (own := parse_as_start_of(text, longer))), None
                )
                # Every state of a run declares its parameters, so they are not credited to one checkpoint.
                state = found[0] if found else parse_state(text)
                log = self._as_run_log(state, file, STATE, is_loose, file.name)
                reading.files.add(file.path)
                self.verdicts[file.path] = Verdict("loaded", state.warning)
                if found:
                    _add_checkpoint(found[1], log)
                    if is_loose and found[1].path == home:
                        self.verdicts[file.path] = Verdict(
                            "covered", "holds the history of a run in its directory."
                        )
                elif len(log.points) or log.notes:
                    parsed.append((text, log))
                else:
                    self.verdicts[file.path] = Verdict(
                        "empty", "has an empty log_history: nothing was logged yet."
                    )
                    if not reading.empty_state or (log.facts.steps_done or 0) > (
                        reading.empty_state.facts.steps_done or 0
                    ):
                        log.facts.steps_done = log.facts.steps_done or 0
                        reading.empty_state = replace(log, format=results.FORMAT, path=home)
        # By time, since the highest checkpoint is sometimes the stale one. A loose copy comes last.
        reading.logs += sorted(
            (log for _, log in parsed), key=lambda log: (log.facts.loose, log.facts.order, len(log.points))
        )


def _add_checkpoint(log: RunLog, earlier: RunLog) -> None:
    """`earlier` is a state whose history is the start of the log's. It may have been saved later, though."""
    log.links |= earlier.links
    facts, other = log.facts, earlier.facts
    if (other.steps_done or 0) > (facts.steps_done or 0):
        log.params |= earlier.params
        for name in DECLARED:
            setattr(facts, name, getattr(other, name))
    else:
        log.params = earlier.params | log.params
        if other.steps_done == facts.steps_done and other.status == "finished":
            facts.status = "finished"
    facts.first_written = min(facts.first_written, other.first_written)
    facts.last_written = max(facts.last_written, other.last_written)
