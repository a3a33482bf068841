"""The step of each W&B or Trackio series: its declared axis, else a key that counts steps, else `_step`."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .cells import Cells, Floats, Ints

TRAINER_STEP = "train/global_step"

_STEP_KEYS = (
    *(TRAINER_STEP, "trainer/global_step", "training/global_step", "global_step"),
    *("train/step", "step", "iter", "iteration", "time/total_timesteps", "training_iteration"),
)
# What counts the steps of one group of keys, as `eval/global_step` does for `eval/*`.
_STEP_NAMES = ("global_step", "step", "iter", "iteration")
_EPOCH_KEYS = ("train/epoch", "epoch/epoch", "epoch")
_UNITS = (
    ("train(er)?/global_step", "optimizer_step"),
    ("training/global_step", "rollout_step"),
    ("training_iteration", "report"),
    ("(.*/)?epochs?", "epoch"),
    ("(.*/)?iter(ation)?s?", "iteration"),
    (".*(timesteps|env_steps?)", "environment_step"),
)
# An undeclared key is no axis if it would put more than this share of the points on a step that is taken.
_MOST_REPEATED = 0.25


class Placed(NamedTuple):
    # Without the keys that serve as an axis.
    cells: Cells
    # Of each value.
    step: Ints
    # Of each row.
    epoch: Floats
    # The axes in use, the one with the most points first.
    axes: list[str]
    # As a Log has them.
    decisions: frozenset[str] | None = None


def on_their_axes(cells: Cells, own_steps: Ints, declared: Mapping[str, str]) -> Placed:
    """`own_steps` has each row's `_step`. `declared` maps a name, or a prefix and *, to its axis."""
    keys = [series.raw_key for series in cells.series]
    logged = _Logged(cells.take(cells.is_point), own_steps)
    usable: dict[str, Ints] = {}
    for axis in {*declared.values(), *_STEP_KEYS}:
        if (steps := logged.as_steps(axis)) is not None:
            usable[axis] = steps
    declared_for = _declared_axes(keys, declared)
    stand_ins = _stand_ins(logged, declared_for)
    usable = {axis: steps for axis, steps in usable.items() if axis not in stand_ins}
    for axis in filter(None, stand_ins.values()):
        if (steps := logged.as_steps(axis)) is not None:
            usable[axis] = steps
    default = next(
        (key for key in _STEP_KEYS if key in usable and logged.counts_steps(key, usable[key])), "_step"
    )
    usable["_step"] = own_steps

    def axis_of(key: str) -> str:
        axis = declared_for[key]
        return axis if axis in usable else stand_ins.get(axis or "") or default

    series_axes = list(map(axis_of, keys))
    # A key that could count steps, and places nothing, stays a metric.
    axes = list(dict.fromkeys(sorted(series_axes, key=lambda axis: axis != default)))
    axis_index = np.array(list(map(axes.index, series_axes)), np.int64)[cells.feeds]
    step = np.stack([usable[axis] for axis in axes])[axis_index, cells.entry]
    in_use = {_flat(axis) for axis in (*axes, *stand_ins)} | (
        {"train/epoch"} if TRAINER_STEP in axes else set()
    )
    is_point = cells.is_point
    kept = ~(cells.where(lambda one: _flat(one.raw_key) in in_use) & is_point)
    counts = np.bincount(axis_index[kept & is_point], minlength=len(axes))
    by_use = sorted(axes, key=lambda axis: -counts[axes.index(axis)])
    first = next((key for key in _STEP_KEYS if key in usable), "_step")
    # Both of these go by a majority, which must be too clear for more rows to tip.
    has_clear_default = all(declared_for[key] in usable for key in keys) or (
        default == first and logged.counts_steps(default, usable[default], by_far=True)
    )
    has_clear_unit = len(set(map(unit_of, axes))) == 1 or 4 * counts.max() >= 3 * counts.sum()
    decisions = {
        *(
            f"{key} on {axis}, as _step: {usable[axis] is own_steps}"
            for key, axis in zip(keys, series_axes, strict=True)
        ),
        *(f"{name} declared on {axis}" for name, axis in declared.items()),
        *(f"{axis} stood in for by {key}" for axis, key in stand_ins.items()),
        *(f"epochs from {key}" for key in filter(None, [logged.epoch_key])),
    }
    settled = frozenset(decisions) if has_clear_default and has_clear_unit else None
    return Placed(cells.take(kept), step[kept], logged.column(logged.epoch_key or "epoch"), by_use, settled)


def _stand_ins(logged: "_Logged", declared_for: Mapping[str, str | None]) -> dict[str, str | None]:
    """Each declared axis that is never logged, with the step key of its group if there is one.

    W&B fills in 0 for such an axis. One that is 0 because it has just begun has a single row for each key.
    """
    found: dict[str, str | None] = {}
    for axis in set(filter(None, declared_for.values())) - {TRAINER_STEP, "_step"}:
        if logged.has_only_zeros(axis):
            users = [key for key, declared in declared_for.items() if declared == axis]
            keys = (f"{users[0].partition('/')[0]}/{name}" for name in _STEP_NAMES)
            counting = (
                key for key in keys if not logged.has_only_zeros(key) and logged.as_steps(key) is not None
            )
            if (stand_in := next(counting, None)) or logged.repeats(users):
                found[axis] = stand_in
    return found


def unit_of(axis: str) -> str:
    return next((unit for pattern, unit in _UNITS if re.fullmatch(pattern, axis, re.IGNORECASE)), "step")


def _flat(key: str) -> str:
    """W&B joins the keys of nested objects with dots, and the warehouse with slashes."""
    return key.replace(".", "/")


def _declared_axes(keys: list[str], declared: Mapping[str, str]) -> dict[str, str | None]:
    """Each key's axis: that of its name, else that of the longest prefix that it has."""
    named = {_flat(name): axis for name, axis in reversed([*declared.items()]) if not name.endswith("*")}
    globs = sorted((name for name in declared if name.endswith("*")), key=len, reverse=True)
    prefixes = [(_flat(name[:-1]), declared[name]) for name in globs]

    def axis_of(key: str) -> str | None:
        return named.get(key) or next((axis for prefix, axis in prefixes if key.startswith(prefix)), None)

    return {key: axis_of(_flat(key)) for key in keys}


class _Logged:
    """A launch's keys as columns, with an element for each row."""

    def __init__(self, cells: Cells, own_steps: Ints) -> None:
        self._cells, self._own_steps = cells, own_steps
        self._keys = [_flat(series.raw_key) for series in cells.series]
        self.epoch_key = next((key for key in _EPOCH_KEYS if key in self._keys), None)

    def column(self, key: str) -> Floats:
        cells = self._cells
        column = np.full(len(self._own_steps), np.nan)
        if (flat := _flat(key)) in self._keys:
            own = cells.where(lambda one: _flat(one.raw_key) == flat)
            column[cells.entry[own]] = cells.value[own]
        return column

    def has_only_zeros(self, key: str) -> bool:
        """Or no value at all."""
        return not np.nan_to_num(self.column(key)).any()

    def repeats(self, keys: list[str]) -> bool:
        """Whether one of these keys is logged more than once."""
        cells = self._cells
        return bool(np.bincount(cells.feeds[cells.where(lambda one: one.raw_key in keys)]).max(initial=0) > 1)

    def as_steps(self, key: str) -> Ints | None:
        """None unless the key is logged, and in whole numbers. A row without it takes the last value."""
        column, own = self.column(key), self._own_steps
        known = np.isfinite(column)
        values = column[known]
        if not len(values) or (values % 1 != 0).any():
            return None
        if (values == own[known]).all() and (len(values) > 1 or values[0]):
            return own
        if np.abs(values).max() >= 2**53:
            return None  # as floats, two such steps may be one
        last = np.cumsum(known) - 1
        # Before its first value nothing has been done yet, unless the launch is a resumed one.
        return np.where(last >= 0, values[last], values[0] if own[0] else 0).astype(np.int64)

    def counts_steps(self, key: str, steps: Ints, by_far: bool = False) -> bool:
        """Whether a key that nobody declared an axis serves as one."""
        cells, own = self._cells, self._own_steps
        if steps is own:
            return True
        # Gaps show that the script passed a step of its own to log().
        gap = np.quantile(np.diff(own, prepend=own[0] - 1), 0.75 if by_far else 0.5)
        if gap > 1 or (np.diff(steps) < 0).any():
            return False
        others = cells.where(lambda one: _flat(one.raw_key) != key)
        series, step = cells.feeds[others], steps[cells.entry[others]]
        order = np.lexsort((step, series))
        repeated = (np.diff(series[order]) == 0) & (np.diff(step[order]) == 0)
        return bool(repeated.sum() <= _MOST_REPEATED * len(order) / (2 if by_far else 1))
