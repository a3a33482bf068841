"""Choosing, from small summaries, which stored runs must be settled again together with what a load read."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from ..bookkeeping.ledger import Ledger
from ..crawl.jobs import HomeJob
from ..identity.candidates import Partition, candidate_pairs, may_share_a_key, value_keys
from ..identity.logs import RESULTS, Summary
from ..workers.messages import Family, Waiting

# A stored run's id, or the position of a reading that waits.
_Member = str | int


def families_for(
    ledger: Ledger,
    batch_of: Mapping[str, int],
    waiting: Sequence[Waiting] = (),
    jobs: Mapping[str, HomeJob] | None = None,
    is_gone: Callable[[str, str], bool] | None = None,
) -> list[Family]:
    """`batch_of` has the logs that were just stored. Those of one batch have been compared already."""
    nearby = _logs_near(ledger, batch_of, waiting)
    stored = [log for log in nearby if log.log_format != RESULTS]
    logs = stored + [log for one in waiting for log in one.logs]
    members: list[_Member] = [log.run_id for log in stored]
    members += [number for number, one in enumerate(waiting) for _ in one.logs]
    seekers = {at for at, log in enumerate(logs) if at >= len(stored) or log.log_id in batch_of}
    together = Partition[_Member](range(len(waiting)))
    at_home: dict[tuple, list[Summary]] = defaultdict(list)
    formats: dict[_Member, set[str]] = defaultdict(set)
    for log in nearby:
        at_home[log.home, log.tracker_id].append(log)
        formats[log.run_id].add(log.log_format)
    for number, one in enumerate(waiting):
        for log in at_home[one.home, one.tracker_id]:
            together.unite(number, log.run_id)
    for one, other in candidate_pairs(logs, seekers):
        both = {logs[one].log_format, logs[other].log_format}
        # Each has its own log in the other's format, as two reruns with one seed do.
        are_rivals = len(both) == 2 and both <= formats[members[one]] & formats[members[other]]
        are_compared = batch_of.get(logs[one].log_id, -1) == batch_of.get(logs[other].log_id, -2)
        if members[one] != members[other] and not are_rivals and not are_compared:
            together.unite(members[one], members[other])
    # Results are paired with nothing, but may move by themselves where their job logged nothing else.
    results = [log for log in nearby if log.log_format == RESULTS]
    ledger.links.open(log.log_id for log in results)  # one by one, a few of them would open all links
    for log in results:
        if any(link.is_log for link in ledger.links_of(log.log_id).values()):
            seekers.update([len(logs)] if log.log_id in batch_of else ())
            logs.append(log)
            members.append(log.run_id)
    arrivals: dict[str, str] = {}
    for lost, at in _moves(ledger, logs, seekers, waiting, is_gone) if is_gone else ():
        together.unite(lost.run_id, members[at])
        if isinstance(members[at], str):
            arrivals[logs[at].home] = logs[at].run_id
    # What a move's destination gave is dropped, and read again beside the logs that came from elsewhere.
    dropped = [log for log in nearby if log.home in arrivals and log.log_id in batch_of]
    for log in dropped:
        together.unite(arrivals[log.home], log.run_id)
    families, family_of = [], {}
    for some in together.sets():
        run_ids = {one for one in some if isinstance(one, str)}
        families.append(Family(run_ids, waiting=[waiting[one] for one in sorted(set(some) - run_ids)]))  # pyright: ignore[reportCallIssue, reportArgumentType]
        family_of |= dict.fromkeys(run_ids, families[-1])
    for home, run_id in sorted(arrivals.items()):
        family_of[run_id].jobs.append(replace((jobs or {})[home], has_stored_logs=False))
    for log in dropped:
        family_of[log.run_id].discarded.add(log.log_id)
    return families


def _logs_near(ledger: Ledger, batch_of: Mapping[str, int], waiting: Sequence[Waiting]) -> list[Summary]:
    """All logs of the runs that may have to do with what was read, and perhaps some more."""
    fresh = [log for log in ledger.logs.opened.values() if log.log_id in batch_of]
    fresh += [log for one in waiting for log in one.logs]
    ledger.logs.open_where("home", {one.home for one in waiting})
    return list(ledger.logs.open_chosen(lambda stored: may_share_a_key(stored, fresh)).values())


def _moves(
    ledger: Ledger,
    logs: Sequence[Summary],
    fresh: Collection[int],
    waiting: Sequence[Waiting],
    is_gone: Callable[[str, str], bool],
) -> Iterator[tuple[Summary, int]]:
    """Each stored log whose files may no longer hold it, with the position of a fresh one that may."""
    index: dict[tuple, list[int]] = defaultdict(list)
    for at in fresh:
        for key in _keys(logs[at]):
            index[key].append(at)
    rewritten = {file for one in waiting for file in one.files}
    gone: set[str] = set()
    united: set[tuple] = set()
    for position, log in enumerate(logs):
        keys = [] if position in fresh else [key for key in _keys(log) if key in index]
        if not any(logs[at].home != log.home for key in keys for at in index[key]):
            continue
        files = [file for file in ledger.held_in(log.log_id) if file not in rewritten]
        if all(is_gone(file, ledger.sources[file].device) for file in files):
            sources = (ledger.sources[file] for file in ledger.links_of(log.log_id) if file not in rewritten)
            gone.update(one.file_path for one in sources if is_gone(one.file_path, one.device))
            for key in keys:
                yield from ((log, at) for at in index[key][: 1 if key in united else None])
                united.add(key)
    ledger.note_gone(gone)


def _keys(log: Summary) -> list[tuple]:
    return [(log.log_format, key) for key in ([log.tracker_id] if log.tracker_id else value_keys(log))]
