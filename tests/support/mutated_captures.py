"""Captures of a console with changed numbers, words and lines."""

import re
from functools import cache

import captures
from console_lines import FAIRSEQ, WRITERS, lines_of
from mutated_records import BULK
from text_logs import damaged

_TOKEN = re.compile(r"\d+(?:\.\d+)?(?:e-\d+)?|\w+|.", re.DOTALL)
_NUMBERS = [
    "0",
    "1",
    "-1",
    "0.0",
    "5e-324",
    "1e-300",
    "1e15",
    "1e308",
    "1e999",
    "nan",
    "-inf",
    "٣",
    "²",
    "1,000",
]
_NUMBERS += [
    "999999999999999",
    str(2**53),
    str(2**63),
    "9" * 5000,
    "1_0",
    "",
    "None",
    "'a'",
    "[1]",
    "{'a': 1}",
]
_SIGNS = [
    *"'\"{}[]():,=|/ \n\r\0\x85\udcff",
    "\x1b[",
    "\x1b[A",
    "tensor(",
    "step",
    "epoch",
    "loss",
    "[rank1]:",
]
# Those of the rules that no writer's own lines reach.
_OTHER_LINES = [
    "***** Running training *****\n  Num examples = 1,280\n  Total train batch size (w. parallel) = 32\n",
    "  Total optimization steps = 40\noutput_dir=out,\nSaving model checkpoint to out/checkpoint-5\n",
    "Overriding: lr = 0.1\nstep 4: train loss 1.5, val loss 1.6\nval loss 1.5\n4 val 1.5000\n",
    captures.traceback(captures.OUT_OF_MEMORY),
    captures.SLURM_CANCELS + "srun: error: node1: task 0: Out Of Memory\nrun.sh: line 3: 7 Killed\n",
    "Eval at step 4: {'reward': np.float64(0.5), 'more': {'a': [1, 2]}}\n",
    " validation loss at iteration 4 | lm loss value: 1.5E+00 |\n",
    FAIRSEQ + "valid | epoch 001 | valid on 'valid' subset | loss 1.5 | num_updates 4\n",
    FAIRSEQ + 'valid | {"epoch": 1, "valid_loss": "1.5", "valid_num_updates": "4"}\n',
    FAIRSEQ + 'train | {"epoch": 1, "train_loss": "1.5", "train_num_updates": "4"}\n',
    FAIRSEQ + "train | epoch 001 | loss 1.5 | num_updates 4\n",
    "[INFO] >> {'loss': 1.5, 'learning_rate': 1e-05, 'epoch': 0.1}\n",
    "\rTrain step of epoch 0:  10%|█ | 1/10 [00:01<00:09,  1.0it/s, loss=1.5, lr=1e-5]\n",
]


def capture(rng):
    lines = re.findall(r"[^\r\n]*[\r\n]?", rng.choice(_samples()))[:-1]
    for other in rng.sample(_OTHER_LINES, rng.randrange(3)):
        lines.insert(rng.randint(0, len(lines)), other)
    for _ in range(rng.choice([1, 2, 4, 8])):
        telling = [at for at, line in enumerate(lines) if "loss" in line]
        at = rng.choice(telling) if telling and rng.random() < 0.6 else rng.randrange(len(lines))
        chance, some = rng.random(), "".join(lines[at : at + rng.randint(1, 4)])
        if chance < 0.15:
            lines.insert(rng.randint(0, len(lines)), some)
        elif chance < 0.151:
            lines.insert(at, rng.choice(["", " "]).join([some] * (BULK // (len(some) + 1))))
        elif len(lines[at]) < 10_000:
            lines[at] = _changed(lines[at], rng)
    text = "".join(lines)
    if rng.random() < 0.3:  # the same in every line, as odd numbers that agree get further than one alone
        before = rng.choice(["epoch': '?", "epoch': '?", "loss\\W+", r"\| ", "/", "step\\W*", "= "])
        number = rng.choice([*_NUMBERS[:17], *(rf"\g<2>e{power}" for power in (-322, -308, -20, 14))])
        text = re.sub(rf"({before})(\d[\d.]*)", rf"\g<1>{number}", text)
    data = (
        text.encode("utf-16", "surrogatepass")
        if rng.random() < 0.05
        else text.encode(errors="surrogateescape")
    )
    return damaged(data, rng) if rng.random() < 0.1 else data


def _changed(line, rng):
    tokens = _TOKEN.findall(line) or [""]
    numbers = [at for at, token in enumerate(tokens) if token[:1].isdigit()]
    at, chance = rng.randrange(len(tokens)), rng.random()
    if chance < 0.6 and numbers:
        tokens[rng.choice(numbers)] = rng.choice(_NUMBERS)
    elif chance < 0.97:
        tokens[at : at + rng.randrange(3)] = [rng.choice([*_SIGNS, *tokens])]
    else:  # a long line, which may lack the end that a pattern waits for
        part = "".join(tokens[at : at + rng.choice([1, 1, 2, 4, 8, 16, 32])]).strip("\r\n") or " "
        tokens[at:] = [
            part * (BULK // len(part)),
            *rng.choice([tokens[at:], ["\n"], ["!", *tokens[at + 2 :]]]),
        ]
    return "".join(tokens)


@cache
def _samples():
    history = captures.history(30, evaluate=15, closes=True)
    barred = [captures.printed(history, 30, version, size) for version, size in ((5, 0), (4, 300))]
    # The bar's times and rates would make each run of the tests another.
    barred = [re.sub(r"\[\d\d:\d\d<[^\]]*\] *", "[00:01<00:02, 1.00it/s]", text) for text in barred]
    barred = [re.sub(r"\|[^|\r\n]*\|", "|#|", re.sub(" {21,}", " " * 70, text)) for text in barred]
    plain = [captures.without_bar(history, version) for version in (4, 5)]
    trainer = [*barred, *plain, _OTHER_LINES[0] + plain[0], barred[0][:2000] + barred[1]]
    return [*map(lines_of, WRITERS), *trainer * 2, "".join(_OTHER_LINES)]
