"""Ctrl-C and SIGTERM give no traceback, leave no scratch files, and the truth about the commit."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
import released_warehouse
from trainer_logs import entries, write_state

from runlake.warehouse.catalog.build import CatalogDraft
from runlake.warehouse.storage import durable, labels, layouts, transaction
from runlake.warehouse.storage.files import FolderFiles
from runlake.warehouse.storage.snapshot import current_snapshot

# Starts as the installed command does, and signals itself at the first audit event that holds some text.
SIGNALLED = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
number, event, text = [sys.argv.pop(1) for _ in range(3)]
waiting = [int(number)]

def watch(happened, arguments):
    if waiting and happened == event and text in str(arguments[0]):
        try:
            signal.raise_signal(waiting.pop())
        except KeyboardInterrupt:
            if event == "import":  # as compiled libraries do
                raise ImportError("initialization failed") from None
            raise

sys.addaudithook(watch)
from runlake.cli.__main__ import run
run()
"""
EDITS = ["tag a data=v2", "rename a c", "forget a --yes", "merge a b", "ingest src"]


def signalled(number, event, text, *arguments, **variables):
    command = [sys.executable, "-c", SIGNALLED, str(int(number)), event, text, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, timeout=300)
    return done.returncode, done.stderr


@pytest.fixture(autouse=True)
def _heeding_ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def loaded(src, lake):
    for seed, name in enumerate("ab"):
        write_state(src / name, entries(3, seed))
    lake.ingest(src)
    write_state(src / "a", entries(4))
    return lake


def ctrl_c_in(monkeypatch, owner, name, times=1, when=lambda *_: True):
    """Presses it before the function runs."""
    real = getattr(owner, name)

    def pressing(*arguments):
        for _ in range(times * when(*arguments)):
            signal.raise_signal(signal.SIGINT)
        return real(*arguments)

    monkeypatch.setattr(owner, name, pressing)


def until_stopped(monkeypatch):
    """A command goes on for a moment after its commit, and here for as long as it takes."""
    monkeypatch.setattr(transaction, "refresh_catalog", lambda one: time.sleep(60 * (one.number == 2)))


@pytest.mark.parametrize("module", ["click", "runlake.warehouse"])
def test_ctrl_c_during_start_up_prints_nothing(module):
    assert signalled(signal.SIGINT, "import", module, "runs") == (-signal.SIGINT, "")


def test_ctrl_c_during_an_import_is_not_taken_for_a_broken_library(examples_lake):
    endless = "select sum(hash(range)) from range(10000000000000)"
    outcome = signalled(signal.SIGINT, "import", "_duckdb", "sql", endless, "-w", examples_lake.path)
    assert outcome == (1, "Error: It was interrupted.\n")


@pytest.mark.parametrize("output", [(), ("-o", "out.parquet")])
def test_ctrl_c_ends_a_query(examples_lake, tmp_path, output):
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    result = examples_lake.cli("sql", "select sum(hash(range)) from range(10000000000000)", *output)
    assert (result.exit_code, result.stderr) == (1, "Error: It was interrupted.\n")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_terminated_export_leaves_no_scratch(examples_lake, tmp_path, number):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    (scratch := tmp_path / "tmp").mkdir()
    try:
        code, said = signalled(
            *(number, "os.rename", ".runlake-draft-", "export", "bi", "-w", examples_lake.path),
            TMPDIR=str(scratch),
        )
    finally:
        signal.signal(signal.SIGHUP, before)
    assert (code, "Run it again" in said, "Traceback" in said) == (128 + number, True, False)
    assert [*scratch.iterdir(), *(tmp_path / "bi").glob(".runlake-draft-*")] == []


@pytest.mark.many_loads
@pytest.mark.parametrize("edit", EDITS)
def test_a_change_says_whether_it_was_committed(loaded, monkeypatch, edit):
    with monkeypatch.context() as patch:
        ctrl_c_in(patch, transaction.Transaction, "finished")
        result = loaded.cli(*edit.split())
    assert result.stderr == "Error: It was interrupted. Nothing was committed to the warehouse.\n"
    assert (result.exit_code, os.listdir(loaded.path / "snapshots")) == (1, ["000001"])

    ctrl_c_in(monkeypatch, durable, "point_current_at")
    until_stopped(monkeypatch)
    result = loaded.cli(*edit.split())
    assert result.stderr == f"Error: It was interrupted. Snapshot 2 of {loaded.path} was committed.\n"
    assert (result.exit_code, current_snapshot(loaded.path).number) == (1, 2)


@pytest.mark.many_loads
@pytest.mark.parametrize(("presses", "said", "number"), [(1, "was committed", 2), (2, "may have been", 1)])
def test_without_links_a_commit_is_awaited_unless_the_user_insists(
    src, lake, monkeypatch, presses, said, number
):
    monkeypatch.setattr(layouts, "_has_links_and_locks", lambda _: False)
    write_state(src / "a", entries(3))
    lake.ingest(src)
    write_state(src / "a", entries(4))
    ctrl_c_in(monkeypatch, FolderFiles, "create", presses, lambda _, key, data: key.endswith(".json"))
    until_stopped(monkeypatch)
    error = json.loads(lake.cli("ingest", src, "--json").stdout)["error"]
    assert (f"Snapshot 2 of {lake.path} {said}" in error, current_snapshot(lake.path).number) == (
        True,
        number,
    )


@pytest.mark.many_loads
def test_a_ctrl_c_that_a_library_swallows_still_prevents_the_commit(loaded, monkeypatch):
    def swallowing(snapshot):
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(transaction, "refresh_catalog", swallowing)
    assert "Nothing was committed" in loaded.cli("rename", "a", "c").stderr
    assert os.listdir(loaded.path / "snapshots") == ["000001"]


def test_ctrl_c_is_not_taken_for_a_failure_of_the_catalog(src, lake, monkeypatch):
    def interrupted(*_):
        raise RuntimeError("Query interrupted")  # what DuckDB makes of it

    write_state(src / "a", entries(3))
    monkeypatch.setattr(CatalogDraft, "finish", interrupted)
    result = lake.cli("ingest", src)
    assert result.stderr == f"Error: It was interrupted. Snapshot 1 of {lake.path} was committed.\n"


@pytest.mark.many_loads
def test_an_error_after_the_commit_does_not_hide_it(loaded, monkeypatch):
    def failing(snapshot):
        if snapshot.number == 2:
            raise OSError(5, "Input/output error")

    monkeypatch.setattr(transaction, "refresh_catalog", failing)
    assert loaded.cli("rename", "a", "c").stderr.endswith(f"Snapshot 2 of {loaded.path} was committed.\n")


@pytest.mark.slow
@pytest.mark.many_loads
def test_an_upgrade_is_not_taken_for_the_change(tmp_path, monkeypatch):
    old = released_warehouse.unpack(tmp_path).lake
    ctrl_c_in(monkeypatch, labels, "stage_tags")
    assert "was converted, and nothing else was committed" in old.cli("tag", "*", "stopped=yes").stderr
    assert old.rows("from tags where tag = 'stopped'") == []
