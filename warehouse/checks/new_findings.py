"""The findings that a load brought."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from ..storage.snapshot import Snapshot
from ..tables import ACKNOWLEDGEMENTS
from .health import checks_session


def new_findings(
    before: Snapshot, after: Snapshot, run_ids: Collection[str], unchecked: Collection[str] = ()
) -> list[dict[str, Any]]:
    """The findings of these runs in `after` that `before` lacked or held as less severe. Worst first.

    An acknowledged one is new when it has got worse, and only then. What `before` holds of the `unchecked`
    runs was never reported, so it does not count.
    """
    session = checks_session(after, run_ids)
    found = session.rows(
        "select run_id, name, check_name, severity, step, evidence, advice, _severity_rank(severity) as rank "
        "from findings where not acknowledged order by rank desc, name, check_name"
    ).dicts()
    if not found:
        return []

    # A copy, or a job that resumed into a new directory, is a new run whose old findings are no news.
    earlier = {finding["run_id"]: {finding["run_id"]} for finding in found}
    for run_id, holder in session.rows(
        "select run_id, contained_in from runs where contained_in is not null"
    ).rows:
        if holder in earlier:
            earlier[holder].add(run_id)
        if run_id in earlier:
            earlier[run_id].add(holder)

    verdicts = " union all ".join(
        f"select run_id, '{check}', _severity_rank(verdict) from _check_{check}"
        for check in sorted({finding["check_name"] for finding in found})
    )
    known: dict[tuple[str, str], int] = defaultdict(int)
    checks_before = checks_session(before, set().union(*earlier.values()))
    for run_id, check, rank in checks_before.rows(verdicts).rows:
        if run_id not in unchecked:
            known[run_id, check] = max(known[run_id, check], rank)
    if any(file.rows for file in before.files_of(ACKNOWLEDGEMENTS.name)):
        for pair in checks_before.rows("select run_id, check_name from findings where acknowledged").rows:
            known[pair] = 0
    return [
        finding
        for finding in found
        if finding.pop("rank")
        > max(known[run_id, finding["check_name"]] for run_id in earlier[finding["run_id"]])
    ]
