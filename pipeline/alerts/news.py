"""The findings and rejections that a load is the first to see."""

import logging
from collections.abc import Mapping, Sequence

from ...warehouse.errors import QueryError
from ...warehouse.storage.snapshot import has_expired
from ...warehouse.storage.transaction import Transaction
from ...warehouse.tables import RUNS
from ..bookkeeping.ledger import Source
from ..report import FileProblem, Finding

# Among the stored rules: the runs whose health checks failed, and that the next load checks again.
UNCHECKED = "unchecked"


def findings_brought(transaction: Transaction, run_ids: set[str]) -> list[Finding]:
    """Worked out before the commit, so that their notices are part of it. A first load has none."""
    before, unchecked = transaction.base, set(transaction.rules.pop(UNCHECKED, ()))
    run_ids = run_ids | unchecked
    if not (run_ids and before and before.files_of(RUNS.name)[0].rows):
        return []
    from ...warehouse.checks.new_findings import new_findings  # imports DuckDB

    try:
        found = [Finding(**row) for row in new_findings(before, transaction.finished(), run_ids, unchecked)]
    except QueryError as error:
        if has_expired(before):
            raise  # nothing is damaged: the load has lost a race, and starts again
        # The curves matter more than the alerts.
        logging.getLogger("runlake").warning(
            "The health checks failed, so alerts wait for the next load: %s", error
        )
        transaction.rules[UNCHECKED] = sorted(run_ids)
        return []
    # A run that was dead when it was first seen is no news.
    return [one for one in found if (one.check_name, one.severity) != ("stalled", "info")]


def newly_rejected(rejected: Sequence[FileProblem], before: Mapping[str, Source]) -> list[FileProblem]:
    def was_rejected(source: Source | None) -> bool:
        return source is not None and source.file_present and source.file_status == "rejected"

    return [problem for problem in rejected if not was_rejected(before.get(problem.path))]
