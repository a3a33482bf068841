"""Warnings of runs whose final figures look better, or worse, than the run was."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from ..wording import listed
from .metric_lookup import Metric, one_of
from .run_filter import among

if TYPE_CHECKING:
    from .session import Session


def broken_curves(session: "Session", metrics: Sequence[Metric], run_ids: Collection[str]) -> list[str]:
    if not metrics:
        return []
    rows = session.rows(
        "select name, bool_or(non_finite_points > 0), "
        "bool_or(metric = 'loss' and better = 'min' and tail_mean = 0 and head_mean > 0 and split = 'train') "
        f"from _figures join runs using (run_id) where {among(run_ids)} and {one_of(metrics)} "
        "group by name order by name"
    ).rows
    warnings = []
    if broken := [name for name, has_non_finite, _ in rows if has_non_finite]:
        warnings.append(f"NaN or infinite points, which these figures leave out, are in {listed(broken, 3)}.")
    if zeroed := [name for name, _, is_zeroed in rows if is_zeroed]:
        warnings.append(
            f"train/loss ends at exactly 0 in {listed(zeroed, 3)}. "
            "That is how the Trainer logs NaN: see `runlake doctor`."
        )
    return warnings


def critical_warning(critical: Mapping[str, str], names: Mapping[str, str]) -> list[str]:
    """Names those of these runs that have critical findings, in the order of `names`."""
    sick = [f"{name} ({critical[run_id]})" for run_id, name in names.items() if run_id in critical]
    return [f"Critical findings in {listed(sick, 3)}. See `runlake doctor`."] if sick else []
