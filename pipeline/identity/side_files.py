"""Which log gets the arguments and results of a directory that may have been trained into before."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from ..crawl.crawler import LOOSE, PARAMS, RESULTS
from ..crawl.jobs import Verdict, judging
from ..params import read_params
from ..points import PointFrame
from ..readers.trainer import results
from ..readers.trainer.state import is_checkpoint
from ..sources.files import SourceFile, parent_of
from .closing import closes_another_launch, news_for
from .logs import Facts, Link, Param, RunLog
from .outlines import set_outlines
from .params import as_params, authority, contradiction, set_params, source_name
from .readings import Reading, apart_from_notes
from .runs import Run

_PARAM_FILE_BYTES = 16 * 1024**2
_NO_LOG = Verdict("ignored", "has no training log beside it.")
_OF_NEXT_LAUNCH = Verdict(
    "ignored", "was rewritten after its run's last log entry. It is kept for the launch that logs next."
)


def place_params(reading: Reading, logs: Sequence[RunLog]) -> None:
    """`logs` are those of the reading's directory."""
    logs = [log for log in logs if not log.tracker_id]
    for declaration in reading.declarations:
        # A file with only parameters serves the log begun nearest in time, unless that has others.
        nearby = (log for log in logs if declaration.path in (log.path, log.home))
        log = min(nearby, key=lambda log: abs(log.facts.order - declaration.facts.order), default=None)
        if log and not contradiction(log.params, declaration.params):
            set_params(log.params, declaration.params)
            log.links[declaration.file] = Link(False)
            reading.verdicts[declaration.file] = Verdict("loaded")
    changed = [one.file for one in reading.job.changed if one.role == PARAMS]
    idle = [one.file for one in reading.job.idle if one.role == PARAMS]
    if not changed and not idle:
        return
    links = [(path, link.held) for log in logs for path, link in log.links.items()]
    linked, held = dict(links), {path for path, is_held in links if is_held}
    saved = {file.rpartition("/")[0] for log in reading.logs if log.is_state for file in log.links}
    if any(not log.before or log.points is not log.before.points for log in logs):
        # Files that were kept for the next launch, or came before their checkpoint's state.
        waiting = [
            file for file in idle if file.path not in held and (file.path in linked or file.folder in saved)
        ]
        changed, idle = changed + waiting, [file for file in idle if file not in waiting]
    done: set[tuple[RunLog, str, bool]] = set()
    owners = {folder: _owner(folder, reading, logs) for folder in {file.folder for file in changed + idle}}
    is_idle = {file.path for file in idle}
    for file in sorted(changed + idle, key=lambda file: authority(file.path), reverse=True):
        log, is_saved = owners[file.folder], is_checkpoint(file.folder)
        if file.path in is_idle and (log is None or log.before):
            continue
        if log is None:
            reading.verdicts[file.path] = _NO_LOG
        elif (log, file.name, is_saved) in done:
            reading.verdicts[file.path] = Verdict("covered", "is repeated by a later checkpoint.")
        else:
            with judging(file, reading.verdicts):
                # A checkpoint's state is written last; until then its arguments may be another run's.
                overrule = not is_saved or file.folder in saved
                reading.verdicts[file.path] = _take_params(file, log, logs, overrule, reading)
                done.add((log, file.name, is_saved))


def _take_params(
    file: SourceFile, owner: RunLog, logs: Sequence[RunLog], overrule: bool, reading: Reading
) -> Verdict:
    source = source_name(owner.home, file.path)
    params = _parsed_params(file.name, source, file.read(_PARAM_FILE_BYTES))
    if file.path in reading.job.unchanged and owner.links.get(file.path, Link(False, held=False)).held:
        owner.params = {name: one for name, one in owner.params.items() if one.source != source}
    log: RunLog | None = owner
    is_foreign = _differ(owner.params, params) or (not owner.held_in and contradiction(owner.params, params))
    if owner.before and file.modified > owner.facts.last_written and is_foreign:
        owner.links[file.path] = Link(False, held=False)
        later = (one for one in logs if one.path == owner.path and one.facts.last_written >= file.modified)
        log = max(later, key=lambda one: one.facts.last_written, default=None)
    if log is None:
        return _OF_NEXT_LAUNCH
    if not params:
        return Verdict("ignored", "holds no parameters.")
    set_params(log.params, params, overrule)
    _link(file, [log], logs)
    return Verdict("loaded")


def stand_in_for_log(reading: Reading, logs: list[RunLog]) -> None:
    """Gives results a log to belong to where a job logged no figure, as one that only evaluates does."""
    if any(log.format != results.FORMAT for log in logs) or not (stand_in := _empty_log(reading)):
        return
    if not logs:
        logs.append(stand_in)  # a run, if results lie beside it
    for log in logs:
        if log.before and log.before.home != log.home:
            log.file, log.links = stand_in.file, log.links | stand_in.links


def results_alone(reading: Reading) -> RunLog | None:
    """The log that such a job's results would make, by which to know it after a move."""
    if reading.logs or not (empty := _empty_log(reading)):
        return None
    parts = []
    for file in (one.file for one in (*reading.job.changed, *reading.job.idle) if one.role == RESULTS):
        with judging(file, {}):  # `place_results` gives the verdict
            parts.append(apart_from_notes(results.read_results(file, empty.facts.steps_done or 0))[0])
    points = PointFrame.joined(parts)
    log = replace(
        empty, points=points.with_rows(points.rows.unique(["series", "value"], maintain_order=True))
    )
    set_outlines([log])
    return log


def _empty_log(reading: Reading) -> RunLog | None:
    if reading.empty_state or reading.tracker_id:
        return reading.empty_state
    job = reading.job
    candidates = (*job.changed, *job.idle)
    if not any(one.role == RESULTS for one in candidates):
        return None
    for file in (one.file for one in candidates if one.role != LOOSE):
        if file.size and file.path in reading.files and reading.verdicts[file.path].status == "empty":
            written = file.modified
            facts = Facts(steps_done=0, owner=file.owner, order=written)
            facts.first_written = facts.last_written = written
            log = RunLog(results.FORMAT, job.home, job.home, file.path, facts, PointFrame.empty())
            log.links[file.path] = Link(True)
            return log
    return None


def place_results(reading: Reading, runs: Sequence[Run]) -> list[RunLog]:
    """Adds figures to the `runs` of the reading's directory. Returns the logs that got any."""
    home, changed = reading.job.home, []
    run_of = {log: run for run in runs for log in run.logs if log.home == home and not log.tracker_id}
    candidates = reading.job.changed + (reading.job.idle if any(not log.before for log in run_of) else [])
    # all_results.json gathers the others and may be stale, so they come after it.
    for file in sorted(
        (one.file for one in candidates if one.role == RESULTS),
        key=lambda file: (file.name != "all_results.json", file.path),
    ):
        owner = _owner(file.folder, reading, list(run_of))
        if owner is None:
            reading.verdicts[file.path] = _NO_LOG
            continue
        with judging(file, reading.verdicts):
            run = run_of[owner]
            points, notes = apart_from_notes(results.read_results(file, run.steps_done or 0))
            is_as_stored = all(log.before and log.points is log.before.points for log in run.logs)
            if (
                is_as_stored
                and file.modified > owner.facts.last_written
                and closes_another_launch(points, run)
            ):
                # Scripts save the results before the state, and some never save a state.
                owner = max(
                    (log for log in run_of if log.path == owner.path), key=lambda log: log.facts.last_written
                )
                if run_of[owner] is run:
                    reading.verdicts[file.path] = _OF_NEXT_LAUNCH
                    continue
                run = run_of[owner]
                points, notes = apart_from_notes(results.read_results(file, run.steps_done or 0))
            reading.verdicts[file.path] = (
                Verdict("loaded") if len(points) else Verdict("empty", "holds no figures.")
            )
            points, closed = news_for(points, run, runs, file.path in reading.job.unchanged)
            own = next((log for log in run.logs if log.format == results.FORMAT and log.home == home), None)
            notes = [note for note in notes if not own or note[2:] not in {one[2:] for one in own.notes}]
            if len(points) or notes:
                if own is None:
                    facts = Facts(owner=file.owner, first_written=file.modified, order=file.modified)
                    own = RunLog(results.FORMAT, home, owner.path, file.path, facts, PointFrame.empty())
                    own.launch = own.through = max(log.through for log in run.logs)
                    run.logs.insert(sum(log.is_state for log in run.logs), own)
                    run_of[own] = run
                entry = max(own.points.rows["entry"].to_list(), default=-1) + 1
                numbered = PointFrame(points.series, points.rows.with_columns(points.rows["entry"] + entry))
                own.points = PointFrame.joined([own.points, numbered])
                own.notes += [note._replace(entry=entry) for note in notes]
                own.facts.last_written = file.modified
                changed.append(own)
            holders = [
                min((log for log in one.logs if log in run_of), key=lambda log: log.format != results.FORMAT)
                for one in closed
            ]
            _link(file, holders, list(run_of), is_log=all(log.format == results.FORMAT for log in run.logs))
    return list(dict.fromkeys(changed))


def _owner(folder: str, reading: Reading, logs: Sequence[RunLog]) -> RunLog | None:
    """The log of the state in a folder, else for a root file the newest."""
    logs = [log for log in logs if log.format != results.FORMAT] or logs
    paths = {log.path for log in logs}
    logs = [log for log in logs if log.path == reading.job.home or len(paths) == 1]
    for log in logs:
        if log.is_state and any(path.rpartition("/")[0] == folder for path in log.held_in):
            return log
    if is_checkpoint(folder):
        for log in (log for log in logs if reading.job.unchanged):
            if any(
                path in reading.job.unchanged and link.held
                for path, link in log.links.items()
                if parent_of(path) == folder
            ):
                return log
        states = [log for log in logs if log.is_state] or logs
        return states[0] if len(states) == 1 and not states[0].before else None
    # A Trainer's own files belong with a state rather than with a launch that died early.
    return max(
        logs,
        key=lambda log: (
            bool(log.held_in),
            log.is_state,
            log.outline.trains,
            log.facts.last_written,
            log.facts.order,
        ),
        default=None,
    )


def _link(file: SourceFile, holders: Sequence[RunLog], logs: Sequence[RunLog], is_log: bool = False) -> None:
    """A file that now belongs to these logs no longer belongs to any other."""
    for log in logs:
        if log in holders or file.path in log.links:
            log.links[file.path] = Link(is_log, held=log in holders)


def _differ(known: Mapping[str, Param], params: Mapping[str, Param]) -> bool:
    return any(
        (old := known.get(name)) and old.source == new.source and old != new for name, new in params.items()
    )


@lru_cache(maxsize=64)
def _parsed_params(name: str, source: str, data: bytes) -> dict[str, Param]:
    """The runs of a sweep often have the very same config.json."""
    return as_params(read_params(name, data), source)
