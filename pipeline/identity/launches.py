"""The launches of a job, and where each later one rewinds the earlier."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from ..readers.trainer.results import FORMAT as RESULTS
from .agreement import Agreement, Pair
from .curves import Curve, curves_of, is_objective, shows_training, starts_later, training_spans, widen
from .logs import RunLog, Span
from .rounding import is_capture

NEVER, FROM_THE_START = 2**63 - 1, -(2**63)
_RECENT_LAUNCHES = 8
CLOCK_SLACK = 60.0

Partners = Mapping[RunLog, Mapping[RunLog, Agreement]]


def partners_of(agreed: Mapping[Pair, Agreement]) -> Partners:
    partners: dict[RunLog, dict[RunLog, Agreement]] = defaultdict(dict)
    for (one, other), found in agreed.items():
        partners[one][other] = partners[other][one] = found
    return partners


def number_launches(logs: Sequence[RunLog], partners: Partners) -> None:
    """Sets each log's `launch` and `through`. Clocks only order launches that their steps do not."""
    shifted = {log.format for log in logs if log.shifted and not log.repeats}
    for log in logs:
        log.launch, log.through, log.shifted = 1, 1, log.repeats or log.format in shifted
    training = [log for log in logs if log.outline.trains and not log.shifted]
    if len(training) < 2:
        return
    spans, whole = {log: training_spans(log) for log in training}, dict[Curve, Span]()
    for own in spans.values():
        widen(whole, own)
    resumed = {log: bool(starts_later(whole, spans[log])) for log in training}
    launches: list[list[RunLog]] = []
    launch_of: dict[RunLog, list[RunLog]] = {}
    for log in sorted(training, key=lambda log: (resumed[log], log.is_state, log.facts.order)):
        launch = next(
            (
                launch_of[other]
                for other in _alike(log, partners[log], spans, launches)
                if other in launch_of
                and resumed[other] == resumed[log]
                and not any(
                    one.format == log.format and spans[one].keys() & spans[log].keys()
                    for one in launch_of[other]
                )
            ),
            None,
        )
        if launch is None:
            launches.append(launch := [])
        launch.append(log)
        launch_of[log] = launch
    launches.sort(key=lambda launch: (resumed[launch[0]], _began(launch)))
    _close_gaps(launches)
    for number, launch in enumerate(launches, 1):
        for log in launch:
            log.launch = log.through = number
            while log.through < len(launches) and _covers(log, launches[log.through], partners[log]):
                log.through += 1
    for log in logs:
        if log.format == RESULTS:
            log.launch = log.through = len(launches)
        elif log not in launch_of:
            log.launch = log.through = _copied_launch(log, partners[log], launch_of) or _launch_at(
                log, launches
            )


def cause_of_end(own: Sequence[RunLog]) -> str | None:
    """Why a launch ended, by the logs that end with it.

    A capture was of an earlier try if a log finished, or a capture passed its bar.
    """
    reached = max((log.outline.last_step for log in own if is_capture(log) and not log.shifted), default=0)
    own = [log for log in own if not is_capture(log) or (log.facts.steps_done or reached) + 1 >= reached]
    finished = [log for log in own if log.facts.status == "finished" and not log.tracker_id]
    return next(filter(None, (log.facts.ended_because for log in finished or own)), None)


def _close_gaps(launches: list[list[RunLog]]) -> None:
    """A file's time is a poor clock, so a launch with no other follows the one that led up to its start."""
    for at in range(1, len(launches) - 1):
        before, own, after = (launch[0].outline for launch in launches[at - 1 : at + 2])
        fills_gap = before.last_step < after.last_step < own.first_step
        if fills_gap and not any(log.is_timed for log in launches[at]):
            launches[at], launches[at + 1] = launches[at + 1], launches[at]


def _copied_launch(
    log: RunLog, partners: Mapping[RunLog, Agreement], numbered: Container[RunLog]
) -> int | None:
    """For a capture that adds nothing, the launch whose values it printed. Its time may be a copy's."""
    if not is_capture(log):
        return None
    fitting = [
        (bool(found.timings), found.evidence, -other.outline.last_step, other.launch)
        for other, found in partners.items()
        if other in numbered and other.launch == other.through and found.timings is not False
    ]
    return max(fitting)[-1] if fitting else None


def _launch_at(log: RunLog, launches: list[list[RunLog]]) -> int:
    """For a log that does not train. Its writer may have begun a moment before those that do."""
    ended = max(log.outline.ended or 0, log.facts.order)
    number = max(sum(_began(launch) <= ended for launch in launches), 1)
    if number < len(launches) and log.is_timed:
        idle = log.facts.order - max(other.outline.ended or NEVER for other in launches[number - 1])
        number += _began(launches[number]) - ended < min(idle, CLOCK_SLACK)
    return number


def rewinds(logs: Sequence[RunLog], partners: Partners) -> dict[RunLog, list[int]]:
    """For each series of each log, the step from which it was abandoned."""
    curves = iter(curves_of(tuple(one for log in logs for one in log.points.series)))
    spans = {log: [(next(curves), span) for span in log.spans] for log in logs}
    count = max(log.through for log in logs)
    trained: list[dict[Curve, Span]] = [{} for _ in range(count + 1)]
    reached: list[dict[Curve, Span]] = [{} for _ in range(count + 1)]
    purges = [NEVER] * (count + 2)
    for log in logs:
        own = {} if log.shifted else dict(spans[log])
        widen(reached[log.launch], own)
        widen(
            trained[log.launch],
            {c: span for c, span in own.items() if c[0] == "train" and shows_training(c[2])},
        )
        if log.facts.purge_step is not None:
            purges[log.launch] = min(purges[log.launch], log.facts.purge_step)
    for number in range(2, count + 1):
        widen(reached[number], reached[number - 1])
    # For each launch, the earliest step to which any later one took each curve back.
    resumed: list[dict[Curve, int]] = [{} for _ in range(count + 1)]
    for number in range(count - 1, 0, -1):
        before, after = reached[number], trained[number + 1]
        back = {c: span.first for c, span in after.items() if c in before and span.first > before[c].first}
        opening = min(
            (span.first + span.interval for c, span in before.items() if c[0] == "train"), default=0
        )
        if starts_later(before, after) is False and min(span.first for span in after.values()) <= opening:
            purges[number + 1] = FROM_THE_START
        resumed[number] = resumed[number + 1] | {
            c: min(step, resumed[number + 1].get(c, step)) for c, step in back.items()
        }
        purges[number] = min(purges[number], purges[number + 1])

    def cut(log: RunLog, curve: Curve, limit: int) -> int:
        before, back = reached[log.through], resumed[log.through]
        # A curve that counts epochs says nothing about one that counts batches, which has got much further.
        alike = [c for c in back if c in before and 2 * before[c].last >= before[curve].last]
        # What is logged while a checkpoint is loaded, such as a share of idle time, speaks only for itself.
        telling = [c for c in alike if is_objective(c[2])] or alike
        return min(limit, back.get(curve, NEVER), *(back[c] for c in telling))

    cuts = {}
    for log in logs:
        # A state holds the history that went on, so a launch that parts from it was abandoned there.
        parted = [
            found.training_parted_at
            for state, found in partners[log].items()
            if state.is_state
            and state in spans
            and found.training_parted_at is not None
            and log.launch <= state.through
        ]
        limit = min([purges[log.through + 1], *parted])
        cuts[log] = [NEVER if log.shifted or c[0] == "summary" else cut(log, c, limit) for c, _ in spans[log]]
    return cuts


def _alike(
    log: RunLog,
    partners: Mapping[RunLog, Agreement],
    spans: Mapping[RunLog, dict[Curve, Span]],
    launches: list[list[RunLog]],
) -> list[RunLog]:
    """The logs that may be of its launch, likeliest first: its copies, and writers of other curves."""

    def distance(other: RunLog) -> float:
        return abs(other.facts.order - log.facts.order)

    copies = [
        other
        for other, found in partners.items()
        if other in spans
        and found.evidence
        and found.timings is not False
        and not starts_later(spans[other], spans[log])
        and not starts_later(spans[log], spans[other])
    ]
    copies.sort(key=lambda other: (not partners[other].timings, -partners[other].evidence, distance(other)))
    beside = [
        launch[0]
        for launch in launches[-_RECENT_LAUNCHES:]
        if not any(spans[one].keys() & spans[log].keys() for one in launch)
    ]
    return copies + sorted(beside, key=distance)


def _began(launch: list[RunLog]) -> float:
    return min(log.facts.order for log in [log for log in launch if log.is_timed] or launch)


def _covers(log: RunLog, launch: list[RunLog], partners: Mapping[RunLog, Agreement]) -> bool:
    """Whether a log went on through a later launch, which then cannot have rewound it."""
    if any(other.format == log.format for other in launch):
        return False
    # A capture has no clock but its file's, which tells when it ended.
    copies = (
        [partners[other] for other in launch if other in partners] if all(map(is_capture, launch)) else ()
    )
    if any(found.evidence and found.parted_at is None and found.timings is not False for found in copies):
        return True
    if log.is_timed:
        return (log.outline.ended or 0) > _began(launch)
    agrees = any(other in partners and partners[other].evidence for other in launch)
    overlaps = any(other.outline.first_step <= log.outline.last_step for other in launch)
    return agrees or (overlaps and log.facts.last_written > _began(launch))
