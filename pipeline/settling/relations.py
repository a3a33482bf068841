"""Runs in different directories that share a history: copies, and jobs that resumed elsewhere."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from itertools import chain, islice, takewhile

from ...warehouse.storage import parquet
from ...warehouse.tables import HISTORIES, PARAMS, SERIES
from ..bookkeeping.ledger import Ledger
from ..identity.curves import is_timing
from ..identity.logs import Param, Summary
from ..identity.params import contradiction
from ..readers.registry import rank_of


def update_relations(ledger: Ledger, openings: Collection[int | None]) -> None:
    """Sets `forked_from` everywhere, and `contained_in` for the runs with a log that opens so."""
    _update_forks(ledger)
    touched = set().union(*_runs_by_opening(ledger, openings).values())
    # A run is judged by all its logs, so those that open like any of them take part.
    alike = _runs_by_opening(
        ledger, {log.opening for logs in ledger.logs_of(touched).values() for log in logs}
    )
    compared = set().union(*(group for group in alike.values() if len(group) > 1))
    histories = _Histories(ledger, ledger.logs_of(compared))
    for run_id in touched:
        ledger.runs[run_id]["contained_in"] = histories.holder_of(run_id) if run_id in compared else None
    removed = ledger.runs.before.keys() - ledger.runs.opened.keys()
    for row in ledger.runs.open_where("contained_in", removed).values():
        if row["contained_in"] in removed:
            row["contained_in"] = None


def _update_forks(ledger: Ledger) -> None:
    opened = ledger.logs.open_chosen(lambda stored: stored["parent_id"].is_valid())
    forks = [(log.run_id, log.parent_id) for log in opened.values() if log.parent_id]
    logs = ledger.logs.open(parent_id for _, parent_id in forks)
    pairs = [(run_id, logs[parent_id].run_id) for run_id, parent_id in forks if parent_id in logs]
    ledger.runs.open_chosen(lambda stored: stored["forked_from"].is_valid())
    runs = ledger.runs.open(chain.from_iterable(pairs))
    for row in runs.values():
        row["forked_from"] = None
    for run_id, parent in pairs:
        if run_id in runs and parent in runs and parent != run_id:
            runs[run_id]["forked_from"] = parent


def _runs_by_opening(ledger: Ledger, openings: Collection[int | None]) -> dict[int | None, set[str]]:
    """Without the forgotten ones."""
    wanted = set(openings) - {None}
    logs = [log for log in ledger.logs.open_where("opening", wanted).values() if log.opening in wanted]
    runs = ledger.runs.open(log.run_id for log in logs)
    alike: dict[int | None, set[str]] = defaultdict(set)
    for log in logs:
        if log.run_id in runs:
            alike[log.opening].add(log.run_id)
    return alike


class _Histories:
    def __init__(self, ledger: Ledger, logs: dict[str, list[Summary]]) -> None:
        self._ledger, self._logs = ledger, logs
        stored = ledger.transaction.read_staged(HISTORIES, logs, ["run_id", "log_id", "curve"])
        run_ids, log_ids, curves = parquet.to_columns(stored)
        self._curves = dict(zip(log_ids, curves, strict=True))
        # In this order, the curves that begin with another follow it.
        self._sorted = sorted(zip(curves, run_ids, strict=True))
        self._precedence = cache(self._precedence_of)

    def holder_of(self, run_id: str) -> str | None:
        """Of the runs elsewhere that hold its history: the longest, the first seen, the first by path."""
        own, runs = self._best_curves(run_id), self._ledger.runs
        holders = set.intersection(*(set(self._holding(curve)) for curve in own)) if own else set()
        openings = {log.opening for log in self._logs[run_id]} - {None}
        return next(
            (
                other
                for other in sorted(holders, key=self._precedence)
                if self._precedence(other) < self._precedence(run_id)
                and runs[other]["path"] != runs[run_id]["path"]
                and not openings.isdisjoint(log.opening for log in self._logs[other])
                and not contradiction(self._params[run_id], self._params[other])
                and all(
                    self._ends[other].get(place, value) == value
                    for place, value in self._ends[run_id].items()
                )
            ),
            None,
        )

    def _holding(self, curve: bytes) -> Iterator[str]:
        following = islice(self._sorted, bisect_left(self._sorted, (curve, "")), None)
        return (run_id for _, run_id in takewhile(lambda pair: pair[0].startswith(curve), following))

    def _best_curves(self, run_id: str) -> list[bytes]:
        logs = [log for log in self._logs[run_id] if log.opening is not None]
        best = min((rank_of(log.log_format) for log in logs), default=0)
        return [self._curves[log.log_id] for log in logs if rank_of(log.log_format) == best]

    def _precedence_of(self, run_id: str) -> tuple:
        row = self._ledger.runs[run_id]
        return -sum(map(len, self._best_curves(run_id))), row["first_seen_at"], row["path"], run_id

    @cached_property
    def _params(self) -> dict[str, dict[str, Param]]:
        params: dict[str, dict[str, Param]] = defaultdict(dict)
        stored = self._ledger.transaction.read_staged(PARAMS, self._logs)
        for run_id, name, *param in zip(*parquet.to_columns(stored), strict=True):
            params[run_id][name] = Param(*param)
        return params

    @cached_property
    def _ends(self) -> dict[str, dict[tuple, str]]:
        """The first and last value of each curve, since two runs that differ in one are two."""
        ends: dict[str, dict[tuple, str]] = defaultdict(dict)
        for row in parquet.to_rows(self._ledger.transaction.read_staged(SERIES, self._logs)):
            if row["split"] != "summary" and not is_timing(row["metric"]) and row["first_value"] is not None:
                for end in ("first", "last"):
                    place = row["split"], row["dataset"], row["metric"], end, row[f"{end}_step"]
                    ends[row["run_id"]][place] = f"{row[f'{end}_value']:.5g}"
        return ends
