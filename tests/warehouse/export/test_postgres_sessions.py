# ruff: noqa: F811
"""The export to PostgreSQL: ways to start it, logging in, and exports that meet or are cut off."""

import os
import sqlite3
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from lakes import RUNLAKE
from postgres_server import PASSWORD, database, postgres_server  # noqa: F401
from prefect_server import api, eventually, free_port  # noqa: F401
from trainer_logs import entries, write_file, write_state

from runlake import flows
from runlake.warehouse import Warehouse
from runlake.warehouse.errors import RunlakeError
from runlake.warehouse.export import postgres_database

pytestmark = pytest.mark.many_loads
HELD = "select snapshot, (select name from runs), (select max(step) from curves) from runlake_export"


@pytest.fixture
def one(lake, src):
    write_state(src / "a", entries(3))
    lake.ingest(src)
    return lake


@pytest.fixture
def behind(one, src, database):
    """A warehouse whose export lacks a step and a new name."""
    one.run("export", database.url)
    write_state(src / "a", entries(4))
    one.ingest(src)
    one.run("rename", "a", "b")
    return one


@contextmanager
def held_up(database):
    """An export that starts now has changed `runs`, and waits before it reads the points."""
    with database.connect() as connection, connection.transaction():
        connection.execute("lock table series in share mode")
        yield


def waiting(database, count):
    query = "select pid from pg_stat_activity where application_name = 'runlake' and wait_event_type = 'Lock'"
    eventually(lambda: len(database.rows(query)) == count)
    return database.rows(query)


def test_a_killed_export_changes_nothing_and_the_next_one_does_it_all(behind, database):
    with held_up(database), subprocess.Popen([*RUNLAKE, "export", database.url, "-w", behind.path]) as export:
        try:
            waiting(database, 1)
            assert database.rows(HELD) == [(1, "a", 3)]
        finally:
            export.kill()
    assert database.rows(HELD) == [(1, "a", 3)]
    behind.run("export", database.url)
    assert database.rows(HELD) == [(3, "b", 4)]


def test_a_lost_connection_and_a_long_wait_are_explained(behind, database, monkeypatch):
    with ThreadPoolExecutor(1) as thread, held_up(database):
        export = thread.submit(behind.warehouse.export, database.url)
        database.rows("select pg_terminate_backend(%s)", *waiting(database, 1)[0])
        with pytest.raises(RunlakeError, match=r"Cannot export to .* The next export starts again"):
            export.result()
        monkeypatch.setattr(postgres_database, "_WAIT_FOR_TABLE", "50ms")
        assert "a long transaction is in the way" in behind.cli("export", database.url).output
    assert database.rows(HELD) == [(1, "a", 3)]


def test_of_two_exports_the_second_waits_and_finds_it_current(behind, database):
    with ThreadPoolExecutor(2) as threads, held_up(database):
        exports = [threads.submit(Warehouse(behind.path).export, database.url) for _ in range(2)]
        waiting(database, 2)
        assert (
            database.value("select count(*) from pg_locks where locktype = 'advisory' and not granted") == 1
        )
    assert exports[0].result().equals(exports[1].result())
    assert database.rows(HELD) == [(3, "b", 4)]


def test_if_its_snapshot_expires_it_starts_again_with_the_next(behind, database, src):
    write_file(Path("runlake.toml"), "snapshot_grace_seconds = 0\n")
    with ThreadPoolExecutor(1) as thread, held_up(database):
        export = thread.submit(behind.warehouse.export, database.url)
        waiting(database, 1)
        for steps in (5, 6):
            write_state(src / "a", entries(steps))
            behind.ingest(src)
    assert dict(export.result().rows())["curves"] == 12
    assert database.rows(HELD) == [(5, "b", 6)]


def test_the_flow_exports_and_prefect_keeps_no_password(api, lake, src, database):
    write_state(src / "a", entries(3))
    assert flows.ingest_flow([src], lake.path, export=f"{database.url}?schema=runlake").exported
    assert database.rows(HELD) == [(1, "a", 3)]
    with pytest.raises(RunlakeError, match="password authentication failed"):
        flows.ingest_flow([src], lake.path, export=database.url_with("l00p-wrong"))
    good, failed = api.flow_runs(lake)
    assert good["parameters"]["export"] == f"{database.public_url}?schema=runlake"
    logs = {"flow_run_id": {"any_": [failed["id"]]}}
    eventually(lambda: any("Finished" in log["message"] for log in api.post("logs/filter", logs=logs)))
    with closing(sqlite3.connect(f"file:{api.home}/prefect.db?mode=ro", uri=True)) as kept:
        assert [row for row in kept.iterdump() if "l00p" in row] == []


def test_loads_export_and_store_no_password(lake, src, database):
    write_state(src / "a", entries(3))
    shown = lake.run("ingest", src, "--export", database.url, "--json")
    assert database.rows(HELD) == [(1, "a", 3)]
    write_file(Path("runlake.toml"), f"[export]\nto = '{database.url}'\nformat = 'csv'\n")
    write_state(src / "a", entries(4))
    shown += lake.run("ingest", src) + lake.run("export")
    assert database.rows(HELD) == [(2, "a", 4)]

    write_state(src / "a", entries(5))
    failed = lake.cli("ingest", src, "--export", database.url_with("l00p-wrong"))
    assert failed.exit_code == 1 and "password authentication failed" in failed.output
    shown += failed.output + lake.cli("status").output + lake.cli("status", "--json").output
    shown += repr([lake.rows("from ingests"), database.rows("select * from _runlake_state, runlake_export")])
    assert database.public_url in shown and "l00p" not in shown
    assert [path for path in lake.path.rglob("*") if path.is_file() and b"l00p" in path.read_bytes()] == []


def test_the_password_can_come_from_the_url_the_environment_or_a_file(one, database, monkeypatch):
    assert "PGPASSWORD or ~/.pgpass" in one.cli("export", database.public_url).output
    quoted = database.url.rpartition("@")[0].rpartition(":")[2]
    one.run("export", f"{database.public_url}?password={quoted}&sslmode=disable")
    one.run("export", database.url.replace("%40", "@").replace("postgresql:", "postgresql+psycopg2:"))
    with monkeypatch.context() as patch:
        patch.setenv("PGPASSWORD", PASSWORD)
        one.run("export", database.public_url)
    escaped = PASSWORD.replace(":", "\\:")
    write_file(Path(os.environ["PGPASSFILE"]), f"127.0.0.1:{database.port}:*:*:{escaped}\n").chmod(0o600)
    one.run("export", database.public_url)


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("postgresql://me:hush@{closed}/bi", "that the server is running"),
        ("postgresql://me:hush%zz%00@{closed}/bi", "postgresql://me@"),
        ("postgresql://me:hush\udcff@{closed}/bi", "postgresql://me@"),
        ("postgresql://me:hush/hush@{closed}/bi", "/ as %2F"),
        ("postgresql://{closed}/bi?password=hush&hush", "unknown option"),
        ("postgresql://{closed}/bi?password=hush&sslmode=never", "invalid sslmode"),
        ("postgresql://me:hush@{closed}/b%zz", "no valid URL"),
        ("postgresql://me:hush@{closed}/bi?schema=", "1 to 63 bytes"),
        ("postgresql://me:hush@{closed}/bi?schema=" + "s" * 64, "1 to 63 bytes"),
        ("postgresql:/me:hush@{closed}/bi", "not of the form"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(examples_lake, url, said):
    with pytest.raises(RunlakeError, match=said) as raised:
        examples_lake.warehouse.export(url.format(closed=f"127.0.0.1:{free_port()}"))
    assert "hush" not in "".join(traceback.format_exception(raised.value))
    assert os.listdir() == []


def test_without_the_driver_a_load_is_refused_before_it_begins(lake, src, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    for name in [name for name in sys.modules if name.startswith("runlake.warehouse.export.postgres")]:
        monkeypatch.delitem(sys.modules, name)
    refused = lake.cli("ingest", src, "--export", f"postgresql://127.0.0.1:{free_port()}/bi")
    assert refused.exit_code == 1 and "pip install 'psycopg[binary]'" in refused.output
