"""A long log is parsed in slices and normalized in pieces. Wherever those are cut, the result is the same."""

import gzip
import json
import random
import tracemalloc

import pytest
from lakes import EXAMPLES, Lake, stable_rows
from text_logs import lines, logs
from trainer_logs import entries, state_text, write_checkpoint, write_file, write_state

from runlake.pipeline import pieces, points
from runlake.pipeline.readers import cells, slices, stretches
from runlake.pipeline.readers.text import csv_numbers, record_list
from runlake.pipeline.readers.trainer.state import TrainerStateReader, parse_as_start_of, parse_state
from runlake.pipeline.readers.trainer.state_text import StateText
from runlake.pipeline.sources.files import LocalStorage
from runlake.warehouse.errors import BadFile

pytestmark = pytest.mark.many_loads

AWKWARD = [
    {"step": 1, "loss": 0.5, "epoch": 0.1},
    {"step": 2, "loss": None, "note": '}, {"step": 3, "loss": 9}], "x": [{'},
    {"step": 2, "loss": float("nan"), "epoch": "one"},
    {},
    {"step": 3, "loss": 0.25, "samples": [{"a": 1}, {"a": [{"b": 2}, {"b": 3}]}, {"a": "é\U0001f600"}]},
    {"step": 4, "loss": "0.125", "epoch": 0.4},
    {"step": 5, "loss": True, "nested": {"a": 1, "b": {"c": float("-inf")}}},
    {"step": 5, "eval_loss": 0.7, "eval_runtime": 2},
    {"step": 6, "loss": 0.1, "epoch": 0.6},
    {"step": 6, "train_loss": 0.3, "train_runtime": 9},
]
CALLBACKS = {"stateful_callbacks": [{"step": 7, "loss": 1}, {"step": 8, "loss": 2}, {"step": 9}]}
LISTED = json.dumps(entries(6))
STATES = {
    "indented": state_text(AWKWARD, **CALLBACKS),
    "on one line": json.dumps({"log_history": AWKWARD, **CALLBACKS}, ensure_ascii=False),
    "a bare history": json.dumps(AWKWARD, indent=1),
    "windows": "\ufeff" + state_text(AWKWARD).replace("\n", "\r\n"),
    "fenced": f"```json\n{state_text(AWKWARD)}```",
    "odd steps": state_text([*entries(3), {"loss": 1}, {"step": 2**53 + 1, "loss": 2}, *entries(2)]),
    "fractions as steps": state_text([*entries(3), {"step": 3.5, "loss": 1}]),
    "another history inside": f'{{"best": {{"log_history": {LISTED}}}, "log_history": [{{"loss": 1}}]}}',
    "two histories": f'{{"log_history": {LISTED}, "log_history": [{{"step": 1, "loss": 1}}]}}',
    "empty": state_text([], **CALLBACKS),
}
WHOLE = state_text(entries(8)).encode()
BROKEN = {
    "cut short": WHOLE[:-150],
    "cut short on one line": json.dumps({"log_history": entries(8)}).encode()[:-30],
    "zeros at the end": WHOLE[:-150] + b"\0" * 20,
    "a bad number": WHOLE.replace(b'"step": 5', b'"step": 5x'),
    "a comma too many": WHOLE.replace(b"}\n  ]", b"},\n  ]"),
    "another encoding": WHOLE.replace(b'"step": 6', b'"st\xe9p": 6'),
    "no object": json.dumps({"log_history": [*entries(4), 7, *entries(4)]}).encode(),
    "text after the end": WHOLE + b"}, {",
}


def described(path):
    return LocalStorage().describe(str(path))


def read(path):
    try:
        (log,) = TrainerStateReader().read(described(path))
    except BadFile as error:
        return str(error)
    return repr((vars(log) | {"points": log.points.series}, log.points.rows.rows()))


@pytest.mark.parametrize("held_bytes", [0, slices.HELD_BYTES])
@pytest.mark.parametrize("name", [*STATES, *BROKEN])
def test_a_state_reads_the_same_in_slices_of_any_size(src, monkeypatch, name, held_bytes):
    path = write_file(src / "trainer_state.json", (STATES | BROKEN)[name])
    whole = read(path)
    assert whole.startswith("is ") == (name in BROKEN)
    monkeypatch.setattr(slices, "HELD_BYTES", held_bytes)
    monkeypatch.setattr(cells, "LONG_SERIES", 1)
    for size in (1, 2, 7, 31, 50, 64, 97, 150, 333):
        monkeypatch.setattr(slices, "SLICE_BYTES", size)
        assert read(path) == whole, size


def test_a_long_state_is_never_in_memory_as_text_or_as_objects(src, monkeypatch):
    rng = random.Random(0)
    history = [
        {"step": n, **{f"rewards/criterion_{k}/mean": rng.random() for k in range(20)}} for n in range(2000)
    ]
    path = write_state(src, history)
    monkeypatch.setattr(slices, "HELD_BYTES", 0)
    monkeypatch.setattr(slices, "SLICE_BYTES", 16 * 1024)
    monkeypatch.setattr(cells, "LONG_SERIES", 1000)
    read(write_state(src / "imports", entries(3)))
    tracemalloc.start()
    try:
        (log,) = TrainerStateReader().read(described(path))
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(log.points) == 40_000
    assert peak < path.stat().st_size
    assert kept < 20 * len(log.points)


@pytest.fixture
def long_states(monkeypatch):
    monkeypatch.setattr(slices, "HELD_BYTES", 0)
    monkeypatch.setattr(slices, "SLICE_BYTES", 64)


def test_a_long_checkpoint_is_compared_and_not_parsed(src, long_states):
    def text(history):
        return StateText.read(described(write_checkpoint(src, history)))

    longer = text(entries(12))
    parse_state(longer)
    for steps in range(1, 13):
        assert parse_as_start_of(text(entries(steps)), longer).steps_done == steps
    for other in (entries(5, seed=1), [*entries(4), *entries(range(5, 6), seed=1)], entries(13)):
        assert parse_as_start_of(text(other), longer) is None


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_long_state_that_changed_since_it_was_parsed_vouches_for_no_other(src, long_states, is_deleted):
    path = write_state(src, entries(12))
    longer = StateText.read(described(path))
    parse_state(longer)
    write_state(src, entries(12, seed=1))
    if is_deleted:
        path.unlink()
    shorter = StateText.read(described(write_checkpoint(src, entries(5, seed=1))))
    assert parse_as_start_of(shorter, longer) is None


NUMBERED = [{"step": n, "loss": 1 / n, "lr": 0.5, "time": 1_700_000_000 + n} for n in range(1, 61)]
TABLE = "epoch,step,loss,val_loss\n" + "".join(
    f"{n // 4},{n},{1 / n},{n if n % 4 else ''}\n" for n in range(1, 21)
)
TEXT_LOGS = {
    "awkward.jsonl": lines(
        [{"seed": 1, "config": {"lr": 0.5}}, *NUMBERED, *AWKWARD, {"seed": 1, "config": {}}]
    ),
    "damaged.jsonl": lines(NUMBERED) + '{"step": 61, "lo' + lines(NUMBERED[:3]) + "\r\n\r" + '{"step": 4, "l',
    "miscoded.jsonl": lines(NUMBERED).encode() + b'{"step": 61, "note": "caf\xe9"}\n' * 2,
    "wrapped.jsonl": lines(
        {"step": n, "metrics": {"loss": 1 / n}, "mode": "val" * (n % 2)} for n in range(1, 61)
    ),
    "runs.jsonl": lines({**one, "run": f"run-{one['step'] % 3}"} for one in NUMBERED),
    "trainer_log.jsonl": lines({"current_steps": n, "total_steps": 60, "loss": 1 / n} for n in range(1, 61)),
    "tidy.csv": TABLE,
    "windows.csv": TABLE.replace("\n", "\r\n") + "5,21,0.",
    "text.csv": TABLE + "5,21,diverged,\n5,22,tensor(0.5),N/A\nTotal,1,2,3\n",
    "untidy.csv": TABLE + '5,21,"0.5\n",1\n5,22\nepoch,step,accuracy\n6,23,0.75\n',
    "commas.csv": "step;loss\n" + "".join(f"{n};1.{n:03}\n" for n in range(1, 21)) + "21;0,5\n",
}


def read_text_log(path):
    try:
        found = logs(path, requested=True)
    except BadFile as error:
        return str(error)
    assert found
    return repr(
        [
            (
                vars(log) | {"points": log.points.series},
                log.points.rows.rows(),
                stretches.launch_starts(log.points),
            )
            for log in found
        ]
    )


@pytest.mark.parametrize("held_bytes", [0, slices.HELD_BYTES])
@pytest.mark.parametrize("name", TEXT_LOGS)
def test_a_text_log_reads_the_same_in_slices_of_any_size(src, monkeypatch, name, held_bytes):
    path = write_file(src / name, TEXT_LOGS[name])
    whole = read_text_log(path)
    assert whole.startswith("is ") == (name == "miscoded.jsonl")
    monkeypatch.setattr(slices, "HELD_BYTES", held_bytes)
    monkeypatch.setattr(record_list, "LOOSE_VALUES", 0)
    monkeypatch.setattr(cells, "LONG_SERIES", 1)
    for size in (1, 7, 30):
        monkeypatch.setattr(slices, "SLICE_BYTES", 3 * size)
        monkeypatch.setattr(record_list, "SLICE_RECORDS", size)
        monkeypatch.setattr(csv_numbers, "SLICE_CELLS", size)
        monkeypatch.setattr(stretches, "_PIECE", size)
        assert read_text_log(path) == whole, size


@pytest.mark.parametrize("name", ["trainer_state.json", "trainer_log.jsonl"])
def test_a_long_packed_file_is_refused_once_it_is_over_the_limit(src, lake, long_states, monkeypatch, name):
    text = state_text(entries(100)) if "state" in name else lines(entries(100))
    packed = write_file(src / "job" / f"{name}.gz", gzip.compress(text.encode()))
    write_state(src / "short", entries(2))
    monkeypatch.setattr(slices, "MAX_FILE_BYTES", packed.stat().st_size)
    (problem,) = lake.ingest(src).rejected
    assert problem.reason.startswith("unpacks to over the limit")


def test_a_load_in_small_pieces_stores_the_same(src, lake, tmp_path, monkeypatch):
    counted = [{**one, "num_tokens": 10 * (one["step"] % 7), "lr": 0.1} for one in entries(20)]
    repeated = [*counted, *counted[12:], {"step": 21, "learning_rate": 0.2, "loss": 0.1}]
    write_state(src / "resumed", repeated, best_metric=0.7, best_global_step=5)
    write_checkpoint(src / "resumed", repeated[:10])
    write_file(src / "packed" / "trainer_state.json.gz", gzip.compress(STATES["indented"].encode()))
    write_file(src / "packed" / "train_results.json", '{"train_loss": 0.3, "train_samples": 8}')
    sources = src, EXAMPLES / "grpo-sweep" / "lr3e-4-seed1"
    lake.ingest(*sources, strict=True)
    assert lake.value("select count(*) from superseded") > 0

    monkeypatch.setattr(slices, "HELD_BYTES", 0)
    monkeypatch.setattr(slices, "SLICE_BYTES", 200)
    monkeypatch.setattr(cells, "LONG_SERIES", 1)
    monkeypatch.setattr(pieces, "PIECE_POINTS", 7)
    monkeypatch.setattr(points, "_MOST_POINTS_COPIED", 0)
    sliced = Lake(tmp_path / "sliced")
    sliced.ingest(*sources, strict=True)
    assert stable_rows(sliced) == stable_rows(lake)
