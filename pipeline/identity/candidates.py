"""Finding, by index, the logs that may belong to one job. Their points decide."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from string import digits
from typing import Generic, TypeVar

import pyarrow as pa

from ...warehouse.storage import masks
from ...warehouse.storage.masks import Mask
from ..readers.console.reader import FORMAT as CONSOLE
from ..sources.files import is_within, name_of, parent_of
from .logs import Summary

# Of the logs that share a key, each is compared with this many of each format on either side in time.
_NEIGHBOURS = 8
# How far below its job's folder a home may lie.
_JOB_DEPTH = 2
_PART_OF_A_JOB = re.compile(
    r"(?:\w+[-_])?(?:logs?|logging|tb|tensorboard|events|summaries|csv|metrics|checkpoints?|ckpts?|results"
    r"|outputs?|runs|models?|saves?)|version_\d+",
    re.IGNORECASE,
)

Item = TypeVar("Item", bound=Hashable)


class Partition(Generic[Item]):
    """Items in sets that can be united."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._sets: dict[Item, list[Item]] = {item: [item] for item in items}

    def __getitem__(self, item: Item) -> list[Item]:
        return self._sets.setdefault(item, [item])

    def __iter__(self) -> Iterator[Item]:
        return iter(self._sets)

    def unite(self, one: Item, other: Item) -> None:
        larger, smaller = sorted((self[one], self[other]), key=len, reverse=True)
        if larger is not smaller:
            larger += smaller
            self._sets.update(dict.fromkeys(smaller, larger))

    def sets(self) -> list[list[Item]]:
        return list({id(members): members for members in self._sets.values()}.values())


def candidate_pairs(logs: Sequence[Summary], seekers: Collection[int]) -> set[tuple[int, int]]:
    """Pairs of positions, each with at least one of the `seekers`."""
    formats = {log.log_format for log in logs}
    if len(formats) < 2 and CONSOLE not in formats and not any(log.tracker_id for log in logs):
        return set()
    buckets: dict[tuple, list[int]] = {key: [] for seeker in seekers for key in _keys(logs[seeker])}
    for position, log in sorted(enumerate(logs), key=lambda pair: (pair[1].began, pair[1].run_path)):
        for key in _keys(log):
            if key in buckets:
                buckets[key].append(position)
    pairs, found = set(), set()
    for key, members in sorted(buckets.items(), key=lambda item: len(item[1])):
        by_format: dict[str, list[int]] = defaultdict(list)
        for position in members if len(members) > 1 else ():
            by_format[logs[position].log_format].append(position)
        is_crowd = len(members) > 2 * _NEIGHBOURS and key[0] in ("values", "folder")
        for log_format, others in by_format.items():
            for position in members:
                log = logs[position]
                if not _looks_for(key[0], log, logs[others[0]]) or (
                    is_crowd and (position, log_format) in found
                ):
                    continue
                at = bisect(others, log.began, key=lambda other: logs[other].began)
                for other in others[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]:
                    if other != position and (position in seekers or other in seekers):
                        pairs.add((min(position, other), max(position, other)))
                        found.update([] if is_crowd else [(position, log_format)])
    return pairs


def may_share_a_key(stored: pa.Table, seekers: Sequence[Summary]) -> Mask:
    """For a whole table of summaries. It must choose each log that `_keys` would pair with a seeker."""
    wanted: dict[str, set] = defaultdict(set)
    for kind, key, *_ in (key for log in seekers for key in _keys(log)):
        wanted[kind].add(key)
    # Logs that share a home or a job's folder share its name too.
    names = wanted["output"]
    return masks.any_of(
        masks.with_word(stored["index_keys"], wanted["values"]),
        masks.among(stored["tracker_id"], wanted["tracker"]),
        masks.among(stored["run_path"], wanted["launch"]),
        *(masks.with_last_part(stored[one], names, 1 + _JOB_DEPTH) for one in ("home", "birthplace")),
        masks.with_last_part(stored["output_dir"], names, 1),
    )


def value_keys(log: Summary) -> Iterator[bytes]:
    return (log.index_keys[start : start + 4] for start in range(4, len(log.index_keys), 4))


@lru_cache(maxsize=65536)
def job_folder(home: str) -> str:
    """`job` for `job/logs` and `job/tensorboard/version_0`."""
    for _ in range(_JOB_DEPTH):
        home = parent_of(home) if _PART_OF_A_JOB.fullmatch(name_of(home)) else home
    return home


def lie_near(one: str, other: str) -> bool:
    """Whether two folders may be parts of one job's output."""
    if is_within(one, other) or is_within(other, one):
        return True
    if parent_of(one) == parent_of(other) and one.rstrip(digits) == other.rstrip(digits):
        return False  # version_1 and version_2
    is_namesake = name_of(one) == name_of(other) and not _PART_OF_A_JOB.fullmatch(name_of(one))
    return is_namesake or job_folder(one) == job_folder(other)


def _keys(log: Summary) -> Iterator[tuple]:
    yield from (("values", key) for key in value_keys(log))
    if log.tracker_id:
        yield "tracker", log.tracker_id
    else:
        yield "home", log.home
    if log.log_format in (CONSOLE, "wandb"):
        yield "launch", log.run_path
    folders = set() if log.tracker_id else {log.home, log.birthplace or log.home}
    yield from (("folder", folder) for folder in set(map(job_folder, folders)))
    for leaf in set(map(name_of, [*folders, *map(job_folder, folders), *filter(None, [log.output_dir])])):
        yield "output", leaf
        yield "start", leaf, log.index_keys[:4]


def _looks_for(kind: str, log: Summary, other: Summary) -> bool:
    """Whether a log looks among those of `other`'s format that share a key of this kind."""
    is_tracked = bool(log.tracker_id or other.tracker_id)
    if kind == "output":
        # Thousands of jobs may write to `results`, so only a log that its values cannot place looks there.
        names_one = is_tracked or (log.log_format == CONSOLE and log.output_dir is not None)
        return names_one and not (log.from_start and log.has_evidence)
    if log.log_format == other.log_format == CONSOLE:
        # One launch is often captured twice, and each launch of a job in a file of its own.
        return kind == "values" or (kind == "folder" and not log.from_start)
    return log.log_format != other.log_format or (is_tracked and kind in ("tracker", "start"))
