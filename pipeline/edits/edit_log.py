"""Committing a user's change, with its rows in `edits`."""

import json
import socket
from collections.abc import Mapping
from typing import Any, Literal

from ...warehouse.storage import parquet
from ...warehouse.storage.attempts import user_name
from ...warehouse.tables import EDITS
from ..alerts.notices import stage_notices
from ..bookkeeping.ledger import Ledger

Action = Literal["tag", "rename", "merge", "split", "forget", "restore", "acknowledge", "unacknowledge"]
# By run_id.
Details = Mapping[str, Mapping[str, Any]]


def commit_edit(
    ledger: Ledger, action: Action, details: Details, names: Mapping[str, str] | None = None
) -> None:
    """`names` stand in for those that `runs` has, or lacks, after it."""
    transaction = ledger.transaction
    ledger.touched.update(details)
    changes = ledger.save_runs()
    names = {**{run_id: row["name"] for run_id, row in ledger.runs.opened.items()}, **(names or {})}
    who = user_name(), socket.gethostname()
    rows = [
        (transaction.number, run_id, names[run_id], action, _json(own), ledger.update_time, *who)
        for run_id, own in sorted(details.items())
    ]
    transaction.append(EDITS, parquet.from_tuples(EDITS, rows))
    stage_notices(transaction, changes)
    transaction.commit()


def _json(details: Mapping[str, Any]) -> str:
    return json.dumps(details, ensure_ascii=False)
