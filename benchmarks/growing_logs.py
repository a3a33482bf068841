"""What one more record costs in a long log of each format, and in a tracker's database."""

import io
import json
import random
import shutil
import sqlite3
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from report import heading, row
from tensorboard_speed import field, record, varint
from timing import in_turn, ingest, measure, median_of

RECORDS = 500_000
KEYS = ("loss", "grad_norm", "learning_rate", "accuracy")
_START = 1_700_000_000
_BLOCK = 32768
_MLFLOW = """
    create table if not exists experiments as
        select 0 as experiment_id, 'Default' as name, 'active' as lifecycle_stage;
    create table if not exists runs (
        run_uuid primary key, name, experiment_id, status, start_time, lifecycle_stage
    );
    create table if not exists metrics (
        key varchar(250), value float, timestamp bigint, run_uuid varchar(32), step bigint, is_nan boolean,
        primary key (key, timestamp, step, run_uuid, value, is_nan)
    );
    create index if not exists index_metrics_run_uuid on metrics (run_uuid);
    create table if not exists params (key, value, run_uuid);
    create table if not exists tags (key, value, run_uuid);
"""
_TRACKIO = """
    CREATE TABLE IF NOT EXISTS metrics (
        id INTEGER PRIMARY KEY AUTOINCREMENT, run_id TEXT, timestamp TEXT, run_name TEXT, step INTEGER,
        metrics TEXT, log_id TEXT
    );
"""


def _records(steps: range, run: int = 0) -> Iterator[tuple[int, dict[str, float]]]:
    values = random.Random(f"{run} {steps.start}")
    return ((step, {key: values.random() for key in KEYS}) for step in steps)


def _json_lines(path: Path, steps: range) -> None:
    with path.open("a") as file:
        file.writelines(json.dumps({"step": step, **values}) + "\n" for step, values in _records(steps))


def _csv(path: Path, steps: range) -> None:
    with path.open("a") as file:
        file.write("" if file.tell() else f"step,{','.join(KEYS)}\n")
        file.writelines(f"{step},{','.join(map(str, values.values()))}\n" for step, values in _records(steps))


def _console(path: Path, steps: range) -> None:
    """As torchtune prints."""
    with path.open("a") as file:
        for step, values in _records(steps):
            file.write(f"Step {step} | {' '.join(f'{key}:{value}' for key, value in values.items())}\n")


def _tensorboard(path: Path, steps: range) -> None:
    with path.open("ab") as file:
        for step, values in _records(steps):
            when = b"\x09" + struct.pack("<d", _START + step) + b"\x10" + varint(step)
            for key, value in values.items():
                scalar = field(1, key.encode()) + b"\x15" + struct.pack("<f", value)
                file.write(record(when + field(5, field(1, scalar))))


def _wandb(path: Path, steps: range) -> None:
    with path.open("ab") as file:
        file.write(b"" if file.tell() else b":W&B\xe1\xbe\0")
        for step, values in _records(steps):
            items = (
                field(1, field(1, key.encode()) + field(16, str(value).encode()))
                for key, value in {"_step": step - 1, "_timestamp": _START + step, **values}.items()
            )
            framed = b"\1" + field(2, b"".join(items))
            if (room := -file.tell() % _BLOCK) < len(framed) + 6:
                file.write(bytes(room))
            file.write(struct.pack("<IH", zlib.crc32(framed), len(framed) - 1) + framed)


def _mlflow(path: Path, steps: range, runs: int = 1) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_MLFLOW)
        for run in range(runs if steps.start == 1 else 1):
            run_id = f"{run:032x}"
            described = run_id, f"run-{run}", _START * 1000
            database.execute("insert or ignore into runs values (?, ?, 0, 'RUNNING', ?, 'active')", described)
            rows = (
                (key, value, (_START + step) * 1000, run_id, step)
                for step, values in _records(steps, run)
                for key, value in values.items()
            )
            database.executemany("insert into metrics values (?, ?, ?, ?, ?, 0)", rows)


def _trackio(path: Path, steps: range, runs: int = 1) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_TRACKIO)
        for run in range(runs if steps.start == 1 else 1):
            rows = (
                (
                    f"{run:032x}",
                    datetime.fromtimestamp(_START + step, UTC).isoformat(),
                    f"run-{run}",
                    step,
                    json.dumps(values),
                    f"{run}-{step}",
                )
                for step, values in _records(steps, run)
            )
            database.executemany("insert into metrics values (null, ?, ?, ?, ?, ?, ?)", rows)


# The file, what adds some steps to it, and how many it has at first.
_LOGS: dict[str, tuple[str, Callable[[Path, range], None], int]] = {
    "JSON lines": ("metrics.jsonl", _json_lines, RECORDS),
    "CSV": ("metrics.csv", _csv, RECORDS),
    "Console": ("train.log", _console, RECORDS),
    "TensorBoard": (f"events.out.tfevents.{_START}.benchmark.1.0", _tensorboard, RECORDS),
    "W&B": ("run-id.wandb", _wandb, RECORDS),
    "MLflow, one run": ("mlflow.db", _mlflow, RECORDS),
    "MLflow, 1,000 runs": ("mlflow.db", partial(_mlflow, runs=1000), RECORDS // 1000),
    "Trackio, one run": ("trackio/lab.db", _trackio, RECORDS),
    "Trackio, 1,000 runs": ("trackio/lab.db", partial(_trackio, runs=1000), RECORDS // 1000),
}


def _bytes_read(source: Path, lake: Path) -> int:
    """By a load in this process."""
    from runlake import pipeline
    from runlake.pipeline.sources.files import LocalStorage

    sizes: list[int] = []

    class Counting(io.FileIO):
        def readinto(self, buffer: Any) -> int | None:
            sizes.append(super().readinto(buffer) or 0)
            return sizes[-1]

        def readall(self) -> bytes:
            sizes.append(len(data := super().readall()))
            return data

    with patch.object(LocalStorage, "open", lambda _, path: io.BufferedReader(Counting(path))):
        pipeline.ingest(source, lake, jobs=1)
    return sum(sizes)


def growing_logs(scratch: Path, rounds: int) -> None:
    heading(f"{RECORDS:,} records of {len(KEYS)} values", "First load", "One record added", "Ratio", "Read")
    source, lake = scratch / "growing", scratch / "output"
    load = ingest(lake, source)
    for name, (file, add, steps) in _LOGS.items():
        shutil.rmtree(source, ignore_errors=True)
        (path := source / "job" / file).parent.mkdir(parents=True)
        add(path, range(1, steps + 1))
        first, costs = in_turn({"": load}, rounds, clear=lake, reads=source)[""], []
        for step in range(steps + 1, steps + rounds + 1):
            add(path, range(step, step + 1))
            costs.append(measure(load))
        grown = median_of(costs)
        add(path, range(steps + rounds + 1, steps + rounds + 2))
        read = f"{_bytes_read(source, lake) / 1e6:,.2f} of {path.stat().st_size / 1e6:,.0f} MB"
        row(name, first, grown, f"{grown.seconds / first.seconds:.2f}", read)
