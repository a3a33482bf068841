"""Following stored logs whose files have been moved or renamed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile

from ..sources.files import is_within
from .fingerprints import lacking
from .logs import ENOUGH_VALUES, RunLog
from .params import contradiction
from .recognise import opens_alike
from .states import compare_states


def follow_moves(known: Sequence[RunLog], fresh: Sequence[RunLog]) -> None:
    """Gives each stored log that no file holds the place of the one new log that holds it."""
    unheld = [log for log in known if not log.is_beside_a_log and not log.held_in]
    if not unheld:
        return
    index: dict[tuple, list[RunLog]] = defaultdict(list)
    for log in fresh:
        for key in _keys(log):
            index[key].append(log)

    def holders(log: RunLog) -> list[RunLog]:
        return [
            one for one in dict.fromkeys(one for key in _keys(log) for one in index[key]) if _holds(one, log)
        ]

    places = {(log.home, log.path) for log in fresh}
    staying, taken = set[RunLog](), set[RunLog]()
    for log in known:
        if (log.home, log.path) in places:
            own = [one for one in holders(log) if (one.home, one.path) == (log.home, log.path)]
            staying.update([log] if own else ())
            taken.update(own)
    lost = [log for log in unheld if log not in staying]
    twins = Counter(log.outline.keys[:1] for log in lost)
    moves: dict[RunLog, RunLog] = {}
    # Longest first: when a chain of resumed jobs moves, the last job's new directory holds them all.
    for log in sorted(lost, key=lambda log: (-len(log.points), log.path, log.facts.order)):
        free = {one: _likeness(one, log) for one in holders(log) if one not in taken}
        best = [one for one, likeness in free.items() if likeness == max(free.values())]
        # Two new copies of one lost log are copies: neither is the log more than the other is.
        if best and len({one.path for one in best}) <= twins[log.outline.keys[:1]]:
            moves[log] = best[0]
            taken.add(best[0])
    _relocate(known, set(lost), moves)


def _relocate(known: Sequence[RunLog], lost: set[RunLog], moves: dict[RunLog, RunLog]) -> None:
    """A run's logs that no file has held for a while go where the others went."""
    left = {(log.run_id, log.home) for log in known if not log.is_beside_a_log and log not in lost}
    went = {(log.run_id, log.home): (log.path, new) for log, new in moves.items()}
    for log in known:
        origin = log.run_id, log.home
        if log in moves:
            log.home, log.path = moves[log].home, moves[log].path
        elif origin in went and origin not in left:
            path, new = went[origin]
            within = new.home + log.path.removeprefix(log.home) if is_within(log.path, log.home) else log.path
            log.home, log.path = new.home, new.path if log.path == path else within


def _keys(log: RunLog) -> Iterator[tuple]:
    for key in [log.tracker_id] if log.tracker_id else log.outline.keys:
        yield log.format, key


def _holds(fresh: RunLog, log: RunLog) -> bool:
    if log.tracker_id or log.is_timed:
        return opens_alike(fresh, log) or (
            log.version == 0 and fresh.tracker_id == log.tracker_id is not None
        )
    is_elsewhere = (fresh.home, fresh.path) != (log.home, log.path)
    if is_elsewhere and (
        (log.outline.evidence < ENOUGH_VALUES and len(fresh.points) != len(log.points))
        or contradiction(log.params, fresh.params)
    ):
        return False
    if log.is_state:
        goes_as_far = fresh.outline.last_step >= log.outline.last_step
        return (goes_as_far or not is_elsewhere) and compare_states(log, fresh).related
    kept = len(log.points) - len(lacking(log.points, fresh.points, "wall_time"))
    return opens_alike(fresh, log) and kept >= (log.facts.in_file or len(log.points))


def _likeness(fresh: RunLog, log: RunLog) -> tuple[int, bool]:
    """Copies that moved together are told apart by how their paths end."""
    ending = sum(takewhile(bool, map(str.__eq__, reversed(fresh.path), reversed(log.path))))
    return ending, fresh.outline.last_step == log.outline.last_step
