"""The HTML report: the page of `runlake ui`, with its data, its scripts and the charting library inside."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import polars as pl

from ...warehouse.query.comparability import comparison_warnings
from ...warehouse.query.line_choice import runs_to_draw
from ...warehouse.query.metric_lookup import resolve_metric
from ...warehouse.query.run_filter import among
from ...warehouse.query.run_selection import group_runs, groups_query
from ...warehouse.query.session import Session
from ...warehouse.wording import counted, listed
from ..page import as_json, frozen_page
from .curves import CurveReader, packed
from .overview import CHOSEN_GROUP, overview
from .plan import Key, kept_points, keys_by_importance, plan_bands, plan_curves

MOST_BYTES = 15_000_000
MOST_RUNS = 2000
# For the text that says what was left out.
_SPARE_BYTES = 100_000
_MOST_KEYS_NAMED = 300
_BAND_SHARE = 0.3
_KNOTS_IN_ALL = 60_000
_NO_PATHS = "Bookkeeping params and the paths of logs are left out."


class ReportRequest(NamedTuple):
    patterns: tuple[str, ...]
    where: str | None
    group_by: tuple[str, ...]
    metrics: tuple[str, ...]
    thresholds: Mapping[str, float] | None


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
    members = {group: own for group, own in groups.members.items() if request.group_by or len(own) > 1}
    group_of = {run_id: group for group, own in members.items() for run_id in own}
    held = overview(
        session, run_ids, members, request.group_by, [key.key for key in keys], request.thresholds, omissions
    )
    reader = CurveReader(
        session, held["table"]["facts"]["run_id"], groups_query(session, group_of, request.group_by)
    )
    knots = reader.axis_knots(_covering(keys), min(_KNOTS_IN_ALL // len(run_ids), 5000))
    about = {
        "made": datetime.now(UTC),
        "where": request.where,
        "metrics": asked,
        "view": {"group": CHOSEN_GROUP, "lines": "std"} if request.group_by else {},
    }
    data = {"about": about, "overview": packed(as_json(held | {"knots": knots.to_dicts()})), "packs": []}
    names = sorted(held["table"]["facts"]["name"])
    room = MOST_BYTES - _SPARE_BYTES - len(frozen_page(data, names))
    details = [_add_curves(data, room, reader, keys, knots, group_of, omissions)] if keys else []
    included = {pack["key"] for pack in data["packs"]}
    if dropped := [key.key for key in keys if key.key not in included]:
        omissions.append(
            f"Left out: {len(dropped):,} of {counted(len(keys), 'metric')} ({listed(dropped, 3)}). "
            "Choose fewer runs, or name a metric with --metric."
        )
        details.append(f"The metrics left out are {listed(dropped, _MOST_KEYS_NAMED)}.")

    opening = held["table"]["opening"] or run_ids
    first = [
        resolve_metric(session, key, run_ids, closing_figures=True)
        for key in asked or included & {"train/reward", "train/loss"}
    ]
    about["notes"] = [*omissions, *groups.warnings, *details, _NO_PATHS]
    warnings = groups.warnings + comparison_warnings(session, first, run_ids if asked else opening)
    return Report(frozen_page(data, names), len(run_ids), omissions, warnings)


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
    room: int,
    reader: CurveReader,
    keys: Sequence[Key],
    knots: pl.DataFrame,
    group_of: dict[str, str],
    omissions: list[str],
) -> str:
    """Fills the room that the rest of the page leaves, and says how coarse the curves became."""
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
        size = len(as_json(pack)) + 6 * len(pack["key"])  # a key's characters may be escaped
        if size <= room:
            data["packs"].append(pack)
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
