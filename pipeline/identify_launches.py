"""Which run the records of an append-only log belong to.

A file holds one launch or several, one after the other. A launch that starts at or before a run's first
step is another run. One that starts later continues the run, whose points from there on are superseded.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .chains import file_chain, shared_length
from .cross_format import agreement, agrees_when_shifted, best_agreeing, covers, curves_of
from .points import REWOUND, Hashes, Points
from .readers.base import Log
from .readers.registry import rank_of
from .readers.results import FORMAT as RESULTS
from .run import Facts, Link, Run
from .run_params import as_params, set_params, source_name
from .sources import SourceFile

# Fewer records than this in common may be a rerun with the same seed, rather than a file rewritten on resume.
_RECORDS_TO_TRUST = 3


@dataclass
class Stream:
    """One append-only file's records for one path."""

    file: SourceFile
    log: Log
    format: str
    path: str
    # Found by its content, so it is its own run only if no run beside it holds the same points.
    loose: bool

    @property
    def began(self) -> float:
        return _began(self.log.points, self.file)


def place_stream(runs: list[Run], stream: Stream, home: str) -> list[Run]:
    """The runs that the stream feeds. None if it is covered by them, or has no points."""
    points, file = stream.log.points, stream.file
    candidates = [run for run in runs if not run.tracker_id]
    chain = file_chain(points)
    known, read_to = _read_before(candidates, file, chain)
    if (
        known is None
        and stream.loose
        and covers([run for run in candidates if run.path != stream.path], points)
    ):
        return []

    fed = [run for run in candidates if known and (run is known or _holds(run, file))]
    run, strand_owner = known, known
    starts = launch_starts(points, stream.log.one_record_per_step)
    for start, stop in pairwise([*starts, int(points.records.entry.max(initial=0)) + 1]):
        if stop <= read_to or not len(launch := points.between_entries(max(start, read_to), stop)):
            continue
        if known and start < read_to:
            _resume_reading(known, launch, stream, chain, read_to)
            continue
        run = _run_for(candidates, launch, stream)
        if run is None:
            if any(
                agrees_when_shifted(other.points, launch)
                for other in candidates
                if other.facts.format != stream.format
            ):
                continue
            run = Run(home, stream.path, Facts(stream.format))
            runs.append(run)
            candidates.append(run)
        _launch(run, launch, stream)
        strand_owner = run
        fed.append(run)

    if strand_owner is not None:
        if read_to < len(chain):
            for other in candidates:
                kept = [(path, old) for path, old in other.strands if path != file.path or other is not known]
                other.changed |= len(kept) < len(other.strands)
                other.strands = kept
            strand_owner.strands.append((file.path, chain))
            strand_owner.changed = True
        _adopt(strand_owner, stream)
    for run in fed:
        run.links[file.path] = Link(True)
    return fed


def place_tracked(runs: list[Run], stream: Stream, home: str) -> Run:
    """A tracker's runs keep its identity."""
    run = next((run for run in runs if run.tracker_id == stream.log.tracker_id), None)
    if run is None:
        run = Run(home, stream.path, Facts(stream.format), tracker_id=stream.log.tracker_id, changed=True)
        run.written(stream.file)
        runs.append(run)
    run.add(stream.log.points.missing_from(run.points).numbered_after(run.points), stream.file)
    _adopt(run, stream)
    run.links[stream.file.path] = Link(True)
    return run


def place_declarations(runs: list[Run], stream: Stream) -> Run | None:
    """A file with parameters but no points serves the run that was launched nearest in time."""
    nearby = [run for run in runs if run.path == stream.path and not run.tracker_id]
    if not nearby:
        return None
    run = min(
        nearby, key=lambda run: abs(run.facts.launched - (stream.log.started_at or stream.file.modified))
    )
    set_params(run, as_params(stream.log.params, source_name(run, stream.file.path)))
    run.links[stream.file.path] = Link(False)
    return run


def launch_starts(points: Points, one_record_per_step: bool) -> list[int]:
    """The entries at which the file's launches begin, judged on its training series."""
    step, entry = points.step, points.entry
    rewinds = []
    for positions in curves_of(points, points.in_split("train")).values():
        positions = positions[np.argsort(entry[positions], kind="stable")]
        advance = np.diff(step[positions])
        new_record = np.diff(entry[positions]) > 0
        rewinds.append(
            (
                positions[1:][(advance <= 0 if one_record_per_step else advance < 0) & new_record],
                len(positions),
            )
        )
    # The typical series decides, so that one with a counter of its own does not cut the run into pieces.
    rewinds = sorted((pair for pair in rewinds if pair[1] > 1), key=lambda pair: (len(pair[0]), -pair[1]))
    if not rewinds or not len(typical := rewinds[(len(rewinds) - 1) // 2][0]):
        return [0]
    highest = np.full(int(entry.max()) + 1, np.iinfo(np.int64).min)
    np.maximum.at(highest, entry, step)
    starts = [0]
    for position in typical:
        # Records that a launch writes before this series, such as an opening evaluation, belong to it.
        start = int(entry[position])
        while not one_record_per_step and start - 1 > starts[-1] and highest[start - 1] <= step[position]:
            start -= 1
        starts.append(start)
    return starts


def _holds(run: Run, file: SourceFile) -> bool:
    return file.path in run.links and run.links[file.path].held


def _read_before(runs: list[Run], file: SourceFile, chain: Hashes) -> tuple[Run | None, int]:
    """The run that took the last known records of this file or of a copy of it, and how many are known."""
    best: tuple[Run | None, int] = None, 0
    for run in runs:
        for path, old in run.strands:
            shared = shared_length(old, chain)
            whole = shared == min(len(old), len(chain))
            # The last record may have been caught half-written, and some writers cut the file back on resume.
            resumed = path == file.path and (shared >= _RECORDS_TO_TRUST or shared == len(old) - 1)
            if (whole or resumed) and shared > best[1] and (old[:shared].any()):
                best = run, shared
    return best


def _resume_reading(run: Run, records: Points, stream: Stream, chain: Hashes, read_to: int) -> None:
    """Adds the further records of a launch that is known."""
    if not any(len(old) > read_to and shared_length(old, chain) == read_to for _, old in run.strands):
        run.add(records.numbered_after(run.points), stream.file)
        return
    # The file was rewritten from here on. What it repeats is there already.
    same_format = run.points.in_format(stream.format)
    fresh = records.missing_from(run.points.select(same_format))
    if len(training := records.step[records.in_split("train")]):
        dropped = ~np.isin(run.points.hashes(), stream.log.points.hashes())
        run.points = run.points.superseding(
            same_format & dropped & (run.points.step >= training.min()), REWOUND
        )
    run.add(fresh.numbered_after(run.points), stream.file)


def _run_for(runs: list[Run], launch: Points, stream: Stream) -> Run | None:
    """The run that a new launch is part of, or None if it begins another."""
    agreeing = best_agreeing(runs, launch)
    if agreeing and not _restarts(agreeing, launch, stream.format):
        return agreeing
    nearby = sorted((run for run in runs if run.path == stream.path), key=lambda run: run.facts.launched)
    if not nearby:
        return None
    if not launch.in_split("train").any():
        began = _began(launch, stream.file)
        return next((run for run in reversed(nearby) if run.facts.launched <= began), nearby[0])
    latest = nearby[-1]
    if latest.forgotten:
        return (
            latest if launch.step[launch.in_split("train")].min() > (latest.facts.first_step or 0) else None
        )
    if _restarts(latest, launch, None):
        return None
    if latest.facts.format not in (stream.format, RESULTS):
        best = latest.points.select(latest.points.in_format(latest.facts.format))
        if ((found := agreement(best, launch)) and not found.complete) or agrees_when_shifted(best, launch):
            return None
    return latest


def _restarts(run: Run, launch: Points, source_format: str | None) -> bool:
    """Whether the launch starts at or before the run, on the training series that they share."""
    which = run.points.in_split("train")
    if source_format:
        which &= run.points.in_format(source_format)
    theirs, ours = curves_of(run.points, which), curves_of(launch, launch.in_split("train"))
    shared = ours.keys() & theirs.keys()
    if not shared:
        return False
    their_steps, our_steps = run.points.step, launch.step
    return min(our_steps[ours[q]].min() for q in shared) <= min(their_steps[theirs[q]].min() for q in shared)


def _launch(run: Run, launch: Points, stream: Stream) -> None:
    began = _began(launch, stream.file)
    if launch.in_split("train").any():
        run.facts.launched = max(run.facts.launched, began)
        _rewind(run, launch, stream.format, began)
    if run.facts.format == RESULTS or rank_of(stream.format) < rank_of(run.facts.format):
        run.facts.format = stream.format
    run.add(launch.numbered_after(run.points), stream.file)


def _rewind(run: Run, launch: Points, source_format: str, began: float) -> None:
    """Supersedes what earlier launches logged from this launch's start on."""
    points, ours = run.points, curves_of(launch)
    theirs = curves_of(points, points.in_format(source_format) & points.standing)
    shared = [quantity for quantity in ours if quantity in theirs and quantity[0] == "train"]
    if not shared:
        return
    our_steps, their_steps, their_times = launch.step, points.step, points.wall_time
    start = our_steps[ours[max(shared, key=lambda quantity: len(ours[quantity]))]].min()
    rewound = np.zeros(len(points), bool)
    for quantity, positions in theirs.items():
        if quantity in ours:
            rewound[positions] = their_steps[positions] >= min(start, our_steps[ours[quantity]].min())
        else:
            # A later time means a sibling file of this very launch.
            rewound[positions] = (their_steps[positions] >= start) & ~(their_times[positions] >= began - 1)
    run.points = points.superseding(rewound, REWOUND)


def _adopt(run: Run, stream: Stream) -> None:
    is_best = stream.format == run.facts.format
    run.declare(stream.log, overrule=is_best)
    set_params(run, as_params(stream.log.params, source_name(run, stream.file.path)), is_best)


def _began(points: Points, file: SourceFile) -> float:
    times = points.records.wall_time
    times = times[~np.isnan(times)]
    return float(times.min()) if len(times) else file.modified
