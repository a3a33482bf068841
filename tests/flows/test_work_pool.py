# ruff: noqa: F811
"""The recipe in examples/prefect.yaml, with every part real: Prefect's worker, Dask, S3 and Delta."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import quote

import httpx
import polars as pl
import psutil
import pytest
import yaml
from dask_cluster import Dask
from lakes import PROJECT, Lake
from prefect_server import api, eventually  # noqa: F401
from s3_server import KEY, SECRET, bucket, s3_server  # noqa: F401
from trainer_logs import entries, write_state

PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]
# Only a hang takes this long, however busy the machine.
PATIENCE = 900


class Pool:
    """A work pool with one worker, and the recipe's deployment. Only the block has the keys."""

    def __init__(self, api, bucket, folder, stack):
        from prefect.blocks.system import Secret

        self._api, self._folder = api, folder
        self._environment = os.environ | {
            "PREFECT_API_URL": api.url,
            "PREFECT_WORKER_QUERY_SECONDS": "1",
            "AWS_ACCESS_KEY_ID": "nobody",
            "AWS_SECRET_ACCESS_KEY": "nothing",
        }
        (folder / "dask").mkdir()
        self.dask = Dask(folder / "dask", stack, self._environment)
        keys = {"key": KEY, "secret": SECRET, "endpoint_url": bucket.endpoint}
        Secret(value={bucket.url: keys}).save("runlake", overwrite=True)
        api.post("work_pools/", name="loads", type="process")
        self._worker = self._start_worker(stack)
        self._deployment = self._deploy(bucket)
        self.dask.keep_workers(2)
        self.directories = []

    def _start_worker(self, stack):
        with (self._folder / "worker.log").open("wb") as log:
            command = [*PREFECT, "worker", "start", "--pool", "loads"]
            worker = psutil.Popen(command, env=self._environment, stdout=log, stderr=log)
        stack.callback(worker.wait)
        stack.callback(lambda: kill([*worker.children(recursive=True), worker]))
        return worker

    def _deploy(self, bucket):
        text = (PROJECT / "examples" / "prefect.yaml").read_text()
        recipe = yaml.safe_load(
            text.replace("s3://training", bucket.url).replace("s3://analytics", bucket.url)
        )
        recipe["deployments"][0]["parameters"]["dask"] = self.dask.address
        recipe["deployments"][0]["schedule"]["active"] = False  # the test says when
        (self._folder / "prefect.yaml").write_text(yaml.safe_dump(recipe))
        subprocess.run([*PREFECT, "deploy", "--all"], env=self._environment, cwd=self._folder, check=True)
        return httpx.get(f"{self._api.url}/deployments/name/runlake-ingest/loads", timeout=120).json()

    @property
    def log(self):
        return (self._folder / "worker.log").read_text()

    def start_run(self):
        """With a home and a temporary folder that no earlier run has seen."""
        disk = self._folder / f"disk-{len(list(self._folder.glob('disk-*')))}"
        disk.mkdir()
        fresh = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), str(disk))
        return self._api.post(
            f"deployments/{self._deployment['id']}/create_flow_run",
            state={"type": "SCHEDULED"},
            job_variables={"env": self._deployment["job_variables"]["env"] | fresh},
        )["id"]

    def _end_of(self, run_id):
        state = httpx.get(f"{self._api.url}/flow_runs/{run_id}", timeout=120).json()["state"]
        return state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and state["name"]

    def finish(self, run_id):
        ending = eventually(lambda: self._end_of(run_id), PATIENCE)
        eventually(lambda: not self.processes())
        return ending

    def processes(self):
        return self._worker.children(recursive=True)

    @contextmanager
    def run_held_while_reading(self):
        with self.dask.holding():
            run_id = self.start_run()
            eventually(
                lambda: any(map(self.dask.received, self.dask.workers)) or self._end_of(run_id), PATIENCE
            )
            assert not self._end_of(run_id), self.log
            self.directories.append(self.processes()[-1].cwd())
            yield run_id


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.fixture
def pool(api, bucket, tmp_path):
    with ExitStack() as stack:
        yield Pool(api, bucket, tmp_path, stack)


def test_a_growing_run_reaches_bi_through_a_kill_and_an_overlap(pool, api, bucket, src):
    lake = Lake(f"{bucket.url}/lake")

    def grow(history):
        write_state(src / "growing", history)
        bucket.upload(src, "runs")

    def last_steps():
        stored = lake.value("select max(step) from metrics join runs using (run_id) where name = 'growing'")
        options = {"aws_endpoint_url": bucket.endpoint, "aws_allow_http": "true", "aws_region": "us-east-1"}
        options |= {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
        return stored, pl.read_delta(f"{bucket.url}/bi/curves", storage_options=options)["last_step"].max()

    write_state(src / "finished", entries(5, 1))
    grow(entries(10))
    assert pool.finish(pool.start_run()) == "Completed", pool.log
    assert last_steps() == (10, 10)

    grow(entries(20))
    with pool.run_held_while_reading() as killed:
        kill(pool.processes())
    assert pool.finish(killed) == "Crashed", pool.log
    assert last_steps() == (10, 10)

    # A load by hand overtakes the next one, and is the first to see the loss go wrong.
    broken = entries(30) + [entry | {"loss": float("nan")} for entry in entries(range(31, 41))]
    grow(broken[:-5])
    with pool.run_held_while_reading() as overtaken:
        findings = lake.ingest(f"{bucket.url}/runs", jobs=1).new_findings
    assert pool.finish(overtaken) == "Skipped", pool.log
    assert last_steps() == (35, 10)

    grow(broken)
    assert pool.finish(pool.start_run()) == "Completed", pool.log
    assert last_steps() == (40, 40)

    assert lake.column("select name from runs order by name") == ["finished", "growing"]
    assert lake.cli("verify").exit_code == 0
    critical = [finding.model_dump() for finding in findings if finding.severity == "critical"]
    assert critical and sorted((event["payload"] for event in api.alerts(lake)), key=str) == sorted(
        critical, key=str
    )
    assert len(set(pool.directories)) == 2 and not any(map(os.path.exists, pool.directories))
    assert "Traceback" not in pool.log
    told = api.everything() + pool.log
    assert [text for text in (KEY, SECRET, quote(SECRET, safe="")) if text in told] == []
