"""Comparing groups of runs with a baseline group."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import polars

from ..errors import RunlakeError
from ..wording import counted, listed
from .answer import Answer
from .choices import FIGURES, require_choice
from .comparison import Comparison, differences, logged_metrics, misleading, named_metrics
from .definitions import quote_text
from .metric_lookup import Metric, one_of
from .run_filter import id_list
from .run_selection import group_runs, seed_groups, take_runs

if TYPE_CHECKING:
    from .session import Session

# The run_ids of each group, with the baseline first.
Members = dict[str, list[str]]


class GroupComparison(NamedTuple):
    # Its frame has a row for each curve, group and variant.
    answer: Answer
    members: Members


def compare_groups(session: "Session", asked: Comparison, group_by: Sequence[str]) -> GroupComparison:
    """Compares the seed groups, or those of `group_by`."""
    require_choice("by", figure := asked.figure, FIGURES)
    runs, notes = take_runs(session, asked.patterns, asked.where)
    members, stopped, warnings = group_runs(session, runs, group_by)
    notes += stopped
    if not members:
        raise RunlakeError("\n".join(["No run is left to compare.", *notes]))
    members = _baseline_first(members)
    grouped = _runs_of(members)
    judged = grouped if asked.everything else next(iter(members.values()))
    metrics = named_metrics(session, asked.metrics, runs) or logged_metrics(
        session, judged, asked.everything, directed_only=True
    )
    lone = [] if group_by else _lone_runs(session, grouped)

    valued = f"select distinct run_id from _figures where {one_of(metrics)} and {figure} is not null"
    having = set(session.frame(valued)["run_id"]).intersection(grouped)
    if not having:
        why = " A metric with no better direction has no best value." if figure == "best_value" else ""
        keys = listed([metric.key for metric in metrics])
        raise RunlakeError("\n".join([f"None of these runs has a {figure} for {keys}.{why}", *notes]))
    if lacking := sorted(runs[run_id] for run_id in grouped if run_id not in having):
        notes.append(f"Left out, with no {figure} for these metrics: {listed(lacking, 3)}.")
    kept = {group: [run_id for run_id in own if run_id in having] for group, own in members.items()}
    members = _baseline_first({group: own for group, own in kept.items() if own})

    stats = _statistics(session, members, metrics, figure)
    if absent := [metric.key for metric in metrics if asked.metrics and metric.key not in stats["key"]]:
        notes.append(f"Left out, as none of these runs has a {figure} for it: {listed(absent)}.")
    if stats["runs_from_summary"].sum():
        notes.append("Closing figures stand in where a run has no such curve.")
    warnings += misleading(session, metrics, {run_id: runs[run_id] for run_id in _runs_of(members)})
    return GroupComparison(Answer(stats, notes + lone, warnings + _without_spread(stats)), members)


def group_settings(
    session: "Session", members: Members, everything: bool
) -> list[tuple[str, list[str | None]]]:
    """Each param or tag that sets the groups apart, with its value in each group."""
    cells, _ = differences(session, _runs_of(members), everything)
    settings = []
    for (kind, item), values in cells.items():
        seen = [set(map(values.get, own)) for own in members.values()]
        # What varies within a group, as a seed does, is not what sets the groups apart.
        if everything or (all(len(own) == 1 for own in seen) and kind != "run"):
            one_each = [own.pop() if len(own) == 1 else "(varies)" for own in seen]
            settings.append((item, [None if value is None else str(value) for value in one_each]))
    return settings


def _runs_of(members: Members) -> list[str]:
    return [run_id for own in members.values() for run_id in own]


def _baseline_first(members: Mapping[str, list[str]]) -> Members:
    # A group of one gives no interval, so it makes a poor baseline.
    baseline = next((name for name, own in members.items() if len(own) > 1), next(iter(members)))
    return {baseline: members[baseline], **members}


def _statistics(
    session: "Session", members: Members, metrics: Sequence[Metric], figure: str
) -> polars.DataFrame:
    # The query knows groups by number, since a group's name can hold any character.
    numbers = " ".join(str(number) for number, own in enumerate(members.values()) for _ in own)
    keys, names = (", ".join(quote_text(getattr(m, part)) for m in metrics) for part in ("key", "metric"))
    stats = session.frame(
        f"""
        with compared as materialized (
            select unnest({id_list(_runs_of(members))}) as run_id,
                unnest(string_split('{numbers}', ' ')) as group_name
        ),
        means as materialized (from _group_stats('{figure}', 'compared', [{names}]) where key in ({keys}))
        select
            stats.* exclude (caveat, left_out),
            difference,
            gaps.ci_low as difference_low,
            gaps.ci_high as difference_high,
            if(stats.group_name = '0', 'baseline', coalesce(verdict, 'not in baseline')) as verdict,
            caveat
        from means as stats
        left join _group_differences('means', '0') as gaps
            on stats.group_name = gaps.group_name and stats.key = gaps.key
            and stats.variant is not distinct from gaps.variant
        order by list_position([{keys}], stats.key), stats.group_name::integer, stats.variant
        """
    )
    groups = polars.Series("group_name", list(members))
    return stats.with_columns(groups.gather(stats["group_name"].cast(polars.Int64)))


def _without_spread(stats: polars.DataFrame) -> list[str]:
    agreeing = stats.filter(caveat="no spread").select("key", "group_name").rows()
    caveat = (
        f"Every run has the same value in {listed([f'{key} of {group}' for key, group in agreeing], 3)}. "
        "That is no certainty: the metric may be coarse or at its limit, or the seed may have no effect. "
        "Such a mean has no interval, and a difference from it counts only the other group's noise."
    )
    return [caveat] if agreeing else []


def _lone_runs(session: "Session", run_ids: Sequence[str]) -> list[str]:
    alone = defaultdict(list)
    for row in seed_groups(session, run_ids):
        if row["alone_because"]:
            alone[row["alone_because"]].append(row["name"])
    notes = [
        f"{counted(len(names), 'run')} without replicates ({why}): {listed(sorted(names), 3)}."
        for why, names in sorted(alone.items())
    ]
    return [*notes, "To set the groups yourself, group by a param or a tag."] if notes else []
