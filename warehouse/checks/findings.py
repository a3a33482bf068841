"""The findings of chosen runs."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import RunlakeError
from ..query.definitions import built_in
from ..query.run_filter import among
from ..query.run_selection import select_runs
from ..query.session import Session
from ..tables import RUNS
from ..wording import nearest
from .health import checks_session

if TYPE_CHECKING:
    import polars


class Examination(NamedTuple):
    runs: int
    # Rows of findings, or of run_checks where every check is wanted.
    frame: "polars.DataFrame"
    # Check, outcome, and the number of runs.
    unchecked: list[tuple[Any, ...]]
    # Whether the thresholds differ from those that the warehouse stores.
    uses_own_thresholds: bool


def examine(
    session: Session,
    patterns: Sequence[str],
    where: str | None,
    every_check: bool,
    thresholds: Mapping[str, float] | None,
) -> Examination:
    """Runs the health checks. `thresholds` are runlake.toml's, where there is one."""
    chosen = select_runs(session, patterns, where)
    if thresholds == session.snapshot.rules.get("checks", {}):
        thresholds = None
    checks = _checks_of(session, chosen, thresholds)
    own, worst_first = among(chosen), "_severity_rank(severity) desc"
    frame = checks.frame(
        "from run_checks left join (select run_id, check_name, acknowledged from findings) "
        f"using (run_id, check_name) where {own} "
        f"order by name, {worst_first}, outcome = 'ok' desc, outcome, check_name"
        if every_check
        else f"from findings where {own} order by {worst_first}, name, check_name"
    )
    unchecked = checks.rows(
        f"select check_name, outcome, count(*) from run_checks where {own} "
        "and outcome in ('not_logged', 'too_short') group by all order by outcome, check_name"
    )
    return Examination(len(chosen), frame, [] if every_check else unchecked.rows, thresholds is not None)


def findings_to_acknowledge(
    session: Session,
    patterns: Sequence[str],
    where: str | None,
    checks: Sequence[str],
    undo: bool,
    thresholds: Mapping[str, float] | None,
) -> "polars.DataFrame":
    """These runs' findings that are not yet acknowledged, or with `undo` those that are."""
    known = [name.removeprefix("_check_") for name in built_in() if name.startswith("_check_")]
    for check in checks:
        if check not in known:
            near = nearest(check, known)
            hint = f"Did you mean {', '.join(near)}?" if near else f"They are: {', '.join(known)}."
            raise RunlakeError(f"No check is called {check}. {hint}")
    frame = examine(session, patterns, where, False, thresholds).frame
    chosen = frame.filter(frame["check_name"].is_in(checks or known), acknowledged=undo)
    return chosen.drop("acknowledged")


def critical_findings(session: Session, run_ids: Collection[str]) -> dict[str, str]:
    """By run_id, the names of its checks with a critical finding."""
    # A hacked reward comes first, since it puts the ranked figure itself in doubt.
    found = _checks_of(session, run_ids).rows(
        "select run_id, string_agg(check_name, ', ' order by check_name != 'reward_hacking', check_name) "
        f"from findings where severity = 'critical' and {among(run_ids)} group by run_id"
    )
    return dict(found.rows)


def _checks_of(
    session: Session, run_ids: Collection[str], thresholds: Mapping[str, float] | None = None
) -> Session:
    """A session whose findings include those of these runs. One for all runs is kept until the next load."""
    stored = sum(file.rows for file in session.snapshot.files_of(RUNS.name))
    if 2 * len(run_ids) <= stored:
        return checks_session(session.snapshot, run_ids, thresholds)
    key = ("checks", None if thresholds is None else frozenset(thresholds.items()))
    return session.remembered(key, lambda: checks_session(session.snapshot, None, thresholds))
