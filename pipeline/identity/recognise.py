"""Recognising a log that was just read as the stored log that it extends."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache

import polars as pl

from ..points import PointFrame
from .fingerprints import lacking, missing, same_points, sightings
from .logs import DECLARED, ENOUGH_VALUES, RunLog
from .outlines import set_outlines
from .params import set_params
from .states import compare_states, keep_times, note_fork

entry = pl.col("entry")


def recognise(known: list[RunLog], fresh: Sequence[RunLog], were_held: dict[RunLog, set[str]]) -> None:
    """Brings one output directory's `known` logs up to date, and adds those that are new.

    `were_held` gives the files that held each before they were read again.
    """
    files: dict[str, list[RunLog]] = defaultdict(list)
    for log in fresh:
        if log.is_state:
            _place_state(known, log)
        else:
            files[log.file].append(log)
    pool = _Pool(known, were_held)
    for file, stretches in files.items():
        pool.place(file, stretches)


def opens_alike(one: RunLog, other: RunLog) -> bool:
    """Either may have been read while its first entry was half-written."""
    ours, theirs = _opening(one.points), _opening(other.points)
    return one.tracker_id == other.tracker_id and bool(ours and theirs) and (ours <= theirs or theirs <= ours)


def take_place(heir: RunLog, old: RunLog) -> None:
    """`heir` holds all that `old` did. Of several such, the one seen first gives it its id."""
    heir.links = old.links | heir.links
    heir.params = old.params | heir.params
    heir.notes = _all_notes(old, heir)
    if heir.log_id and (heir.facts.founded or 2**63) <= (old.facts.founded or 2**63):
        heir.replaces += (old.log_id, *old.replaces)
        return
    heir.replaces += (*old.replaces, *filter(None, [heir.log_id]))
    for name in ("log_id", "birthplace", "run_id", "standing", "before", "parent"):
        setattr(heir, name, getattr(old, name))
    for name in ("founded", "choices", "fork_step", "first_written"):
        setattr(heir.facts, name, getattr(old.facts, name))
    if same_points(old.points, heir.points):
        heir.facts.last_written = old.facts.last_written


def _place_state(known: list[RunLog], fresh: RunLog) -> None:
    compared = {log: compare_states(log, fresh) for log in known if log.is_state}
    related = [log for log, found in compared.items() if found.related]
    # A history from before a fork fits both branches, and stays with the one that has it.
    log = next((log for log in related if fresh.file in log.links), related[0] if related else None)
    if log is None:
        note_fork(fresh, compared)
        known.append(fresh)
        return
    keep_times(log, fresh)
    done, known_done = fresh.facts.steps_done or 0, log.facts.steps_done or 0
    if done == known_done and log.facts.status == "finished":
        fresh.facts.status = "finished"
    if (fresh.outline.trains, fresh.outline.last_step) < (log.outline.trains, log.outline.last_step):
        first, last = lacking(fresh.points, log.points, "step"), log.points
    else:
        first, last = lacking(log.points, fresh.points, "step"), fresh.points
    log.facts.in_file = len(last) if len(first) else log.facts.in_file if last is log.points else None
    # Of two values at one step the later stands, so the longer history comes last.
    _update(log, fresh, PointFrame.joined([first, last]), declares=done >= known_done)


class _Pool:
    """The append-only logs of one output directory, indexed by what a second reading must have in common."""

    def __init__(self, known: list[RunLog], were_held: dict[RunLog, set[str]]) -> None:
        self._known = known
        self._index: dict[tuple, list[RunLog]] = defaultdict(list)
        self._held: dict[tuple[str, str | None], list[RunLog]] = defaultdict(list)
        self._taken: set[RunLog] = set()
        for log in sorted(known, key=lambda log: log.facts.order):
            if not log.is_state:
                self._index[_place_of(log)].append(log)
                for file in were_held.get(log, ()):
                    self._held[file, log.tracker_id].append(log)

    def place(self, file: str, stretches: list[RunLog]) -> None:
        by_tracker: dict[str | None, list[RunLog]] = defaultdict(list)
        for stretch in stretches:
            by_tracker[stretch.tracker_id].append(stretch)
        self._taken = set()
        for tracker_id, own in by_tracker.items():
            held = self._held[file, tracker_id]
            if held and _only_grew(held, own):
                self._replace(held, own)
            else:
                for stretch in own:
                    self._match(stretch)

    def _replace(self, held: list[RunLog], stretches: list[RunLog]) -> None:
        """Where launches begin may only now be clear, so the file's stretches replace its logs."""
        free, unmatched = dict.fromkeys(stretches), []
        for log in held:
            alike = (one for one in free if one.path == log.path or log.path == log.file)
            if stretch := next((one for one in alike if opens_alike(log, one)), None):
                del free[stretch]
                self._extend(log, stretch, stretch.points)
            else:
                unmatched.append(log)
        for log in unmatched:
            if stretch := next(iter(free), None):
                del free[stretch]
                self._extend(log, stretch, stretch.points)
            else:
                self._known.remove(log)
                take_place(next(one for one in held if one in self._taken), log)
        for stretch in free:
            self._match(stretch)

    def _match(self, stretch: RunLog) -> None:
        alike = [
            log
            for log in self._index[_place_of(stretch)]
            if log not in self._taken and opens_alike(log, stretch) and not _is_sibling(log, stretch)
        ]
        if not alike:
            return self._add(stretch)
        seen = sightings(stretch.points)
        news = {log: missing(seen, sightings(log.points)) for log in alike}
        log = min(alike, key=lambda log: (news[log].sum(), stretch.file not in log.links))
        lost = log.points.filter(missing(sightings(log.points), seen))
        if not len(lost):
            return self._extend(log, stretch, stretch.points)
        if not news[log].any():
            self._extend(log, stretch, log.points, declares=False)
            log.facts.in_file = len(seen)
            return None
        if stretch.file not in log.links:
            return self._add(stretch)
        last = log.outline.last_entry
        if lost.rows["entry"].min() == last and last - log.outline.first_entry >= ENOUGH_VALUES:
            return self._extend(log, stretch, PointFrame.joined([lost, stretch.points]))
        # The writer cut the file back and went on, or a rerun with the same seed overwrote it.
        rest = news[log] if log.is_timed else entry >= stretch.points.rows["entry"].filter(news[log]).min()
        later = replace(stretch, points=stretch.points.filter(rest), facts=replace(stretch.facts))
        kept = len(stretch.points) - len(later.points)
        if not log.is_timed and (kept != log.facts.in_file or 2 * kept < len(log.points)):
            return self._add(stretch)
        self._taken.add(log)
        log.links |= stretch.links
        log.facts.in_file, log.digest = kept, stretch.digest
        set_outlines([later])
        later.links, later.params = dict(stretch.links), dict(stretch.params)
        later.notes = [note for note in stretch.notes if note.entry >= later.outline.first_entry]
        later.facts.order = max(later.outline.began or stretch.facts.order, log.facts.order + 0.001)
        later.facts.started_at = None
        return self._match(later)

    def _add(self, stretch: RunLog) -> None:
        self._known.append(stretch)
        self._index[_place_of(stretch)].append(stretch)
        self._taken.add(stretch)

    def _extend(self, log: RunLog, stretch: RunLog, points: PointFrame, declares: bool = True) -> None:
        self._taken.add(log)
        log.facts.in_file = None if points is stretch.points else len(stretch.points)
        log.facts.bookmark = stretch.facts.bookmark
        if points is stretch.points:
            log.notes = [] if log.held_in <= {stretch.file} else log.notes
            log.facts.counted_from = stretch.facts.counted_from
        if log.is_timed:
            log.facts.order = stretch.facts.order
        _update(log, stretch, points, declares)


def _is_sibling(log: RunLog, stretch: RunLog) -> bool:
    """Whether another file holds it under other splits, as `train/` does beside `val/`."""
    return bool(log.held_in - {stretch.file}) and set(log.points.series).isdisjoint(stretch.points.series)


def _place_of(log: RunLog) -> tuple:
    return (log.format, log.tracker_id, log.outline.began if log.is_timed else log.path)


def _only_grew(held: Collection[RunLog], stretches: Collection[RunLog]) -> bool:
    before = [
        log.points.filter(entry < log.outline.last_entry) if log.facts.open_ended else log.points
        for log in held
    ]
    old, new = PointFrame.joined(before), PointFrame.joined([stretch.points for stretch in stretches])
    lost = lacking(old, new, "wall_time")
    if not len(lost):
        return True
    # A tracker keeps only the latest closing figures, and may learn late which key is its step.
    is_tracked = all(log.tracker_id for log in held)
    is_outdated = lost.where(lambda one: one.split == "summary" and one in new.series)
    is_axis = lost.where(lambda one: one not in new.series) & pl.col("value").is_in(
        new.rows["step"].cast(pl.Float64).implode()
    )
    is_renumbered = not set(old.rows["step"]) <= set(new.rows["step"]) and len(lost) < len(old)
    return is_tracked and not len(lost.filter(~(is_outdated | (is_axis & is_renumbered))))


def _update(log: RunLog, fresh: RunLog, points: PointFrame, declares: bool) -> None:
    if not same_points(log.points, points):
        log.facts.last_written = max(log.facts.last_written, fresh.facts.last_written)
        log.facts.first_written = min(log.facts.first_written, fresh.facts.first_written)
        log.points, log.outline, log.facts.sampled = points, fresh.outline, False
        if points is not fresh.points:
            set_outlines([log])
    elif points is fresh.points and fresh.outline.has_elapsed and not log.outline.has_elapsed:
        log.points, log.outline = points, fresh.outline  # a capture's clock is not always stored
    if not log.held_in - fresh.links.keys():
        log.path, log.facts.loose = fresh.path, fresh.facts.loose
    elif log.is_state and not fresh.facts.loose:
        log.path = fresh.path
    if declares or not log.held_in:
        log.file = fresh.file
    for name in DECLARED if declares else ():
        setattr(log.facts, name, getattr(fresh.facts, name))
    if log.version < fresh.version:
        sources = {one.source for one in fresh.params.values()}
        log.params = {name: one for name, one in log.params.items() if one.source not in sources}
    set_params(log.params, fresh.params, overrule=declares)
    log.notes = _all_notes(log, fresh)
    log.links |= fresh.links
    log.version, log.digest = fresh.version, fresh.digest


def _all_notes(old: RunLog, new: RunLog) -> list:
    repeated = {(note.step, note.raw_key, note.json) for note in new.notes}
    return [note for note in old.notes if (note.step, note.raw_key, note.json) not in repeated] + new.notes


@lru_cache(maxsize=4096)
def _opening(points: PointFrame) -> frozenset[int]:
    return frozenset(sightings(points.filter(entry == entry.min())))
