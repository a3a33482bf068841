"""Removing runs on request, and bringing them back.

A forgotten run's logs stay in private tables, so that loads know it: whole for a week, and then as a sample.
"""

import json
from collections.abc import Collection, Sequence

from ...warehouse.errors import RunlakeError
from ...warehouse.storage.transaction import Transaction
from ..bookkeeping.ledger import Ledger
from ..settling.run_names import free_name
from ..settling.settlement import Settlement, is_undoable
from ..sources.files import is_within
from ..workers.messages import Family
from .edit_log import Action, commit_edit


def forget(transaction: Transaction, run_ids: Collection[str]) -> None:
    ledger = Ledger(transaction)
    if not ledger.runs.open(run_ids).keys() >= set(run_ids):
        raise RunlakeError(
            "Someone else has just forgotten or merged one of these runs, so nothing was changed. Try again."
        )
    settlement = Settlement(ledger)
    expired = settlement.expired()
    for run_id in run_ids:
        row = ledger.runs.pop(run_id)
        ledger.forgotten[run_id] = row | {
            "run_name": row["name"],
            "forgotten_at": settlement.now,
            "tags": json.dumps(ledger.tags.pop(run_id, {})),
            "thinned": False,
        }
    names = {run_id: ledger.forgotten[run_id]["run_name"] for run_id in run_ids}
    _commit(
        settlement, [*expired, *(Family({run_id}, is_forced=True) for run_id in run_ids)], "forget", names
    )


def undoable(transaction: Transaction) -> dict[str, str]:
    """The name of each run that was forgotten within the last week, by run_id."""
    return {
        run_id: row["run_name"] for run_id, row in Ledger(transaction).forgotten.items() if is_undoable(row)
    }


def former_names(transaction: Transaction, run_ids: Collection[str]) -> list[tuple[str, str, str]]:
    """What these forgotten runs had in run_aliases."""
    rows = (row for row in Ledger(transaction).merged if row["run_id"] in run_ids)
    return [(row["run_id"], row["former_run_id"], row["former_name"]) for row in rows]


def restore_under(transaction: Transaction, roots: Sequence[str]) -> None:
    """Lets the next load read forgotten runs again. Those of the last week come back whole."""
    ledger = Ledger(transaction)
    run_ids = {
        log.run_id
        for logs in ledger.logs_of(ledger.forgotten).values()
        for log in logs
        if any(is_within(path, root) for path in ledger.links_of(log.log_id) for root in roots)
    }
    if run_ids:
        restore(transaction, run_ids)


def restore(transaction: Transaction, run_ids: Collection[str]) -> None:
    ledger, returning = Ledger(transaction), []
    names, logs_of = set(ledger.runs.column("name").values()), ledger.logs_of(run_ids)
    returned = {run_id: ledger.forgotten[run_id]["run_name"] for run_id in run_ids}
    for run_id in sorted(run_ids):
        row = ledger.forgotten.pop(run_id)
        if is_undoable(row):
            ledger.runs[run_id] = row | {"name": free_name(row["run_name"], names)}
            ledger.tags[run_id] = json.loads(row["tags"])
            returning.append(Family({run_id}, is_forced=True))
            continue
        transaction.remove_runs([run_id])
        ledger.merged = [alias for alias in ledger.merged if alias["run_id"] != run_id]
        for log in logs_of[run_id]:
            del ledger.logs[log.log_id]
            for path in ledger.links.pop(log.log_id, {}):
                ledger.sources[path] = ledger.sources[path]._replace(signature="")
    _commit(Settlement(ledger), returning, "restore", returned)


def _commit(
    settlement: Settlement, families: Sequence[Family], action: Action, names: dict[str, str]
) -> None:
    settlement.settle_stored(families)
    settlement.record()
    settlement.ledger.save()
    commit_edit(settlement.ledger, action, {run_id: {} for run_id in names}, names)
