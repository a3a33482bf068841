# ruff: noqa: F811
import sys
from contextlib import ExitStack

import pytest
from dask_cluster import Dask
from lakes import EXAMPLES, Lake
from prefect_server import all_rows, api, eventually, free_port  # noqa: F401
from trainer_logs import entries, write_file, write_state

from runlake import flows
from runlake.flows import cluster
from runlake.pipeline.workers import batch
from runlake.warehouse.errors import RunlakeError


@pytest.fixture(scope="module")
def running_dask(tmp_path_factory):
    with ExitStack() as stack:
        yield Dask(tmp_path_factory.mktemp("dask"), stack)


@pytest.fixture
def dask(running_dask, api, monkeypatch):
    running_dask.keep_workers(2)
    monkeypatch.setattr(batch, "_BATCH_BYTES", 1)
    return running_dask


def test_the_same_rows_as_a_local_load_and_no_worker_hears_of_the_warehouse(dask, src, lake, tmp_path):
    local = Lake(tmp_path / "local")
    config = write_file(tmp_path / "rules.toml", "[[console]]\npattern = 'cost (?P<cost>.+)'\n")
    write_file(src / "job.out", "cost 4.5\n")
    for steps in (5, 9):
        write_state(src / "growing", entries(steps))
        flows.ingest_flow([EXAMPLES, src], lake.path, config=config, dask=dask.address)
        local.ingest(EXAMPLES, src, config=config, jobs=1)

    assert lake.column("select value from metrics where metric = 'cost'") == [4.5]
    assert all_rows(lake) == all_rows(local)
    assert all(map(dask.received, dask.workers))
    sent = b"".join(record.read_bytes() for record in dask.folder.glob("got-*"))
    assert bytes(src) in sent and bytes(lake.path) not in sent


def test_the_same_rows_from_a_dask_task_runner(dask, api, lake, tmp_path):
    from prefect_dask import DaskTaskRunner

    flows.ingest_flow.with_options(task_runner=DaskTaskRunner(address=dask.address))(EXAMPLES, lake.path)

    local = Lake(tmp_path / "local")
    local.ingest(EXAMPLES, jobs=1)
    assert all_rows(lake) == all_rows(local)
    assert all(map(dask.received, dask.workers))
    eventually(lambda: len(api.task_runs(api.flow_runs(lake)[0], "read-batch")) == 8)


def test_the_same_rows_when_a_worker_is_killed_midway(dask, lake, tmp_path):
    victim = dask.workers[0]
    with dask.killing(victim, [victim]):
        flows.ingest_flow(EXAMPLES, lake.path, dask=dask.address)

    assert dask.received(victim) and victim.returncode == -9
    local = Lake(tmp_path / "local")
    local.ingest(EXAMPLES, jobs=1)
    assert all_rows(lake) == all_rows(local)


def test_a_worker_that_cannot_see_the_sources_fails_the_load(dask, src, lake, monkeypatch):
    write_state(src / "run", entries(5))
    count_threads = cluster.Cluster.count_threads

    def unmount_after_the_crawl(self):
        src.rename("elsewhere")
        return count_threads(self)

    monkeypatch.setattr(cluster.Cluster, "count_threads", unmount_after_the_crawl)
    with pytest.raises(RunlakeError, match=f"cannot see {src}"):
        flows.ingest_flow(src, lake.path, dask=dask.address)
    assert not (lake.path / "current").exists()


def test_a_worker_with_another_version_fails_the_load(dask, src, lake, monkeypatch):
    write_state(src / "run", entries(5))
    monkeypatch.setattr(cluster, "VERSION", "99.0")
    with pytest.raises(RunlakeError, match=r"Install 99\.0 there"):
        flows.ingest_flow(src, lake.path, dask=dask.address)


def test_a_cluster_without_workers_and_a_lost_scheduler_end_the_load(api, src, lake, tmp_path, monkeypatch):
    write_state(src / "run", entries(5))
    with ExitStack() as stack:
        dask = Dask(tmp_path, stack)
        dask.keep_workers(0)
        with monkeypatch.context() as patch, pytest.raises(RunlakeError, match="has no workers"):
            patch.setattr(cluster, "_SECONDS_WITHOUT_WORKERS", 0.2)
            patch.setattr(cluster, "_POLL_SECONDS", 0.1)
            flows.ingest_flow(src, lake.path, dask=dask.address)

        dask.keep_workers(1)
        monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 5)
        with dask.killing(dask.scheduler, dask.workers), pytest.raises(RunlakeError, match="was lost"):
            flows.ingest_flow(src, lake.path, dask=dask.address)
    assert not (lake.path / "current").exists()


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "127.0.0.1:port", "what://127.0.0.1:{port}"])
def test_a_wrong_address_is_a_clear_error(api, src, lake, monkeypatch, address):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    result = lake.cli("ingest", src, "--dask", address.format(port=free_port()))
    assert result.exit_code == 1 and "Cannot reach a Dask scheduler at" in result.stderr


@pytest.mark.parametrize("command", [["ingest"], ["schedule", "--every", "1h"]])
def test_a_missing_extra_is_named(src, lake, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "prefect_dask", None)
    result = lake.cli(*command, src, "--dask", f"127.0.0.1:{free_port()}")
    assert result.exit_code == 1 and "pip install prefect-dask" in result.stderr
