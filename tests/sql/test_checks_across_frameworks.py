"""The health checks on what other frameworks log: their names, their nulls and their harmless NaN."""

import json
import math

import pytest
from lakes import Lake
from made_up_runs import LOSS, REWARD, but, grpo, line, noisy, write_run
from trainer_logs import write_file

FROM_60 = range(60, 101)
FLAT = noisy(0.5, 0.0)
VERL = {"critic/score/mean": REWARD, "actor/pg_loss": 0.01}
TINKER = {"env/all/reward/total": REWARD}
PREFERENCES = {"chosen_reward": 0.1, "reject_reward": -0.1}

# The curves of a JSON lines file, in which None is a logged null, then a check and its verdict.
CASES = {
    "verl at the limit": (VERL | {"response_length/clip_ratio": 0.85}, "truncation", "critical"),
    "verl under the limit": (VERL | {"response_length/clip_ratio": 0.02}, "truncation", "ok"),
    "verl's cut prompts": (VERL | {"prompt_length/clip_ratio": 0.85}, "truncation", "not_logged"),
    "OpenRLHF at the limit": ({"reward": REWARD, "response_clip_ratio": 0.3}, "truncation", "warning"),
    "NeMo-RL at the limit": ({"reward": REWARD, "truncation_rate": 0.3}, "truncation", "warning"),
    "old verl's high KL": (VERL | {"actor/kl_loss": line((1, 0), (50, 3))}, "kl_blowup", "critical"),
    "old verl's scaled KL": (VERL | {"actor/kl_loss": line((1, 0), (50, 0.1))}, "kl_blowup", "not_logged"),
    "Tinker's entropy": (TINKER | {"optim/entropy": line((10, 2), (50, 0.1))}, "entropy_collapse", "warning"),
    "Tinker's flat groups": (
        TINKER | {"env/all/by_group/frac_mixed": 0.3},
        "zero_variance_groups",
        "warning",
    ),
    "Tinker's mixed groups": (TINKER | {"env/all/by_group/frac_mixed": 0.9}, "zero_variance_groups", "ok"),
    "Tinker's distillation": (
        {"env/all/reward/total": 0.0, "teacher_kl": LOSS},
        "no_learning",
        "not_applicable",
    ),
    "a rising test reward": ({"reward": FLAT, "test/reward": REWARD}, "no_learning", "ok"),
    "a rising test score": ({"reward": FLAT, "test/f1": line((1, 0.2), (100, 0.4))}, "no_learning", "ok"),
    "a flat test reward": ({"reward": FLAT, "test/reward": 0.5}, "no_learning", "warning"),
    "preferences that diverge": (PREFERENCES | {"loss": but(LOSS, FROM_60, 9.0)}, "divergence", "critical"),
    "preferences are not rewards": (PREFERENCES | {"loss": LOSS}, "truncation", "not_applicable"),
    "verl's null gradient": (VERL | {"actor/grad_norm": but(FLAT, FROM_60, None)}, "non_finite", "critical"),
    "verl's frequent nulls": (
        VERL | {"actor/grad_norm": but(FLAT, range(5, 99, 5), None)},
        "non_finite",
        "warning",
    ),
    "a loss that turns null": ({"loss": but(LOSS, FROM_60, None)}, "non_finite", "critical"),
    "measured now and then": (
        {"loss": LOSS, "grad_norm": lambda step: 1.0 if step % 9 == 5 else None},
        *("non_finite", "ok"),
    ),
    "never measured": (VERL | {"actor/grad_norm": None}, "non_finite", "ok"),
    "no episode has ended yet": ({"episode_reward_mean": math.nan}, "non_finite", "info"),
    "iterations without an episode": (
        {"episode_reward_mean": but(REWARD, range(1, 99, 4), math.nan)},
        *("non_finite", "ok"),
    ),
    "an environment is not hacked": (
        {"episode_reward_mean": REWARD, "eval/reward": line((1, 0.8), (100, 0.1))},
        *("reward_hacking", "not_logged"),
    ),
}
FOLDERS = {name: f"run{number}" for number, name in enumerate(CASES)}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    root = tmp_path_factory.mktemp("frameworks")
    for name, (curves, *_) in CASES.items():
        rows = (
            {"step": step} | {key: curve(step) if callable(curve) else curve for key, curve in curves.items()}
            for step in range(1, 101)
        )
        write_file(
            root / "src" / FOLDERS[name] / "metrics.jsonl", "".join(json.dumps(row) + "\n" for row in rows)
        )
    for name, share in (("by-batch-low", 0.0), ("by-batch-high", 0.7)):
        write_run(root / "src" / name, grpo(frac_reward_zero_std=share))
        write_file(root / "src" / name / "args.json", json.dumps({"scale_rewards": "batch"}))
    lake = Lake(root / "lake")
    lake.ingest(root / "src", jobs=1)
    rows = lake.rows(
        "select split_part(name, '/', 1), check_name, coalesce(severity, outcome) from run_checks"
    )
    return {(name, check): verdict for name, check, verdict in rows}


@pytest.mark.parametrize("name", CASES)
def test_verdict(verdicts, name):
    _, check, verdict = CASES[name]
    assert verdicts[FOLDERS[name], check] == verdict


def test_a_share_of_flat_batches_cannot_clear_the_prompts(verdicts):
    assert verdicts["by-batch-low", "zero_variance_groups"] == "not_logged"
    assert verdicts["by-batch-high", "zero_variance_groups"] == "warning"
