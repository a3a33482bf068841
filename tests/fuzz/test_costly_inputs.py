"""Inputs on which a parser's work could grow faster than they do. Each must be read within the caps."""

import struct

import event_files as events
import pytest
import wandb_files as wandb
from event_files import field
from fuzzing import PARSERS, outcomes
from mutated_records import BULK, in_wandb_blocks
from trainer_logs import write_file

ENTRY = "{'loss': 1.5, 'learning_rate': 0.1, 'epoch': 0.5}\n"
MEGATRON = "iteration 1/ 9 | lm loss: 1.5 |"
BAR = "Train step of epoch 0: 10%|#| 1/10 [00:01"
# What a line begins with, repeats and ends in.
LONG_LINES = {
    "digits": ("{'epoch': 1, 'loss': ", "1", "x}"),
    "open lists": ("{'train_runtime': 1, ", "'a': [1, ", "}"),
    "open calls": ("{'train_runtime': 1, ", "'a': f(1, ", "}"),
    "verl keys": ("step:1 - a:1", " - a", ""),
    "verl calls": ("step:1 - a:1", " - a:f(", ""),
    "torchtune calls": ("Step 1 | ", "a:tensor( ", ""),
    "torchtitan starts": ("", "step: 1 loss: 1 ", ""),
    "torchtitan word": ("step: 1 loss: 1 memory: 1 ", "a", ""),
    "megatron spaces": (MEGATRON, " ", "x"),
    "megatron validation": ("validation loss at iteration 1 |", " ", "x"),
    "fairseq starts": ("", "train_inner epoch 1: 1 / 2 ", ""),
    "fairseq rule": ("train_inner", " |", ""),
    "fairseq word": ("train_inner epoch 1: 1 / 2 num_updates=1, ", "a", ""),
    "fairseq valid": ("num_updates ", '{"epoch": 1, "a_loss": ', ""),
    "fairseq train": ("num_updates ", '{"epoch": 1, "train_loss": ', ""),
    "bar starts": ("", BAR, ""),
    "bar word": (BAR + ", loss=1, ", "a", "]"),
    "llm.c word": ("s:1 trl:1 ", "a", ""),
    "spaces after a time": ("2025-01-02", " ", "loss"),
    "spaces after a step": ("step 1", " ", "loss"),
    "batch sizes": ("", "Total train batch size ", ""),
    "checkpoints": ("", "Saving model checkpoint to /", ""),
    "slurm": ("oom-kill ", "srun ", ""),
}


def forged_headers(length):
    header = events.record(struct.pack("<Q", length))[12:]
    return events.scalar_bytes(events.curve([1])) + header * 100_000 + bytes(length)


def wandb_of(*records):
    return in_wandb_blocks((one, None) for one in (*wandb.rows([{"loss": 1}]), *records))


def leaves(paths):
    return b"".join(field(1, b"".join(field(2, key) for key in path) + field(16, "1")) for path in paths)


def inputs_of(parser):
    if parser == "console":
        for name, (start, part, end) in LONG_LINES.items():
            yield name, ENTRY + f"{start}{part * (BULK // len(part))}{end}\n" * 4
        yield "tracebacks", ENTRY + " Traceback (most recent call last):\n" * 25_000
    elif parser == "tensorboard":
        tags = dict.fromkeys([*(f"train/a{n}" for n in range(40_000)), "train/runtime", "train/epoch"], 1)
        yield "tags", events.scalar_bytes([(1, tags)])
        yield "headers", forged_headers(4 * 2**20)
        yield "headers of whole blocks", forged_headers(16 * 2**20 - 20)
    elif parser == "wandb":
        names = [f"a{n}" for n in range(10_000)]
        yield (
            "declared",
            wandb_of(*(wandb.define(name, "iter") for name in names), *wandb.rows([dict.fromkeys(names, 1)])),
        )
        yield "one key", wandb_of(field(2, leaves([["a"]] * 20_000)))
        yield "media", wandb_of(field(2, leaves([f"a{n}", "_type"] for n in range(30_000))))
        groups = wandb.items({f"a{n}": {"b": 1} for n in range(20_000)})
        yield "summary", wandb_of(*(field(3, one) for one in groups))


@pytest.mark.slow
@pytest.mark.parametrize("parser", ["console", "tensorboard", "wandb"])
def test_work_grows_no_faster_than_the_input(parser, tmp_path):
    paths = [write_file(tmp_path / name / PARSERS[parser][0], data) for name, data in inputs_of(parser)]
    found = outcomes(parser, map(str, paths), tmp_path)
    assert len(found) == len(paths) > 1
    assert [(one.case, one.detail) for one in found if one.verdict == "failed"] == []
