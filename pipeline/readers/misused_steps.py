"""Steps for a hand-written loop that passed none, or passed the index of the batch in its epoch.

A step that was given here stays as the log grows, so that the longer log is recognised as the same one.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..points import Series
from .cells import Floats, Ints


class _Curve(NamedTuple):
    series: Series
    # The positions of its points among all, in the order logged.
    at: Ints
    step: Ints
    value: Floats
    # Where its step goes back.
    falls: Ints

    @property
    def starts_again(self) -> bool:
        """Whether it goes back, and always to where it began. A resumed job goes back to a checkpoint."""
        return bool(len(self.falls)) and bool((self.step[self.falls] <= self.step[0]).all())


def real_steps(
    series: Sequence[Series], feeds: Ints, step: Ints, value: Floats, time: Floats, zero_is_none: bool = True
) -> Ints:
    """The step of each point. `feeds` gives its series, whose points are in the order logged.

    It is `step` itself if that rises throughout. If not, later points may change the answer.

    `zero_is_none`: the writer stores a step that was left out as 0.
    """
    order = np.argsort(feeds, kind="stable")
    opens = np.diff(feeds[order]) != 0
    if (opens | (step[order[1:]] > step[order[:-1]])).all():
        return step
    curves = [
        _Curve(series[int(feeds[at[0]])], at, step[at], value[at], np.flatnonzero(np.diff(step[at]) < 0) + 1)
        for at in np.split(order, np.flatnonzero(opens) + 1)
    ]
    real = step.copy()
    for curve in curves:
        if zero_is_none and not curve.step.any():
            real[curve.at] = np.arange(len(curve.at))
    if _counts_batches(curves, time):
        for split in {curve.series.split for curve in curves if curve.starts_again}:
            _count_on([curve for curve in curves if curve.series.split == split], real)
    return real


def _counts_batches(curves: list[_Curve], time: Floats) -> bool:
    """Whether the steps start again for a new epoch, and not for a new fit that has the same writer."""
    again = [curve for curve in curves if curve.starts_again and curve.series.split == "train"]
    if not again:
        return False
    for curve in curves:
        if curve.series.raw_key.lower() in ("epoch", "train/epoch") and len(curve.at) > 1:
            return bool((np.diff(curve.value) >= 0).all() and curve.value[-1] > curve.value[0])
    learning = list(_passes(again))
    for passes in learning:
        if (goes_on := _learning_goes_on(passes)) is not None:
            return goes_on
    if any(map(_falls_by_pass, learning)):
        return True
    # Such as a validation that is logged by epoch: once in a pass, on rising steps.
    longest = max(again, key=lambda curve: len(curve.at))
    restarts = time[longest.at[longest.falls]]
    return any(
        len(curve.at) > 1
        and (np.diff(curve.step) > 0).all()
        and (np.diff(np.searchsorted(restarts, time[curve.at], "right")) > 0).all()
        for curve in curves
    )


def _learning_goes_on(passes: list[Floats]) -> bool | None:
    """Whether the second pass of a loss begins nearer to the end of the first than to its start.

    None if noise hides it. The fewest values that tell decide, so that later ones do not change the answer.
    """
    first, second = passes[:2]
    tail = first[3 * len(first) // 4 :]
    noise, end = _noise(first), tail.mean()
    count = 1
    while count <= min(len(second), len(first) // 2):
        start, resumed = first[:count].mean(), second[:count].mean()
        if start - end > 3 * noise * np.sqrt(1 / count + 1 / len(tail)):
            lead = (start + end) / 2 - resumed
            if abs(lead) > 2 * noise / np.sqrt(count):
                return bool(lead > 0)
        count *= 2
    return None


def _falls_by_pass(passes: list[Floats]) -> bool:
    """Whether a loss that is too noisy to show a trend within a pass shows one over the whole passes."""
    means = np.array([one.mean() for one in passes if len(one) == len(passes[0])])
    error = _noise(passes[0]) * np.sqrt(2 / len(passes[0]))
    falling = np.logical_and.accumulate(np.diff(means) < error)
    return bool((falling & (means[0] - means[1:] > 4 * error))[1:].any())


def _noise(values: Floats) -> float:
    """The standard deviation about a smooth trend."""
    return float(np.abs(np.diff(values, 2)).mean()) / 2


def _passes(curves: list[_Curve]) -> Iterator[list[Floats]]:
    """Of each curve that shows learning, its values in each pass, such that lower is better."""
    for word, sign in (("loss", 1), ("acc", -1), ("reward", -1)):
        for curve in sorted(curves, key=lambda curve: curve.series.raw_key):
            # Beyond this size, and with NaN, there is nothing to average.
            values = sign * np.where(np.abs(curve.value) < 1e100, curve.value, np.nan)
            if word in curve.series.raw_key.lower() and curve.falls[0] >= 3:
                yield np.split(values, curve.falls)


def _count_on(curves: list[_Curve], real: Ints) -> None:
    """Puts each epoch after the one before, by the same number of steps for all curves of a split."""
    again = [curve for curve in curves if curve.starts_again]
    last = np.zeros(max(len(curve.falls) for curve in again) + 1, np.int64)
    epochs = [np.searchsorted(curve.falls, np.arange(len(curve.at)), "right") for curve in again]
    for curve, epoch in zip(again, epochs, strict=True):
        np.maximum.at(last, epoch, curve.step)
    lengths = last + any(curve.step[0] == 0 for curve in again)
    before = np.append(0, np.cumsum(lengths))
    for curve, epoch in zip(again, epochs, strict=True):
        real[curve.at] = curve.step + before[epoch]
    for curve in curves:
        # Logged once in each epoch, at the same batch.
        if curve.step[0] and not np.ptp(curve.step) and len(curve.at) <= len(before):
            real[curve.at] = curve.step + before[: len(curve.at)]
