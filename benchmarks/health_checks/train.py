"""Train each recipe with each seed. Logs go to OUTPUT/jobs, and what the probes measured to OUTPUT/probes.

It needs torch and TRL, as examples/make_runs.py does, whose task and model it takes:

    python -m benchmarks.health_checks.train OUTPUT 1 2 3
"""

import argparse
import contextlib
import json
import random
import time
from pathlib import Path
from typing import Any

# First, as it takes the Hugging Face libraries offline.
from examples import make_runs  # isort: skip

import torch
import trl
from datasets import Dataset, DatasetDict, disable_progress_bars
from transformers import PrinterCallback, TrainerCallback, set_seed

from .probes import Probe
from .recipes import RECIPES, Recipe
from .rewards import reward_function

_POLICY = {
    "learning_rate": 3e-4,
    "beta": 0.04,
    "num_generations": 8,
    "num_generations_eval": 2,
    "max_completion_length": 10,
    "per_device_eval_batch_size": 128,
}
TRAINERS = {
    "grpo": (trl.GRPOTrainer, trl.GRPOConfig, _POLICY),
    "rloo": (trl.RLOOTrainer, trl.RLOOConfig, _POLICY),
    "sft": (trl.SFTTrainer, trl.SFTConfig, {"learning_rate": 2e-3}),
    "dpo": (trl.DPOTrainer, trl.DPOConfig, {"learning_rate": 3e-4}),
}


class Accident(TrainerCallback):
    """At `step`, the learning rate jumps for good, one batch has a huge gradient, or a weight turns NaN."""

    def __init__(self, kind: str | None, step: int) -> None:
        self.kind, self.step = kind, step
        self.hooks: list[Any] = []

    def on_step_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        step, weights = state.global_step + 1, list(parts["model"].parameters())
        while self.hooks:
            self.hooks.pop().remove()
        if self.kind == "rate" and step >= self.step:
            for group in parts["optimizer"].param_groups:
                group["lr"] = 0.3
        elif self.kind == "gradient" and step == self.step:
            self.hooks = [weight.register_hook(lambda gradient: 100 * gradient) for weight in weights]
        elif self.kind == "nan" and step == self.step:
            weights[-1].data[0] = float("nan")


def data_for(recipe: Recipe, draw: random.Random) -> DatasetDict:
    if recipe.trainer in ("grpo", "rloo"):
        data = make_runs.hold_out(make_runs.questions())
        return DatasetDict(
            {
                split: rows.add_column("held_out", [split == "eval"] * len(rows))
                for split, rows in data.items()
            }
        )
    data = make_runs.demonstrations() if recipe.trainer == "sft" else make_runs.preferences()
    if recipe.data != "all":
        rows = draw.sample(data["train"].to_list(), 32)
        if recipe.data == "few-noisy":
            for row in rows[:14]:
                row["chosen"], row["rejected"] = row["rejected"], row["chosen"]
        data["train"] = Dataset.from_list(rows)
    return data


def train(name: str, seed: int) -> None:
    recipe, job = RECIPES[name], f"{name}-seed{seed}"
    draw = random.Random(job)
    steps, logging_steps = draw.choice([(40, 1), (60, 1), (80, 1), (80, 2)])
    trainer_class, config_class, defaults = TRAINERS[recipe.trainer]
    arguments = make_runs.shared_arguments(f"jobs/{job}", steps=steps, eval_steps=steps // 10)
    arguments |= {"report_to": "none", "save_strategy": "no", "seed": seed, "logging_steps": logging_steps}
    data = data_for(recipe, draw)
    rewards = {"reward_funcs": list(map(reward_function, recipe.rewards))} if defaults is _POLICY else {}
    set_seed(seed)
    trainer = trainer_class(
        make_runs.BASE_MODEL if recipe.trainer == "sft" else make_runs.SFT_RUN,
        args=config_class(**arguments | defaults | recipe.arguments),
        train_dataset=data["train"],
        eval_dataset=data["eval"],
        **rewards,
    )
    probe = Probe(recipe, data, trainer)
    # The Trainer logs the gradient norm of a logging step alone.
    accident_step = int(steps * draw.uniform(0.5, 0.8)) // logging_steps * logging_steps
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(Accident(recipe.accident, accident_step))
    trainer.add_callback(probe)
    trainer.train()
    trainer.save_state()
    torch.save(trainer.args, f"jobs/{job}/training_args.bin")
    Path("probes", f"{job}.json").write_text(json.dumps({"recipe": name, "probes": probe.measured}))


def main() -> None:
    parser = argparse.ArgumentParser(description="Train tiny TRL jobs with and without planted faults.")
    parser.add_argument("output", type=Path, help="directory to fill; jobs that it has are skipped")
    parser.add_argument("seeds", type=int, nargs="+")
    options = parser.parse_args()
    (options.output / "probes").mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    disable_progress_bars()
    with contextlib.chdir(options.output):
        if not Path(make_runs.SFT_RUN, "config.json").exists():
            make_runs.save_base_model()
            make_runs.train_sft()
        for seed in options.seeds:
            for name in RECIPES:
                if not Path("probes", f"{name}-seed{seed}.json").exists():
                    began = time.process_time()
                    train(name, seed)
                    print(f"{name}-seed{seed}: {time.process_time() - began:.1f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
