"""The page's table of runs, as lists of values: its own columns at once, and any other on request."""

import sys
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import polars

from ...warehouse.errors import RunlakeError
from ...warehouse.query.added_columns import differing_params, headings
from ...warehouse.query.choices import FIGURES
from ...warehouse.query.definitions import quote_name, quote_text
from ...warehouse.query.run_filter import among, id_list
from ...warehouse.query.run_selection import seed_groups
from ...warehouse.tables import RUNS
from .headlines import headline_places

if TYPE_CHECKING:
    from ...warehouse.query.session import Session

# By run_id. A run without a value is absent.
Column = dict[str, Any]

_OPENING_RUNS = 10
_SUMMARY = ("progress", "seconds_left", "runtime_seconds", "gpu_hours")
_FACTS = (
    *("run_id", "name", "experiment", "trainer", "model", "format", "status", "step_unit"),
    *("steps_done", "steps_planned", "started_at", "last_activity_at"),
)
GROUP_COLUMNS = ("seed_group", "stopped_early")
# The page's columns that runs lacks, so that run_params can have a column of the same name.
_OWN_COLUMNS = (*_SUMMARY, *GROUP_COLUMNS, "set_aside", "findings", "critical_findings", "chosen_group")


def run_table(session: "Session", run_ids: Collection[str]) -> dict[str, Any]:
    """The runs, the latest first; which other columns and which curves there are; and what to open on."""
    facts = session.frame(
        f"""
        select
            {", ".join(f"runs.{fact}" for fact in _FACTS)}, {", ".join(_SUMMARY)},
            case
                when holder.name is not null then 'contained in ' || holder.name
                when runs.run_id not in (select run_id from _counted_runs) then 'excluded'
            end as set_aside
        from runs
        join run_summary on runs.run_id = run_summary.run_id
        left join runs as holder on runs.contained_in = holder.run_id
        where {among(run_ids, "runs.run_id")}
        order by runs.started_at desc, runs.name
        """
    )
    counted = facts.filter(facts["set_aside"].is_null())["run_id"].to_list() or run_ids
    opening = session.frame(f"from _opening_runs({id_list(counted)}, {_OPENING_RUNS})")["run_id"].to_list()
    params = page_params(session)
    return {
        "facts": facts.to_dict(as_series=False),
        "params": list(params),
        "renamed_params": {name: column for name, column in params.items() if name != column},
        "tags": session.rows(
            f"select run_id, tag, tag_value from tags where {among(run_ids)} order by tag"
        ).rows,
        "aliases": session.rows(f"select former_run_id, run_id from run_aliases where {among(run_ids)}").rows,
        "opening": opening,
        **_keys(session, facts["run_id"].to_list()),
    }


def page_params(session: "Session") -> dict[str, str]:
    """The columns of run_params, by their names on the page, where one called findings is param_findings."""
    columns = [name for name in session.rows("from run_params limit 0").columns if name != "run_id"]
    return {name: column for column, name in headings(columns, _OWN_COLUMNS).items()}


def _page_names(session: "Session", columns: Iterable[str]) -> list[str]:
    name_of = {column: name for name, column in page_params(session).items()}
    return [name_of[column] for column in columns if column in name_of]


def shareable_params(session: "Session") -> list[str]:
    """Those that are tags or no bookkeeping, which is where the paths of output directories are."""
    rows = session.rows(
        "select column_name from (describe run_params) where column_name != 'run_id' and (column_name in "
        "(select tag from tags) "
        "or _param_kind(regexp_replace(column_name, '^param_|_text$', '', 'g')) != 'bookkeeping')"
    ).rows
    return _page_names(session, (column for (column,) in rows))


def differing_names(session: "Session", run_ids: Collection[str]) -> list[str]:
    """The params that differ among these runs, the most telling first."""
    return _page_names(session, differing_params(session, run_ids, RUNS.column_names).columns)


def read_columns(session: "Session", names: Sequence[str], run_ids: Collection[str]) -> dict[str, Column]:
    """Each name is one of GROUP_COLUMNS, a param or tag, or a figure such as eval/reward:last_value."""
    column_of = page_params(session)
    params, columns = set(column_of).intersection(names), {}
    if params:
        selected = ", ".join(f"{quote_name(column_of[name])} as {quote_name(name)}" for name in params)
        frame = session.frame(f"select run_id, {selected} from run_params where {among(run_ids)}")
        ids = frame["run_id"].to_list()
        columns = {
            name: _present(zip(ids, _for_javascript(frame.get_column(name)), strict=True)) for name in params
        }
    for name in set(names) - params:
        if name in GROUP_COLUMNS:
            field = "group_name" if name == "seed_group" else name
            columns[name] = {row["run_id"]: row[field] for row in seed_groups(session, run_ids)}
        else:
            columns[name] = _figure(session, name, run_ids)
    return columns


def _for_javascript(values: polars.Series) -> list[Any]:
    """It would round whole numbers beyond 2**53, so they go as text. JSON has no infinity."""
    if values.dtype.is_integer() and not values.is_between(-(2**53), 2**53).all():
        values = values.cast(polars.String)
    elif values.dtype.is_float():
        values = values.clip(-sys.float_info.max, sys.float_info.max)
    return values.to_list()


def _figure(session: "Session", name: str, run_ids: Collection[str]) -> Column:
    key, _, figure = name.rpartition(":")
    if figure not in FIGURES:
        raise RunlakeError(f"There is no column called {name}.")
    found = session.rows(
        f"select run_id, {figure} from _figures where key = {quote_text(key)} and {among(run_ids)}"
    )
    return _present(found.rows)


def _present(pairs: Iterable[tuple[Any, ...]]) -> Column:
    return {run_id: value for run_id, value in pairs if value is not None}


def _keys(session: "Session", run_ids: Sequence[str]) -> dict[str, Any]:
    """Every key with a figure, and the sets of curves and closing figures that runs have, all by place."""
    keys = session.rows(
        "select _curve_key(split, dataset, metric) as key, mode(better) from "
        f"(select distinct split, dataset, metric, better from _figure_candidates where {among(run_ids)}) "
        "group by split, dataset, metric order by _metric_order(split, metric), key"
    ).rows
    sets = session.rows(
        f"""
        select keys, closing, list(run_id) from (
            select run_id, list(key) filter (not from_summary) as keys,
                list(key) filter (from_summary) as closing
            from (select *, _curve_key(split, dataset, metric) as key from _figure_candidates)
            where split != 'summary' and {among(run_ids)} group by run_id
        ) group by keys, closing
        """
    ).rows
    key_place = {key: place for place, (key, _) in enumerate(keys)}
    run_place = {run_id: place for place, run_id in enumerate(run_ids)}
    return {
        "keys": [{"key": key, "better": better, "headline": headline_places(key)} for key, better in keys],
        "curve_sets": [
            {
                "keys": [key_place[key] for key in own or ()],
                "closing": [key_place[key] for key in closing or ()],
                "runs": [run_place[run_id] for run_id in holders],
            }
            for own, closing, holders in sets
        ],
    }
