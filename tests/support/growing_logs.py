"""Logs of over a megabyte in each format that only grows, as bytes that tests can cut anywhere."""

import io
import json
import random
import struct
import zlib
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import event_files
import wandb_files
from event_files import START, event, simple
from lakes import Lake

from runlake.pipeline.sources.files import LocalStorage

EVALUATE = 50
_BLOCK = 32768


class Format(NamedTuple):
    path: str
    # Makes a file of (step, values) records.
    encode: Callable[[list], bytes]
    # So many make a good megabyte.
    steps: int


def training(first, last, seed=0, **more):
    """Records of training, and now and then of an evaluation."""
    found = []
    for step in range(first, last + 1):
        rng = random.Random(step * 31 + seed)
        values = {"loss": 2 * rng.random(), "grad_norm": 9 * rng.random(), "learning_rate": 1e-3 / step}
        found.append((step, values | more))
        if step % EVALUATE == 0:
            found.append((step, {"eval_loss": 1 + rng.random()}))
    return found


def json_lines(records):
    lines = [{"model_size": "7b", "seed": 1}]
    lines += [{"step": step, "timestamp": START + n, **values} for n, (step, values) in enumerate(records)]
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def factory_lines(records):
    """LLaMA-Factory's, here with a remark on each line, and with no time of day."""
    lines = (
        {"current_steps": step, "total_steps": 10**6, **values, "epoch": step / 1000}
        | {"elapsed_time": f"{n // 3600}:{n // 60 % 60:02}:{n % 60:02}", "remark": f"line {n}"}
        for n, (step, values) in enumerate(records)
    )
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def csv_table(records):
    keys = ["eval_loss", "extra", "grad_norm", "learning_rate", "loss"]
    rows = [["epoch", "step", *keys]]
    rows += [[step // 1000, step, *(values.get(key, "") for key in keys)] for step, values in records]
    return "".join(",".join(map(str, row)) + "\r\n" for row in rows).encode()


def stated_lines(records):
    """torchtune's."""
    lines = (
        f"Step {step} | {' '.join(f'{key}:{value}' for key, value in values.items())} \n"
        + "INFO: saved a checkpoint\n" * (step % 7 == 0)
        for step, values in records
    )
    return "".join(lines).encode()


def trainer_lines(records):
    """A Trainer's, with its bar."""
    parts = []
    for step, values in records:
        bar = f"\r  1%|          | {step}/1000000 [{step // 60:02}:{step % 60:02}<59:00,  1.00it/s]"
        parts.append(f"{bar * ('loss' in values)}\r{' ' * 70}\r{values | {'epoch': step / 1000}}\n{bar}")
    return ("\r  0%|          | 0/1000000 [00:00<?, ?it/s]" + "".join(parts)).encode()


def events(records):
    return event_files.scalar_bytes(records)


def trainer_events(records):
    def entry(step, values):
        timings = {"eval_runtime": 1.5, "eval_samples_per_second": 8.0} if "eval_loss" in values else {}
        return {"step": step, "epoch": step / 1000, **values, **timings}

    return event_files.trainer_bytes([entry(*record) for record in records])


def lightning_events(records):
    rows = [(step, values | {"epoch": step // 1000}) for step, values in records]
    return event_files.scalar_bytes(rows, opening=event(START, 0, simple("hp_metric", -1)))


def wandb_calls(records):
    """log() without a step."""
    return wandb_file(wandb_files.rows([values for _, values in records]))


def wandb_trainer(records):
    def tag(key):
        return key.replace("_", "/", 1) if key.startswith("eval_") else f"train/{key}"

    config = wandb_files.message(5, *wandb_files.items({"logging_steps": 1, "output_dir": "out"}))
    rows = [
        {tag(key): value for key, value in (values | {"global_step": step, "epoch": step / 1000}).items()}
        for step, values in records
    ]
    return wandb_file([config, wandb_files.define("*", "train/global_step"), *wandb_files.rows(rows)])


def wandb_file(records):
    """In blocks, across which a record may lie."""
    data = bytearray(b":W&B\xe1\xbe\0")
    for record in records:
        is_first = True
        while record:
            if (room := -len(data) % _BLOCK or _BLOCK) < 7:
                data += bytes(room)
                continue
            part, record = record[: room - 7], record[room - 7 :]
            kind = (2 if record else 1) if is_first else (3 if record else 4)
            data += struct.pack("<IHB", zlib.crc32(bytes([kind]) + part), len(part), kind) + part
            is_first = False
    return bytes(data)


_EVENTS = f"job/events.out.tfevents.{START:.0f}.host.7.0"
_WANDB = "job/wandb/offline-run-20260101_000000-id/run-id.wandb"
FORMATS = {
    "json_lines": Format("job/metrics.jsonl", json_lines, 8000),
    "factory_lines": Format("job/trainer_log.jsonl", factory_lines, 5500),
    "csv_table": Format("job/version_0/metrics.csv", csv_table, 16_000),
    "stated_lines": Format("job/train.log", stated_lines, 11_500),
    "trainer_lines": Format("job/slurm-1.out", trainer_lines, 4000),
    "events": Format(_EVENTS, events, 8000),
    "trainer_events": Format(_EVENTS, trainer_events, 5500),
    "lightning_events": Format(_EVENTS, lightning_events, 6500),
    "wandb_calls": Format(_WANDB, wandb_calls, 7000),
    "wandb_trainer": Format(_WANDB, wandb_trainer, 5000),
}


def count_reads(monkeypatch):
    """The bytes that are read from each local source from now on, by path."""
    counts = Counter()

    class Counting(io.FileIO):
        def readinto(self, buffer):
            counts[self.name] += (size := super().readinto(buffer))
            return size

        def readall(self):
            counts[self.name] += len(data := super().readall())
            return data

    monkeypatch.setattr(LocalStorage, "open", lambda _, path: io.BufferedReader(Counting(path)))
    return counts


def contents(lake):
    """The tables, without what depends on when a run was first seen."""
    queries = {
        table: f"select name, t.* exclude ({ids}) from {table} t join runs using (run_id)"
        for ids, tables in (
            ("run_id, log_id", ("metrics", "superseded", "annotations", "logs")),
            ("run_id", ("series", "params", "run_files", "launches")),
        )
        for table in tables
    }
    queries["runs"] = "select * exclude (run_id, first_seen_at, updated_at, started_at) from runs"
    queries["files"] = "from files"
    return {table: lake.warehouse.sql(f"{query} order by all") for table, query in queries.items()}


def assert_same(lake, other):
    ours, theirs = contents(lake), contents(other)
    for table, rows in ours.items():
        assert rows.equals(theirs[table]), (table, rows, theirs[table])


def assert_as_fresh(lake, source):
    fresh = Lake(lake.path.with_name(f"fresh-{len(list(lake.path.parent.iterdir()))}"))
    fresh.ingest(source, jobs=1)
    assert_same(lake, fresh)
