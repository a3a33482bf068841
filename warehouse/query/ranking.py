"""Ranking runs by a metric."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import polars

from ..checks.findings import critical_findings
from ..errors import RunlakeError
from ..wording import counted, listed
from .added_columns import differing_params, joined, named_params
from .answer import Answer
from .caveats import broken_curves, critical_warning
from .choices import FIGURES, require_choice
from .comparability import comparison_warnings
from .definitions import quote_text
from .metric_lookup import Metric, resolve_metric
from .run_filter import among, id_list
from .run_selection import take_runs, unfinished_warning

if TYPE_CHECKING:
    from .session import Session

_DIRECTIONS = {"highest": "max", "lowest": "min"}


@dataclass(frozen=True)
class Ranking:
    by: str = "tail_mean"
    # highest or lowest, where the user overrules the metric's own direction.
    order: str | None = None
    at_step: float | None = None
    at_tokens: float | None = None
    # Runs to give of each variant.
    limit: int | None = None

    def __post_init__(self) -> None:
        require_choice("by", self.by, FIGURES)
        require_choice("order", self.order or "highest", _DIRECTIONS)
        if self.at_step is not None and self.at_tokens is not None:
            raise RunlakeError("Give a budget in steps or in tokens, not both.")
        if self.budget is not None and not 0 <= self.budget < math.inf:
            raise RunlakeError(f"A budget is an amount of 0 or more, not {self.budget}.")
        if self.budget is not None and self.by not in ("tail_mean", "last_value"):
            raise RunlakeError("At a budget, runs are ranked by tail_mean or by last_value.")
        if self.limit is not None and self.limit < 1:
            raise RunlakeError(f"The limit must be 1 or more, not {self.limit}.")

    @property
    def axis(self) -> str:
        return "step" if self.at_tokens is None else "tokens"

    @property
    def budget(self) -> float | None:
        return self.at_step if self.at_tokens is None else self.at_tokens

    @property
    def figure(self) -> str:
        """The column that is ranked."""
        return "value" if self.budget is not None and self.by == "last_value" else self.by


class Ranked(NamedTuple):
    answer: Answer
    # The columns that hold params.
    params: list[str]
    beyond_limit: int


def rank_runs(
    session: "Session",
    metric: str,
    patterns: Sequence[str],
    where: str | None,
    ranking: Ranking,
    params: Sequence[str] | None,
) -> Ranked:
    """Ranks within each variant. Where `params` is None, those that differ among the rows are added."""
    runs, notes = take_runs(session, patterns, where)
    if not runs:
        raise RunlakeError("\n".join(["No run is left to rank.", *notes]))
    curve = resolve_metric(session, metric, runs, closing_figures=ranking.budget is None)
    ranked = session.frame(_ranking_query(curve, runs, ranking))
    if ranking.budget is not None:
        notes += _short_of_budget(session, curve, runs.keys() - set(ranked["run_id"]), ranking.axis)
    if metric == curve.metric:
        notes += _namesakes(session, curve, runs)
    if ranked.is_empty():
        raise RunlakeError("\n".join([f"No run is left to rank by {curve.key}.", *notes]))

    shown = ranked.filter(polars.col("place") <= (ranking.limit or len(ranked))).drop("place")
    names = dict(shown.select("run_id", "name").rows())
    warnings = comparison_warnings(session, [curve], ranked["run_id"].to_list())
    if ranking.budget is None:
        warnings += unfinished_warning(session, ranked["run_id"].to_list())
        warnings += broken_curves(session, [curve], names)
        if closing := shown.filter("from_summary")["name"].to_list():
            notes.insert(0, f"A closing figure stands in for the curve in {listed(closing, 3)}.")
    critical = critical_findings(session, names)
    marks = polars.Series("critical", list(map(critical.get, names)), polars.String)
    # So that a param has one heading with a budget and without.
    taken = [*shown.columns, marks.name, *FIGURES, "value", "gain_se", "last_step", "step", "status"]
    added = (
        differing_params(session, names, taken) if params is None else named_params(session, params, taken)
    )
    frame = joined(shown, added).with_columns(marks)
    answer = Answer(frame, notes, warnings + critical_warning(critical, names))
    return Ranked(answer, added.columns[1:], len(ranked) - len(shown))


def _ranking_query(curve: Metric, runs: Mapping[str, str], ranking: Ranking) -> str:
    """Ranks the chosen runs by the chosen figure, where the leaderboard ranks all runs."""
    way = _DIRECTIONS.get(ranking.order or "")
    if ranking.budget is None:
        source = f"from leaderboard where {curve.condition} and {among(runs)}"
        if way:
            source = (
                "from (select * exclude (extreme, step) "
                "replace (extreme as best_value, step as step_at_best) "
                f"from ({source}) join (select run_id, {way}_value as extreme, step_at_{way} as step "
                f"from _figures where {curve.condition}) using (run_id))"
            )
    else:
        source = (
            f"from value_at({quote_text(curve.key)}, {float(ranking.budget)!r}::double, "
            f"axis := '{ranking.axis}', run_ids := {id_list(runs)})"
        )
    figure, better = ranking.figure, quote_text(way) if way else "better"
    return f"""
        with scored as (
            select * replace ({better} as better),
                case {better} when 'max' then -{figure} when 'min' then {figure} end as score
            {source}
        )
        select
            if(score is null, null, rank() over (partition by variant, better order by score)) as rank,
            name,
            * exclude (rank, name, score),
            row_number() over (partition by variant, better order by score, name) as place
        from scored
        order by min(score) over (partition by variant, better), variant, better, place
    """


def _short_of_budget(session: "Session", curve: Metric, unranked: set[str], axis: str) -> list[str]:
    rows = session.rows(
        "select distinct name from _figure_candidates join runs using (run_id) "
        f"where {curve.condition} and {among(unranked)} order by name"
    ).rows
    names = listed([name for (name,) in rows], 3)
    cause = "that step" if axis == "step" else "that many tokens, or logs none"
    return [f"Left out, as the curve does not span {cause}: {names}."] if rows else []


def _namesakes(session: "Session", curve: Metric, runs: Mapping[str, str]) -> list[str]:
    others = session.rows(
        "select key, count(*) from leaderboard "
        f"where metric = {quote_text(curve.metric)} and key != {quote_text(curve.key)} and {among(runs)} "
        "group by key order by key"
    ).rows
    keys = [f"{key} ({counted(number, 'run')})" for key, number in others]
    return [f"Also logged: {listed(keys, 3)}."] if keys else []
