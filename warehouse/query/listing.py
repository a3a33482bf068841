"""The list of runs, and their points."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars

from ..errors import RunlakeError
from ..wording import listed
from .added_columns import joined, named_params
from .answer import Answer
from .comparability import comparison_warnings
from .metric_lookup import Metric, one_of, resolve_metric
from .narrowing import session_for
from .run_filter import among
from .run_selection import select_runs

if TYPE_CHECKING:
    from .session import Session

_REWARD = Metric("train/reward", "train", "default", "reward")
_AXES = ("epoch", "tokens", "wall_time", "elapsed_seconds")


def list_runs(
    session: "Session", patterns: Sequence[str], where: str | None, params: Sequence[str]
) -> tuple[Answer, list[str]]:
    """run_summary for the chosen runs, and which of its columns hold `params`."""
    chosen = select_runs(session, patterns, where)
    summary = session.frame(
        f"select name, * exclude (name) from run_summary where {among(chosen)} order by name"
    )
    added = named_params(session, params, [*summary.columns, "steps"])
    warnings = comparison_warnings(session, [_REWARD], chosen)
    # Scripts read release 0.1's output by position, and it had the params right after last_activity_at.
    later = summary.columns[summary.get_column_index("last_activity_at") + 1 :]
    whole = joined(summary, added)
    frame = polars.DataFrame(sorted(whole, key=lambda column: column.name in later))
    return Answer(frame, warnings=warnings), added.columns[1:]


def history(
    session: "Session",
    metrics: Sequence[str],
    patterns: Sequence[str],
    where: str | None,
    params: Sequence[str],
    wide: bool,
) -> Answer:
    """The points of the chosen curves, or of all curves: a row for each point, or for each run and step."""
    chosen = select_runs(session, patterns, where)
    curves = list(dict.fromkeys(resolve_metric(session, metric, chosen) for metric in metrics))
    if closing := [curve.key for curve in curves if curve.split == "summary"]:
        raise RunlakeError(f"{closing[0]} is a closing figure, not a curve. `top` ranks by it.")
    wanted = one_of(curves) if curves else "split != 'summary'"
    points = f"from curves where {wanted} and {among(chosen)} order by name, key, step"
    frame = session_for(session, chosen).frame(points)
    present = set(frame["run_id"].unique())
    lacking = [name for run_id, name in chosen.items() if run_id not in present]
    notes = [f"No such points in {listed(lacking, 3)}."] if lacking and (patterns or where) else []
    if wide:
        frame = _wide(frame, [curve.key for curve in curves] or frame["key"].unique().sort().to_list())
    if params:
        frame = joined(frame, named_params(session, params, frame.columns))
    return Answer(frame, notes, comparison_warnings(session, curves, chosen))


def _wide(points: polars.DataFrame, keys: list[str]) -> polars.DataFrame:
    """A column for each curve. A logged NaN is NaN in it, and a step without a point is null."""
    row = ["run_id", "name", "step"]
    value = polars.coalesce("value", polars.col("non_finite").cast(polars.Float64))
    values = points.select(*row, "key", value).pivot("key", keys, index=row, values="value")
    axes = points.group_by(row).agg(polars.col(_AXES).min())
    return axes.join(values, row).sort("name", "step")
