"""Recording that a user has seen findings. The view `findings` says for how long that holds."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..storage import labels, parquet
from ..storage.transaction import Transaction
from ..tables import ACKNOWLEDGEMENTS

# A row of findings.
Finding = Mapping[str, Any]


def stage(transaction: Transaction, findings: Sequence[Finding], undo: bool) -> dict[str, list[str]]:
    """Stages these findings as they now stand, or with `undo` takes back their acknowledgements.

    Returns their checks by run_id.
    """
    merged_into = {former_id: run_id for run_id, former_id, _ in labels.run_aliases(transaction)}

    def key(row: Finding) -> tuple[str, str]:
        return merged_into.get(row["run_id"]) or row["run_id"], row["check_name"]

    replaced = set(map(key, findings))
    rows = [row for row in parquet.to_rows(transaction.read(ACKNOWLEDGEMENTS)) if key(row) not in replaced]
    if not undo:
        rows += [{**finding, "acknowledged_at": time.time_ns() // 1000} for finding in findings]
    transaction.replace(ACKNOWLEDGEMENTS, parquet.from_rows(ACKNOWLEDGEMENTS, rows))
    checks: dict[str, list[str]] = {}
    for run_id, check in sorted(replaced):
        checks.setdefault(run_id, []).append(check)
    return checks
