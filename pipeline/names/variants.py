"""Which meaning a name has in a run, where it has several."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np
import polars as pl

from .rules import trainer_of

_REWARD_FUNCTION = re.compile(r"rewards/(.+)/mean")
_KL = {"rloo": "k1", "kto": "kto_baseline"}
# Where the estimator is a setting: the parameters that hold it, and what their values mean.
_KL_SETTINGS = {"verl": ("algorithm.kl_penalty",), "openrlhf": ("kl_estimator", "algo.kl.estimator")}
_VERL_LOSS_SETTINGS = ("actor_rollout_ref.actor.kl_loss_type",)
_KL_ESTIMATORS = {"kl": "k1", "k1": "k1", "mse": "k2", "k2": "k2", "low_var_kl": "k3", "k3": "k3"}
_DEFAULT_RLOO_BETA = "0.05"
_POLICY_TRAINERS = ("grpo", "rloo", "ppo", "online_dpo", "verl", "openrlhf", "sb3")


def variants_of(
    raw_keys: Mapping[str, str],
    trainer: str | None,
    param: Callable[[str], str | None],
    training_values: Callable[[str], pl.Series],
) -> Mapping[str, str | None]:
    """By metric name, as `raw_keys` is. One that is absent or None has one meaning, or no evidence tells."""
    names = tuple(raw_keys)
    functions = _reward_functions(names)
    trl = tuple(map(int, re.findall(r"\d+", param("version.trl") or "")[:2]))
    found: dict[str, str | None] = {"loss": trainer}
    if functions:
        weights = None if (0, 27) <= trl < (1, 0) else _uneven_weights(param)
        found["reward"] = " + ".join(functions) + (f" weighted {weights}" if weights else "")
    # RLOO logs GRPO's keys with another estimator of the KL, but only its k1 can be negative.
    is_rloo = trainer == "rloo"
    if trainer == "grpo" and "kl" in names:
        is_grpo = trainer_of((), param("args_class")) or "completion_length" in names or (0,) < trl < (0, 22)
        is_rloo = not is_grpo and _is_ever_negative(training_values("kl"))
        found["kl"] = "k1" if is_rloo else "k3"
    if is_rloo and "kl" in names and _has_kl_penalty(trl, param, functions, training_values):
        found["reward"] = f"{found.get('reward') or 'reward'} minus KL penalty"
    if trainer in ("grpo", "rloo") and "reward_std" in names:
        found["reward_std"] = _reward_std(trl, param("scale_rewards"), functions, training_values)
    if trainer == "openrlhf":
        found["reward_std"] = "batch" if "rollout/" in raw_keys.get("reward_std", "") else "within_prompt"
    if trainer in _KL_SETTINGS:
        settings = _VERL_LOSS_SETTINGS if "kl_loss" in raw_keys.get("kl", "") else _KL_SETTINGS[trainer]
        # MLflow has slashes where the other formats have dots.
        setting = next(filter(None, (param(one) or param(one.replace(".", "/")) for one in settings)), "")
        found["kl"] = "k1" if _is_ever_negative(training_values("kl")) else _KL_ESTIMATORS.get(setting)
    elif trainer in _KL:
        found["kl"] = _KL[trainer]
    if trainer:
        found["entropy"] = "policy" if trainer in _POLICY_TRAINERS else "teacher_forced"
    if trainer in ("orpo", "cpo"):
        found |= dict.fromkeys(
            (f"rewards/{n}" for n in ("accuracies", "margins", "chosen", "rejected")), "reference_free"
        )
    return found


@lru_cache(maxsize=4096)
def _reward_functions(names: tuple[str, ...]) -> list[str]:
    return sorted({match[1] for name in names if (match := _REWARD_FUNCTION.fullmatch(name))})


def _uneven_weights(param: Callable[[str], str | None]) -> str | None:
    weights = param("reward_weights")
    return weights if set(re.findall(r"[-\d.e]+", weights or "")) - {"1", "1.0"} else None


def _has_kl_penalty(
    trl: tuple[int, ...],
    param: Callable[[str], str | None],
    functions: list[str],
    training_values: Callable[[str], pl.Series],
) -> bool:
    """RLOO logged its reward after the penalty in TRL 0.22 to 0.26."""
    if trl:
        return (0, 22) <= trl < (0, 27)
    # With no version, the reward must fall short of its functions' sum by about the penalty.
    beta = param("beta") or _DEFAULT_RLOO_BETA
    names = ("reward", "kl", "completions/mean_length", *(f"rewards/{one}/mean" for one in functions))
    reward, kl, length, *parts = curves = list(map(training_values, names))
    if not parts or len(set(map(len, curves))) > 1 or not re.fullmatch(r"\d*\.?\d+(e-\d+)?", beta):
        return False
    if _uneven_weights(param):
        return False  # the log does not tell which function has which weight
    penalty = (kl * length * float(beta)).fill_nan(None)
    unexplained = (sum(parts, -reward) - penalty).fill_nan(None)
    return unexplained.drop_nulls().len() > 0 and unexplained.abs().sum() < penalty.abs().sum() / 2


def _reward_std(
    trl: tuple[int, ...],
    scaling: str | None,
    functions: list[str],
    training_values: Callable[[str], pl.Series],
) -> str | None:
    if scaling == "batch" or trl >= (0, 27):
        return "batch"
    if trl:
        return "within_prompt"
    if not functions:
        return None
    batch_std = training_values(f"rewards/{functions[0]}/std")
    if not len(batch_std):
        return "within_prompt"  # a function's own std is logged from TRL 0.17, long before the change
    # With one function, the batch std would equal its std.
    # Equality shows nothing: one prompt a batch gives it too.
    reward_std, reward, mean = map(training_values, ("reward_std", "reward", f"rewards/{functions[0]}/mean"))
    unweighted = len(functions) == 1 and _close(reward, mean)
    return (
        "within_prompt"
        if unweighted and len(reward_std) == len(batch_std) and not _close(reward_std, batch_std)
        else None
    )


def _close(one: pl.Series, other: pl.Series) -> bool:
    if len(one) != len(other):
        return False
    ours, theirs = one.to_numpy(), other.to_numpy()
    with np.errstate(invalid="ignore", over="ignore"):  # a null or a NaN is close to anything
        return not (np.abs(ours - theirs) > 1e-6 + 1e-3 * np.abs(theirs)).any()


def _is_ever_negative(values: pl.Series) -> bool:
    lowest = values.min()
    return isinstance(lowest, float) and lowest < -1e-6
