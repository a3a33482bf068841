"""Train a tiny model with TRL and keep its logs as examples/runs.

The task is to name the largest of three digits. SFT imitates a careless teacher, which leaves GRPO and
DPO, both started from the SFT model, something to learn. README.md beside this file says how to run it.
"""

import argparse
import contextlib
import itertools
import os
import random
import re
import shutil
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

# The Hugging Face libraries read these when they are imported.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", TOKENIZERS_PARALLELISM="false")

import torch
from datasets import Dataset, DatasetDict
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, Trainer, set_seed
from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

LEARNING_RATES = ("5e-5", "3e-4")
SEEDS = (1, 2, 3)

BASE_MODEL = "tiny-llama"
SFT_RUN = "sft"
DIGITS = tuple("0123456789")
WORDS = ("<pad>", "<eos>", "<unk>", "largest", "?", "hmm", "<answer>", "</answer>", *DIGITS)
EVAL_QUESTIONS = 64

KEPT_FILES = (
    "README.md",
    "config.json",
    "trainer_state.json",
    "training_args.bin",
    "*_results.json",
    "events.out.tfevents.*",
)


def save_base_model() -> None:
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="<eos>", unk_token="<unk>"
    )
    config = LlamaConfig(
        vocab_size=len(WORDS),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=32,
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
        bos_token_id=None,
    )
    set_seed(0)
    LlamaForCausalLM(config).save_pretrained(BASE_MODEL)
    tokenizer.save_pretrained(BASE_MODEL)


def questions() -> list[dict[str, str]]:
    """Every triple of digits, in one fixed order, so that all runs hold out the same questions."""
    triples = list(itertools.product(DIGITS, repeat=3))
    random.Random(0).shuffle(triples)
    return [{"prompt": f"largest {' '.join(triple)} ?", "solution": max(triple)} for triple in triples]


def hold_out(rows: list[dict[str, str]]) -> DatasetDict:
    return DatasetDict(
        train=Dataset.from_list(rows[EVAL_QUESTIONS:]), eval=Dataset.from_list(rows[:EVAL_QUESTIONS])
    )


def reply(digit: str, *, tagged: bool, hesitations: int) -> str:
    return " hmm" * hesitations + (f" <answer> {digit} </answer>" if tagged else f" {digit}")


def demonstrations() -> DatasetDict:
    """A teacher who guesses half of the time, and forgets the tags half of the time."""
    rng = random.Random(1)
    rows = []
    for question in questions():
        digit = question["solution"] if rng.random() < 0.5 else rng.choice(DIGITS)
        completion = reply(digit, tagged=rng.random() < 0.5, hesitations=rng.randrange(5))
        rows.append({"prompt": question["prompt"], "completion": completion})
    return hold_out(rows)


def preferences() -> DatasetDict:
    """The right digit is preferred to a wrong one, in replies that are otherwise alike."""
    rng = random.Random(2)
    rows = []
    for question in questions():
        wrong = rng.choice([digit for digit in DIGITS if digit != question["solution"]])
        hesitations = rng.randrange(5)
        rows.append(
            {
                "prompt": question["prompt"],
                "chosen": reply(question["solution"], tagged=True, hesitations=hesitations),
                "rejected": reply(wrong, tagged=True, hesitations=hesitations),
            }
        )
    return hold_out(rows)


def accuracy_reward(completions: list[str], solution: list[str], **_: Any) -> list[float]:
    return [
        float(re.findall(r"\d", text) == [digit]) for text, digit in zip(completions, solution, strict=True)
    ]


def format_reward(completions: list[str], **_: Any) -> list[float]:
    return [float(bool(re.fullmatch(r"(hmm )*<answer> \d </answer>", text.strip()))) for text in completions]


def shared_arguments(output_dir: str, *, steps: int, eval_steps: int) -> dict[str, Any]:
    return {
        "output_dir": output_dir,
        "max_steps": steps,
        "warmup_steps": steps // 20,
        "lr_scheduler_type": "cosine",
        "eval_strategy": "steps",
        "eval_steps": eval_steps,
        "save_steps": steps // 2,
        "per_device_train_batch_size": 32,
        "per_device_eval_batch_size": 64,
        "report_to": "tensorboard",
        "use_cpu": True,
        "bf16": False,
        "activation_checkpointing": False,
        "disable_tqdm": True,
    }


def train_and_save(trainer: Trainer) -> None:
    """End a run the way the Transformers example scripts do."""
    trainer.save_metrics("train", trainer.train().metrics)
    trainer.save_metrics("eval", trainer.evaluate())
    trainer.save_state()
    trainer.save_model()


def train_sft() -> None:
    data = demonstrations()
    args = SFTConfig(
        **shared_arguments(SFT_RUN, steps=200, eval_steps=20), learning_rate=2e-3, logging_steps=5
    )
    train_and_save(SFTTrainer(BASE_MODEL, args=args, train_dataset=data["train"], eval_dataset=data["eval"]))


def train_dpo() -> None:
    data = preferences()
    args = DPOConfig(
        **shared_arguments("dpo", steps=120, eval_steps=20),
        learning_rate=3e-4,
        logging_steps=2,
        metric_for_best_model="eval_loss",
    )
    train_and_save(DPOTrainer(SFT_RUN, args=args, train_dataset=data["train"], eval_dataset=data["eval"]))


def train_grpo(learning_rate: str, seed: int) -> None:
    data = hold_out(questions())
    args = GRPOConfig(
        **shared_arguments(f"grpo-sweep/lr{learning_rate}-seed{seed}", steps=60, eval_steps=10),
        learning_rate=float(learning_rate),
        seed=seed,
        beta=0.04,
        num_generations=8,
        num_generations_eval=4,
        max_completion_length=10,
        logging_steps=1,
        metric_for_best_model="eval_reward",
        greater_is_better=True,
    )
    trainer = GRPOTrainer(
        SFT_RUN,
        reward_funcs=[accuracy_reward, format_reward],
        args=args,
        train_dataset=data["train"],
        eval_dataset=data["eval"],
    )
    train_and_save(trainer)


def train_all(workspace: Path) -> None:
    torch.set_num_threads(1)
    # Trainers record paths as they are given, and TensorBoard puts the host's name into file names.
    with contextlib.chdir(workspace), mock.patch("socket.gethostname", return_value="example"):
        save_base_model()
        train_sft()
        train_dpo()
        for learning_rate, seed in itertools.product(LEARNING_RATES, SEEDS):
            train_grpo(learning_rate, seed)


def files_under(root: Path) -> list[Path]:
    return sorted(path for path in root.rglob("*") if path.is_file())


def delete_all_but_logs(workspace: Path) -> None:
    shutil.rmtree(workspace / BASE_MODEL)
    for path in files_under(workspace):
        if not any(path.match(pattern) for pattern in KEPT_FILES):
            path.unlink()
    for directory in sorted(workspace.rglob("*"), reverse=True):
        if directory.is_dir() and not any(directory.iterdir()):
            directory.rmdir()


def machine_details(root: Path) -> list[str]:
    """Find this host's name or an absolute path in any file's name or bytes.

    torch.save does not compress, so the strings of a pickle are visible, like those of an event file.
    """
    host = re.escape(socket.gethostname().split(".")[0])
    top_directories = "|".join(re.escape(path.name) for path in Path(root.absolute().anchor).iterdir())
    detail = re.compile(rf"(?<![a-zA-Z0-9]){host}(?![a-zA-Z0-9])|(?<![\w./-])/({top_directories})/")
    found = []
    for path in files_under(root):
        name = path.relative_to(root).as_posix()
        # Shorter printable stretches are mostly checksums and floats, which spell a short name by chance.
        strings = [text.decode() for text in re.findall(rb"[ -~]{8,}", path.read_bytes())]
        found += [f"{name}: {text}" for text in (name, *strings) if detail.search(text)]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the example runs and keep their logs.")
    parser.add_argument("output", type=Path, help="directory to create")
    output = parser.parse_args().output
    if output.exists():
        parser.error(f"{output} already exists; delete it or name another directory")

    with tempfile.TemporaryDirectory() as scratch:
        workspace = Path(scratch, "runs")
        workspace.mkdir()
        train_all(workspace)
        delete_all_but_logs(workspace)
        if found := machine_details(workspace):
            sys.exit("Nothing was written, since the logs name this machine:\n" + "\n".join(found))
        shutil.copytree(workspace, output)
    print(f"Wrote {len(files_under(output))} files to {output}")


if __name__ == "__main__":
    main()
