"""The rows that calls of log() leave in W&B and in Trackio, which copies its interface."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..points import Series
from . import ray_tune
from .cells import Floats
from .keys import series_of_keys
from .misused_steps import real_steps
from .records import Layout, decode_records
from .tracked_steps import TRAINER_STEP, Placed, on_their_axes
from .tracker_facts import seconds_of
from .trainer.callbacks import evaluation_of, key_of_tag

_OWN_KEYS = ("_step", "_timestamp", "_runtime", "_wandb")


def placed_rows(
    rows: Sequence[dict[str, Any]], source_format: str, declared_axes: Mapping[str, str]
) -> tuple[Placed, Floats | None]:
    """The values on their steps, and the time of each row. Each row has a whole number in `_step`."""
    decoded = decode_records(rows, lambda keys, _: _layout(keys, source_format), source_format)
    cells, times = decoded.cells, decoded.axes.wall_time
    times = None if times is None else seconds_of(times * 1000)
    if not len(cells.value):
        return Placed(cells, cells.entry, np.full(len(rows), np.nan), []), times
    placed = on_their_axes(cells, np.array([row["_step"] for row in rows], np.int64), declared_axes)
    cells, step, _, axes, _ = placed
    if TRAINER_STEP not in axes and "trainer/global_step" not in axes:
        order = cells.entry.astype(np.float64)
        step = real_steps(cells.series, cells.feeds, step, cells.value, order, zero_is_none=False)
    return placed if step is placed.step else placed._replace(step=step, decisions=None), times


def is_own(key: str) -> bool:
    """Whether the tracker added the key, and not the script."""
    return key in _OWN_KEYS or key.startswith(("_wandb/", "_wandb."))


def _layout(keys: tuple[str, ...], source_format: str) -> Layout:
    logged = [key for key in keys if not is_own(key)]
    if ray_tune.is_result(logged):
        logged = [key for key in logged if not ray_tune.is_bookkeeping(key)]
    series = dict(zip(logged, series_of_keys(logged, source_format), strict=True))
    tags = [
        key
        for key in logged
        if key.startswith(("train/", "eval/", "test/")) and key not in (TRAINER_STEP, "train/epoch")
    ]
    if TRAINER_STEP in series and (found := evaluation_of(list(map(key_of_tag, tags)))):
        series |= {tag: Series(*found, tag, source_format) for tag in tags}
    return ["wall_time" if key == "_timestamp" else series.get(key) for key in keys]
