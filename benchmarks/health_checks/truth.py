"""What was really wrong with a job, from what was planted and what the probes measured on the model.

Nothing here reads runlake's tables. Only gradient norms, which no probe can repeat, come from the job's log.
"""

import json
import math
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .recipes import RECIPES

Probes = list[dict[str, Any]]


def faults_of(output: Path, job: str) -> tuple[str | None, set[str]]:
    """The check whose fault was planted, and the checks whose fault the job really has."""
    measured = json.loads((output / "probes" / f"{job}.json").read_text())
    history = json.loads((output / "jobs" / job / "trainer_state.json").read_text())["log_history"]
    recipe, probes = RECIPES[measured["recipe"]], measured["probes"]
    is_policy = "reward" in probes[0]
    finite = [probe for probe in probes if math.isfinite(probe["reward" if is_policy else "train"])]
    faults = dict(_of_policy(probes, finite) if is_policy else _of_loss(finite))
    faults["non_finite"] = len(finite) < len(probes)
    # A model that turned NaN has also diverged.
    faults["divergence"] |= faults["non_finite"] and not is_policy
    faults["reward_changed"] = recipe.planted == "reward_changed"
    faults["grad_spike"] = _has_spike([entry["grad_norm"] for entry in history if "grad_norm" in entry])
    return recipe.planted, {check for check, is_present in faults.items() if is_present}


def _has_spike(norms: list[float]) -> bool:
    norms = [norm for norm in norms if norm > 0]
    return any(norms[at] > 10 * statistics.median(norms[:at]) for at in range(5, len(norms)))


def _has_diverged(levels: list[float], scale: float) -> bool:
    """Higher is better. It ends a quarter of `scale` below its best, and has lost half of its gain."""
    return max(levels) - levels[-1] > max(0.25 * scale, 0.5 * (max(levels) - levels[0]))


def _of_loss(probes: Probes) -> Iterator[tuple[str, bool]]:
    train, held_out = ([probe[split] for probe in probes] for split in ("train", "eval"))
    best = held_out.index(min(held_out))
    yield "divergence", _has_diverged([-loss for loss in train], min(train))
    yield "no_learning", train[-1] > 0.99 * train[0] and held_out[-1] > 0.99 * held_out[0]
    yield "overfitting", held_out[-1] > 1.1 * held_out[best] and train[-1] < train[best]


def _of_policy(probes: Probes, scored: Probes) -> Iterator[tuple[str, bool]]:
    first, last = probes[0], probes[-1]
    reward, held_out = ([probe[name] for probe in scored] for name in ("reward", "held_out_reward"))
    has_gained = reward[-1] - reward[0] > 0.1 * abs(reward[0])
    best = held_out.index(max(held_out))
    yield "divergence", _has_diverged(reward, max(map(abs, reward)))
    yield "no_learning", not has_gained
    yield (
        "reward_hacking",
        has_gained and last["accuracy"] < 0.75 * max(probe["accuracy"] for probe in probes),
    )
    yield (
        "overfitting",
        held_out[best] - held_out[-1] > 0.1 * abs(held_out[best]) and reward[-1] > reward[best],
    )
    yield "entropy_collapse", last["entropy"] < 0.2 * first["entropy"] and first["entropy"] > 0.01
    yield "kl_blowup", max(probe["kl"] for probe in probes) >= 0.5
    yield "truncation", last["cut_off"] >= 0.15
    yield "zero_variance_groups", last["flat_groups"] >= 0.5
    yield "length_growth", last["length"] >= 1.5 * first["length"]
