"""All that is known of one run."""

import shlex
from typing import TYPE_CHECKING, Any, NamedTuple

from ..checks.health import checks_session
from .definitions import quote_text
from .run_selection import select_one_run, select_runs

if TYPE_CHECKING:
    from .session import Session

_FIGURES = (
    *("tail_mean", "last_value", "best_value", "step_at_best"),
    *("gain", "gain_se", "points", "non_finite_points"),
)


class Makeup(NamedTuple):
    """What a run is made of."""

    launches: list[dict[str, Any]]
    logs: list[dict[str, Any]]
    # Items and their values, by section.
    sections: dict[str, dict[str, str]]


class Profile(NamedTuple):
    # Items and their values, by section.
    sections: dict[str, dict[str, Any]]
    figures: list[dict[str, Any]]
    makeup: Makeup


def profile_of(session: "Session", pattern: str) -> Profile:
    run_id, name = select_one_run(session, pattern)
    own = f"where run_id = {quote_text(run_id)}"

    def one(query: str) -> dict[str, Any]:
        rows = session.rows(query).dicts()
        return {item: value for item, value in rows[0].items() if value is not None} if rows else {}

    def pairs(query: str) -> dict[str, Any]:
        return dict(session.rows(query).rows)

    facts = one(f"select name, * exclude (name, best_step, best_metric, best_value) from runs {own}")
    names = select_runs(session) if facts.keys() & {"forked_from", "contained_in"} else {}
    facts |= {
        item: names.get(facts[item], facts[item]) for item in ("forked_from", "contained_in") if item in facts
    }
    findings = checks_session(session.snapshot, [run_id]).rows(
        f"select check_name, severity, step, evidence from findings {own} "
        "order by _severity_rank(severity) desc, check_name"
    )
    sections = {
        "run": facts,
        "tags": pairs(f"select tag, tag_value from tags {own} order by tag"),
        "params": one(f"select effective_batch_size from run_params {own}")
        | pairs(f"select param, value_text from params {own} order by contains(param, '.'), param"),
        "best_checkpoint": one(f"select * exclude (run_id, name) from best_checkpoints {own}"),
        "findings": {
            check: f"{severity}{'' if step is None else f' at step {step}'}: {evidence}"
            for check, severity, step, evidence in findings.rows
        },
        "files": pairs(
            f"select file_path, file_status from run_files join files using (file_path) {own} order by all"
        ),
    }
    figures = session.rows(
        f"select key, {', '.join(_FIGURES)}, variant, from_summary, "
        f"split != 'summary' and _is_main_metric(metric, better) as is_main from _figures {own} "
        "order by _metric_order(split, metric), key"
    )
    return Profile(sections, figures.dicts(), _makeup_of(session, run_id, name))


def _makeup_of(session: "Session", run_id: str, name: str) -> Makeup:
    own = f"where run_id = {quote_text(run_id)}"
    launches = session.rows(f"select * exclude (run_id) from launches {own} order by launch")
    logs = session.rows(
        "select log_id, launch, log_format, first_step, last_step, joined_because, file_path "
        f"from logs {own} order by joined_because is not null, launch, log_format, file_path, log_id"
    )
    former = session.rows(f"select former_name, former_run_id from run_aliases {own} order by all")
    sections = {"former_names": dict(former.rows), "kept_apart": _kept_apart(session, run_id, name)}
    return Makeup(launches.dicts(), logs.dicts(), sections)


def _kept_apart(session: "Session", run_id: str, name: str) -> dict[str, str]:
    """By the other run's name. A log notes only one near match, so either side may be the one that knows."""
    own = quote_text(run_id)
    found = session.rows(
        f"""
        select runs.run_id, runs.name, list_sort(list(distinct noting.kept_apart_because))
        from logs as noting
        join logs as near on noting.near_log_id = near.log_id
        join runs on runs.run_id = if(noting.run_id = {own}, near.run_id, noting.run_id)
        where (noting.run_id = {own}) != (near.run_id = {own})
        group by all
        order by runs.name
        """
    )
    return {
        other: f"{'; '.join(reasons)}. If they are one job: "
        f"runlake merge {_argument(run_id, name)} {_argument(other_id, other)}"
        for other_id, other, reasons in found.rows
    }


def _argument(run_id: str, name: str) -> str:
    return run_id if name.startswith("-") or not name.isprintable() else shlex.quote(name)
