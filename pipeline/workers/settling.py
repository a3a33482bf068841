"""What a worker does with a batch: read, settle which runs there are, and normalize them."""

import pickle
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...warehouse.storage import shards
from ..crawl.jobs import HomeJob, not_understood
from ..identity.outlines import set_outlines
from ..identity.readings import Reading
from ..identity.runs import Run
from ..identity.settle import settle
from ..identity.stored import has_changed, memory_has_changed, restore
from ..names.rules import UserRules
from ..normalize.tables import normalize
from ..readers.registry import readers_with
from .messages import Batch, BatchResult, Family, SettledRun, Waiting
from .prefetch import prefetched
from .reading import HomeReader


def settle_batch(batch: Batch) -> BatchResult:
    result = BatchResult()
    _settle_or_isolate(batch, batch.families, result)
    return result


def _settle_or_isolate(batch: Batch, families: Sequence[Family], result: BatchResult) -> None:
    """A fault with one directory must not keep all others from loading, load after load."""
    try:
        result.add(_settled(batch, families))
    except MemoryError:
        raise
    except Exception as error:
        if len(families) > 1:
            for half in (families[: len(families) // 2], families[len(families) // 2 :]):
                _settle_or_isolate(batch, half, result)
            return
        (family,) = families
        files = [one.file.path for job in family.jobs for one in job.changed]
        files += [file for waiting in family.waiting for file in waiting.files]
        result.verdicts |= dict.fromkeys(files, not_understood(error))
        result.failures.append((family.run_ids, f"{type(error).__name__}: {error}"))


def _settled(batch: Batch, families: Sequence[Family]) -> BatchResult:
    result = BatchResult({run_id for family in families for run_id in family.run_ids})
    discarded = {log_id for family in families for log_id in family.discarded}
    choices = {log_id: own for family in families for log_id, own in family.choices.items()}
    stored = restore(batch.tables, batch.points, result.former_runs, batch.links, batch.standings)
    sizes = Counter(log.run_id for log in stored)
    stored = [log for log in stored if log.log_id not in discarded]
    for log in stored:
        log.facts.choices = choices.get(log.log_id, log.facts.choices)
    readings: list[Reading] = [pickle.loads(one.pickled) for family in families for one in family.waiting]
    readings += _read([job for family in families for job in family.jobs], batch, result)
    forced = {run_id for family in families if family.is_forced for run_id in family.run_ids}
    changed = {
        run: has_changed(run, sizes[run.run_id])
        for run in settle(stored, readings, batch.now, batch.taken_ids)
    }
    stale = [run for run in changed if changed[run] or run.run_id in forced or memory_has_changed(run)]
    result.add(result_of(changed, stale, batch.rules))
    for reading in readings:
        result.verdicts |= reading.verdicts
    return result


def result_of(changed: Mapping[Run, bool], stale: list[Run], rules: UserRules) -> BatchResult:
    """`changed` has all runs. The `stale` ones are stored anew."""
    result, rows = BatchResult(), {}
    for runs in _in_shards(stale):
        tables, own = normalize(runs, rules)
        result.shards.append(shards.Shard.of(tables))
        rows |= own
    for run, is_changed in changed.items():
        summaries = [log.summary()._replace(run_id=run.run_id) for log in run.logs]
        result.runs[run.run_id] = SettledRun(summaries, rows.get(run.run_id), is_changed)
        for log in run.logs:
            result.links[log.log_id] = log.links
            result.heirs |= dict.fromkeys(log.replaces, log.log_id)
    return result


def _read(jobs: list[HomeJob], batch: Batch, result: BatchResult) -> list[Reading]:
    """The readings that can be settled now. The others are sent back."""
    ready, waiting, readers = [], [], readers_with(batch.console_rules)
    for job, fetched in zip(jobs, prefetched(jobs), strict=True):
        reader = HomeReader(fetched, readers)
        readings = reader.read()
        result.verdicts |= reader.verdicts
        result.tracked |= reader.tracked
        if job.has_stored_logs:
            # A tracker's run has no files beside it, and its store may have thousands.
            bare = HomeJob(job.home, unchanged=job.unchanged)
            waiting += [replace(one, job=bare if one.tracker_id else job) for one in readings]
        else:
            ready += readings
    set_outlines([log for reading in waiting for log in reading.logs])
    for reading in waiting:
        files = frozenset(reading.files.union(one.file.path for one in reading.job.changed))
        files |= {one.file for one in reading.continuations}
        summaries = [log.summary() for log in reading.logs]
        summaries += [summary for one in reading.continuations for summary in one.summaries]
        result.waiting.append(
            Waiting(reading.job.home, reading.tracker_id, files, summaries, pickle.dumps(reading))
        )
    return ready


def _in_shards(runs: list[Run]) -> Iterator[list[Run]]:
    part, points = [], 0
    for run in runs:
        size = sum(len(log.points) for log in run.logs)
        # With some slack, so that a batch of slightly more than a shard leaves no crumb.
        if part and points + size > 1.25 * shards.SHARD_POINTS:
            yield part
            part, points = [], 0
        part.append(run)
        points += size
    if part:
        yield part
