"""The report's curves, bands and figures. Each key is packed by itself, and unpacked when it is chosen."""

import base64
import gzip
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from ...warehouse.query.run_filter import among, id_list
from ...warehouse.query.session import Session
from ..queries.chart_data import EVERY_POINT
from .plan import Detail, Key

_KNOT_DIGITS = 7


class CurveReader:
    """Reads the report's curves, bands and figures. Rows name a run by its position in `run_ids`."""

    def __init__(self, session: Session, run_ids: Sequence[str], groups_query: str) -> None:
        self._session = session
        self._run_ids = run_ids
        self._ids = id_list(run_ids)
        self._with_groups = f"with banded as ({groups_query}) "

    def axis_knots(self, keys: Sequence[Key], most: int) -> pl.DataFrame:
        return self._frame(
            "select run_id, list(step order by step) as step, list(epoch order by step) as epoch, "
            "list(tokens order by step) as tokens, list(elapsed_seconds order by step) as time "
            f"from _axis_knots($keys, {most}, {self._ids}) group by run_id",
            keys,
            _KNOT_DIGITS,
        )

    def packs(
        self, keys: Sequence[Key], detail: Detail, bands: Mapping[str, Sequence[Key]]
    ) -> list[dict[str, Any]]:
        by_buckets: dict[tuple[int, tuple[int, ...]], list[Key]] = defaultdict(list)
        for position, key in enumerate(keys):
            by_buckets[detail.buckets(position), tuple(detail.windows_of(key))].append(key)
        frames = {
            "figures": [self._figures(keys)],
            "marks": [self._marks(keys)],
            "curves": [self._curves(some, *plan, detail.digits) for plan, some in by_buckets.items()],
            "bands": [
                self._bands(smoothed, axis, window, detail)
                for axis, some in bands.items()
                for window in detail.windows
                if (smoothed := [key for key in some if window in detail.windows_of(key)])
            ],
        }
        parts: dict[str, dict[str, list[str]]] = {key.key: {name: [] for name in frames} for key in keys}
        for name, some_frames in frames.items():
            for frame in some_frames:
                for (key,), rows in frame.partition_by("key", as_dict=True, include_key=False).items():
                    parts[str(key)][name] += rows.write_ndjson().split("\n")[:-1]
        return [
            {
                "key": key.key,
                "windows": detail.windows_of(key),
                "packed": packed(_json_object(parts[key.key]).encode()),
            }
            for key in keys
        ]

    def _figures(self, keys: Sequence[Key]) -> pl.DataFrame:
        return self._frame(
            "select run_id, key, variant, tail_mean, last_value, best_value, gain, points, from_summary "
            f"from _figures where {among(self._run_ids)} and key in (select unnest($keys)) order by run_id",
            keys,
        )

    def _marks(self, keys: Sequence[Key]) -> pl.DataFrame:
        return self._frame(
            "select run_id, key, list(step order by step) as step, list(non_finite order by step) as kind "
            f"from _non_finite_marks($keys, 'step', {EVERY_POINT}, {self._ids}) group by run_id, key",
            keys,
        )

    def _curves(self, keys: Sequence[Key], buckets: int, windows: Sequence[int], digits: int) -> pl.DataFrame:
        """Each run's curves, smoothed and then thinned: a mean of what thinning keeps would be off."""
        means = "".join(
            f", avg(value) over (partition by run_id, key order by step rows {window - 1} preceding) "
            f"as mean_{window}"
            for window in windows[1:]
        )
        kept = self._frame(
            f"with logged as (select run_id, key, step, value{means} "
            f"from _curve_points($keys, 'step', 1, {self._ids})) from _thinned('logged', {buckets})",
            keys,
            digits,
        )
        return kept.sort("step").group_by("key", "run").agg(pl.all())

    def _bands(self, keys: Sequence[Key], axis: str, window: int, detail: Detail) -> pl.DataFrame:
        points = self._frame(
            f'{self._with_groups} select key, group_name as "group", variant, x, n, mean, std, '
            "ci_high - mean as margin "
            f"from _group_curves($keys, '{axis}', {detail.band_points}, {window}, 'banded')",
            keys,
            detail.digits,
        )
        bands = points.sort("x").group_by("key", "group", "variant").agg(pl.all())
        return bands.with_columns(axis=pl.lit(axis), smoothing=window)

    def _frame(self, sql: str, keys: Sequence[Key], digits: int | None = None) -> pl.DataFrame:
        """Without `digits` nothing is rounded, so that a filter on figures keeps the runs that SQL would."""
        frame = self._session.frame(sql, {"keys": [key.key for key in keys]})
        if digits:
            frame = frame.with_columns(
                pl.col(pl.Float64).exclude("x").round_sig_figs(digits),
                pl.col(pl.List(pl.Float64)).list.eval(pl.element().round_sig_figs(digits)),
            )
        if "x" in frame.columns:
            frame = frame.with_columns(pl.col("x").round_sig_figs(_KNOT_DIGITS))
        if "run_id" in frame.columns:
            positions = pl.col("run_id").cast(pl.Enum(self._run_ids)).to_physical()
            frame = frame.with_columns(run=positions).drop("run_id")
        return frame


def packed(json_text: bytes) -> str:
    return base64.b64encode(gzip.compress(json_text, compresslevel=6, mtime=0)).decode()


def _json_object(lists: Mapping[str, Sequence[str]]) -> str:
    """A JSON object of lists, from rows that are JSON already."""
    return "{" + ",".join(f'"{name}":[{",".join(rows)}]' for name, rows in lists.items()) + "}"
