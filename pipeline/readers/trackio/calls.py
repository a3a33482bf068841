"""A Trackio run as either store has it: its calls of log(), and its configs."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..records import flatten
from ..tracker_facts import is_media

FORMAT = "trackio"
TABLE = "trackio.table"

# Trackio puts two underscores before these keys, and before any that begins with two.
_RESERVED = ("project", "run", "timestamp", "step", "time", "metrics")


class Call(NamedTuple):
    # When it was flushed, in seconds since 1970, or NaN.
    time: float
    # As stored. It is the script's, or else one more than the highest so far.
    step: Any
    values: dict[str, Any]
    log_id: str | None
    # Where it is stored. It tells calls apart that have no `log_id`.
    place: str

    @property
    def key(self) -> str:
        return self.log_id or self.place


class Config(NamedTuple):
    written: float
    settings: dict[str, Any]


@dataclass
class TrackioRun:
    project: str
    # None in an old database, which knows a run by its name.
    run_id: str | None
    name: str
    calls: list[Call] = field(default_factory=list)
    configs: list[Config] = field(default_factory=list)

    @property
    def tracker_id(self) -> str:
        has_own_id = self.run_id and self.run_id != self.name
        return f"{FORMAT}/{self.run_id}" if has_own_id else f"{FORMAT}/{self.project}/{self.name}"

    def in_order(self) -> list[Call]:
        """Each call once. An import may be repeated, and takes the inbox's folders in any order."""
        calls = list({call.key: call for call in self.calls}.values())
        if all(call.log_id and not math.isnan(call.time) for call in calls):
            calls.sort(key=lambda call: call.time)
        return calls


def project_name(given: str) -> str:
    """As Trackio reduces it for the name of its database."""
    return "".join(one for one in given if one.isalnum() or one in "-_") or "default"


def values_of(metrics: dict[str, Any]) -> dict[str, Any]:
    """What a call logged, under the script's own keys, without tables, histograms and media."""
    values = {_as_given(key): value for key, value in metrics.items() if not is_media(value)}
    return flatten(values) if dict in map(type, values.values()) else values


def _as_given(key: str) -> str:
    return key[2:] if key.startswith("__") and (key[2:] in _RESERVED or key.startswith("____")) else key
