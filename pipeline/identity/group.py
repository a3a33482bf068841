"""Grouping logs into jobs. A wrong merge is worse than a missed one, so each rule wants evidence."""

from collections import defaultdict
from collections.abc import Sequence

from ..sources.files import parent_of
from . import captures
from .agreement import Agreement, Pair, agreements
from .candidates import Partition, candidate_pairs, lie_near
from .curves import Curve, spans_by_curve, starts_later, training_spans, widen
from .logs import ENOUGH_VALUES, RunLog, Span
from .outlines import set_spans
from .params import contradiction
from .rounding import is_capture
from .states import saved_between
from .ties import Ties, ended, names_output_of, nearest_first, overlap, place_of

_CONTINUES = "continues it"
_CHOICES = {"merge": "merged by the user", "split": "kept together by the user", "kept": "stored together"}


def group(logs: Sequence[RunLog]) -> tuple[list[list[RunLog]], dict[Pair, Agreement]]:
    """The logs of each job, and how far those that were compared agree."""
    logs = sorted(logs, key=lambda log: (log.facts.order, log.rank, log.path, log.file))
    grouping = _Grouping(logs)
    grouping.join_repeats()
    grouping.join_copies()
    grouping.join_shifted_copies()
    grouping.join_captures()
    grouping.join_continuations()
    grouping.join_false_starts()
    grouping.join_other_writers()
    grouping.compare_within_jobs()
    for log in logs:
        if log.near_match and log.near_match[0] in grouping.jobs[log]:
            log.near_match = None
    return grouping.jobs.sets(), grouping.agreed


class _Grouping:
    def __init__(self, logs: list[RunLog]) -> None:
        self.jobs = Partition(logs)
        chosen: dict[str, RunLog] = {}
        ids = {log.log_id for log in logs}
        for log in logs:
            log.joined_because, log.shifted, log.repeats = None, False, False
            log.near_match = None if log.near[0] in ids else log.near_match
            if label := _label(log):
                self._unite(chosen.setdefault(label, log), log, _CHOICES.get(label.partition(":")[0]))
        positions = candidate_pairs([log.summary() for log in logs], range(len(logs)))
        pairs = [(logs[one], logs[other]) for one, other in sorted(positions)]
        self._captured = captures.capture_pairs(logs, pairs)
        pairs = [pair for pair in pairs if not any(map(is_capture, pair))]
        self._ties = Ties(logs, [*pairs, *self._captured])
        self._pairs = list(dict.fromkeys([*pairs, *self._ties.relaunches()]))
        shared = [*self._pairs, *self._captured, *self._ties.places.values(), *self.jobs.sets()]
        in_company = {log for some in shared if len(some) > 1 for log in some}
        self._logs = [log for log in logs if log in in_company]
        set_spans(self._logs)
        self.agreed = agreements(self._pairs)

    def join_repeats(self) -> None:
        """Some writers keep each launch in two files of one format."""
        for pair, found in self.agreed.items():
            lesser, full = sorted(pair, key=lambda log: (len(log.points), not log.facts.loose, log.file))
            if (
                (lesser.format, lesser.home) == (full.format, full.home)
                and lesser.path != full.path
                and not is_capture(lesser)
                and not (lesser.tracker_id or lesser.is_state or lesser.repeats or full.repeats)
                and found.evidence
                and found.parted_at is None
                and (found.timings or (found.timings is None and lesser.facts.loose and not full.facts.loose))
                and lesser.outline.last_step <= full.outline.last_step
                and set(lesser.points.series) <= set(full.points.series)
                and not self._obstacle(lesser, full)
            ):
                self._unite(full, lesser, "repeats another file", joiner=lesser)
                lesser.shifted = lesser.repeats = True

    def join_copies(self) -> None:
        """The best evidence goes first, since a job has only one log from the start in each format."""
        for (one, other), found in self._by_strength(self.agreed):
            if found.evidence and one.format != other.format and self.jobs[one] is not self.jobs[other]:
                doubt = self._doubt(one, other, found) or self._obstacle(one, other, as_copies=True)
                if not doubt:
                    self._unite(one, other, "same values and timings" if found.timings else "same values")
                elif found.evidence >= ENOUGH_VALUES:
                    one.near_match = one.near_match or (other, doubt)
                    other.near_match = other.near_match or (one, doubt)

    def join_shifted_copies(self) -> None:
        """One writer may count epochs from 0 and another from 1. A directory's own steps stand."""
        apart = [
            (one, other)
            for one, other in self._pairs
            if one.format != other.format
            and (one.home == other.home or bool(one.tracker_id) != bool(other.tracker_id))
            and self.jobs[one] is not self.jobs[other]
            and not ((found := self.agreed.get((one, other))) and found.evidence)
        ]
        for (one, other), found in self._by_strength(agreements(apart, by_position=True)):
            if (
                found.evidence > 1
                and found.parted_at is None
                and self.jobs[one] is not self.jobs[other]
                and (one.home == other.home or not self._doubt(one, other, found, shift=1))
                and not self._obstacle(one, other, as_copies=True)
            ):
                lesser = max((one, other), key=lambda log: (bool(log.tracker_id), log.rank))
                for log in self.jobs[lesser]:
                    log.shifted = True
                self._unite(one, other, "same values on other steps", joiner=lesser)

    def join_captures(self) -> None:
        """Each joins one log at most, so that none becomes a bridge between two jobs that began alike."""
        placed: set[RunLog] = set()
        for with_captures in (False, True):
            pairs = [pair for pair in self._captured if is_capture(pair[1]) == with_captures]
            for compare in captures.COMPARISONS:
                matches = compare([pair for pair in pairs if pair[0] not in placed])
                # A rerun with the same seed has the same curves, and only its timings tell it apart.
                pairs = [
                    pair for pair in pairs if pair not in matches or matches[pair].found.timings is not False
                ]
                for (capture, other), match in self._best_matches(matches).items():
                    placed.add(capture)
                    self._unite(other, capture, match.reason, joiner=capture)
                    self.agreed[capture, other] = match.found
                    capture.shifted = capture.repeats = match.adds_nothing or other.shifted
                    if match.renumbered and not other.shifted:
                        captures.take_steps(capture, match.renumbered, other.facts.step_unit)
                # These tell which of its job's launches it is of.
                self.agreed |= {
                    (capture, other): match.found
                    for (capture, other), match in matches.items()
                    if capture.shifted and self.jobs[capture] is self.jobs[other]
                }
        together = [pair for pair in self._captured if self.jobs[pair[0]] is self.jobs[pair[1]]]
        for (capture, other), (found, *_) in captures.on_its_steps(together).items():
            self.agreed[capture, other] = found
            is_twin = is_capture(other) and found.parted_at is None and found.timings is not False
            if is_twin and capture.outline.last_step <= other.outline.last_step:
                capture.shifted = capture.repeats = True

    def _best_matches(self, matches: dict[Pair, captures.Match]) -> dict[Pair, captures.Match]:
        fitting: dict[RunLog, list[RunLog]] = defaultdict(list)
        for (capture, other), found in self._by_strength({pair: one.found for pair, one in matches.items()}):
            is_its_own = not found.evidence and captures.was_captured_by(capture, other)
            doubt = None if is_its_own else self._doubt(capture, other, found)
            if not (doubt := doubt or self._obstacle(capture, other)):
                fitting[capture].append(other)
            elif found.evidence >= ENOUGH_VALUES:
                capture.near_match = capture.near_match or (other, doubt)
        best = {}
        for capture, (other, *rest) in fitting.items():
            match = matches[capture, other]
            is_sure = match.found.timings or self._ties.are_tied(capture, other) or is_capture(other)
            rivals = [
                one
                for one in rest
                if self.jobs[one] is not self.jobs[other] and matches[capture, one].found == match.found
            ]
            if rivals and not is_sure and capture.facts.status != "finished":
                capture.near_match = other, "several jobs begin with these values"
            else:
                best[capture, other] = match
        return best

    def join_continuations(self) -> None:
        """Each launch that starts late looks for the one before it. A tracker's id may have been reused."""
        spans = {id(job): _training_spans(job) for job in self.jobs.sets() if job[0].spans or job[1:]}
        whole = {place: _training_spans(logs) for place, logs in self._ties.places.items() if logs[1:]}
        # A lone entry at step 5 that a later launch begins with would tie that launch to another job.
        false_starts = {
            earlier
            for (earlier, later), found in self.agreed.items()
            if earlier.outline.first_step == earlier.outline.last_step
            and self._begins_again(earlier, later, found)
        }
        for log in sorted(self._logs, key=lambda log: (log.outline.first_step, bool(log.tracker_id))):
            if not log.outline.trains or log.is_state or log.repeats or log in false_starts:
                continue
            job, own = self.jobs[log], training_spans(log)
            if any(one.format == log.format and starts_later(training_spans(one), own) for one in job):
                continue
            beside = self._ties.in_place(log) if _starts_late(whole.get(place_of(log), {}), log) else []
            # One log speaks for each job, which may have thousands.
            nearest: dict[int, RunLog] = {}
            for other in nearest_first(log, [*self._ties.tied[log], *beside]):
                if (
                    (theirs := self.jobs[other]) is not job
                    and id(theirs) not in nearest
                    and captures.is_counted(log) == captures.is_counted(other)
                    and not (other.repeats and captures.is_counted(other))
                    and _continues(log, own, other, spans[id(theirs)])
                ):
                    nearest[id(theirs)] = other
            fitting = [one for one in nearest.values() if not self._ties.resumes_another(job, self.jobs[one])]
            # Several writers of one launch may share a place, each with curves of its own.
            fitting.sort(
                key=lambda one: (own.keys().isdisjoint(spans[id(self.jobs[one])]), self._differ(log, one))
            )
            for other in fitting:
                if not self._obstacle(log, other) and not self._part_before(log, other):
                    united = spans[id(self.jobs[other])]
                    widen(united, spans[id(job)])
                    self._unite(other, log, _CONTINUES, joiner=log)
                    spans[id(self.jobs[log])] = united
                    break

    def join_false_starts(self) -> None:
        for (earlier, later), found in sorted(self.agreed.items(), key=lambda item: item[0][0].facts.order):
            first, second = self.jobs[earlier], self.jobs[later]
            is_stored_twice = earlier.is_timed and earlier.outline.began == later.outline.began
            if (
                first is not second
                and self._begins_again(earlier, later, found)
                and not (is_stored_twice and earlier.home != later.home)
                and _reach(first) <= _reach(second)
                and not any(_is_resumed(log, later) for log in first)
                and not contradiction(earlier.params, later.params)
                and not self._obstacle(earlier, later)
            ):
                self._unite(earlier, later, "false start", joiner=earlier)

    def join_other_writers(self) -> None:
        """Evaluations, and writers with curves of their own, go to the job that began last before them."""
        for log in sorted(self._logs, key=lambda log: not log.outline.trains):
            job = self.jobs[log]
            if log.joined_because == _CONTINUES:
                continue  # its job's first launch decides
            if any(one.is_state for one in job) or (not log.outline.trains and _reach(job) >= 0):
                continue
            tied = (one for one in self._ties.tied[log] if _share_an_output(log, one))
            beside = list(dict.fromkeys([*tied, *self._ties.in_place(log), *self._ties.in_folder(log)]))
            trained = [one for one in beside if one.outline.trains and self.jobs[one] is not job]
            others = trained or [one for one in beside if one.facts.order < log.facts.order]
            for other in nearest_first(log, others)[:2]:
                if self.jobs[other] is not job and self._writes_beside(log, other):
                    reason = "other curves beside it" if log.outline.trains else "evaluates it"
                    self._unite(other, log, reason, joiner=log)
                    break
                if log.outline.trains or other.facts.order > ended(log):
                    break

    def compare_within_jobs(self) -> None:
        """Logs that came together by way of others must be compared too, to tell their launches."""
        pairs: list[Pair] = []
        for job in (job for job in self.jobs.sets() if len(job) > 2):
            logs = sorted(job, key=lambda log: (log.outline.first_step, log.facts.order))
            pairs += [(one, other) for at, one in enumerate(logs) for other in logs[at + 1 : at + 9]]
            pairs += [(state, log) for state in logs if state.is_state for log in logs]
        known = {frozenset(pair) for pair in (*self._pairs, *self.agreed)}
        new = {frozenset(pair): pair for pair in pairs if pair[0].format != pair[1].format}
        self.agreed |= agreements([pair for both, pair in new.items() if both not in known])

    def _begins_again(self, earlier: RunLog, later: RunLog, found: Agreement) -> bool:
        return (
            earlier.format == later.format
            and earlier.outline.first_step == later.outline.first_step
            and later.outline.from_start
            and bool(found.evidence)
            and found.parted_at is None
            and (place_of(earlier) == place_of(later) or later in self._ties.tied[earlier])
        )

    def _writes_beside(self, log: RunLog, other: RunLog) -> bool:
        own, job = self.jobs[log], self.jobs[other]
        if job[0].is_forgotten and not any(one.held_in for one in job):
            return False
        if self._obstacle(log, other) or contradiction(log.params, other.params):
            return False
        if log.outline.trains:
            is_rerun = log.format == other.format and parent_of(log.file) == parent_of(other.file)
            at_once = log.is_timed and other.is_timed and overlap(log, other, 0)
            is_own = _training_spans(own).keys().isdisjoint(_training_spans(job))
            return is_own and not log.tracker_id and not other.tracker_id and (at_once or not is_rerun)
        # A whole curve of evaluations that starts again is another job's.
        curves = spans_by_curve(log)
        return not any(
            span.interval and curve in curves and curves[curve].first == span.first
            for one in job
            if one.format == log.format and not one.outline.trains
            for curve, span in spans_by_curve(one).items()
        )

    def _differ(self, one: RunLog, other: RunLog) -> bool:
        """Whether their jobs' settings do. A job may be resumed with others, so this only breaks ties."""
        ours, theirs = (self.jobs[log][:8] for log in (one, other))
        are_recorded = all(any(log.output_dir for log in logs) for logs in (ours, theirs))
        # A job that was moved has recorded another output_dir, and lies in this one.
        if are_recorded and not any(names_output_of(own, their) for own in ours for their in theirs):
            return True
        return any(contradiction(own.params, their.params) for own in ours for their in theirs)

    def _part_before(self, log: RunLog, other: RunLog) -> bool:
        """Whether the log's job has a beginning of its own, with other values than the other's job has."""
        first = log.outline.first_step
        own = [one for one in self.jobs[log] if one.outline.trains and one.outline.first_step < first]
        pairs = [
            (one, their) for one in own[:2] for their in self.jobs[other][:8] if their.outline.from_start
        ]
        found = agreements(pairs)
        self.agreed |= {pair: one for pair, one in found.items() if pair[::-1] not in self.agreed}
        resumed = min(
            (one.outline.first_step for one in self.jobs[log] if not one.outline.from_start), default=first
        )
        return any(
            one.training_parted_at is not None and one.training_parted_at < min(first, resumed)
            for one in found.values()
        )

    def _doubt(self, one: RunLog, other: RunLog, found: Agreement, shift: int = 0) -> str | None:
        """Why two logs that agree are not taken for copies. Their steps may be `shift` apart."""
        if found.timings:
            return None
        if name := contradiction(one.params, other.params):
            return f"{name} differs"
        is_tied = self._ties.are_tied(one, other)
        may_part = is_tied or (is_capture(one) and one.facts.status != "finished")
        if found.parted_at is not None and not (may_part and self._was_abandoned(one, other, found)):
            return f"values differ from step {found.parted_at}"
        if is_tied:
            return None
        if found.evidence < ENOUGH_VALUES:
            return "too few values"
        shorter, longer = sorted((one, other), key=lambda log: log.outline.last_step)
        interval = max([1, *(span.interval for span in training_spans(shorter).values())])
        reach = max(shorter.outline.last_step + interval - 1, shorter.facts.steps_done or 0)
        has_other_steps = captures.is_counted(one) != captures.is_counted(other)
        if (
            shorter.facts.status == "finished"
            and not has_other_steps
            and longer.outline.last_step > reach + shift
        ):
            return "one finished where the other went on"
        if found.timings is False or (one.is_timed and other.is_timed and not overlap(one, other)):
            return "logged at other times"
        outputs = {log.output_dir for log in (one, other) if log.output_dir}
        is_near = one.tracker_id or other.tracker_id or is_capture(one) or lie_near(one.home, other.home)
        if len(outputs) > 1 or not (is_near or (one.is_timed and other.is_timed)):
            return "another output directory"
        return None

    def _was_abandoned(self, one: RunLog, other: RunLog, found: Agreement) -> bool:
        """Whether a checkpoint was saved, or a launch began, just where they part."""
        agreed_to, parted_at = found.agreed_to or 0, found.parted_at or 0
        logs = [*self.jobs[one], *self.jobs[other]]
        if saved_between([log for log in logs if log.is_state], agreed_to, parted_at) is not None:
            return True
        logs += [*self._ties.in_place(one), *self._ties.in_place(other)]
        return any(agreed_to < log.outline.first_step <= parted_at for log in logs if log.outline.trains)

    def _obstacle(self, one: RunLog, other: RunLog, as_copies: bool = False) -> str | None:
        """Why their jobs cannot be one."""
        ours, theirs = self.jobs[one], self.jobs[other]
        stored = {log.run_id: log.is_forgotten for log in ours + theirs if log.standing != "new"}
        if len(stored) > 1 and any(stored.values()):
            return "one of them was forgotten"
        parts = {label.rpartition(":")[0]: label for log in ours for label in log.facts.choices}
        labels = (label for log in theirs for label in log.facts.choices)
        if any(parts.get(label.rpartition(":")[0], label) != label for label in labels):
            return "split by the user"
        if any(log.is_state for log in ours) and any(log.is_state for log in theirs):
            return "each has a Trainer state"
        for own in (log for log in ours if as_copies and log.outline.trains and not log.repeats):
            for rival in (log for log in theirs if log.format == own.format and not log.repeats):
                both_start = own.outline.from_start and rival.outline.from_start
                if (both_start or (own.is_timed and own.outline.began == rival.outline.began)) and (
                    training_spans(own).keys() & training_spans(rival).keys()
                ):
                    return f"each has a log of its own in {own.format}"
        return None

    def _by_strength(self, agreed: dict[Pair, Agreement]) -> list[tuple[Pair, Agreement]]:
        def weakness(item: tuple[Pair, Agreement]) -> tuple:
            (one, other), found = item
            return (
                not (found.timings and one.home == other.home),
                not found.timings,
                one.home != other.home,
                other not in self._ties.tied[one],
                found.timings is False,
                -found.evidence,
                found.parted_at is not None,
                abs(one.facts.order - other.facts.order),
                *sorted((one.path, other.path)),
            )

        return sorted(agreed.items(), key=weakness)

    def _unite(self, one: RunLog, other: RunLog, reason: str | None, joiner: RunLog | None = None) -> None:
        if self.jobs[one] is not self.jobs[other]:
            self.jobs.unite(one, other)
            for log in [joiner] if joiner else (one, other):
                log.joined_because = reason if joiner else log.joined_because or reason


def _label(log: RunLog) -> str | None:
    """Logs with one label are one job whatever their points say."""
    if log.facts.choices:
        return log.facts.choices[-1]
    # Too little is left of these to judge them again.
    return f"kept:{log.run_id}" if log.version == 0 or log.facts.sampled else None


def _share_an_output(one: RunLog, other: RunLog) -> bool:
    """For tied logs with no values in common, a neighbouring folder is not enough."""
    if one.tracker_id or other.tracker_id:
        return True
    return one.home == other.home and other.is_state and not one.facts.loose


def _is_resumed(log: RunLog, beginning: RunLog) -> bool:
    """A lone entry at step 5 may be a beginning, as another log shows."""
    outline = log.outline
    return outline.trains and not outline.from_start and outline.first_step > beginning.outline.first_step


def _reach(job: list[RunLog]) -> int:
    return max((log.outline.last_step for log in job if log.outline.trains), default=-1)


def _training_spans(job: list[RunLog]) -> dict[Curve, Span]:
    spans: dict[Curve, Span] = {}
    for log in job:
        widen(spans, {} if log.shifted else training_spans(log))
    return spans


def _starts_late(place: dict[Curve, Span], log: RunLog) -> bool:
    """Spares thousands of launches from the start in one folder a look at one another."""
    first = min((span.first for span in place.values()), default=log.outline.first_step)
    return log.outline.first_step > first or bool(starts_later(place, training_spans(log)))


def _continues(log: RunLog, own: dict[Curve, Span], other: RunLog, before: dict[Curve, Span]) -> bool:
    """Whether a log with these spans starts inside the other's job, or just after it."""
    if not before or not own or (other.file == log.file and other.facts.order > log.facts.order):
        return False
    first, reached = min(span.first for span in own.values()), max(span.last for span in before.values())
    later = starts_later(before, own)
    if later is None:  # its script has other names for its curves now
        opening = max(*(span.interval for span in own.values()), min(span.first for span in before.values()))
        later = place_of(log) == place_of(other) and not other.is_forgotten and first > opening
    elif not later and place_of(log) == place_of(other):  # the final model is scored once more
        later = min(span.first for span in before.values()) < reached <= first == log.outline.last_step
    is_same_run = log.facts.counted_from is not None or (log.tracker_id or "") == other.tracker_id
    # A writer that is killed loses what it had not flushed.
    slack = max(reached, 10 * max(span.interval for span in before.values()), 10)
    return later and (is_same_run or first <= reached + slack)
