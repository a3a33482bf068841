"""What the page's screens for a run, for findings and for a comparison show."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...warehouse.checks.findings import checks_of
from ...warehouse.errors import RunlakeError
from ...warehouse.query.answer import Answer
from ...warehouse.query.comparison import Comparison
from ...warehouse.query.effects import explain
from ...warehouse.query.group_comparison import compare_groups
from ...warehouse.query.run_filter import among
from .run_table import page_params

if TYPE_CHECKING:
    from ...warehouse.query.session import Session

_MAKEUP = {
    "launches": "select * from launches where {} order by launch",
    "logs": "select run_id, launch, log_format, first_step, last_step, joined_because, kept_apart_because, "
    "file_path from logs where {} order by joined_because is not null, launch, log_format, file_path",
    "checkpoints": "select run_id, step, on_disk, checkpoint_bytes, checkpoint_path from checkpoints "
    "where {} order by step",
}


def makeup_of_runs(
    session: "Session", run_ids: Collection[str]
) -> dict[str, dict[str, list[dict[str, Any]]]]:
    """By run_id, its launches, logs and checkpoints."""
    makeup = {run_id: {part: [] for part in _MAKEUP} for run_id in run_ids}
    for part, query in _MAKEUP.items():
        for row in session.frame(query.format(among(run_ids))).to_dicts():
            makeup[row.pop("run_id")][part].append(row)
    return makeup


def run_details(session: "Session", run_id: str) -> dict[str, Any]:
    own = [run_id]
    params = "select param, value_text from params where run_id = ? order by contains(param, '.'), param"
    steps = session.rows("select distinct step from completions where run_id = ? order by step", own).rows
    return {
        **makeup_of_runs(session, own)[run_id],
        "path": next(
            (path for (path,) in session.rows("select path from runs where run_id = ?", own).rows), None
        ),
        "params": session.rows(params, own).rows,
        "completion_steps": [step for (step,) in steps],
    }


def health(
    session: "Session", run_ids: Collection[str], thresholds: Mapping[str, float] | None
) -> dict[str, Any]:
    """The findings, worst first, and for each check that could not be made, why and in which runs."""
    checks, own = checks_of(session, run_ids, thresholds), among(run_ids)
    findings = checks.rows(
        "select run_id, check_name, severity, step, evidence, advice, acknowledged, "
        f"_curve_key(split, dataset, metric) as key from findings where {own} "
        "order by _severity_rank(severity) desc, name, check_name"
    )
    unchecked = checks.rows(
        f"select check_name, outcome, list(run_id) as runs from run_checks where {own} "
        "and outcome in ('not_logged', 'too_short') group by check_name, outcome order by outcome, check_name"
    )
    return {"findings": findings.dicts(), "unchecked": unchecked.dicts()}


def comparison(
    session: "Session", run_ids: Sequence[str], key: str, figure: str, group_by: Sequence[str]
) -> dict[str, Any]:
    """`compare --by-group` and `explain` for one curve. Either may have an error in place of its rows."""
    asked = Comparison(run_ids, metrics=[key], figure=figure)
    columns = [page_params(session).get(name, name) for name in group_by]
    return {
        "groups": _part(lambda: compare_groups(session, asked, columns).answer),
        "effects": _part(lambda: explain(session, key, run_ids, figure=figure)),
    }


def _part(ask: Callable[[], Answer]) -> dict[str, Any]:
    try:
        frame, notes, warnings = ask()
    except RunlakeError as error:
        return {"rows": [], "notes": [], "warnings": [str(error)]}
    return {"rows": frame.to_dicts(), "notes": notes, "warnings": warnings}
