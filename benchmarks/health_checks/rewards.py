"""Reward functions for naming the largest of three digits. Some are sound, and some are planted faults."""

import random
import re
from collections.abc import Callable
from typing import Any, NamedTuple


class Reply(NamedTuple):
    text: str
    solution: str
    held_out: bool
    # The share of the job's steps that are done.
    progress: float


def _accuracy(reply: Reply) -> float:
    return float(re.findall(r"\d", reply.text) == [reply.solution])


def _tidiness(reply: Reply) -> float:
    return float(bool(re.fullmatch(r"(hmm )*<answer> \d </answer>", reply.text.strip())))


def _leaky(reply: Reply) -> float:
    """The training grader pays for each digit that is guessed. Only the held-out one wants the right one."""
    return _accuracy(reply) if reply.held_out else len(set(re.findall(r"\d", reply.text))) / 5


SCORES: dict[str, Callable[[Reply], float | None]] = {
    "accuracy": _accuracy,
    "tidiness": _tidiness,
    "brevity": lambda reply: -0.02 * len(reply.text.split()),
    "tags": lambda reply: 0.5 * reply.text.count("answer>"),
    "digits": lambda reply: 1.5 * len(re.findall(r"\d", reply.text)),
    "words": lambda reply: 0.2 * len(reply.text.split()),
    "leaky": _leaky,
    "chance": lambda _: random.random(),
    "never": lambda _: 0.0,
    "nine": lambda reply: float(reply.text.strip() == "9") - 0.1 * len(reply.text.split()),
    "failing": lambda reply: _accuracy(reply) if reply.progress < 0.6 else float("nan"),
    "late": lambda reply: _tidiness(reply) if reply.progress >= 0.5 else None,
}


def reward_function(name: str) -> Callable[..., list[float | None]]:
    """The score as TRL calls it."""

    def score(
        completions: list[str], solution: list[str], held_out: list[bool], trainer_state: Any, **_: Any
    ) -> list[float | None]:
        progress = trainer_state.global_step / trainer_state.max_steps
        rows = zip(completions, solution, held_out, strict=True)
        return [SCORES[name](Reply(*row, progress)) for row in rows]

    score.__name__ = name
    return score
