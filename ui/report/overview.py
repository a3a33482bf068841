"""The report's run table and findings."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...warehouse.checks.health import checks_session
from ...warehouse.query.run_filter import among, id_list
from ...warehouse.query.session import Session
from ...warehouse.wording import counted, listed

_MOST_PARAMS = 20
_USUAL_SUSPECTS = (
    *("learning_rate", "lr", "beta", "per_device_train_batch_size", "batch_size"),
    *("gradient_accumulation_steps", "num_generations", "seed"),
)
_LONGEST_VALUE = 80
_LONGEST_TAGS = 300
_FINDINGS_BYTES = 1_500_000


def run_table(
    session: Session,
    run_ids: Sequence[str],
    group_of: Mapping[str, str],
    ungrouped: Collection[str],
    omissions: list[str],
) -> dict[str, Any]:
    """`ungrouped` are the runs that no group takes, not even one of their own. `set_aside` says why."""
    rows = session.rows(
        "select run_id, runs.name, runs.experiment, runs.trainer, runs.model, runs.status, runs.step_unit, "
        "runs.steps_done, runs.steps_planned, "
        "(select string_agg(tag || '=' || tag_value, ' ' order by tag) from tags "
        "where tags.run_id = runs.run_id) as tags, "
        "case when holder.name is not null then 'contained in ' || holder.name "
        "when runs.run_id not in (select run_id from _counted_runs) then 'excluded' "
        f"when {among(ungrouped)} then 'stopped early' end as set_aside "
        "from runs left join (select run_id as holder_id, name from runs) as holder "
        f"on runs.contained_in = holder.holder_id where {among(run_ids)}"
    ).dicts()
    params, values = _differing_params(session, run_ids, omissions)
    by_id = {row["run_id"]: row for row in rows}
    runs = [
        {
            **by_id[run_id],
            "tags": _shortened(by_id[run_id]["tags"], _LONGEST_TAGS),
            "group": group_of.get(run_id),
            "params": [values[param].get(run_id) for param in params],
        }
        for run_id in run_ids
    ]
    return {"runs": runs, "params": params}


def health(session: Session, run_ids: Sequence[str], omissions: list[str]) -> dict[str, Any]:
    checks = checks_session(session.snapshot, run_ids)
    position = {run_id: place for place, run_id in enumerate(run_ids)}
    found = checks.rows(
        "select run_id, check_name, severity, step, evidence, advice, "
        "_curve_key(split, dataset, metric) as key "
        "from findings order by _severity_rank(severity) desc, name, step, check_name"
    ).dicts()
    # Most findings share their advice with others.
    advice: dict[str, int] = {}
    findings, size = [], 0
    for finding in found:
        size += 0 if finding["advice"] in advice else len(finding["advice"] or "")
        finding["run"] = position[finding.pop("run_id")]
        finding["advice"] = advice.setdefault(finding["advice"], len(advice))
        size += len(json.dumps(finding))
        if size > _FINDINGS_BYTES:
            omissions.append(
                f"Left out: the {len(found) - len(findings):,} least severe of "
                f"{counted(len(found), 'finding')}. `runlake doctor` lists them all."
            )
            break
        findings.append(finding)
    unchecked = checks.rows(
        "select check_name, outcome, count(*) as runs from run_checks "
        "where outcome in ('not_logged', 'too_short') group by all order by all"
    ).dicts()
    return {"findings": findings, "advice": list(advice), "unchecked": unchecked}


def _differing_params(
    session: Session, run_ids: Sequence[str], omissions: list[str]
) -> tuple[list[str], dict[str, dict[str, float | str]]]:
    """The params that differ between the runs, and their values.

    The params that sweeps usually vary come first, and a model's config last.
    """
    rows = session.rows(
        "select run_id, param, value_text, value_number "
        f"from _param_differences({id_list(run_ids)}) "
        "where kind in ('setting', 'seed') and distinct_values > 1 and value_text is not null"
    ).rows
    values: dict[str, dict[str, float | str]] = defaultdict(dict)
    for run_id, param, text, number in rows:
        if number is not None and abs(number) < 1e15:
            values[param][run_id] = number
        else:
            values[param][run_id] = _shortened(text, _LONGEST_VALUE)

    def order(param: str) -> tuple[int, bool, int, str]:
        # A param is the more telling, the more runs depart from its usual value.
        usual = Counter(values[param].values()).most_common(1)[0][1]
        place = _USUAL_SUSPECTS.index(param) if param in _USUAL_SUSPECTS else len(_USUAL_SUSPECTS)
        return place, param.startswith(("state.", "model.")), usual - len(values[param]), param

    params = sorted(values, key=order)
    if extra := params[_MOST_PARAMS:]:
        omissions.append(
            f"Left out: {len(extra):,} of {counted(len(params), 'param')} that differ ({listed(extra, 5)}). "
            "`runlake compare` shows them."
        )
    return params[:_MOST_PARAMS], values


def _shortened(text: Any, most: int) -> Any:
    return text if text is None or len(text) <= most else text[: most - 1] + "…"
