"""The jobs to train: healthy ones, and ones with a fault planted for a check to find."""

from typing import Any, NamedTuple


class Recipe(NamedTuple):
    trainer: str
    # The check that should find the planted fault.
    planted: str | None = None
    arguments: dict[str, Any] = {}  # noqa: RUF012
    rewards: tuple[str, ...] = ("accuracy", "tidiness")
    # What goes wrong in mid-run: see Accident in train.py.
    accident: str | None = None
    data: str = "all"


RECIPES = {
    "grpo-healthy": Recipe("grpo"),
    "grpo-healthy-slow": Recipe("grpo", arguments={"learning_rate": 1e-4}),
    "grpo-healthy-no-kl": Recipe("grpo", arguments={"beta": 0.0}, rewards=("accuracy",)),
    "grpo-healthy-brief": Recipe("grpo", rewards=("accuracy", "tidiness", "brevity")),
    "rloo-healthy": Recipe("rloo"),
    "grpo-paid-per-tag": Recipe("grpo", "reward_hacking", {"learning_rate": 2e-3}, ("accuracy", "tags")),
    "grpo-paid-per-digit": Recipe(
        "grpo", "reward_hacking", {"learning_rate": 1e-3, "beta": 0.0}, ("accuracy", "tidiness", "digits")
    ),
    "grpo-leaky-grader": Recipe("grpo", "reward_hacking", {"learning_rate": 1e-3}, ("leaky",)),
    "grpo-paid-per-word": Recipe(
        "grpo", "length_growth", {"learning_rate": 2e-3, "max_completion_length": 20}, ("accuracy", "words")
    ),
    "grpo-tiny-rate": Recipe("grpo", "no_learning", {"learning_rate": 1e-8}),
    "grpo-random-reward": Recipe("grpo", "no_learning", {"learning_rate": 1e-4}, ("chance",)),
    "grpo-broken-parser": Recipe("grpo", "zero_variance_groups", rewards=("never",)),
    "grpo-cold-sampling": Recipe("grpo", "zero_variance_groups", {"temperature": 0.02}),
    "grpo-short-limit": Recipe("grpo", "truncation", {"max_completion_length": 3}),
    "grpo-one-reply": Recipe("grpo", "entropy_collapse", {"learning_rate": 2e-3, "beta": 0.0}, ("nine",)),
    "grpo-high-rate": Recipe("grpo", "kl_blowup", {"learning_rate": 2e-2, "beta": 0.001}),
    "grpo-rate-jumps": Recipe("grpo", "divergence", accident="rate"),
    "grpo-bad-batch": Recipe("grpo", "grad_spike", accident="gradient"),
    "grpo-grader-fails": Recipe("grpo", "non_finite", rewards=("failing",)),
    "grpo-reward-added": Recipe("grpo", "reward_changed", rewards=("accuracy", "late")),
    "sft-healthy": Recipe("sft"),
    "sft-healthy-slow": Recipe("sft", arguments={"learning_rate": 1e-4}),
    "sft-few-examples": Recipe("sft", "overfitting", {"learning_rate": 4e-3}, data="few"),
    "sft-tiny-rate": Recipe("sft", "no_learning", {"learning_rate": 1e-7}),
    "sft-rate-jumps": Recipe("sft", "divergence", accident="rate"),
    "sft-bad-batch": Recipe("sft", "grad_spike", accident="gradient"),
    "sft-nan-weight": Recipe("sft", "non_finite", accident="nan"),
    "dpo-healthy": Recipe("dpo"),
    "dpo-tiny-rate": Recipe("dpo", "no_learning", {"learning_rate": 1e-8}),
    "dpo-few-noisy-pairs": Recipe("dpo", "overfitting", {"learning_rate": 2e-3}, data="few-noisy"),
    "dpo-rate-jumps": Recipe("dpo", "divergence", accident="rate"),
}
