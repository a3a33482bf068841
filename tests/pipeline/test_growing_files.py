"""A file that has grown is read from where the last load stopped, and gives the rows of a fresh load."""

import json
import os
import random

import pytest
import wandb_files
from captures import history, printed
from event_files import START, event, record, simple
from growing_logs import (
    FORMATS,
    assert_as_fresh,
    assert_same,
    count_reads,
    json_lines,
    training,
    wandb_file,
)
from lakes import Lake
from s3_server import bucket, s3_server  # noqa: F401
from trainer_logs import write_file

from runlake.pipeline.readers.registry import all_readers
from runlake.pipeline.sources.files import LocalStorage
from runlake.pipeline.sources.remote import RemoteStorage

pytestmark = pytest.mark.many_loads

MEGABYTE = 10**6
ONE_OF_EACH_READER = ("json_lines", "csv_table", "trainer_lines", "trainer_events", "wandb_calls")


class Job:
    """A file, and a warehouse that follows it."""

    def __init__(self, name, src, lake, monkeypatch):
        self.format, self.src, self.lake = FORMATS[name], src, lake
        self.path = src / self.format.path
        self.steps, self.encode = self.format.steps, self.format.encode
        self._reads, self._written = count_reads(monkeypatch), START

    def load(self, content, after=0, **options):
        """Whether it was read only in part. It is written so many seconds `after` the last time."""
        self._written += after
        os.utime(write_file(self.path, content), (self._written, self._written))
        self._reads.clear()
        self.report = self.lake.ingest(self.src, jobs=1, **options)
        read = self._reads[str(self.path)]
        assert read < MEGABYTE or read >= len(content)
        return read < min(MEGABYTE, len(content))

    def check(self):
        assert_as_fresh(self.lake, self.src)


@pytest.fixture
def job(request, src, lake, monkeypatch):
    return Job(getattr(request, "param", "json_lines"), src, lake, monkeypatch)


def formats(*names, quick=()):
    marked = [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]
    return pytest.mark.parametrize("job", marked, indirect=True)


@formats(*FORMATS, quick=ONE_OF_EACH_READER)
def test_only_the_end_of_a_grown_file_is_read(job):
    assert not job.load(job.encode(training(1, job.steps)))
    assert job.load(job.encode(training(1, job.steps + 1)))
    assert job.report.runs_updated == 1
    assert job.load(job.encode(training(1, job.steps + 120)), after=60)
    job.check()


@formats(*FORMATS)
@pytest.mark.parametrize("seed", range(int(os.environ.get("GROWTH_SEEDS", "1"))))
def test_a_file_may_be_cut_anywhere(job, seed):
    rng, whole = random.Random(seed), job.encode(training(1, job.steps + 1500))
    size = len(job.encode(training(1, job.steps))) + rng.randrange(300)
    job.load(whole[:size])
    in_part = 0
    for _ in range(6):
        size += rng.randint(1, rng.choice([20, 300, 30_000]))
        in_part += job.load(whole[:size])
        job.check()
    # A table that ends in half a number is read whole, for the number of that line.
    assert in_part >= (1 if job.path.suffix == ".csv" else 5)


@formats("trainer_lines")
@pytest.mark.parametrize("options", [{}, {"fast": True}, {"buffer": 8192}], ids=["slow", "fast", "buffered"])
def test_a_capture_with_real_bars_may_be_cut_anywhere(job, options):
    whole = printed(history(20_000, evaluate=100), total=10**5, killed=True, **options).encode()
    sizes = sorted(random.Random(0).sample(range(len(whole) - 30_000, len(whole)), 4))
    in_part = [job.load(whole[:size]) for size in sizes]
    job.check()
    # Only all the bars together tell the steps of entries that were held back, or that a bar lags behind.
    assert any(in_part) == (not options)


@formats(*FORMATS, quick=["json_lines"])
def test_a_new_key_and_a_relaunch_have_the_file_read_whole(job):
    records = training(1, job.steps)
    job.load(job.encode(records))
    records += training(job.steps + 1, job.steps + 9, extra=0.5)
    assert not job.load(job.encode(records))
    records += training(job.steps + 10, job.steps + 20, extra=0.5)
    assert job.load(job.encode(records))
    records += training(job.steps - 300, job.steps, seed=1, extra=0.25)
    # W&B counts the calls on, whatever the script's own step is.
    assert job.load(job.encode(records)) == (job.encode is FORMATS["wandb_calls"].encode)
    job.check()
    job.load(job.encode(records + training(job.steps + 1, job.steps + 60, seed=1, extra=0.25)))
    job.check()


def test_a_file_that_grew_by_too_much_to_hold_is_read_whole(job, monkeypatch):
    monkeypatch.setattr("runlake.pipeline.workers.tails._MOST_ADDED_BYTES", 5000)
    job.load(job.encode(training(1, job.steps)))
    assert not job.load(job.encode(training(1, job.steps + 100)))
    assert job.load(job.encode(training(1, job.steps + 110)))
    assert job.lake.value("select max(step) from metrics") == job.steps + 110


def test_a_long_second_launch_goes_on_from_its_bookmark(job):
    records = training(1, 900) + training(500, job.steps, seed=1)
    job.load(job.encode(records))
    assert job.load(job.encode(records + training(job.steps + 1, job.steps + 60, seed=1)))
    assert job.lake.column("select last_step from launches order by launch") == [900, job.steps + 60]
    job.check()


def _with_other_values(records, first, last):
    return [(step, {key: 1.5 * one for key, one in values.items()} if first <= step <= last else values)
            for step, values in records]  # fmt: skip


@formats(*ONE_OF_EACH_READER, quick=["json_lines"])
@pytest.mark.parametrize(
    "change",
    ["cut", *(pytest.param(one, marks=pytest.mark.slow) for one in ("same size", "replaced", "edited"))],
)
def test_a_file_that_did_more_than_grow_is_noticed(job, change, tmp_path, monkeypatch):
    first, longer = job.encode(training(1, job.steps + 200)), training(1, job.steps + 300)
    middle = len(first) // 2 + 5000
    second = {
        "cut": lambda: first[:-9000],
        "same size": lambda: first[:middle] + b"\0" + first[middle + 1 :],
        "replaced": lambda: job.encode(training(1, job.steps + 300, seed=1)),
        "edited": lambda: job.encode(_with_other_values(longer, job.steps // 3, job.steps // 2)),
    }[change]()
    read_whole = Lake(tmp_path / "whole")
    for number, content in enumerate([first, second, *[job.encode(longer)] * (change == "cut")]):
        assert not job.load(content, after=60) or number == 2
        with monkeypatch.context() as patch:
            patch.setattr("runlake.pipeline.crawl.changes.note_earlier_reads", lambda *_: None)
            read_whole.ingest(job.src, jobs=1)
    assert_same(job.lake, read_whole)


def test_damage_is_reported_at_its_line_and_stays_reported(job):
    content = job.encode(training(1, job.steps))
    job.load(content)
    line = content.count(b"\n") + 1
    content += b'{"step": 1, "lo\n'
    assert not job.load(content)
    for last in (job.steps + 3000, job.steps + 3001):  # by then the line is not in the excerpt
        added = job.encode(training(1, last))[len(job.encode(training(1, job.steps))) :]
        job.load(content + added)
    assert job.load(content + job.encode(training(1, last + 1))[len(job.encode(training(1, job.steps))) :])
    assert f"1 damaged line ({line})" in job.report.warnings[0].reason
    job.check()


@formats("events", "stated_lines", quick=["events"])
def test_the_warning_of_half_a_record_goes_once_that_is_whole(job):
    content, longer = (job.encode(training(1, last)) for last in (job.steps, job.steps + 1))
    job.load(content)
    assert job.load(longer[: len(content) + 22])
    assert len(job.report.warnings) == 1
    assert job.load(longer)
    assert not job.report.warnings
    job.check()


def _lines(*records):
    return "".join(json.dumps(one) + "\n" for one in records).encode()


_NEXT = {"step": 10**5, "timestamp": START + 10**5, "loss": 0.5}
_CLOSING = {"train_runtime": 9.0, "total_flos": 1.0, "train_loss": 0.5}
_EXIT = wandb_files.message(18)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "added"),
    [
        ("json_lines", _lines(_NEXT | {"global_step": 3})),
        ("json_lines", _lines(_NEXT | {"run": "a"}, _NEXT | {"run": "b"})),
        ("json_lines", _lines(_NEXT | {"config": {"seed": 2}})),
        ("json_lines", _lines(_NEXT | {"step": 10**5 + 0.5})),
        ("json_lines", _lines(_NEXT | {"timestamp": START - 5})),
        ("json_lines", _lines(_NEXT | {"epoch": 3})),
        ("json_lines", _lines({"step": 10**5, **_CLOSING})),
        ("json_lines", b'{"step": 100000, "note": "\xe9"}\n{"step": 100001, "note": "\xe9"}\n'),
        ("factory_lines", _lines({"current_steps": 10**6, "total_steps": 10**6, "loss": 0.1})),
        ("csv_table", b'99,99000,,,1,1,"0,5"\r\n'),
        ("csv_table", b"99,99000,oops,,1,1,1\r\n"),
        ("csv_table", b"epoch,step,extra,eval_loss,grad_norm,learning_rate,loss\r\n99,99000,,1,1,1,1\r\n"),
        ("csv_table", b"Total,99000,,,1,1,1\r\n"),
        ("stated_lines", b'Traceback (most recent call last):\n  File "t.py"\nValueError: no\n'),
        ("trainer_lines", f"\r{' ' * 70}\r{_CLOSING | {'epoch': 4.0}}\n".encode()),
        ("trainer_lines", b"{'loss': 0.5, 'grad_norm': 1.0, 'epoch': 4.001}\n"),
        (
            "events",
            record(b"\x09" + bytes(8) + b"\x10\x05\x3a\x02\x08\x01") + event(2e9, 5, simple("loss", 1)),
        ),
        ("events", event(2e9, 0, simple("loss", 0.1))),
        ("events", b"junk" * 9 + event(2e9, 10**5, simple("loss", 0.1))),
        ("lightning_events", event(2e9, 10**5, simple("epoch", 9)) + event(2e9, 10**6, simple("loss", 1))),
    ],
    indirect=["job"],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_what_may_change_the_rest_has_the_file_read_whole(job, added):
    content = job.encode(training(1, job.steps))
    job.load(content)
    assert not job.load(content + added)
    if not job.report.rejected and b'"run"' not in added and b"global_step" not in added:
        job.check()


@formats("wandb_calls")
@pytest.mark.parametrize(
    "added",
    [
        _EXIT,
        wandb_files.define("eval_loss", "loss"),
        wandb_files.message(3, *wandb_files.items({"best": 0.5})),
        wandb_files.message(5, *wandb_files.items({"seed": 2})),
        *wandb_files.rows([{"_step": 10**5, "_timestamp": 1.8e9, "loss": 0.5}]),
    ],
    ids=["exit", "axis", "summary", "config", "step"],
)
def test_so_has_what_wandb_records_beside_its_history(job, added):
    records = wandb_files.rows([values for _, values in training(1, job.steps)])
    job.load(wandb_file(records))
    assert not job.load(wandb_file([*records, added]))
    job.check()


@formats("wandb_calls")
def test_a_resumed_offline_run_counts_on(job):
    earlier = wandb_files.rows([values for _, values in training(1, 40, seed=1)], start=1.6e9)
    write_file(
        job.path.parent.with_name("offline-run-20250101_000000-id") / job.path.name, wandb_file(earlier)
    )
    job.load(job.encode(training(1, job.steps)))
    assert job.load(job.encode(training(1, job.steps + 5)))
    assert job.lake.value("select max(step) from metrics") == 40 + len(training(1, job.steps + 5)) - 1
    job.check()


@formats("stated_lines")
def test_output_without_metrics_changes_no_run(job):
    content = job.encode(training(1, job.steps))
    job.load(content)
    assert job.load(content + b"INFO: waiting for data\n")
    assert job.report.runs_updated == 0
    assert job.load(
        content + b"INFO: waiting for data\n" + job.encode(training(job.steps + 1, job.steps + 2))
    )
    job.check()


@formats("trainer_lines")
def test_two_logs_of_one_job_grow_together(job):
    other = FORMATS["trainer_events"]
    for last in (other.steps, other.steps + 7, other.steps + 70):
        write_file(job.src / other.path, other.encode(training(1, last - 3)))
        assert job.load(job.encode(training(1, last))) == (last > other.steps)
    assert job.lake.column("select count(*) from logs group by run_id") == [2]
    job.check()


def test_a_reread_and_a_newer_reader_read_whole(job, monkeypatch):
    job.load(job.encode(training(1, job.steps)))
    assert not job.load(job.encode(training(1, job.steps + 1)), reread=True)
    monkeypatch.setattr(all_readers()["jsonl"], "version", 99)
    assert not job.load(job.encode(training(1, job.steps + 2)))
    assert job.load(job.encode(training(1, job.steps + 3)))


@pytest.mark.slow
def test_a_moved_file_and_a_forgotten_run_go_on(job):
    job.load(job.encode(training(1, job.steps)))
    job.path = job.path.parent.rename(job.src / "moved") / job.path.name
    assert not job.load(job.encode(training(1, job.steps + 1)))
    assert job.load(job.encode(training(1, job.steps + 2)))
    job.lake.warehouse.forget(job.lake.value("select run_id from runs"))
    assert job.load(job.encode(training(1, job.steps + 3)))
    assert job.lake.value("select count(*) from runs") == 0
    job.lake.ingest(job.src, restore_forgotten=True)
    assert job.lake.rows("select count(*), max(step) from metrics where raw_key = 'loss'") == [
        (job.steps + 3,) * 2
    ]


def test_what_is_added_during_a_load_is_left_to_the_next(job, monkeypatch):
    describe, longer = LocalStorage.describe, job.encode(training(1, job.steps + 5))

    def listed_before_more_came(storage, path):
        listed = describe(storage, path)
        job.path.write_bytes(longer)
        return listed

    with monkeypatch.context() as patch:
        patch.setattr(LocalStorage, "describe", listed_before_more_came)
        job.load(job.encode(training(1, job.steps)))
    assert job.lake.value("select max(step) from metrics") == job.steps
    assert job.load(longer)
    job.check()


def test_a_bookmark_holds_no_text_of_the_file(job):
    job.load(job.encode(training(1, job.steps, my_key=1.0, remark="my words")))
    (memory,) = job.lake.warehouse.sql(f"select memory from '{job.lake.path}/current/_histories/*.parquet'")[
        "memory"
    ]
    bookmark = json.loads(memory)["bookmark"]
    assert "my_key" not in bookmark
    assert "my words" not in bookmark


def test_a_bookmark_is_the_same_wherever_the_points_are_cut_into_pieces(src, tmp_path, monkeypatch):
    # One series rises by nothing once, and so must the bookmark say if the cut falls just there.
    records = [*training(1, 4000), (4000, {"loss": 0.5}), *training(4001, 8000)]
    write_file(src / "metrics.jsonl", json_lines(records))
    bookmarks = []
    for size in (10**6, 4000, 333):
        monkeypatch.setattr("runlake.pipeline.identity.bookmarks.PIECE_POINTS", size)
        (lake := Lake(tmp_path / str(size))).ingest(src, jobs=1)
        memory = lake.value(f"select memory from '{lake.path}/current/_histories/*.parquet'")
        bookmarks.append(json.loads(json.loads(memory)["bookmark"]))
    assert sorted(rise for _, rise in bookmarks[0]["steps"].values()) == [0, 1, 1, 1]
    assert bookmarks[1] == bookmarks[2] == bookmarks[0]


def test_a_store_is_asked_only_for_parts(bucket, lake, monkeypatch):  # noqa: F811
    steps, fetched, fetch = 20_000, [], RemoteStorage.fetch
    monkeypatch.setattr(RemoteStorage, "fetch", lambda *args: fetched.append(fetch(*args)) or fetched[-1])
    for last in (steps, steps + 1):
        fetched.clear()
        content, other = (json_lines(training(1, last, seed)) for seed in range(2))
        bucket.put({"runs/by-name/trainer_log.jsonl": content, "runs/by-content/metrics.jsonl": other})
        lake.ingest(f"{bucket.url}/runs", jobs=1)
    assert sum(map(len, fetched)) < 1.2 * MEGABYTE < len(content) / 2
    assert lake.column("select last_step from logs") == [steps + 1] * 2
