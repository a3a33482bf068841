"""The HTML report: one page that holds its data, its scripts and the charting library."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import polars as pl
from jinja2.utils import htmlsafe_json_dumps
from plotly.offline import get_plotlyjs

from ...warehouse.query.choices import AXIS_LABELS
from ...warehouse.query.comparability import comparison_warnings
from ...warehouse.query.line_choice import runs_to_draw
from ...warehouse.query.metric_lookup import resolve_metric
from ...warehouse.query.run_filter import among
from ...warehouse.query.run_selection import group_runs, groups_query
from ...warehouse.query.session import Session
from ...warehouse.version import VERSION
from ...warehouse.wording import counted, listed
from ..chart_style import PALETTE
from .curves import CurveReader, packed
from .overview import health, run_table
from .plan import Key, kept_points, keys_by_importance, plan_bands, plan_curves

MOST_BYTES = 15_000_000
MOST_RUNS = 2000
# For the text that says what was left out.
_SPARE_BYTES = 100_000
_MOST_KEYS_NAMED = 300
_BAND_SHARE = 0.3
_KNOTS_IN_ALL = 60_000
_ASSETS = Path(__file__).parent.parent / "assets"
_SCRIPTS = ("report_data.js", "report_tables.js", "report_charts.js", "report.js")


class ReportRequest(NamedTuple):
    patterns: tuple[str, ...]
    where: str | None
    group_by: tuple[str, ...]
    metrics: tuple[str, ...]


class Report(NamedTuple):
    page: bytes
    runs: int
    omissions: list[str]
    warnings: list[str]


def build_report(session: Session, request: ReportRequest) -> Report:
    omissions: list[str] = []
    run_ids = _runs_with_room(session, request, omissions)
    asked = [resolve_metric(session, name, run_ids, closing_figures=True).key for name in request.metrics]
    keys = keys_by_importance(session, run_ids, asked)

    groups = group_runs(session, run_ids, request.group_by)
    omissions += [f"Groups and bands: {note}" for note in groups.notes]
    group_of = {
        run_id: group
        for group, members in groups.members.items()
        for run_id in members
        if request.group_by or len(members) > 1
    }
    ungrouped = set(run_ids).difference(*groups.members.values())
    reader = CurveReader(session, run_ids, groups_query(session, group_of, request.group_by))
    data: dict[str, Any] = {
        **run_table(session, run_ids, group_of, ungrouped, omissions),
        **health(session, run_ids, omissions),
        "components": packed(reader.components().write_json()),
        "axes": AXIS_LABELS,
        "palette": PALETTE,
        "keys": [],
        "knots": packed("[]"),
    }
    details = [_add_curves(data, reader, keys, group_of, request, omissions)] if keys else []
    included = {pack["key"] for pack in data["keys"]}
    if dropped := [key.key for key in keys if key.key not in included]:
        omissions.append(
            f"Left out: {len(dropped):,} of {counted(len(keys), 'metric')} ({listed(dropped, 3)}). "
            "Choose fewer runs, or name a metric with --metric."
        )
        details.append(f"The metrics left out are {listed(dropped, _MOST_KEYS_NAMED)}.")

    opening = [resolve_metric(session, key.key, run_ids, closing_figures=True) for key in keys[:1]]
    page = _render(data, request, [*omissions, *groups.warnings, *details], len(omissions))
    warnings = groups.warnings + comparison_warnings(session, opening, run_ids)
    return Report(page, len(run_ids), omissions, warnings)


def _runs_with_room(session: Session, request: ReportRequest, omissions: list[str]) -> list[str]:
    names, notes = runs_to_draw(session, request.patterns, request.where, singly=True)
    omissions += notes
    if len(names) <= MOST_RUNS:
        return list(names)
    latest = session.rows(
        f"select run_id from runs where {among(names)} order by last_activity_at desc, name limit {MOST_RUNS}"
    ).rows
    omissions.append(
        f"Left out: the {len(names) - MOST_RUNS:,} least recently active of {counted(len(names), 'run')}. "
        "Name runs, or use --where."
    )
    return sorted((run_id for (run_id,) in latest), key=names.__getitem__)


def _add_curves(
    data: dict[str, Any],
    reader: CurveReader,
    keys: Sequence[Key],
    group_of: dict[str, str],
    request: ReportRequest,
    omissions: list[str],
) -> str:
    """Fills the room that the rest of the page leaves, and says how coarse the curves became."""
    knots = reader.axis_knots(_covering(keys), min(_KNOTS_IN_ALL // len(data["runs"]), 5000))
    data["knots"] = packed(knots.write_json())
    room = MOST_BYTES - _SPARE_BYTES - len(_render(data, request, [], 0))
    band_room = room * _BAND_SHARE if group_of else 0
    detail, fitting = plan_curves(keys, room - band_room)
    logged = [axis for axis in ("epoch", "tokens", "time") if _has_values(knots[axis])]
    bands, all_bands = plan_bands(fitting, ["step", "progress", *logged], detail, group_of, band_room)
    if not all_bands:
        omissions.append(
            "Left out: the bands of some metrics and x axes, where the chart draws single runs. "
            "`runlake plot --bands` draws any of them."
        )
    # The plan went by estimates. What counts is the size as written.
    limits = []
    for position, pack in enumerate(reader.packs(fitting, detail, bands)):
        size = len(htmlsafe_json_dumps(pack))
        if size <= room:
            data["keys"].append(pack)
            room -= size
            most = kept_points(detail.buckets(position))
            limits += [most for points in fitting[position].points.values() if points > most]
    return _thinning_note(limits, detail.digits)


def _covering(keys: Sequence[Key]) -> list[Key]:
    """A few keys whose steps stand for all: in each split of each run, the longest curve."""
    longest: dict[tuple[str, str], Key] = {}
    for key in keys:
        split = key.key.partition("/")[0]
        for run_id, points in key.points.items():
            if points > longest.setdefault((run_id, split), key).points[run_id]:
                longest[run_id, split] = key
    return list({key.key: key for key in longest.values()}.values())


def _has_values(lists: pl.Series) -> bool:
    return bool(lists.list.drop_nulls().list.len().sum())


def _thinning_note(limits: Sequence[int], digits: int) -> str:
    """Says how curves were thinned and rounded. `limits` has the most points of each thinned curve."""
    rounding = f"Curves are rounded to {digits} significant digits."
    if not limits:
        return f"Every curve has all its points. {rounding}"
    most = " or ".join(f"{limit:,}" for limit in sorted(set(limits)))
    return (
        f"Thinned to at most {most} points: {counted(len(limits), 'curve')}. The lowest and highest point of "
        f"each stretch stay, so spikes show. Smoothing and the tables use every point. {rounding}"
    )


def _render(data: dict[str, Any], request: ReportRequest, left_out: Sequence[str], omissions: int) -> bytes:
    own = "\n".join((_ASSETS / name).read_text("utf-8") for name in _SCRIPTS)
    library = get_plotlyjs()
    hashes = [base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (library, own)]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html").render(
        data=htmlsafe_json_dumps(data, separators=(",", ":")),
        request=request,
        left_out=left_out,
        omissions=omissions,
        library=library,
        script=own,
        hashes=hashes,
        style=(_ASSETS / "report.css").read_text("utf-8"),
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        version=VERSION,
        runs=counted(len(data["runs"]), "run"),
    )
    return page.encode(errors="replace")
