"""The values that arguments of the library can take, and the error for any other."""

from collections.abc import Collection
from typing import Literal, get_args

from ..errors import RunlakeError

# What stands for a whole curve.
Figure = Literal["tail_mean", "last_value", "best_value", "gain"]
FIGURES: tuple[str, ...] = get_args(Figure)
AXIS_LABELS = {
    "step": "step",
    "epoch": "epoch",
    "tokens": "tokens",
    "time": "seconds since the start",
    "progress": "share of planned steps",
}


def require_choice(argument: str, given: str, choices: Collection[str]) -> None:
    if given not in choices:
        raise RunlakeError(f"{argument} cannot be {given}. Give one of: {', '.join(choices)}.")
