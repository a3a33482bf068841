"""The three steps in order: from stored logs and what was just read, to runs."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from ..crawl.jobs import Verdict
from ..points import PointFrame
from ..readers.trainer.results import FORMAT as RESULTS
from .closing import close_late_evaluations, reopen_late_evaluations
from .continuing import continue_logs, drop_stale_bookmarks
from .group import group
from .launches import Partners, number_launches, partners_of, rewinds
from .logs import RunLog
from .moves import follow_moves
from .outlines import set_outlines, set_spans
from .readings import Reading
from .recognise import recognise
from .rereading import replace_outdated
from .runs import Run, give_ids
from .side_files import place_params, place_results, results_alone, stand_in_for_log

# The entries at either end of a log that are kept a week after its run was forgotten.
_SAMPLED_ENTRIES = 32


def settle(
    stored: Sequence[RunLog], readings: Sequence[Reading], now: int, taken_ids: Collection[str] = ()
) -> list[Run]:
    """The runs that all these logs make. `now` is in microseconds."""
    fresh = [log for reading in readings for log in reading.logs]
    for log in stored:
        reopen_late_evaluations(log)
    continue_logs(stored, [one for reading in readings for one in reading.continuations])
    set_outlines([*stored, *fresh])
    homes = _recognised(stored, readings)
    logs = [log for own in homes.values() for log in own]
    _count_on([log for log in logs if log.facts.counted_from is not None])
    jobs, agreed = group([log for log in logs if log.format != RESULTS])
    runs, partners = _with_results(jobs, [log for log in logs if log.format == RESULTS]), partners_of(agreed)
    for run in runs:
        _order(run, partners)
    changed = [log for run in runs for log in close_late_evaluations(run)]
    _describe_again(changed, runs, partners)
    runs_of_home: dict[str, dict[Run, None]] = defaultdict(dict)
    for run in runs:
        for log in run.logs:
            runs_of_home[log.home][run] = None
    changed = [
        log for reading in readings for log in place_results(reading, list(runs_of_home[reading.job.home]))
    ]
    runs = [run for run in runs if any(log.before or len(log.points) or log.notes for log in run.logs)]
    set_outlines(changed)
    give_ids([log for run in runs for log in run.logs], taken_ids)
    for run in runs:
        run.run_id = run.anchor.log_id
        run.anchor.facts.founded = run.anchor.facts.founded or now
        if run.is_forgotten and run.anchor.standing == "expired":
            changed += map(_sampled, run.logs)
    _describe_again(changed, runs, partners)
    _note_shifted_files(readings, runs)
    drop_stale_bookmarks(runs)
    return runs


def _recognised(stored: Sequence[RunLog], readings: Sequence[Reading]) -> dict[str, list[RunLog]]:
    """All logs by their output directory, with what was read taken in."""
    read = {(file, reading.tracker_id) for reading in readings for file in reading.files}
    were_held = {log: {path for path, link in log.links.items() if link.held} for log in stored}
    for log in stored:
        for file in (file for file in log.held_in if (file, log.tracker_id) in read or (file, None) in read):
            log.links[file] = log.links[file]._replace(held=False)
            log.facts.bookmark = None
    fresh = [log for reading in readings for log in reading.logs]
    if any(log.format == RESULTS and not log.is_beside_a_log and not log.held_in for log in stored):
        fresh += filter(None, map(results_alone, readings))
    follow_moves(stored, fresh)
    # A database of thousands of runs is one directory, whose runs have nothing to do with one another.
    known: dict[tuple[str, str | None], list[RunLog]] = defaultdict(list)
    for log in stored:
        known[log.home, log.tracker_id].append(log)
    for reading in readings:
        fresh, own = list(reading.logs), known[reading.job.home, reading.tracker_id]
        replace_outdated(own, fresh, were_held, reading.job.unchanged)
        recognise(own, fresh, were_held)
        stand_in_for_log(reading, own)
        place_params(reading, own)
    homes: dict[str, list[RunLog]] = defaultdict(list)
    for (home, _), own in known.items():
        homes[home] += own
    return homes


def _count_on(logs: list[RunLog]) -> None:
    """Offline, W&B does not know how far a resumed run had come. It renumbers likewise when it syncs."""
    following: dict[tuple[str, str | None], int] = {}
    for log in sorted(logs, key=lambda log: log.facts.order):
        start = following.get((log.home, log.tracker_id), 0)
        if shift := start - (log.facts.counted_from or 0):
            log.points = PointFrame(log.points.series, log.points.rows.with_columns(pl.col("step") + shift))
            log.notes = [note._replace(step=note.step + shift) for note in log.notes]
            log.facts = replace(log.facts, counted_from=start, steps_done=None)
            set_outlines([log])
        following[log.home, log.tracker_id] = log.outline.last_step + 1


def _with_results(jobs: list[list[RunLog]], results: list[RunLog]) -> list[Run]:
    """Results stay with the best log of the run that they closed."""
    runs = [Run(job) for job in jobs]
    places: dict[tuple, Run] = {}
    run_of = {log: run for run in runs for log in run.logs}
    for log, run in sorted(run_of.items(), key=lambda one: one[0].rank):
        for place in (
            ((log.run_id, log.home), (log.run_id,), log.facts.choices[-1:]) if results and log.run_id else ()
        ):
            places.setdefault(place, run)
    for log in results:
        own = [(log.run_id, log.home), (log.run_id,)] if not log.facts.choices else [log.facts.choices[-1:]]
        if not log.is_beside_a_log and not log.facts.choices:
            own = []
        if run := next((places[place] for place in own if place in places), None):
            run.logs.append(log)
        else:
            runs.append(Run([log]))
            places.update(dict.fromkeys(own if log.run_id else (), runs[-1]))
    return runs


def _order(run: Run, partners: Partners) -> None:
    if len(run.logs) > 1:
        number_launches(run.logs, partners)
        run.logs.sort(
            key=lambda log: (
                log.shifted,
                log.rank,
                log.format == RESULTS,
                log.launch,
                log.facts.order,
                log.file,
            )
        )
        if sum(log.format != RESULTS for log in run.logs) > 1:
            set_spans([log for log in run.logs if len(log.spans) != len(log.points.series)])
            run.cuts = rewinds(run.logs, partners)


def _describe_again(changed: list[RunLog], runs: list[Run], partners: Partners) -> None:
    set_outlines(changed)
    logs = set(changed)
    touched = [
        run
        for run in runs
        if sum(log.format != RESULTS for log in run.logs) > 1 and logs.intersection(run.logs)
    ]
    set_spans([log for run in touched for log in run.logs if log in logs])
    for run in touched:
        run.cuts = rewinds(run.logs, partners)


def _sampled(log: RunLog) -> RunLog:
    entry = pl.col("entry").rank("dense")
    if len(sample := log.points.filter((entry <= _SAMPLED_ENTRIES) | (entry > entry.max() - 4))) < len(
        log.points
    ):
        log.points, log.facts.sampled = sample, True
    log.notes, log.params = [], {name: one for name, one in log.params.items() if name == "output_dir"}
    return log


def _note_shifted_files(readings: Sequence[Reading], runs: Sequence[Run]) -> None:
    shifted = {file for run in runs for log in run.logs if log.shifted for file in log.held_in}
    for reading in readings if shifted else ():
        for file in shifted & reading.verdicts.keys():
            reading.verdicts[file] = Verdict("covered", "holds the same curves as a better source.")
