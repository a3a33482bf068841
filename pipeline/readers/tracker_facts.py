"""What the readers of MLflow, Weights & Biases and Trackio have in common."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np

from ..points import LATEST_TIME
from .base import Log, joined_warnings
from .cells import Floats

# The metric that keeps steps which cannot be stored as steps.
LOGGED_STEP = "logged_step"
# The key by which W&B and Trackio mark a table, an image or a histogram.
MEDIA_TYPE = "_type"


class CountedLog(Log):
    """A launch whose steps only count its records, from 0. They go on from those of an earlier launch."""


def seconds_of(milliseconds: Any) -> Floats:
    """Whole milliseconds, which read back from the warehouse unchanged. NaN for what is no date."""
    times = np.round(np.asarray(milliseconds, np.float64))
    return np.where((times > 0) & (times < LATEST_TIME * 1000), times / 1000, np.nan)


def seconds_at(timestamp: Any) -> float:
    """NaN for what is no ISO time. One without a zone is taken as UTC."""
    with suppress(TypeError, ValueError):
        time = datetime.fromisoformat(timestamp)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return math.nan


def is_whole(step: Any) -> bool:
    """Whether it can be stored as a step."""
    return type(step) in (int, float) and abs(step) < 2**63 and not step % 1


def is_media(value: Any) -> bool:
    """Such as `{"_type": "table-file", "path": ...}`, or a list of those."""
    if isinstance(value, list) and value:
        value = value[0]
    return isinstance(value, dict) and MEDIA_TYPE in value


def steps_warning(where: str) -> str:
    return (
        f"has steps that are no whole numbers below 2^63, in {where}. Its points are numbered from 0 "
        f"instead, and those steps are kept as the metric `{LOGGED_STEP}`."
    )


def with_all_warnings(logs: list[Log], *more: str) -> list[Log]:
    """A file's warning is that of its last log, so each log of a store gets those of the first few."""
    warnings = [*list(dict.fromkeys(log.warning for log in logs if log.warning))[:3], *more]
    for log in logs:
        log.warning = joined_warnings(*warnings)
    return logs
