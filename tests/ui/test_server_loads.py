"""`runlake ui PATH` keeps loading."""

import json
import os
from contextlib import ExitStack, contextmanager
from datetime import datetime

import psutil
import pytest
from trainer_logs import entries, write_file, write_state
from ui_server import eventually, ui_server

from runlake.warehouse.storage.layouts import claim
from runlake.warehouse.storage.linked import writer_lock
from runlake.warehouse.storage.snapshot import snapshot_folders

pytestmark = pytest.mark.slow


def points(server):
    query = "select count(*) from metrics where metric = 'loss'"
    return server.client.post("api/sql", json={"query": query}).json()["rows"][0][0]


def test_an_empty_directory_fills_and_grows_around_its_warehouse(tmp_path):
    with ui_server(".", "--read-only") as server:
        state = server.loaded()
        assert (state["watching"], state["load_error"], points(server)) == ([str(tmp_path)], None, 0)
        for steps in (10, 25):
            write_state(tmp_path / "run", entries(steps))
            eventually(lambda: points(server) == steps)  # noqa: B023
        first, states = server.loaded(), []
        server.wait_for(lambda state: states.append(state) or state["checked_at"] > first["checked_at"])
        assert {(state["snapshot"], state["loading"]) for state in states} == {(first["snapshot"], None)}


def test_a_missing_path_is_shown_and_tried_again_while_the_others_load(src, tmp_path):
    write_state(src / "run", entries(10))
    with ui_server(src, tmp_path / "later") as server:
        assert "later does not exist" in server.loaded()["load_error"]
        assert points(server) == 10
        write_state(tmp_path / "later" / "run", entries(5, seed=1))
        server.wait_for(lambda state: state["load_error"] is None)
        assert points(server) == 15
        assert server.stderr.count("does not exist") == 1


def test_it_waits_for_another_writer_and_says_so(src, lake):
    write_state(src / "run", entries(10))
    claim(lake.path)
    with ui_server_behind_lock(src, lake) as server:
        assert server.loaded()["load_error"] is None
        assert points(server) == 10


def test_a_killed_load_and_a_killed_loader_are_tried_again(src, lake):
    write_state(src / "run", entries(10))
    claim(lake.path)

    def kill_both(server):
        (loader,) = psutil.Process(server.process.pid).children()
        loader.children()[0].kill()
        server.wait_for(lambda state: "was killed" in (state["load_error"] or ""))
        loader.kill()
        server.wait_for(lambda state: "started again" in state["load_error"])

    with ui_server_behind_lock(src, lake, kill_both) as server:
        server.wait_for(lambda state: state["load_error"] is None)
        assert points(server) == 10


@pytest.mark.parametrize(("setting", "kept"), [("", 1), ("snapshot_grace_seconds = 3600", 2)])
def test_replaced_snapshots_go_early_and_nothing_is_exported(src, lake, tmp_path, setting, kept):
    for steps in (5, 10):
        write_state(src / "run", entries(steps))
        lake.ingest(src)
    manifest = lake.path / "current" / "manifest.json"
    fields = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(fields | {"created_at": fields["created_at"] - 600}))
    write_file(tmp_path / "runlake.toml", f'{setting}\n[export]\nto = "exported"\n')
    write_state(src / "run", entries(15))
    with ui_server(src) as server:
        assert server.loaded(after=2)["load_error"] is None
        eventually(lambda: "Found 1 run" in server.stderr)
    assert len(snapshot_folders(lake.path)) == kept + 1
    assert not (tmp_path / "exported").exists()


def test_the_loads_screen_follows_other_loaders(src, lake):
    write_state(src / "good", entries(10))
    broken = write_file(src / "broken" / "trainer_state.json", "no JSON")
    with ui_server() as server:
        assert "There is no warehouse" in server.stderr
        assert (server.state()["snapshot"], server.state()["checked_at"]) == (None, None)
        for answer in (
            server.client.get("api/loads"),
            server.client.post("api/sql", json={"query": "from runs"}),
        ):
            assert answer.status_code == 400
            assert "There is no warehouse" in answer.json()["error"]
        lake.ingest(src)
        first = server.client.get("api/loads").json()
        lake.ingest(src)
        second = server.client.get("api/loads").json()
        assert points(server) == 10
    assert datetime.fromisoformat(second.pop("checked_at")) > datetime.fromisoformat(first.pop("checked_at"))
    assert first == second
    assert (first["status"]["runs"], first["ingests"][0]["runs_new"], first["files_total"]) == (1, 1, 1)
    assert [(file["file_path"], file["file_status"]) for file in first["files"]] == [
        (str(broken), "rejected")
    ]


@contextmanager
def ui_server_behind_lock(src, lake, meanwhile=lambda server: None):
    """Holds the lock until the server says that it waits."""
    with ExitStack() as lock:
        lock.enter_context(writer_lock(lake.path, 0))
        with ui_server(src) as server:
            waiting = f"Waiting for process {os.getpid()}"
            server.wait_for(lambda state: state["loading"] and state["loading"]["stage"].startswith(waiting))
            assert server.state()["snapshot"] is None
            meanwhile(server)
            lock.close()
            yield server
