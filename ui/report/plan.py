"""How much of which curves a report has room for."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ...warehouse.query.choices import AXIS_LABELS
from ...warehouse.query.run_filter import among
from ...warehouse.query.session import Session
from ..queries.headlines import headline_places

# So many keys get finer curves than the rest, and bands on every axis.
_LEADING = 10
_MOST_KEYS = 1000
# The key that the page opens on is never coarser than this.
_OPENING_BUCKETS = 75
# Bands take a pass over the points for each axis and window, so time limits them as well as room.
_BAND_POINTS_READ = 15_000_000
_POINTS_TO_OPEN_A_CURVE = 300
# Packed sizes, measured on noisy curves, which pack worst.
_BYTES_PER_DIGIT = 0.68
_BYTES_PER_STEP = 2.0
_BYTES_PER_CURVE = 100


class Key(NamedTuple):
    key: str
    # The length of each run's curve, by run_id. A run with only a closing figure has 0.
    points: dict[str, int]


class Detail(NamedTuple):
    leading_buckets: int
    other_buckets: int
    digits: int
    windows: tuple[int, ...]

    def buckets(self, position: int) -> int:
        if position == 0:
            return max(self.leading_buckets, _OPENING_BUCKETS)
        return self.leading_buckets if position < _LEADING else self.other_buckets

    def windows_of(self, key: Key) -> list[int]:
        """The smoothing windows to offer: those that some curve is a few times as long as."""
        return [window for window in self.windows if window == 1 or 3 * window <= max(key.points.values())]

    @property
    def band_points(self) -> int:
        return min(2 * self.leading_buckets, 120)


_DETAILS = (
    Detail(2000, 1000, 6, (1, 5, 20, 100)),
    Detail(1000, 250, 6, (1, 5, 20, 100)),
    Detail(500, 100, 5, (1, 5, 20, 100)),
    Detail(200, 50, 5, (1, 5, 20, 100)),
    Detail(100, 25, 4, (1, 5, 20, 100)),
    Detail(60, 25, 4, (1, 20)),
    Detail(25, 25, 4, (1, 20)),
)


def kept_points(buckets: int) -> int:
    return 2 * buckets + 2


def keys_by_importance(session: Session, run_ids: Collection[str], first: Sequence[str]) -> list[Key]:
    rows = session.rows(
        "select key, list(run_id), list(if(from_summary, 0, points)) from _figures "
        f"where {among(run_ids)} and (split != 'summary' or list_contains($first::varchar[], key)) "
        "group by key",
        {"first": list(first)},
    ).rows

    def importance(key: Key) -> tuple[int, bool, float, int, str]:
        curves = sum(points > 0 for points in key.points.values())
        place = min((place for place in headline_places(key.key) if place is not None), default=math.inf)
        asked = first.index(key.key) if key.key in first else len(first)
        return asked, curves == 0, place, -curves, key.key

    return sorted(
        (Key(key, dict(zip(ids, points, strict=True))) for key, ids, points in rows), key=importance
    )


def plan_curves(keys: Sequence[Key], room: float) -> tuple[Detail, list[Key]]:
    """The finest detail at which all keys fit; else the coarsest, and the keys that fit, at least one."""
    keys = keys[:_MOST_KEYS]
    for detail in _DETAILS:
        if sum(_curve_bytes(key, detail, position) for position, key in enumerate(keys)) <= room:
            return detail, list(keys)
    detail, fitting = _DETAILS[-1], []
    for key in keys:
        size = _curve_bytes(key, detail, len(fitting))
        if size <= room or not fitting:
            fitting.append(key)
            room -= size
    return detail, fitting


def plan_bands(
    keys: Sequence[Key], axes: Sequence[str], detail: Detail, group_of: Mapping[str, str], room: float
) -> tuple[dict[str, list[Key]], bool]:
    """The keys that get bands on each axis, and whether there was room for all that should."""
    wanted = [
        (position >= _LEADING, list(AXIS_LABELS).index(axis), position, axis, key)
        for position, key in enumerate(keys)
        for axis in axes
        if axis == "step" or position < _LEADING
    ]
    planned: dict[str, list[Key]] = {}
    complete, reads_left = True, _BAND_POINTS_READ
    for *_, axis, key in sorted(wanted):
        longest: dict[str, int] = {}
        members = key.points.keys() & group_of.keys()
        for run_id in members:
            longest[group_of[run_id]] = max(longest.get(group_of[run_id], 0), key.points[run_id])
        # Off the step axis, runs share few places, so the grid is a full one.
        points = sum(
            min(length, detail.band_points) if axis == "step" else detail.band_points
            for length in longest.values()
            if length
        )
        if not points:
            continue
        windows = len(detail.windows_of(key))
        size = points * windows * 3 * detail.digits * _BYTES_PER_DIGIT
        reads = windows * sum(key.points[run_id] + _POINTS_TO_OPEN_A_CURVE for run_id in members)
        if size > room or (planned and reads > reads_left):
            complete = False
        else:
            planned.setdefault(axis, []).append(key)
            room, reads_left = room - size, reads_left - reads
    return planned, complete


def _curve_bytes(key: Key, detail: Detail, position: int) -> float:
    most = kept_points(detail.buckets(position))
    per_point = _BYTES_PER_STEP + len(detail.windows_of(key)) * detail.digits * _BYTES_PER_DIGIT
    return sum(_BYTES_PER_CURVE + min(points, most) * per_point for points in key.points.values())
