"""Loads that are killed, interrupted, out of space or at the same time as others."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from itertools import count

import duckdb
import pytest
from lakes import PROJECT, RUNLAKE, Lake
from trainer_logs import entries, write_state

from runlake.pipeline.workers import batch
from runlake.warehouse import RunlakeError
from runlake.warehouse.storage import durable, shards
from runlake.warehouse.storage.snapshot import current_snapshot
from runlake.warehouse.storage.transaction import writing
from runlake.warehouse.storage.verify import find_damage

pytestmark = pytest.mark.slow

TOTALS = (
    "select (select count(*) from metrics), (select sum(points) from series), (select count(*) from runs)"
)


def leftovers(lake):
    names = [path.name for path in (*lake.path.iterdir(), *(lake.path / "snapshots").iterdir())]
    return [name for name in names if name.endswith((".partial", ".removed"))]


@pytest.fixture
def pending(src, lake):
    """A warehouse of 10 points, and sources that will make it 26."""
    write_state(src / "a", entries(5))
    lake.ingest(src)
    write_state(src / "a", entries(8))
    write_state(src / "b", entries(5, seed=1))
    return (10, 10, 1), (26, 26, 2)


@pytest.mark.many_loads
def test_a_load_killed_at_each_step_of_its_commit(src, lake, pending, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNLAKE_SNAPSHOT_GRACE_SECONDS", "0")
    script = PROJECT / "tests" / "support" / "killed_loads.py"
    subprocess.run([sys.executable, script, src, lake.path, tmp_path / "killed"], check=True)
    outcomes = []
    for folder in sorted((tmp_path / "killed").iterdir()):
        killed = Lake(folder)
        outcomes += killed.rows(TOTALS)
        assert current_snapshot(folder).is_whole()
        killed.ingest(src)
        assert killed.rows(TOTALS) == [pending[1]]
        assert leftovers(killed) == []
        assert len(list((folder / "snapshots").iterdir())) == 1
    assert len(outcomes) > 20
    assert set(outcomes) == set(pending)
    assert outcomes == sorted(outcomes)


@pytest.mark.many_loads
@pytest.mark.parametrize("trouble", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_ctrl_c_or_a_full_disk_at_each_write(src, lake, pending, monkeypatch, trouble):
    real_write = durable.write_file
    for failing in count():
        writes = count()

        def write_file(path, data, writes=writes, failing=failing):
            # A load goes on if it cannot record its attempt.
            is_needed = "attempts" not in path.parts or not isinstance(trouble, OSError)
            if is_needed and next(writes) == failing:
                path.write_bytes(data[:10])
                raise trouble
            real_write(path, data)

        monkeypatch.setattr(durable, "write_file", write_file)
        result = lake.cli("ingest", src)
        if lake.rows(TOTALS) == [pending[1]]:
            break
        assert result.exit_code == 1
        assert (
            "Free some space" if isinstance(trouble, OSError) else "Nothing was committed"
        ) in result.stderr
        assert (lake.rows(TOTALS), leftovers(lake)) == ([pending[0]], [])
    assert failing > 10


@pytest.mark.many_loads
@pytest.mark.parametrize("trouble", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
@pytest.mark.parametrize("has_swapped", [False, True])
def test_a_change_that_fails_at_the_swap_is_made_then_or_never(src, lake, monkeypatch, trouble, has_swapped):
    write_state(src / "a", entries(5))
    lake.ingest(src)
    real_swap = durable.point_current_at

    def swap(*where):
        if has_swapped:
            real_swap(*where)
        raise trouble

    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, RunlakeError)):
        patch.setattr(durable, "point_current_at", swap)
        lake.warehouse.rename("a", "b")
    shown = lake.value("select name from runs")
    lake.ingest(src)
    assert lake.value("select name from runs") == shown == ("b" if has_swapped else "a")


def test_all_of_a_snapshot_is_synced_before_the_swap(src, lake, pending, monkeypatch):
    synced, at_swap = set(), set()
    real_sync, real_swap = os.fsync, durable.point_current_at
    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino) or real_sync(file))
    monkeypatch.setattr(
        durable, "point_current_at", lambda *where: at_swap.update(synced) or real_swap(*where)
    )
    old = {path.stat().st_ino for path in (lake.path / "current").rglob("*.parquet")}
    lake.ingest(src)
    snapshot = (lake.path / "current").resolve()
    assert {path.stat().st_ino for path in (snapshot.parent, snapshot, *snapshot.rglob("*"))} - old <= at_swap
    assert lake.path.stat().st_ino in synced - at_swap


def test_a_second_writer_says_who_holds_the_lock_or_waits(src, lake, pending):
    command = [*RUNLAKE, "ingest", src, "-w", lake.path]
    with writing(lake.path):
        refused = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | {"RUNLAKE_LOCK_WAIT_SECONDS": "0"}
        )
        waiting = subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)
        assert f"Waiting for process {os.getpid()}" in waiting.stderr.readline()
    assert (refused.returncode, f"locked by process {os.getpid()}" in refused.stderr) == (1, True)
    waiting.communicate()
    assert (waiting.returncode, lake.rows(TOTALS)) == (0, [pending[1]])


def test_a_commit_is_refused_if_current_moved(src, lake, pending):
    with writing(lake.path) as slow:
        (lake.path / "writer.lock").unlink()  # as on a file system whose locks don't work
        lake.ingest(src)
        with pytest.raises(RunlakeError, match="Another writer"):
            slow.commit()
    assert lake.rows(TOTALS) == [pending[1]]


def test_workers_end_with_a_parent_that_is_killed():
    script = (
        "import os, time\n"
        "from runlake.pipeline.workers.pool import worker_pool\n"
        "with worker_pool(1) as pool:\n"
        "    print(pool.submit(os.getpid).result(), flush=True)\n"
        "    time.sleep(600)"
    )
    parent = subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    assert int(parent.stdout.readline()) != parent.pid
    parent.send_signal(signal.SIGKILL)
    parent.communicate(timeout=120)  # the pipe closes when the last process that holds it has ended


@pytest.mark.many_loads
def test_readers_through_fifty_loads(src, lake, monkeypatch):
    monkeypatch.setenv("RUNLAKE_SNAPSHOT_GRACE_SECONDS", "0")
    monkeypatch.setattr(batch, "SHARD_POINTS", 100)
    monkeypatch.setattr(shards, "SMALL_SHARD_POINTS", 0)
    steps = [30] * 6
    for run, done in enumerate(steps):
        write_state(src / f"job{run}", entries(done, seed=run))
    lake.ingest(src)
    query = (
        "select count(*), (select sum(points) from {series}), (select 2 * sum(steps_done) from {runs}) "
        "from {metrics} as m join {runs} as r using (run_id)"
    )
    tables = ("metrics", "series", "runs")
    plain_query = query.format(**{name: f"'{lake.path}/current/{name}/*.parquet'" for name in tables})
    answers, failures, done_loading = {"runlake": [], "plain": []}, [], threading.Event()

    def through_runlake():
        return lake.rows(query.format(**{name: name for name in tables}))

    def plain():
        try:
            return duckdb.connect().sql(plain_query).fetchall()
        except duckdb.IOException as error:
            assert "No such file" in str(error) or "No files found" in str(error)
            return []

    def keep_reading(kind, read):
        while not done_loading.is_set():
            try:
                answers[kind] += read()
            except BaseException as error:
                failures.append(error)
            time.sleep(0.005)

    readers = [
        threading.Thread(target=keep_reading, args=pair)
        for pair in (("runlake", through_runlake), ("plain", plain))
    ]
    for reader in readers:
        reader.start()
    try:
        for load in range(50):
            steps[load % 6] += 1
            write_state(src / f"job{load % 6}", entries(steps[load % 6], seed=load % 6))
            lake.ingest(src)
    finally:
        done_loading.set()
        for reader in readers:
            reader.join()
    assert failures == []
    for seen in answers.values():
        assert len(set(seen)) > 5
        assert set(seen) <= {(points,) * 3 for points in range(360, 461, 2)}


def _drop_current(source, copy):
    shutil.copytree(source, copy, symlinks=True)
    (copy / "current").unlink()


def _link_to_the_original(source, copy):
    _drop_current(source, copy)
    (copy / "current").symlink_to((source / "current").resolve())


@pytest.mark.parametrize(
    "carry",
    [shutil.move, shutil.copytree, _drop_current, _link_to_the_original],
    ids=lambda way: way.__name__,
)
def test_a_warehouse_works_where_it_lands(src, lake, pending, tmp_path, carry):
    carry(lake.path, tmp_path / "elsewhere")
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(lake.path)
    landed = Lake(tmp_path / "elsewhere")
    assert landed.rows(TOTALS) == [pending[0]]
    landed.ingest(src)
    assert landed.rows(TOTALS) == [pending[1]]
    assert os.readlink(landed.path / "current") == "snapshots/000002"
    assert find_damage(current_snapshot(landed.path)) == []


def test_a_directory_that_is_no_warehouse_is_not_written_to(src, tmp_path):
    write_state(src, entries(3))
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "draft.tex").touch()
    with pytest.raises(RunlakeError, match="no runlake warehouse"):
        Lake(tmp_path / "thesis").ingest(src)
    assert os.listdir(tmp_path / "thesis") == ["draft.tex"]


def test_a_load_does_not_paper_over_damage(src, lake, pending):
    (shard,) = (lake.path / "current" / "metrics").iterdir()
    shard.write_bytes(shard.read_bytes().replace(b"PAR1", b"PAR2", 1))
    with pytest.raises(RunlakeError, match="is damaged"):
        lake.ingest(src)
