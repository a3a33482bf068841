"""Runs with known curves, for the tests of plots and of the report."""

import math

import pytest
from lakes import Lake
from trainer_logs import write_args, write_file, write_state

MARKUP = '<img src=x onerror="window.ran=1"><b>&amp; %{x}'
MATH = "_$x^2$"
ODD_KEY = "</script><a href='x'>k</a> $\\alpha$"
LONG = 20_000
SPIKE, DIP, NAN = 7777, 12_345, 15_001


def long_loss(step):
    return {SPIKE: 50.0, DIP: -9.0, NAN: math.nan}.get(step, 2 + (step % 7) / 8)


def _history(steps, **curves):
    return [
        {"step": step, **{key: curve(step) for key, curve in curves.items()}} for step in range(1, steps + 1)
    ]


def _write_seed(folder, slope, seed):
    """reward is slope * step + seed: over seeds 1 to 3, a mean of slope * step + 2 and a deviation of 1."""
    curves = {
        "reward": lambda step: slope * step + seed,
        "rewards/right/mean": lambda step: slope * step,
        "rewards/tidy/mean": lambda step: seed,
        "epoch": lambda step: step / 10,
        "num_tokens": lambda step: 100 * step,
    }
    write_state(folder, _history(20, **curves), max_steps=40)
    write_args(folder, learning_rate=slope * 1e-5, seed=seed)


@pytest.fixture(scope="session")
def plotted_lake(tmp_path_factory):
    root = tmp_path_factory.mktemp("plotted")
    src = root / "src"
    for name, slope in (("slow", 1), ("fast", 3)):
        for seed in (1, 2, 3):
            _write_seed(src / f"{name}-{seed}", slope, seed)
    other = {"reward": lambda step: step / 2, "rewards/other/mean": lambda step: step / 2}
    write_state(src / "other-reward", _history(20, **other))
    write_state(src / "long", _history(LONG, loss=long_loss, epoch=lambda step: step / 1000), max_steps=LONG)
    for number, name in enumerate(("markup", "math"), 1):
        curves = {"loss": lambda step, number=number: number / step, ODD_KEY: float}
        write_state(src / name, _history(30, **curves), max_steps=30)
    write_file(src / "by-epoch.csv", "epoch,loss\n" + "".join(f"{n},{1 / (n + 2)}\n" for n in range(8)))
    lake = Lake(root / "lake")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        lake.ingest(src)
        for old, new in (("markup", MARKUP), ("math", MATH)):
            assert lake.cli("rename", old, new).exit_code == 0
        assert lake.cli("tag", MARKUP, "note=<i>mine</i>").exit_code == 0
    return lake


@pytest.fixture(scope="session")
def paired_lake(tmp_path_factory):
    """Four seeds whose metrics are logged at different steps. a-3 died at step 3, and a-4 is excluded."""
    root = tmp_path_factory.mktemp("paired")
    for seed in (1, 2, 3, 4):
        history = []
        for step in range(1, 4 if seed == 3 else 11):
            entry = {"step": step, "reward": step + seed, "entropy": math.nan if step == 4 else -step}
            entry |= {"kl": seed * step**2} if step % 2 == 0 else {}
            entry |= {"top1,5": step / 10} if seed == 1 else {}
            history.append(entry)
            if step in (1, 5, 10):
                history.append({"step": step, "eval_reward": 10.0 * step * seed})
        write_state(root / "src" / f"a-{seed}", history, max_steps=10)
        write_args(root / "src" / f"a-{seed}", learning_rate=0.1, seed=seed)
    lake = Lake(root / "lake")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        lake.ingest(root / "src")
        lake.run("tag", "a-4", "excluded=true")
    return lake
