"""A user's merges and splits. Each is stored as a label on logs, and outranks the rules of grouping."""

import json
from collections.abc import Collection

from ...warehouse.errors import RunlakeError
from ...warehouse.storage import parquet
from ...warehouse.storage.transaction import Transaction
from ...warehouse.tables import HISTORIES
from ..bookkeeping.ledger import Ledger
from ..identity.logs import RESULTS
from ..settling.settlement import Settlement
from ..workers.messages import Family
from .edit_log import Action, commit_edit

# By log_id: labels, latest last. Logs whose last label is the same are one run.
_Choices = dict[str, tuple[str, ...]]


def merge(transaction: Transaction, run_ids: Collection[str]) -> dict[str, str]:
    """Makes one run of several, and returns its name by its run_id."""
    ledger, memories = Ledger(transaction), _memories(transaction, run_ids)
    # Each log's run is noted too, so that a split gives back these very runs.
    choices = {
        log_id: (
            *memory.get("choices", ()),
            f"part:{transaction.number}:{ledger.logs[log_id].run_id}",
            f"merge:{transaction.number}:",
        )
        for log_id, memory in memories.items()
    }
    return _apply(ledger, "merge", run_ids, choices)


def split(transaction: Transaction, run_id: str) -> dict[str, str]:
    """Undoes the run's last merge, or else parts its launches, or else its logs. Returns the runs' names."""
    ledger, memories = Ledger(transaction), _memories(transaction, [run_id])
    choices = {log_id: tuple(memory.get("choices", ())) for log_id, memory in memories.items()}
    results = {log_id for log_id in memories if ledger.logs[log_id].log_format == RESULTS}
    if merge_label := _last_merge(choices):
        parts = {}
        for log_id, own in choices.items():
            if merge_label in own:
                at = own.index(merge_label)
                parts[log_id], choices[log_id] = own[at - 1].rpartition(":")[2], own[: at - 1] + own[at + 1 :]
        # The rules place what has arrived since, and results follow the log beside them.
        choices |= dict.fromkeys(results - parts.keys(), ())
    else:
        logs = [log_id for log_id in memories if log_id not in results]
        parts = {log_id: str(memories[log_id]["place"][0]) for log_id in logs}
        if len(set(parts.values())) < 2:
            parts = {log_id: log_id for log_id in logs}
        if len(parts) < 2:
            raise RunlakeError(
                f"{ledger.runs[run_id]['name']} has only one log, so there is nothing to split."
            )
        best_at_home = {ledger.logs[log_id].home: log_id for log_id in reversed(logs)}
        parts |= {one: parts[best_at_home.get(ledger.logs[one].home, logs[0])] for one in results}
    choices |= {k: (*choices[k], f"split:{transaction.number}:{part}") for k, part in parts.items()}
    return _apply(ledger, "split", [run_id], choices)


def _memories(transaction: Transaction, run_ids: Collection[str]) -> dict[str, dict]:
    """By log_id, best log first."""
    _, log_ids, texts = parquet.to_columns(
        transaction.read(HISTORIES, run_ids, ["run_id", "log_id", "memory"])
    )
    return dict(zip(log_ids, map(json.loads, texts), strict=True))


def _last_merge(choices: _Choices) -> str | None:
    """The label of the latest merge that no split has undone."""
    merges = (label for own in choices.values() for label in own if label.startswith("merge:"))
    return max(merges, key=lambda label: int(label.split(":")[1]), default=None)


def _apply(ledger: Ledger, action: Action, run_ids: Collection[str], choices: _Choices) -> dict[str, str]:
    """Commits, and returns the names of the runs that these logs now make, by run_id."""
    settlement, before = Settlement(ledger), {run_id: ledger.runs[run_id]["name"] for run_id in run_ids}
    settlement.settle_stored([Family(set(run_ids), is_forced=True, choices=choices)])
    settlement.record()
    ledger.save()
    made = {ledger.logs[log_id].run_id for log_id in choices}
    after = {run_id: name for name, run_id in sorted((ledger.runs[one]["name"], one) for one in made)}
    if action == "merge":
        names, details = before, {"into": min(after.values())}
    else:
        names, details = after, {"from": min(before.values())}
    commit_edit(ledger, action, dict.fromkeys(names, details), names)
    return after
