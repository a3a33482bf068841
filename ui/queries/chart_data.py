"""The curves and bands of the page's charts, for runs that the page has chosen."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ...warehouse.query.choices import AXIS_LABELS, require_choice
from ...warehouse.query.definitions import quote_text
from ...warehouse.query.narrowing import narrowed_tables
from ...warehouse.query.run_filter import id_list
from ...warehouse.query.run_selection import given_groups

if TYPE_CHECKING:
    from ...warehouse.query.session import Session

# A chart is rarely wider in pixels than twice this.
_BUCKETS = 400
_BAND_POINTS = 300
# As a limit on points, it thins nothing.
EVERY_POINT = 10**9


class Charts(NamedTuple):
    keys: Sequence[str]
    axis: str = "step"
    smoothing: int = 1
    # The part of the axis that is in view, if not all.
    span: tuple[float, float] | None = None

    def arguments(self, run_ids: Collection[str]) -> str:
        """Those of _points_within."""
        require_choice("axis", self.axis, AXIS_LABELS)
        low, high = (f"'{float(end)!r}'" for end in self.span) if self.span else ("null", "null")
        return (
            f"{_text_list(self.keys)}, '{self.axis}', {self.smoothing:d}, {id_list(run_ids)}, "
            f"{low}::double, {high}::double"
        )


def read_curves(
    session: "Session", charts: Charts, run_ids: Collection[str], thinned: bool = True
) -> list[dict[str, Any]]:
    """A row for each run and key. Thinning keeps spikes, and no mark of a NaN or an infinity is dropped."""
    keys = _text_list(charts.keys)
    frame = session.frame(
        f"""
        with {narrowed_tables(session, run_ids, _metric_names(session, charts.keys))},
        drawn as materialized (from _points_within({charts.arguments(run_ids)})),
        sizes as (select run_id, key, count(*) as points from drawn group by all),
        lines as (
            select run_id, key, list(step order by step) as step, list(x order by step) as x,
                list(value order by step) as value,
                {"list(smoothed order by step)" if charts.smoothing > 1 else "null"} as smoothed
            from _thinned('drawn', {_BUCKETS if thinned else EVERY_POINT}) group by run_id, key
        ),
        marks as ({_marks_query(charts, run_ids)})
        select run_id, key, variant, step, x, value, smoothed, marks, points > len(step) as is_thinned
        from (select run_id, _curve_key(split, dataset, metric) as key, variant from series)
        left join lines using (run_id, key)
        left join sizes using (run_id, key)
        left join marks using (run_id, key)
        where list_contains({keys}, key)
        """
    )
    return frame.to_dicts()


def read_bands(session: "Session", charts: Charts, groups: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """A row for each key, group and variant, its runs' marks, and which runs stopped too early to be in."""
    members, notes, warnings = given_groups(session, groups)
    bands = [
        band for key in charts.keys for band in _bands_of_key(session, charts._replace(keys=[key]), members)
    ]
    run_ids = [run_id for own in members.values() for run_id in own]
    marks = []
    if run_ids:
        tables = narrowed_tables(session, run_ids, _metric_names(session, charts.keys))
        marks = session.frame(f"with {tables} {_marks_query(charts, run_ids)}").to_dicts()
    return {"bands": bands, "marks": marks, "notes": notes + warnings}


def _marks_query(charts: Charts, run_ids: Collection[str]) -> str:
    """A row for each run and key that has a NaN or an infinity."""
    require_choice("axis", charts.axis, AXIS_LABELS)
    return f"""
        select run_id, key, {{
            'step': list(step order by step), 'x': list(x order by step),
            'kind': list(non_finite order by step)
        }} as marks
        from _non_finite_marks({_text_list(charts.keys)}, '{charts.axis}', {EVERY_POINT}, {id_list(run_ids)})
        group by run_id, key
    """


def _bands_of_key(
    session: "Session", chart: Charts, groups: Mapping[str, Sequence[str]]
) -> list[dict[str, Any]]:
    """The bands of one key. `margin` is half the 95% interval of the mean."""
    names, (key,) = list(groups), chart.keys
    line_of = {run_id: str(line) for line, own in enumerate(groups.values()) for run_id in own}
    if not line_of:
        return []
    lists = ", ".join(
        f"list({name} order by place) as {name}" for name in ("x", "n", "mean", "std", "margin")
    )
    rows = session.rows(
        f"""
        with {narrowed_tables(session, line_of, _metric_names(session, [key]))},
        members as (
            select unnest({id_list(line_of)}) as run_id, unnest({id_list(line_of.values())})::integer as line
        ),
        drawn as (
            select line, run_id, step, x, smoothed as value
            from _points_within({chart.arguments(line_of)}) join members using (run_id)
        )
        select line, variant, {lists} from _line_bands('drawn', [{quote_text(key)}], false, {_BAND_POINTS})
        where isfinite(mean) group by line, variant order by line, variant
        """
    ).dicts()
    return [{"key": key, "group": names[row.pop("line")], **row} for row in rows]


def _metric_names(session: "Session", keys: Collection[str]) -> set[str]:
    def by_key() -> dict[str, set[str]]:
        names = defaultdict(set)
        known = "select distinct split, dataset, metric from series"
        for key, metric in session.rows(
            f"select _curve_key(split, dataset, metric), metric from ({known})"
        ).rows:
            names[key].add(metric)
        return dict(names)

    names = session.remembered("metrics by key", by_key)
    return {metric for key in keys for metric in names.get(key, ())}


def _text_list(texts: Collection[str]) -> str:
    return f"[{', '.join(map(quote_text, texts))}]::varchar[]"
