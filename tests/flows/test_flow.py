# ruff: noqa: F811
import errno
import gc
import inspect
import json
import os
import shutil
import sqlite3
import subprocess
import weakref
from collections import Counter
from contextlib import closing

import pytest
from lakes import EXAMPLES, RUNLAKE, Lake
from markdown_it import MarkdownIt
from prefect_server import all_rows, api, eventually, free_port  # noqa: F401
from s3_server import KEY, SECRET, bucket, s3_server  # noqa: F401
from trainer_logs import entries, write_file, write_state

from runlake import flows
from runlake.pipeline import ingest, load
from runlake.pipeline.report import LoadFailed
from runlake.pipeline.sources.files import LocalStorage
from runlake.pipeline.workers import batch
from runlake.warehouse.errors import RunlakeError
from runlake.warehouse.storage.attempts import read_attempts
from runlake.warehouse.storage.transaction import writing
from runlake.warehouse.stores import StoreError


@pytest.fixture
def flow(api, monkeypatch):
    from runlake.flows import ingest as stages

    for task in (stages._find_sources, stages._crawl, stages._read_batch):
        monkeypatch.setattr(task, "retry_delay_seconds", 0)
    return flows.ingest_flow


def fail_reads(monkeypatch, failures):
    """Makes opening the log of each named run fail so many times. Returns how often each was opened."""
    opened, real_open = Counter(), LocalStorage.open

    def flaky_open(storage, path):
        run = os.path.basename(os.path.dirname(path))
        opened[run] += 1
        if opened[run] <= failures.get(run, 0):
            raise OSError(errno.ESTALE, "Stale file handle")
        return real_open(storage, path)

    monkeypatch.setattr(LocalStorage, "open", flaky_open)
    return opened


def test_the_flow_takes_the_arguments_of_ingest_and_its_own(flow):
    def defaults(function):
        return [(name, one.default, one.kind) for name, one in inspect.signature(function).parameters.items()]

    own = [(name, None, inspect.Parameter.KEYWORD_ONLY) for name in ("dask", "credentials")]
    assert defaults(flow.fn) == [*defaults(ingest), *own]


def test_the_same_rows_with_and_without_prefect(flow, api, lake, tmp_path, monkeypatch):
    plain = Lake(tmp_path / "plain")
    expected = plain.ingest(EXAMPLES)
    monkeypatch.setattr(batch, "_BATCH_BYTES", 1)

    report = flow([EXAMPLES], lake.path, jobs=2)

    varying = {"warehouse", "seconds"}
    assert report.model_dump(exclude=varying) == expected.model_dump(exclude=varying)
    assert all_rows(lake) == all_rows(plain)
    (run,) = api.flow_runs(lake)
    eventually(lambda: api.task_runs(run, "crawl") and api.task_runs(run, "commit"))
    eventually(lambda: len(api.task_runs(run, "read-batch")) == report.runs_new == 8)
    again = flow(EXAMPLES.iterdir(), lake.path)
    assert (again.snapshot, again.runs_unchanged) == (None, 8)


POOLED = """
import sys
from prefect.task_runners import ProcessPoolTaskRunner
from runlake.flows import ingest_flow
from runlake.pipeline.sources.files import LocalStorage
from runlake.pipeline.workers import batch

if __name__ == "__main__":
    batch._BATCH_BYTES = 1
    LocalStorage.open = None  # only the pool's processes can read
    ingest_flow.with_options(task_runner=ProcessPoolTaskRunner(2))(*sys.argv[1:])
"""


def test_the_same_rows_from_prefects_process_pool(api, src, lake, tmp_path):
    plain = Lake(tmp_path / "plain")
    write_state(src / "run0", entries(5, 0))
    plain.ingest(src, jobs=1)
    lake.ingest(src, jobs=1)
    for seed in range(3):
        write_state(src / f"run{seed}", entries(9, seed))
    plain.ingest(src, jobs=1)

    # In a script, since the runner's threads know the API only from the environment.
    script = [RUNLAKE[0], write_file(tmp_path / "pooled.py", POOLED), src, lake.path]
    subprocess.run(script, env=os.environ | {"PREFECT_API_URL": api.url}, check=True, timeout=900)

    assert all_rows(lake) == all_rows(plain)
    eventually(lambda: len(api.task_runs(api.flow_runs(lake)[0], "read-batch")) >= 3)


@pytest.mark.slow
def test_with_no_api_the_pools_processes_share_the_flows_server(src, lake, tmp_path):
    for seed in range(3):
        write_state(src / f"run{seed}", entries(5, seed))
    script = [RUNLAKE[0], write_file(tmp_path / "pooled.py", POOLED), src, lake.path]
    environment = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}

    output = subprocess.run(script, env=environment, capture_output=True, text=True, timeout=900)

    assert (output.returncode, output.stderr.count("Starting temporary server")) == (0, 1), output.stderr
    assert lake.value("select count(*) from runs") == 3


def test_a_task_runner_whose_process_dies_is_a_clear_error(flow, src, lake):
    from prefect.task_runners import ProcessPoolTaskRunner

    write_state(src / "run", entries(5))
    dying = flow.with_options(task_runner=ProcessPoolTaskRunner(1, initializer=os._exit, initargs=(1,)))

    with pytest.raises(RunlakeError, match="A process of the task runner died"):
        dying(src, lake.path)
    with pytest.raises(RunlakeError, match="either `dask` or a ProcessPoolTaskRunner"):
        dying(src, lake.path, dask=f"127.0.0.1:{free_port()}")
    assert not (lake.path / "current").exists()


def test_batches_and_their_results_do_not_pile_up_in_memory(flow, src, lake, monkeypatch):
    from runlake.flows import ingest as stages

    for seed in range(8):
        write_state(src / f"run{seed}", entries(5, seed))
    monkeypatch.setattr(batch, "_BATCH_BYTES", 1)
    seen, alive = [], []

    def process(one):
        result = batch.process_batch(one)
        seen.append((weakref.ref(one), weakref.ref(result)))
        if len(seen) == 8:
            gc.collect()
            alive.extend(pair for pair in seen if pair[0]() or pair[1]())
        return result

    monkeypatch.setattr(stages, "process_batch", process)
    flow(src, lake.path, jobs=1)
    assert 1 <= len(alive) <= 3


def test_a_transient_error_is_retried(flow, api, src, lake, monkeypatch):
    write_state(src / "flaky", entries(5))
    fail_reads(monkeypatch, {"flaky": 2})

    report = flow(src, lake.path, jobs=1)

    assert (report.runs_new, report.rejected) == (1, [])
    (task,) = eventually(lambda: api.task_runs(api.flow_runs(lake)[0], "read-batch"))
    assert task["run_count"] == 3


def test_a_bad_file_is_not_retried(flow, api, src, lake):
    write_file(src / "bad" / "trainer_state.json", '{"log_history": [')

    assert flow(src, lake.path).files_rejected == 1

    (task,) = eventually(lambda: api.task_runs(api.flow_runs(lake)[0], "read-batch"))
    assert task["run_count"] == 1


def test_when_retries_run_out_the_rest_loads_and_the_next_load_tries_again(flow, src, lake, monkeypatch):
    write_state(src / "good", entries(5, 1))
    write_state(src / "stale", entries(5, 2))
    opened = fail_reads(monkeypatch, {"stale": 4})

    report = flow(src, lake.path, jobs=1)

    assert opened["stale"] == 4
    assert [problem.path for problem in report.rejected] == [str(src / "stale" / "trainer_state.json")]
    assert lake.column("select name from runs") == ["good"]
    assert flow(src, lake.path, jobs=1).runs_new == 1


@pytest.mark.parametrize("transient", [True, False])
def test_listing_is_retried_only_if_the_store_may_come_back(flow, src, lake, monkeypatch, transient):
    write_state(src / "run", entries(5))
    error = StoreError("no listing")
    error.transient = transient
    errors, crawl = [error], load.Crawler.crawl

    def flaky_crawl(*arguments):
        if errors:
            raise errors.pop()
        return crawl(*arguments)

    monkeypatch.setattr(load.Crawler, "crawl", flaky_crawl)
    assert flow(src, lake.path, return_state=True).is_completed() == transient


def test_names_stay_text_in_the_artifact(flow, api, src, lake):
    name = "``![x](y) <b>|*a*\n# www.example.com`"
    write_state(src / "good", entries(5))
    write_file(src / name / "trainer_state.json", "{")

    flow(src, lake.path)

    artifact = api.artifact(api.flow_runs(lake)[0])
    assert "| New runs | 1 |" in artifact and "| Files rejected | 1 |" in artifact
    inline = [part for token in MarkdownIt().parse(artifact) for part in token.children or ()]
    assert {part.type for part in inline} == {"text", "code_inline", "softbreak"}
    shown = str(src / name / "trainer_state.json").replace("\n", "\\n")
    assert shown in [part.content for part in inline if part.type == "code_inline"]


def test_a_failed_load_leaves_its_reason(flow, api, lake):
    with pytest.raises(RunlakeError, match="nowhere does not exist"):
        flow("nowhere", lake.path)

    (run,) = api.flow_runs(lake)
    assert run["state_type"] == "FAILED" and "nowhere does not exist" in api.artifact(run)


def test_strict_and_a_missing_source_fail_the_run_after_the_rest_has_loaded(flow, api, src, lake):
    write_state(src / "good", entries(5))
    write_file(src / "bad" / "trainer_state.json", "{")

    with pytest.raises(LoadFailed, match="1 file rejected"):
        flow(src, lake.path, strict=True)
    with pytest.raises(LoadFailed, match="nowhere does not exist"):
        flow([src, "nowhere"], lake.path)
    flow(src, lake.path)

    assert lake.column("select name from runs") == ["good"]
    runs = api.flow_runs(lake)
    assert [run["state_type"] for run in runs] == ["FAILED", "FAILED", "COMPLETED"]
    assert "| New runs | 1 |" in api.artifact(runs[0]) and "nowhere does not exist" in api.artifact(runs[1])
    assert sorted(attempt.outcome for attempt in read_attempts(lake.path)) == ["failed", "failed", "idle"]


def test_a_source_whose_name_is_not_utf8(flow, src, lake):
    folder = src / os.fsdecode(b"caf\xe9")
    write_state(folder, entries(5))
    assert flow(folder, lake.path).runs_new == 1


def test_credentials_in_a_url_do_not_reach_prefect(flow, api, src, lake, bucket, monkeypatch):
    write_state(src / "good", entries(5))
    write_file(src / "bad" / "trainer_state.json", "{")
    bucket.upload(src, "runs")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    url = f"s3://{KEY}:{SECRET}@{bucket.name}"

    assert flow.with_options(name="mine")([f"{url}/runs"], lake.path, export=f"{url}/bi").exported
    with pytest.raises(LoadFailed, match="access was refused"):
        flow(f"{bucket.url}/runs?key={KEY}&secret=wrongsecret", lake.path)

    assert api.flow_runs(lake)[0]["parameters"]["sources"] == [f"{bucket.url}/runs"]
    failed = {"flow_run_id": {"any_": [api.flow_runs(lake)[1]["id"]]}}
    eventually(lambda: any("Finished" in log["message"] for log in api.post("logs/filter", logs=failed)))
    assert [text for text in (KEY, SECRET, "wrongsecret") if text in api.everything()] == []


def test_stored_parameters_hold_no_credentials(flow):
    given = {"sources": ("s3://key:se/cret@bucket/a", "hf://me/b?token=hf_x"), "export": "s3://k:s@bucket/bi"}
    stored = {"sources": ["s3://bucket/a", "hf://me/b"], "export": "s3://bucket/bi"}
    assert flow.serialize_parameters(given) == flow.with_options().serialize_parameters(given) == stored
    for mistyped in ("host=db password=hunter2", "me:hunter2@db/bi", "s3:/key:hunter2@bucket/bi"):
        assert "hunter2" not in flow.serialize_parameters({"export": mistyped})["export"]


def runlake(*arguments, **environment):
    command = [*RUNLAKE, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=600)


def test_ingest_with_prefect_and_no_server_prints_only_its_json(api, src, lake, tmp_path):
    write_state(src / "run", entries(5))
    home = tmp_path / "prefect"
    home.mkdir()
    # Creating a database is most of the time of a first start, and other tests cover it.
    with closing(sqlite3.connect(api.home / "prefect.db")) as database:
        database.execute("vacuum into ?", [str(home / "prefect.db")])
    shutil.copy(api.home / "memo_store.toml", home)
    proxy = f"http://127.0.0.1:{free_port()}"

    result = runlake(
        "ingest", src, "-w", lake.path, "--prefect", "--json", PREFECT_HOME=str(home), http_proxy=proxy
    )

    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout)["runs_new"] == 1
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        query = "select count(*) from artifact where instr(data, ?)"
        assert database.execute(query, [str(lake.path)]).fetchone() == (1,)
        query = "select event from events where event like 'runlake%' and instr(resource, ?)"
        assert database.execute(query, [str(lake.path)]).fetchall() == [("runlake.warehouse.changed",)]
    # Nobody may have listened there, so a lasting server is told as well.
    flows.ingest_flow(src, lake.path)
    assert len(api.alerts(lake, "runlake.warehouse.changed")) == 1


def test_a_locked_warehouse_is_one_line(api, src, lake):
    write_state(src / "run", entries(5))
    with writing(lake.path):
        result = runlake(
            "ingest", src, "-w", lake.path, PREFECT_API_URL=api.url, RUNLAKE_LOCK_WAIT_SECONDS="0"
        )

    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert result.returncode == 1 and "is locked by process" in result.stderr


def test_a_wrong_api_url_is_a_clear_error(api, src, lake):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    closed = f"127.0.0.1:{free_port()}/api"
    for url in (f"http://me:hunter2@{closed}", closed, api.url.removesuffix("/api")):
        with temporary_settings({PREFECT_API_URL: url}):
            result = lake.cli("ingest", src, "--prefect")
        assert result.exit_code == 1 and "Cannot use the Prefect API at" in result.stderr
        assert "hunter2" not in result.output
    assert not lake.path.exists()


def test_telemetry_is_off_before_prefect_is_imported():
    script = (
        "import os; from runlake.flows import ingest_flow; from prefect.settings import get_current_settings;"
        "now = get_current_settings(); print(os.environ['DO_NOT_TRACK'], now.server.analytics_enabled,"
        "now.cloud.enable_orchestration_telemetry, now.telemetry.enable_resource_metrics)"
    )
    switches = ("DO_NOT_TRACK", "ANALYTICS", "TELEMETRY")
    bare = {name: value for name, value in os.environ.items() if not any(word in name for word in switches)}
    output = subprocess.check_output([RUNLAKE[0], "-c", script], env=bare | {"CI": "1"}, text=True)
    assert output.split() == ["1", "False", "False", "False"]
