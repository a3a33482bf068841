"""The lines of each writer, as a terminal gets them."""

import gzip
import io
import math
import random
import re
import tracemalloc

import pytest
from captures import CANCELLED, OUT_OF_MEMORY, SLURM_CANCELS, history, printed, traceback
from console_lines import COURSE, WRITERS, lines_of
from text_logs import annotations, curves, damaged, format_of, read
from trainer_logs import write_file

from runlake.pipeline.readers import NoLog
from runlake.pipeline.readers.console import reader as console
from runlake.pipeline.readers.console.lines import blocks_of
from runlake.pipeline.readers.console.printed import Record
from runlake.pipeline.readers.console.rules import rules_with
from runlake.pipeline.readers.console.scan import Scan
from runlake.pipeline.sources.files import LocalStorage
from runlake.warehouse.config import Config
from runlake.warehouse.errors import RunlakeError


def logs_of(path, rules=()):
    return list(console.ConsoleReader(rules).read(LocalStorage().describe(str(path))))


def course_of(log, key, split="train"):
    own = log.points.filter(log.points.where(lambda one: (one.raw_key, one.split) == (key, split)))
    return own.rows.select("step", "value").rows()


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: b"caf\xe9 \xff\xfe\x00\x00\n" + text.encode() + b"\x80 done\n",
        lambda text: "".join(line * 2 for line in text.splitlines(keepends=True)).encode(),
    ],
    ids=["plain", "windows", "powershell", "stray bytes", "two ranks"],
)
def test_each_writer_gives_its_course(tmp_path, writer, saved):
    log = read(write_file(tmp_path / "job.out", saved("Loading\n" + lines_of(writer))))
    assert course_of(log, WRITERS[writer][1]) == COURSE
    assert (log.warning, log.ended_because, annotations(log)) == (None, None, [])


@pytest.mark.parametrize(
    ("writer", "line", "key", "expected"),
    [
        ("verl", "step:6 - val-core/gsm8k/acc/mean@1:0.5", "val-core/gsm8k/acc/mean@1", 0.5),
        ("openrlhf", "global_step 6, eval_metrics: {'eval_math_pass1': 0.5}", "eval/eval_math_pass1", 0.5),
        ("torchtune", "Step 6 | val_loss:0.5 ", "val_loss", 0.5),
        ("torchtitan", "validate step:  6  loss:  0.5000  memory:  1.39GiB(1.46%)  tps: 9", "loss", 0.5),
        ("megatron", " validation loss at iteration 6 | lm loss value: 5.0E-01 | ", "lm loss", 0.5),
        ("fairseq", "valid | epoch 001 | valid on 'valid' subset | loss 0.5 | num_updates 6", "loss", 0.5),
        ("fairseq's JSON", 'valid | {"epoch": 1, "valid_loss": "3", "valid_num_updates": "6"}', "loss", 3),
        ("nanogpt", "step 6: train loss 0.4000, val loss 0.5000", "val_loss", 0.5),
        ("build-nanogpt", "6 val 0.5000", "val_loss", 0.5),
        ("its console", "validation loss: 0.5000", "loss", 0.5),
        ("modded-nanogpt", "step:6/90 val_loss:0.5000 train_time:12ms step_avg:2.00ms", "val_loss", 0.5),
    ],
)
def test_evaluations_have_their_split_and_step(tmp_path, writer, line, key, expected):
    log = read(write_file(tmp_path / "job.log", f"{lines_of(writer)}{line}\n"))
    assert course_of(log, key, "eval") == [(6, expected)]
    assert course_of(log, WRITERS[writer][1]) == COURSE


def test_units_and_thousands_are_taken_off(tmp_path):
    found = curves(read(write_file(tmp_path / "job.log", lines_of("torchtitan"))))
    assert (found["train tps"][0], found["train memory"][0]) == ((2, 7432), (2, 1.39))


def test_a_bar_that_starts_again_each_epoch_counts_batches(tmp_path):
    bar = "\rTrain step of epoch {}:  50%|##   | {}/2 [00:01<00:01,  1.00it/s, gpt_loss={}, lr=1e-6]"
    draws = [(0, 0, 4), (0, 1, 4), (0, 1, 3), (0, 2, 3), (1, 0, 2), (1, 1, 2), (1, 1, 1), (1, 2, 1)]
    log = read(write_file(tmp_path / "job.out", "".join(bar.format(*draw) for draw in draws)))
    assert (course_of(log, "gpt_loss"), log.step_unit) == ([(1, 4), (2, 3), (3, 2), (4, 1)], "batch")


def test_ranks_with_losses_of_their_own_give_one_curve_and_a_warning(tmp_path):
    ranks = [f"[rank{rank}]:Step {step} | loss:{step + rank / 2} \n" for step in (1, 2) for rank in (0, 1)]
    log = read(write_file(tmp_path / "job.out", "".join(ranks)))
    assert curves(log) == {"train loss": [(1, 1), (2, 2)]} and "ranks that print different" in log.warning


@pytest.mark.parametrize(
    "text",
    [
        "GET /index.html 200\nstep 1: download\nstep 2: unpack\nstep 3: avoid data loss\n",
        "{'epoch': 10, 'loss': 'mse', 'learning_rate': 0.001}\n",
        "{'eval_loss': 0.5, 'eval_runtime': 1.2, 'epoch': 3.0}\n",
        """    "{'loss': 0.5, 'learning_rate': 0.1, 'epoch': 1.0}\\n",\n""",
        'print(f"step:{step} - loss:{loss}")\n',
        "1 train 0.12345\n1 train 0.22345\n1 train 0.32345\n",
        "At step 5 loss 0.3 was seen.\nstep 5 loss 0.3\n",
        traceback(OUT_OF_MEMORY),
    ],
)
def test_other_text_is_no_log(tmp_path, text):
    assert format_of(write_file(tmp_path / "notes.txt", text)) is None


def test_the_first_metric_may_come_late_but_not_endlessly_late(tmp_path, monkeypatch):
    path = write_file(tmp_path / "job.out", "█ warming up\n" * 300_000 + lines_of("verl"))
    assert course_of(read(path), "critic/score/mean") == COURSE
    monkeypatch.setattr(console, "SEARCHED_BYTES", 2 * 1024**2)
    with pytest.raises(NoLog, match=r"in its first 2 MB.*use --include"):
        console.ConsoleReader().recognises(file := LocalStorage().describe(str(path)), file.head(), False)
    assert format_of(path, requested=True) == "console"


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = write_file(tmp_path / "job.out", lines_of("verl"))
    read(path)
    with path.open("a") as file:
        file.writelines(["x" * 2**20] * 24 + ["\n"] + ["chatter, and more of it\n" * 40_000] * 24)
        file.write(lines_of("verl", [(8, 1.0)]))
    tracemalloc.start()
    log, (_, peak) = read(path), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert course_of(log, "critic/score/mean") == [*COURSE, (8, 1.0)] and peak < 12 * 2**20


@pytest.mark.parametrize("writer", WRITERS)
def test_no_cut_gives_a_number_that_was_not_printed(writer):
    def numbers(text):
        events = Scan(blocks_of(io.BytesIO(text.encode())), rules_with(())).events
        records = (event for event in events if isinstance(event, Record))
        return {
            repr((one.step, *pair))
            for one in records
            for pair in zip(one.shape.keys, one.values, strict=True)
        }

    start, whole = lines_of(writer), lines_of(writer, [*COURSE, (18, 12.375)])
    least, most = numbers(start), numbers(whole)
    assert least < most
    for end in range(len(start), len(whole)):
        assert least <= numbers(whole[:end]) <= most, whole[len(start) : end]


def test_a_last_line_is_read_without_its_break_only_if_it_must_be_whole(tmp_path):
    whole = read(write_file(tmp_path / "a.out", lines_of("nanogpt").rstrip("\n")))
    unsure = read(write_file(tmp_path / "b.out", lines_of("verl")[:-3]))
    assert (course_of(whole, "loss"), whole.warning) == (COURSE, None)
    assert course_of(unsure, "critic/score/mean") == COURSE[:2] and "half-written" in unsure.warning


def test_bad_bytes_in_a_line_of_metrics_cost_that_line(tmp_path):
    log = read(write_file(tmp_path / "a.out", lines_of("torchtune").encode().replace(b"1.25", b"1.\xff5")))
    assert course_of(log, "loss") == COURSE[::2] and "in 1 of its lines" in log.warning


@pytest.mark.parametrize("power", [-322, -308, 308])
@pytest.mark.parametrize("buffer", [0, 300])
def test_epochs_that_no_count_of_steps_gives_cost_no_loss(tmp_path, power, buffer):
    text = printed(history(30, closes=True), 30, buffer=buffer)
    text = re.sub(r"('epoch': '[\d.]+)", rf"\1e{power}", text)
    (log,) = logs_of(write_file(tmp_path / "a.out", text))
    assert [step for step, _ in course_of(log, "loss")] == [5, 10, 15, 20, 25, 30]


@pytest.mark.parametrize("before", range(3))
def test_a_block_may_end_inside_any_character(before):
    text = "a" * before + "\n".join(["損失" * 1000] * 200) + "\n"
    assert "".join(blocks_of(io.BytesIO(text.encode()))).splitlines() == text.splitlines()


def test_damage_never_raises(tmp_path):
    rng = random.Random(0)
    for writer in [*WRITERS] * 15:
        path = write_file(tmp_path / "job.out", damaged(lines_of(writer).encode(), rng))
        try:
            assert all(len(log.points) for log in logs_of(path))
        except NoLog as error:
            assert str(error)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (traceback("KeyError: 'a'") + "\nDuring handling...\n" + traceback("ValueError: b"), "ValueError: b"),
        (traceback("KeyboardInterrupt"), "KeyboardInterrupt"),
        (traceback("hub.errors.EntryNotFound: a.json"), "hub.errors.EntryNotFound: a.json"),
        (traceback("INFO: another rank\n  File 'b.py'\nKeyError: 'a'"), "KeyError: 'a'"),
        ("job.sh: line 9: 4242 Killed                  python train.py --key abc\n", "Killed"),
        ("Killed 3 idle workers\n", None),
        (
            traceback(OUT_OF_MEMORY) + traceback("torch.errors.ChildFailedError: ") + SLURM_CANCELS,
            OUT_OF_MEMORY,
        ),
        ("".join(f"[rank1]: {line}\n" for line in traceback("OSError: full").split("\n")), "OSError: full"),
        (SLURM_CANCELS + traceback("api.SignalException: Process 1 got signal: 15"), CANCELLED),
        ("slurmstepd: error: Detected 1 oom_kill event.\n", "slurmstepd: error: Detected 1 oom_kill event."),
        (traceback("OSError: https://ann:pw123@a.example/x"), "OSError: https://<redacted>@a.example/x"),
        (traceback("ValueError: caught") + lines_of("verl", [(8, 1.0)]), None),
        ("ValueError: only printed\n", None),
    ],
)
def test_why_it_ended(tmp_path, ending, cause):
    assert read(write_file(tmp_path / "job.out", lines_of("verl") + ending)).ended_because == cause


def test_each_launch_of_a_requeued_job_has_its_own_end(tmp_path):
    text = lines_of("megatron") + SLURM_CANCELS + lines_of("megatron", [(6, 0.5), (100, math.nan)])
    found = [(log.status, log.ended_because) for log in logs_of(write_file(tmp_path / "job.out", text))]
    assert found == [("unfinished", CANCELLED), ("finished", None)]


@pytest.mark.many_loads
def test_a_packed_capture_is_loaded_and_shows_why_it_ended(src, lake):
    text = "Overriding: batch_size = 8\n" + lines_of("nanogpt") + traceback(OUT_OF_MEMORY)
    write_file(src / "gpt.log.gz", gzip.compress(text.encode()))
    lake.ingest(src)
    ((name, *facts),) = lake.rows("select name, format, status, steps_done from runs")
    assert facts == ["console", "unfinished", 6]
    assert lake.rows("select param, value_text from params") == [("batch_size", "8")]
    assert f"Launch 1 ended because: {OUT_OF_MEMORY}" in " ".join(lake.run("show", name).split())


def test_the_users_rules_describe_one_writer(tmp_path):
    rules = [
        {"pattern": r"^it (?P<step>\d+) (?P<pairs>.*)", "contains": "it ", "step_unit": "batch"},
        {"pattern": r"^score (?P<accuracy>\S+)$", "split": "eval"},
    ]
    stored = Config.of({"console": rules}).stored_rules()["console"]
    (log,) = logs_of(write_file(tmp_path / "a.log", "it 5 loss=0.5 kl: 2\nscore 0.75\n"), stored)
    assert curves(log) == {"train loss": [(5, 0.5)], "train kl": [(5, 2)], "eval accuracy": [(5, 0.75)]}
    assert log.step_unit == "batch"


@pytest.mark.parametrize(
    ("pattern", "steps", "unit"),
    [(r"Epoch (?P<epoch>\d+): (?P<loss>\S+)", [3, 4], "epoch"), (r": (?P<loss>\S+)", [1, 2], "record")],
)
def test_without_a_step_epochs_or_lines_are_counted(tmp_path, pattern, steps, unit):
    (log,) = logs_of(write_file(tmp_path / "a.log", "Epoch 3: 0.5\nEpoch 4: 0.25\n"), [{"pattern": pattern}])
    assert (curves(log), log.step_unit) == ({"train loss": list(zip(steps, [0.5, 0.25], strict=True))}, unit)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"pattern": "loss (?P<loss"}, "console.0.pattern: `loss (?P<loss` is no regular expression"),
        ({"pattern": r"(?P<step>\d+) (\S+)"}, "captures no metric"),
        ({"pattern": "(?P<pairs>.*)", "pair": "(a)"}, "needs two groups"),
        ({"pattern": "(?P<loss>.*)", "pair": "(a)(b)"}, "which `pattern` lacks"),
        ({"patern": "x"}, "Did you mean `pattern`?"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(rule, message):
    with pytest.raises(RunlakeError) as refused:
        Config.of({"console": [rule]})
    assert message in str(refused.value)
