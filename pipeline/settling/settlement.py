"""Having workers settle families of runs, and entering what comes back in the ledger."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import IO

from ...warehouse.errors import RunlakeError
from ...warehouse.storage.parquet import Row
from ...warehouse.tables import ANNOTATIONS, HISTORIES, PARAMS, POINT_TABLES, RUNS
from ..bookkeeping.ledger import Ledger
from ..identity.logs import Standing, Summary
from ..names.rules import UserRules
from ..workers.batch import BYTES_PER_POINT, BatchRunner, cost_of, divide, process_batch
from ..workers.messages import Batch, BatchResult, Family
from .relations import update_relations
from .run_labels import label_runs

UNDO_SECONDS = 7 * 24 * 3600


def is_undoable(forgotten: Row) -> bool:
    return forgotten["forgotten_at"] >= (time.time() - UNDO_SECONDS) * 1e6 and not forgotten["thinned"]


class Settlement:
    """`settle` may be called several times, and `record` once after that."""

    def __init__(self, ledger: Ledger, started: float | None = None) -> None:
        self.ledger = ledger
        self.now = round((started or time.time()) * 1e6)
        # For each log that was first stored here, the batch that it came from.
        self.batch_of: dict[str, int] = {}
        # Readings that wait for stored logs lie here, since a whole tree's would not fit in memory.
        self.spool: IO[bytes] | None = None
        self._numbers = count()
        self._rows: dict[str, Row] = {}
        self._changed: set[str] = set()
        self._heirs: dict[str, str] = {}
        self._openings: set[int | None] = set()
        # Of the runs that have been settled or are about to be, and by the home in which stored logs began.
        self._logs_of: dict[str, list[Summary]] = {}
        self._born_in: dict[str, set[str]] = defaultdict(set)

    def settle(
        self,
        families: Sequence[Family],
        runner: BatchRunner,
        workers: int = 1,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> Iterator[BatchResult]:
        """Yields each result once it has been entered."""
        if not families:
            return
        self._open(families)
        groups = divide(families, list(map(self._cost, families)), workers)
        for done, result in enumerate(runner(map(self._batch, groups), len(groups)), 1):
            self.enter(result)
            progress(done, len(groups))
            yield result

    def settle_stored(self, families: Sequence[Family]) -> None:
        """For work that is done whole or not at all."""
        for result in self.settle(families, lambda batches, _: map(process_batch, batches)):
            for run_ids, error in result.failures:
                raise RunlakeError(
                    f"Run {min(run_ids)} could not be worked out again ({error}), so nothing was changed. "
                    "Run `runlake verify`, and please report this."
                )

    def enter(self, result: BatchResult) -> None:
        ledger, number = self.ledger, next(self._numbers)
        former = {log.log_id: log for run_id in result.former_runs for log in self._logs_of.pop(run_id, ())}
        for log_id in former:
            del ledger.logs[log_id]
            ledger.links.pop(log_id, None)
        ledger.transaction.remove_runs(result.former_runs - result.runs.keys())
        for shard in result.shards:
            ledger.transaction.add_shard(shard)
            ledger.stored_again.append(set(shard.run_ids))
        ledger.links.update(result.links)
        self._heirs |= result.heirs
        for run_id, run in result.runs.items():
            self._logs_of[run_id] = run.logs
            ledger.logs.update((log.log_id, log) for log in run.logs)
            self.batch_of |= {log.log_id: number for log in run.logs if log.log_id not in former}
            if run.row:
                self._rows[run_id] = run.row
                before = (former.get(log.log_id, log) for log in run.logs)
                self._openings.update(log.opening for log in (*run.logs, *before))
            if run.has_changed:
                self._changed.add(run_id)

    def record(self) -> tuple[set[str], set[str]]:
        """Brings `runs` up to date. Returns the ids of the new runs and of the updated ones."""
        ledger = self.ledger
        if not self._rows:
            return set(), set()
        new = []
        ledger.runs.open(self._rows)
        for run_id, row in self._rows.items():
            if run_id in self._logs_of and run_id not in ledger.forgotten:
                kept = {"first_seen_at": self.now, "updated_at": self.now}
                if known := ledger.runs.get(run_id):
                    kept |= {key: known[key] for key in ("name", "first_seen_at", "updated_at")}
                ledger.runs[run_id] = {key: row.get(key) for key in RUNS.column_names} | kept
                new += [] if known else [ledger.runs[run_id]]
                before = ledger.activity.pop(run_id, None)
                if activity := row["activity"]:
                    ledger.activity[run_id] = activity.following(before)
        at_hand = ledger.runs.opened.keys() | ledger.forgotten.keys()
        vanished = at_hand - ledger.logs_of(at_hand).keys()
        label_runs(ledger, new, {run_id: ledger.logs[self._heir_of(run_id)].run_id for run_id in vanished})
        for batch in ledger.sample_batches if self._heirs else ():
            batch.log_id = self._heir_of(batch.log_id)
        for run_id in ledger.runs.before.keys() - ledger.runs.opened.keys():
            ledger.activity.pop(run_id, None)
        update_relations(ledger, self._openings)
        new_ids = {row["run_id"] for row in new}
        return new_ids, {run_id for run_id in self._changed if run_id in ledger.runs} - new_ids

    def expired(self) -> list[Family]:
        """The forgotten runs whose points are now to be dropped."""
        rows = [row for row in self.ledger.forgotten.values() if not row["thinned"] and not is_undoable(row)]
        for row in rows:
            row["thinned"] = True
        return [Family({row["run_id"]}, is_forced=True) for row in rows]

    def _heir_of(self, log_id: str) -> str:
        """The log that has this one's points now."""
        while log_id not in self.ledger.logs and log_id in self._heirs:
            log_id = self._heirs[log_id]
        return log_id

    def _open(self, families: Sequence[Family]) -> None:
        """Opens all rows of the ledger that their batches will need."""
        ledger = self.ledger
        run_ids = {run_id for family in families for run_id in family.run_ids}
        homes = {one.home for family in families for one in (*family.jobs, *family.waiting)}
        ledger.runs.open(run_ids)
        logs_of = ledger.logs_of(run_ids)
        self._logs_of |= logs_of
        ledger.links.open(log.log_id for logs in logs_of.values() for log in logs)
        ledger.logs.open(row["former_run_id"] for row in ledger.merged)
        ledger.logs.open_where("birthplace", homes)
        for log in ledger.logs.before.values():
            self._born_in[log.birthplace].add(log.log_id)

    def _cost(self, family: Family) -> int:
        logs = [log for run_id in family.run_ids for log in self._logs_of[run_id]]
        read = sum(log.stored_points for one in family.waiting for log in one.logs)
        points = max(sum(log.stored_points for log in logs), read)
        return points * BYTES_PER_POINT + sum(map(cost_of, family.jobs))

    def _batch(self, families: list[Family]) -> Batch:
        ledger = self.ledger
        run_ids = {run_id for family in families for run_id in family.run_ids}
        homes = {one.home for family in families for one in (*family.jobs, *family.waiting)}
        tables, points = ((HISTORIES, PARAMS, ANNOTATIONS), POINT_TABLES) if run_ids else ((), ())
        return Batch(
            [
                replace(one, waiting=[w._replace(pickled=self._spooled(w.place)) for w in one.waiting])
                for one in families
            ],
            UserRules.of(ledger.transaction.rules),
            self.now,
            {table.name: ledger.transaction.read_staged(table, run_ids) for table in tables},
            {table.name: ledger.transaction.read_encoded(table, run_ids) for table in points},
            {log.log_id: ledger.links_of(log.log_id) for run_id in run_ids for log in self._logs_of[run_id]},
            {run_id: self._standing(run_id) for run_id in run_ids},
            {log_id for home in homes for log_id in self._born_in[home]}
            | {row["former_run_id"] for row in ledger.merged if row["former_run_id"] not in ledger.logs},
            console_rules=ledger.transaction.rules.get("console", []),
        )

    def _spooled(self, place: tuple[int, int]) -> bytes:
        assert self.spool is not None
        self.spool.seek(place[0])
        return self.spool.read(place[1])

    def _standing(self, run_id: str) -> Standing:
        if forgotten := self.ledger.forgotten.get(run_id):
            return "expired" if forgotten["thinned"] else "forgotten"
        return "stored" if run_id in self.ledger.runs else "new"
