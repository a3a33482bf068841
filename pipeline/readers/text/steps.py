"""Which key of a JSON or CSV log is its step, and how its values become whole numbers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..cells import Floats, Ints
from . import axes
from .dialects import Dialect, plain

# Every whole number below this is exact as a double.
LARGEST_STEP = 2.0**53
# A fraction among the first steps is the way in which a log counts, and a later one is a stray.
_OPENING_STEPS = 10


class Column(NamedTuple):
    # As written. It is "" if the table has no such column.
    key: str
    values: Floats


def choose_step(
    steps: Sequence[Column], epoch: Column, counters: Sequence[Column], dialect: Dialect
) -> Column | None:
    """The first step key that counts, unless most records have another. Else the epoch or a counter."""
    # Beside `episode`, `steps` is the episode's length.
    steps = [one for one in steps if not (counters and not epoch.key and plain(one.key) == "steps")]
    counts = [(one, _records_counted(one.values, epoch.values, dialect)) for one in steps]
    most = max((count for _, count in counts), default=0)
    if most:
        return next(one for one, count in counts if 2 * count >= most)
    if epoch.key:
        return None if (epoch.values > 1e8).any() else epoch  # seconds since 1970 are called so too
    return next(iter([*counters, *steps]), None)


def is_unrivalled(chosen: Column, steps: Sequence[Column]) -> bool:
    """Whether no other step key comes before it, or is in a record that lacks it."""
    lacks = ~np.isfinite(chosen.values)
    return not steps or (
        chosen is steps[0] and not any(np.isfinite(one.values[lacks]).any() for one in steps)
    )


def _records_counted(steps: Floats, epochs: Floats, dialect: Dialect) -> int:
    """How many records have a whole step, or 0 if the key is something else."""
    whole = (np.abs(steps) < LARGEST_STEP) & (steps == np.floor(steps))
    if dialect.end_of_epoch is not None:
        whole &= steps != dialect.end_of_epoch
    if not whole.any() or dialect.name:
        return int(whole.sum())
    # Such as `batch` for the batch size.
    is_setting = len(np.unique(epochs[whole])) > 1 and not np.ptp(steps[whole])
    # A log that went by epochs keeps them when a closing record has a step as well.
    earlier = epochs[: int(np.isfinite(steps).argmax())]
    comes_late = (np.diff(earlier[np.isfinite(earlier)]) > 0).any()
    return 0 if is_setting or comes_late else int(whole.sum())


def whole_steps(
    chosen: Column, epoch: Column, runs: Iterable[Ints], dialect: Dialect
) -> tuple[Floats, str, list[str]]:
    """Each record's step or NaN, what the steps count, and warnings. `runs` has the records of each run."""
    steps, name = chosen.values.copy(), plain(chosen.key)
    is_counter = name in dialect.counters
    unit = "epoch" if chosen is epoch else name.removeprefix("global_") if is_counter else dialect.step_unit
    if dialect.end_of_epoch is not None and chosen is not epoch:
        ends_epoch = (steps == dialect.end_of_epoch) & (epoch.values >= 0)
        steps = axes.after_the_last_step(steps, epoch.values, ends_epoch)
    logged = steps[np.isfinite(steps)]
    fractions = np.flatnonzero(logged % 1)
    if not len(fractions):
        return steps, unit, []
    problem = (
        f"has fractions such as {logged[fractions[0]]:g} in `{chosen.key}`, and steps are whole numbers."
    )
    if chosen is not epoch and fractions[0] >= _OPENING_STEPS:
        return np.floor(steps), unit, [f"{problem} They are rounded down."]
    for rows in runs:
        steps[rows] = axes.counted_from_first_fraction(steps[rows])
    remedy = f"Its records are counted instead, and `{chosen.key}` is kept as a metric."
    return steps, "record", [] if chosen is epoch else [f"{problem} {remedy}"]
