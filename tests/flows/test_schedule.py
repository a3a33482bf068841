# ruff: noqa: F811
import hashlib
import os
import re
import signal
import socket
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from itertools import pairwise

import httpx
import polars as pl
import pytest
from lakes import Lake
from prefect_server import Api, api, eventually, free_port, is_running, relay, start  # noqa: F401
from s3_server import KEY, SECRET, bucket, s3_server  # noqa: F401
from trainer_logs import entries, write_file, write_state

from runlake.warehouse.storage.transaction import writing

PROFILES = 'active = "mine"\n[profiles.mine]\nPREFECT_LOGGING_LEVEL = "INFO"\n'


def last_step(lake):
    return lake.value("select max(step) from metrics")


def own_api(schedule):
    schedule.until_output("Ctrl-C")
    return Api(re.search(r"Prefect UI: (http://127\.0\.0\.1:\d+)\n", schedule.output)[1] + "/api")


def test_its_own_server_fires_the_schedule_also_after_a_kill(start, src, lake, tmp_path):
    profiles = write_file(tmp_path / "prefect" / "profiles.toml", PROFILES)
    write_state(src / "run", entries(10))
    arguments = "schedule", src, "-w", lake.path, "--every", "5s", "--export", "bi"

    with socket.create_server(("127.0.0.1", 0)) as taken:
        schedule = start(*arguments, PREFECT_SERVER_API_PORT=str(taken.getsockname()[1]))
        api = own_api(schedule)
    page = httpx.get(api.url.removesuffix("/api"), headers={"accept": "text/html"}, follow_redirects=True)
    assert "<title>Prefect" in page.text
    schedule.until_output("Wrote snapshot 1")

    write_state(src / "run", entries(20))
    schedule.until_output("Wrote snapshot 2")
    assert last_step(lake) == 20
    assert pl.read_parquet("bi/curves.parquet")["last_step"].max() == 20
    (grown,) = [
        run
        for run in api.flow_runs(lake)
        if run["state_type"] == "COMPLETED" and "Wrote snapshot 2" in api.artifact(run)
    ]
    assert grown["auto_scheduled"]

    # Killed in the middle of a load, which the lock holds up.
    with writing(lake.path):
        schedule.until_output("Waiting for process")
        (held,) = schedule.until(lambda: [r for r in api.flow_runs(lake) if r["state_type"] == "RUNNING"])
        orphans = schedule.descendants()
        schedule.process.kill()
        schedule.process.wait()
        schedule = start(*arguments, PREFECT_SERVER_API_PORT=str(free_port()))
        eventually(lambda: not any(map(is_running, orphans)))
    api = own_api(schedule)
    schedule.until_output("Nothing changed")
    write_state(src / "run", entries(30))
    schedule.until_output("Wrote snapshot 3")
    assert last_step(lake) == 30
    assert [run["state_type"] for run in api.flow_runs(lake) if run["id"] == held["id"]] == ["CRASHED"]

    # Ctrl-C goes to the terminal's whole process group.
    children = schedule.descendants()
    os.killpg(schedule.process.pid, signal.SIGINT)
    assert schedule.process.wait(120) == 0
    assert children and not any(map(is_running, children))
    assert "Traceback" not in schedule.output
    assert profiles.read_text() == PROFILES


def test_loads_do_not_pile_up_and_no_failure_ends_the_schedule(api, start, src, lake, tmp_path):
    write_state(src / "run", entries(10))
    write_file(src / "bad" / "trainer_state.json", "{")
    write_file(tmp_path / "runlake.toml", 'sources = ["src"]\n[schedule]\nevery = "2s"\n')

    def runs(state):
        return [run for run in api.flow_runs(lake) if run["state_name"] == state]

    with writing(lake.path):
        schedule = start("schedule", PREFECT_API_URL=api.url)
        schedule.until_output("Waiting for process")
        (tick,) = schedule.descendants()
        tick.kill()
        schedule.until_output("Its process was killed")

        schedule.until_output("Waiting for process", 2)
        (held,) = runs("Running")
        api.post(f"flow_runs/{held['id']}/set_state", state={"type": "CANCELLING"})
        src.rename("unmounted")
        schedule.until_output("It was cancelled in Prefect")
    schedule.until_output("src does not exist")
    os.rename("unmounted", src)
    schedule.until_output("Nothing changed")
    assert last_step(lake) == 10
    assert schedule.output.count("bad/trainer_state.json") == 1

    with writing(lake.path):
        schedule.until_output("Waiting for process", schedule.output.count("Waiting for process") + 1)
        children = schedule.descendants()
        schedule.process.terminate()
        assert schedule.process.wait(120) == 0
    assert children and not any(map(is_running, children))
    assert "Traceback" not in schedule.output
    assert all(map(runs, ["Skipped", "Crashed", "Failed"])) and len(runs("Cancelled")) == 2
    loads = sorted(
        (datetime.fromisoformat(run["start_time"]), datetime.fromisoformat(run["end_time"]))
        for run in api.flow_runs(lake)
        if run["start_time"]
    )
    assert all(ended <= began for (_, ended), (began, _) in pairwise(loads))
    assert httpx.get(f"{api.url}/deployments/{held['deployment_id']}").json()["paused"]


def test_each_warehouse_has_one_schedule_which_keeps_to_its_arguments(api, start, src, tmp_path):
    write_state(src / "run", entries(10))
    lakes = [Lake(tmp_path / team / "lake") for team in ("a", "b")]

    def schedule(lake):
        yearly = "--cron", "0 6 1 1 *", "--timezone", "Asia/Tokyo"
        return start("schedule", src, "-w", lake.path, *yearly, PREFECT_API_URL=api.url)

    schedules = list(map(schedule, lakes))
    for one in schedules:
        one.until_output("Wrote snapshot 1")
    first, second = (api.flow_runs(lake)[0]["deployment_id"] for lake in lakes)
    assert first != second
    (stored,) = httpx.get(f"{api.url}/deployments/{first}").json()["schedules"]
    assert (stored["schedule"]["cron"], stored["schedule"]["timezone"]) == ("0 6 1 1 *", "Asia/Tokyo")

    double = schedule(lakes[0])
    assert double.process.wait(300) == 1 and "has a schedule already" in double.output

    for parameters in ({"export": str(tmp_path / "taken")}, {"dry_run": False}):
        api.post(f"deployments/{first}/create_flow_run", parameters=parameters, state={"type": "SCHEDULED"})
    schedules[0].until_output("Nothing changed")
    assert [run["state_name"] for run in api.flow_runs(lakes[0])] == ["Completed", "Skipped", "Completed"]
    assert not (tmp_path / "taken").exists()


def test_a_url_keeps_its_credentials_from_prefect_but_not_from_the_load(
    api, start, src, lake, bucket, monkeypatch
):
    write_state(src / "run", entries(10))
    bucket.upload(src, "runs")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    url = f"s3://{KEY}:{SECRET}@{bucket.name}/runs"

    schedule = start("schedule", url, "-w", lake.path, "--every", "1d", PREFECT_API_URL=api.url)
    schedule.until_output("Wrote snapshot 1")

    (run,) = api.flow_runs(lake)
    deployment = httpx.get(f"{api.url}/deployments/{run['deployment_id']}").json()
    assert deployment["parameters"]["sources"] == run["parameters"]["sources"] == [f"{bucket.url}/runs"]
    assert SECRET not in f"{deployment} {run} {schedule.output}"


def test_a_strict_schedule_at_a_url_with_keys_from_a_block(api, start, src, bucket):
    from prefect.blocks.system import Secret

    write_state(src / "run", entries(10))
    write_file(src / "bad" / "trainer_state.json", "{")
    Secret(value={bucket.url: {"key": KEY, "secret": SECRET}}).save("lake", overwrite=True)
    lake = Lake(f"{bucket.url}/lake")

    options = "--every", "1d", "--strict", "--credentials", "secret/lake"
    schedule = start(
        "schedule", src, "-w", lake.path, *options, PREFECT_API_URL=api.url, AWS_ACCESS_KEY_ID="nobody"
    )
    schedule.until_output("1 file rejected, and --strict was given")

    assert f"Wrote snapshot 1 of {lake.path}" in schedule.output and last_step(lake) == 10
    assert [run["state_type"] for run in api.flow_runs(lake)] == ["FAILED"]
    assert len(api.alerts(lake, "runlake.files.rejected")) == 1
    assert SECRET not in api.everything() + schedule.output


def test_a_schedule_outlasts_an_outage_of_the_api(api, start, src, lake):
    write_state(src / "run", entries(10))
    port = free_port()
    with relay(port, api):
        url = f"http://127.0.0.1:{port}/api"
        schedule = start("schedule", src, "-w", lake.path, "--every", "1d", PREFECT_API_URL=url)
        schedule.until_output("Wrote snapshot 1")
    schedule.until_output("Loads resume when it answers")

    (run,) = api.flow_runs(lake)
    api.post(f"deployments/{run['deployment_id']}/create_flow_run", state={"type": "SCHEDULED"})
    with relay(port, api):
        schedule.until_output("Nothing changed")
        schedule.process.terminate()
        assert schedule.process.wait(120) == 0
    assert "Traceback" not in schedule.output


def test_with_no_wait_for_the_lock_an_overlap_is_skipped(api, start, src, lake):
    write_state(src / "run", entries(10))
    with writing(lake.path):
        environment = {"PREFECT_API_URL": api.url, "RUNLAKE_LOCK_WAIT_SECONDS": "0"}
        schedule = start("schedule", src, "-w", lake.path, "--every", "1d", **environment)
        schedule.until_output("A load was skipped")

    (run,) = api.flow_runs(lake)
    assert run["state_name"] == "Skipped" and "is locked by" in run["state"]["message"]
    assert "Traceback" not in schedule.output


def deployments(api, lake):
    found = api.post("deployments/filter")
    return {one["name"]: one for one in found if one["parameters"].get("warehouse") == str(lake.path)}


def name_in_release_0_1(lake, host):
    return "lake-" + hashlib.sha256(f"{host}:{lake.path}".encode()).hexdigest()[:8]


def test_a_schedule_on_another_host_takes_over_the_deployment(api, start, src, lake, tmp_path):
    write_state(src / "run", entries(10))

    def pod(host):
        write_file(
            tmp_path / host / "sitecustomize.py", f"import socket\nsocket.gethostname = lambda: {host!r}"
        )
        own = {"PYTHONPATH": str(tmp_path / host), "PREFECT_HOME": str(tmp_path / host)}
        return start("schedule", src, "-w", lake.path, "--every", "1d", PREFECT_API_URL=api.url, **own)

    old = pod("pod-a")
    old.until_output("Wrote snapshot 1")
    new = pod("pod-b")
    new.until_output("Nothing changed")

    assert old.process.wait(180) == 1 and "Another schedule has taken over" in old.output
    (deployment,) = deployments(api, lake).values()
    assert not deployment["paused"]

    httpx.delete(f"{api.url}/deployments/{deployment['id']}").raise_for_status()
    assert new.process.wait(180) == 1 and "was deleted in Prefect" in new.output


def test_a_named_schedule_pauses_what_release_0_1_left(api, start, src, lake, tmp_path):
    write_state(src / "run", entries(10))
    here, dead, alive = (name_in_release_0_1(lake, host) for host in (socket.gethostname(), "dead", "alive"))
    flow_id = api.post("flows/", name="runlake-ingest")["id"]
    for name in (here, dead, alive, "by-hand"):
        description = "Mine." if name == "by-hand" else "Served by `runlake schedule`, every 1d."
        parameters = {"warehouse": str(lake.path)}
        left = api.post(
            "deployments/", name=name, flow_id=flow_id, description=description, parameters=parameters
        )
        api.post(f"deployments/{left['id']}/create_flow_run", state={"type": "RUNNING"})
    with closing(sqlite3.connect(api.home / "prefect.db", timeout=120)) as database, database:
        aged = "update deployment set last_polled = '2020-01-01 00:00:00.000000' where name in (?, 'by-hand')"
        database.execute(aged, [dead])
    write_file(tmp_path / "prefect" / "runlake" / here / "prefect.db", "its automations")

    schedule = start(
        "schedule", src, "-w", lake.path, "--every", "1d", "--name", "team", PREFECT_API_URL=api.url
    )
    schedule.until_output("Wrote snapshot 1")

    assert "as runlake-ingest/team" in schedule.output and f"Paused runlake-ingest/{dead}" in schedule.output
    found = deployments(api, lake)
    states = {run["deployment_id"]: run["state_name"] for run in api.flow_runs(lake)}
    assert {name: (one["paused"], states[one["id"]]) for name, one in found.items()} == {
        here: (True, "Crashed"),
        dead: (True, "Crashed"),
        alive: (False, "Running"),
        "by-hand": (False, "Running"),
        "team": (False, "Completed"),
    }
    (folder,) = (tmp_path / "prefect" / "runlake").iterdir()
    assert folder.name != here and (folder / "prefect.db").read_text() == "its automations"


@pytest.mark.parametrize(
    ("text", "seconds"), [("30s", 30), ("10m", 600), ("1h30m", 5400), ("1.5 hours", 5400), ("1d 5min", 86700)]
)
def test_intervals(text, seconds):
    from runlake.flows.schedule.cadence import Cadence

    assert Cadence.of(text, None, None).schedule.interval == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Say when to load"),
        (["--every", "1m", "--cron", "* * * * *"], "not both"),
        *((["--every", text], "is no interval") for text in ("10", "", "-1m", "1M", "5ms", "1month")),
        (["--every", "0s"], "between a second and a year"),
        (["--every", "999999999d"], "between a second and a year"),
        *((["--cron", text], "is no cron expression") for text in ("* * *", "61 * * * *", "")),
        (["--cron", "0 6 * * *", "--timezone", "Paris"], "is no time zone"),
        *((["--every", "1m", "--name", text], "cannot name a schedule") for text in ("", "a/b", "50%")),
    ],
)
def test_a_mistaken_schedule_is_wrong_usage(src, lake, options, message):
    result = lake.cli("schedule", src, *options)
    assert result.exit_code == 2 and message in result.stderr


def test_other_mistakes_are_reported_before_prefect_starts(src, lake, tmp_path):
    def error(*arguments):
        result = lake.cli("schedule", *arguments)
        assert result.exit_code == 1 and "Starting" not in result.stderr
        return result.stderr

    assert "nowhere does not exist" in error("nowhere", "--every", "1m")
    write_file(lake.path / "thesis.tex", "")
    assert "is no runlake warehouse" in error(src, "--every", "1m")
    write_file(tmp_path / "runlake.toml", '[schedule]\nevery = "often"\n')
    assert "[schedule] in runlake.toml: `often`" in error(src)
