"""Importing pandas takes longer than a small load, and Arrow does so when it is given Python values."""

import shutil
import subprocess
import sys

import pytest
from event_files import write_trainer_events
from lakes import EXAMPLES, FIXTURES
from trainer_logs import entries, write_checkpoint, write_file, write_state

pytestmark = pytest.mark.slow

# Forked workers inherit the hook. Any load with two runs is shared among them.
WATCHED = """
import os, sys
driver = os.getpid()

def watch(event, arguments):
    if event == "os.fork" or (event == "import" and arguments[0] in ("pandas", "polars")):
        what = "fork" if event == "os.fork" else arguments[0]
        with open("events", "a") as file:
            print(what if os.getpid() == driver else f"{what} in a worker", file=file)

sys.addaudithook(watch)
from runlake.cli import main
from runlake.pipeline.workers import batch
batch._LEAST_BYTES_TO_SHARE = 1
main(sys.argv[1:])
"""


@pytest.fixture
def events(lake, tmp_path):
    """Runs a command in a new process, and gives its forks and slow imports in order."""

    def run(*arguments):
        noted = write_file(tmp_path / "events", "")
        command = [sys.executable, "-c", WATCHED, *arguments, "-w", lake.path]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return noted.read_text().splitlines()

    return run


@pytest.fixture
def loaded(src, lake):
    for seed in range(2):
        write_state(src / f"run-{seed}", entries(10, seed))
    lake.ingest(src)


def test_a_first_load_of_every_format_does_without_pandas(src, lake, events, tmp_path):
    for folder in ("wandb", "mlflow/mlruns", "tensorboard/written"):
        shutil.copytree(FIXTURES / folder, src / folder)
    write_file(src / "csv" / "metrics.csv", "epoch,step,train_loss\n0,1,2.5\n0,2,2.25\n1,3,2.0\n")
    write_file(src / "json" / "metrics.jsonl", '{"step": 1, "loss": 3.5}\n{"step": 2, "loss": 3.25}\n')
    write_file(tmp_path / "runlake.toml", "[checks]\ngrad_spike_factor = 7\n")
    assert events("ingest", src, EXAMPLES, "--jobs", "1", "--strict") == ["polars"]
    formats = lake.column("select distinct source_format from metrics order by all")
    assert formats == ["csv", "jsonl", "mlflow", "tensorboard", "trainer_state", "wandb"]
    assert lake.rows("from _check_settings") == [("grad_spike_factor", 7)]


def test_an_idle_load_and_a_query_do_without_both(src, loaded, events):
    assert events("ingest", src) == []
    assert events("sql", "from run_summary") == []


def test_an_idle_load_does_without_both_beside_stalled_runs_and_checkpoints(src, lake, events):
    write_checkpoint(src / "a", entries(5))
    write_trainer_events(src / "a", entries(9), max_steps=1000)
    lake.ingest(src)
    assert lake.column("select check_name from findings") == ["stalled"]
    assert events("ingest", src) == []


def test_a_tag_does_without_pandas(lake, loaded, events):
    assert events("tag", "run-0", "data=clean") == ["polars"]
    assert lake.column("select tag_value from tags") == ["clean"]


def test_a_load_of_a_grown_run_does_without_pandas(src, loaded, events):
    write_state(src / "run-0", entries(20))
    assert events("ingest", src) == ["polars"]


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_workers_are_forked_before_polars_is_imported(src, lake, events):
    for steps in (10, 20):
        for seed in range(2):
            write_state(src / f"run-{seed}", entries(steps, seed))
        seen = events("ingest", src, "--jobs", "2")
        assert [event for event in seen if "worker" not in event] == ["fork", "fork", "polars"]
        assert lake.column("select max(step) from metrics group by run_id") == [steps, steps]
