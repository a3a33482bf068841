"""Choosing runs and their groups, in the same way for every command and for the report."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import RunlakeError
from ..wording import listed
from .definitions import quote_name, quote_text
from .run_filter import among, filter_columns, id_list, no_such_column, runs_meeting
from .run_lookup import Alias, is_glob, match_one_run, match_runs

if TYPE_CHECKING:
    from .session import Session


class Taken(NamedTuple):
    # By run_id, in the order of `select_runs`.
    names: dict[str, str]
    # Which of the chosen runs are not among them, and why.
    notes: list[str]


class Groups(NamedTuple):
    # Each group's run_ids, in the order in which the runs were chosen.
    members: dict[str, list[str]]
    notes: list[str]
    warnings: list[str]


def select_runs(session: "Session", patterns: Sequence[str] = (), where: str | None = None) -> dict[str, str]:
    """Names by run_id: in the order of `patterns`, or all runs by name. Never empty if either is given."""
    names: dict[str, str] = dict(session.rows("select run_id, name from runs order by name").rows)
    chosen = match_runs(patterns, names, run_aliases(session)) if patterns else list(names)
    if where is not None:
        meeting = runs_meeting(session, where)
        chosen = [run_id for run_id in chosen if run_id in meeting]
        if not chosen:
            raise RunlakeError(f'No run{" of those named" if patterns else ""} meets --where "{where}".')
    return {run_id: names[run_id] for run_id in chosen}


def select_one_run(session: "Session", pattern: str) -> tuple[str, str]:
    """Its run_id and name."""
    names = select_runs(session)
    run_id = match_one_run(pattern, names, run_aliases(session))
    return run_id, names[run_id]


def take_runs(
    session: "Session", patterns: Sequence[str] = (), where: str | None = None, singly: bool = False
) -> Taken:
    """The chosen runs that count: neither excluded nor contained in another.

    Where runs are shown `singly`, not ranked or averaged, one that is named without a glob is taken anyway.
    """
    chosen = select_runs(session, patterns, where)
    if not chosen:
        raise RunlakeError("The warehouse holds no runs. Load some with `runlake ingest PATH`.")
    uncounted = session.rows("select run_id from runs anti join _counted_runs using (run_id)").rows
    left_out = {run_id for (run_id,) in uncounted if run_id in chosen}
    if singly and left_out:
        literal = [one for one in patterns if one in chosen.values() or not is_glob(one)]
        left_out.difference_update(select_runs(session, literal) if literal else ())
    names = listed(sorted(chosen[run_id] for run_id in left_out), 3)
    return Taken(
        {run_id: name for run_id, name in chosen.items() if run_id not in left_out},
        [f"Left out, as tagged excluded=true or contained in another run: {names}."] if names else [],
    )


def group_runs(session: "Session", run_ids: Collection[str], group_by: Sequence[str] = ()) -> Groups:
    """The seed groups of these runs, or those of `group_by`, without the runs that stopped early."""
    rows = (
        _members(session, groups_query(session, run_ids, group_by))
        if group_by
        else seed_groups(session, run_ids)
    )
    return _without_stopped(session, rows, run_ids)


def given_groups(session: "Session", groups: Mapping[str, Sequence[str]]) -> Groups:
    """These groups of run_ids, without the runs that do not count or that stopped early."""
    run_ids = [run_id for own in groups.values() for run_id in own]
    names = [quote_text(name) for name, own in groups.items() for _ in own]
    query = (
        f"select unnest({id_list(run_ids)}) as run_id, unnest([{', '.join(names)}]::varchar[]) as group_name"
    )
    return _without_stopped(session, _members(session, query), run_ids)


def _members(session: "Session", groups: str) -> list[dict[str, Any]]:
    return session.rows(
        f"with chosen_groups as materialized ({groups}) "
        "from _group_members('chosen_groups') order by steps_done, name"
    ).dicts()


def _without_stopped(session: "Session", rows: list[dict[str, Any]], run_ids: Collection[str]) -> Groups:
    compared = f"with compared as (select unnest({id_list(run_ids)}) as run_id) from _left_behind('compared')"
    behind = {run_id for (run_id,) in session.rows(compared).rows}
    stopped = {"is_short": True, "stopped_early": True}
    rows = [row | stopped if row["run_id"] in behind else row for row in rows]
    group_of = {row["run_id"]: row["group_name"] for row in rows if not row["stopped_early"]}
    members: dict[str, list[str]] = {}
    for run_id in filter(group_of.__contains__, run_ids):
        members.setdefault(group_of[run_id], []).append(run_id)

    def short(stopped_early: bool) -> str:
        own = (row for row in rows if row["is_short"] and row["stopped_early"] == stopped_early)
        return listed([f"{row['name']} (step {row['steps_done']:,})" for row in own])

    notes = [f"Left out, as they stop well before the others: {short(True)}."] if short(True) else []
    warnings = short_warning(short(False)) + unfinished_warning(session, group_of)
    return Groups(members, notes, warnings)


def short_warning(names: str) -> list[str]:
    doubt = "These runs are shorter than the others, and their logs do not say whether they finished"
    return [f"{doubt}: {names}. To leave one out, tag it excluded=true."] if names else []


def unfinished_warning(session: "Session", run_ids: Collection[str]) -> list[str]:
    """A run that died is still ranked, and is averaged unless it is beside a run of its kind."""
    rows = session.rows(
        f"with compared as (from runs where {among(run_ids)}) "
        "select name, steps_done, steps_planned from compared "
        "where status = 'unfinished' and steps_done < 0.9 * steps_planned "
        "and exists (from compared where status = 'finished') order by name"
    ).rows
    names = listed([f"{name} (step {done:,} of {planned:,})" for name, done, planned in rows], 3)
    doubt = f"Unfinished, yet compared with finished runs: {names}. To leave one out, tag it excluded=true."
    return [doubt] if rows else []


def seed_groups(session: "Session", run_ids: Collection[str]) -> list[dict[str, Any]]:
    """These runs' rows of _group_members for the seed groups, with alone_because. The shortest is first."""
    query = (
        "with seeds as materialized (from run_groups) select members.*, alone_because "
        "from _group_members('seeds') as members join seeds using (run_id) order by steps_done, members.name"
    )
    chosen = set(run_ids)
    every_run = session.remembered(query, lambda: session.rows(query).dicts())
    return [row for row in every_run if row["run_id"] in chosen]


def run_aliases(session: "Session") -> list[Alias]:
    return session.rows("select run_id, former_run_id, former_name from run_aliases").rows


def groups_query(session: "Session", run_ids: Collection[str], group_by: Sequence[str] = ()) -> str:
    """SQL for run_id and group_name: the seed groups, or those of --group-by.

    Contained and excluded runs are left out. Name it in a WITH clause, and give that name to a group macro.
    """
    if not group_by:
        return f"select run_id, group_name from run_groups where {among(run_ids)}"
    labels = [
        f"{quote_text(column + '=')} || coalesce({quote_name(column)}::varchar, '(none)')"
        for column in param_columns(session, group_by)
    ]
    return (
        f"select run_id, concat_ws(', ', {', '.join(labels)}) as group_name "
        f"from _counted_runs join run_params using (run_id) where {among(run_ids)}"
    )


def param_columns(session: "Session", names: Sequence[str]) -> list[str]:
    """The columns of runs and run_params that a user named."""
    known = filter_columns(session) if names else {}
    for name in names:
        if name.lower() not in known:
            raise RunlakeError(no_such_column(name, known.values()))
    return list(dict.fromkeys(known[name.lower()] for name in names))
