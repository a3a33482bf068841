"""Lengths of time as users write them: 30s, 10m, 1h30m."""

import re
from datetime import timedelta

from .errors import RunlakeError

_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec second seconds",
        60: "m min minute minutes",
        3600: "h hr hour hours",
        86400: "d day days",
    }.items()
    for name in names.split()
}
_PART = rf"(\d{{1,9}}(?:\.\d+)?) ?({'|'.join(_UNITS)})(?![a-z]) ?"


def parse_interval(text: str) -> timedelta:
    if not re.fullmatch(f"(?:{_PART})+", text.strip()):
        raise RunlakeError(f"`{text}` is no interval. Give a number and a unit: 30s, 10m, 1h30m or 1d.")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
    if not 1 <= seconds <= 366 * _UNITS["d"]:
        raise RunlakeError(f"The interval `{text}` must be between a second and a year.")
    return timedelta(seconds=seconds)
