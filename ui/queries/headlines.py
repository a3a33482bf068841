"""The curves that people look at first."""

import re
from functools import cache

# Patterns of keys, in order. The loss of reinforcement learning says little, so it is not among that kind's.
_OF_REINFORCEMENT = (
    *("train/reward", "eval/reward", "train/rewards/.+/mean", "train/kl", "train/entropy"),
    *("train/completions/mean_length", "train/completions/clipped_ratio", "train/grad_norm"),
    *("train/episode_length", "eval/.+/reward"),
)
_OF_OTHERS = (
    *("train/loss", "eval/loss", "train/rewards/accuracies", "train/rewards/margins"),
    *("(train|eval)/(mean_token_)?accuracy", "eval/(f1|wer|perplexity|mAP50-95|mIoU)", "eval/.+/loss"),
    *("train/grad_norm", "train/learning_rate", "train/reward"),
)


@cache
def headline_places(key: str) -> tuple[int | None, int | None]:
    """Where a key stands among the headlines of reinforcement learning, and among those of other training."""
    return _place(key, _OF_REINFORCEMENT), _place(key, _OF_OTHERS)


def _place(key: str, patterns: tuple[str, ...]) -> int | None:
    return next((place for place, pattern in enumerate(patterns) if re.fullmatch(pattern, key)), None)
