"""What exports to folders have in common: the stamp, doing only what is needed, and the refusal."""

import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest
from exports import assert_same_tables, every_kind_of_change, files_in, stamp_in, tables_in
from lakes import RUNLAKE, Lake
from released_warehouse import unpack
from trainer_logs import entries, write_file, write_state

from runlake.pipeline.alerts import stalls
from runlake.warehouse.errors import RunlakeError
from runlake.warehouse.export.destination import FolderDestination
from runlake.warehouse.export.stamped_folder import STAMP, STATE
from runlake.warehouse.storage.files import FolderFiles

pytestmark = [pytest.mark.many_loads, pytest.mark.slow]

# Runs an export, which dies before the file operation that `fatal` names.
KILLED = """
import os, signal, sys
from runlake.cli import main
from runlake.warehouse.export import delta_table, destination

def fatal(operation, is_fatal):
    def step(self, thing, *rest):
        if is_fatal(thing):
            os.kill(os.getpid(), signal.SIGKILL)
        return operation(self, thing, *rest)
    return step

folder, table = destination.FolderDestination, delta_table.ExportedTable
folder.publish = fatal(folder.publish, lambda draft: draft.name == "curves.parquet")
table.commit = fatal(table.commit, lambda table: table.name == "curves")
main()
"""


def loaded(folder, names):
    for name in names:
        write_state(folder / "src" / name, entries(3, name))
    lake = Lake(folder / "lake")
    lake.ingest(folder / "src")
    return lake


def fresh(lake, tmp_path):
    shutil.rmtree(folder := tmp_path / "fresh", ignore_errors=True)
    lake.run("export", folder)
    return tables_in(folder)


def as_release_0_1_left_it(folder):
    (folder / STATE).unlink()
    sizes = {path.name: path.stat().st_size for path in folder.glob("*.*") if path.name != STAMP}
    (folder / STAMP).write_text(json.dumps({"snapshot": 1, "digest": "0" * 64, "sizes": sizes}))


@pytest.mark.slow
def test_after_every_kind_of_change_it_equals_a_fresh_export(lake, src, tmp_path):
    before = None
    for altered in every_kind_of_change(lake, src):
        expected = fresh(lake, tmp_path)
        assert before is None or not expected[altered].equals(before[altered]), altered
        for kind in ("parquet", "delta"):
            rows = dict(lake.warehouse.export(tmp_path / kind, format=kind).rows())
            assert_same_tables(tables_in(tmp_path / kind), expected)
            assert list(rows.values()) == [table.height for table in expected.values()]
        before = expected


def test_a_stall_reaches_it(lake, src, tmp_path, monkeypatch):
    for steps in (10, 20, 30):
        state = write_state(src / "a" / f"checkpoint-{steps}", entries(steps))
        os.utime(state, (when := time.time() + 6 * (steps - 30), when))
    lake.ingest(src, export="bi")
    before = tables_in(tmp_path / "bi")
    monkeypatch.setattr(stalls, "now", lambda: round((time.time() + 86400) * 1e6))
    assert lake.ingest(src, export="bi").exported
    assert "stalled" in set(tables_in(tmp_path / "bi")["findings"]["check_name"]) - set(
        before["findings"]["check_name"]
    )


@pytest.mark.parametrize("kind", ["parquet", "csv", "delta"])
def test_only_what_changed_is_written(tmp_path, kind):
    lake, out = loaded(tmp_path, "ab"), tmp_path / "bi"
    assert "It holds snapshot 1" in lake.run("export", out, "--format", kind)
    before = files_in(out)
    assert "is current: it holds snapshot 1, with 2 runs" in lake.run("export", out, "--format", kind)
    assert files_in(out) == before

    lake.warehouse.tag("a", {"data": "v2"})
    lake.run("export", out, "--format", kind)
    written = {name.split("/")[0].split(".")[0] for name, _ in files_in(out).items() - before.items()}
    # A tag moves the run's updated_at.
    assert written - {"", "runs", "runs_wide"} == {"tags"}
    stamp = stamp_in(out)
    assert (stamp["snapshot"], stamp["whole"], stamp["runs"]) == (2, True, 2)


def test_tables_of_another_format_are_not_left_behind_in_silence(tmp_path):
    lake, left = loaded(tmp_path, "a"), []
    write_file(tmp_path / "bi" / "runs.csv", "mine")
    for kind in ("delta", "parquet", "csv"):
        result = lake.cli("export", "bi", "--format", kind)
        assert result.exit_code == 0 and "Exported 1 run to bi, in 10 " in result.stdout
        assert sorted(re.findall(r"export as (\w+), which was not refreshed", result.stderr)) == left
        left.append(kind)
    assert "export as csv" in lake.cli("export", "bi", "--format", "delta").stderr


def test_a_mistyped_login_to_a_database_does_not_become_a_folder(tmp_path):
    lake = loaded(tmp_path, "a")
    (settings := tmp_path / "settings.toml").touch()
    before = sorted(os.listdir())
    for login in (
        "host=127.0.0.1 password=hunter2 dbname=bi",
        "loader:hunter2@127.0.0.1/bi",
        "postgresql:loader:hunter2@127.0.0.1/bi",
        "postgresql//loader:hunter2@127.0.0.1/bi",
        "postgresql:/loader:hunter2@127.0.0.1/bi",
    ):
        write_file(settings, f'[export]\nto = "{login}"')
        for command in (
            ["export", login],
            ["ingest", tmp_path / "src", "--export", login],
            ["export", "--config", settings],
        ):
            result = lake.cli(*command)
            assert result.exit_code == 1 and "postgresql://USER" in result.stderr
            assert "hunter2" not in result.stdout + result.stderr
    assert sorted(os.listdir()) == before
    for folder in ("./loader:bi@noon", "bi@12:00", "lr=0.1 seed=2"):
        lake.run("export", folder)
        assert stamp_in(Path(folder))["whole"]


def test_a_format_is_refused_for_a_database(tmp_path):
    lake, database = loaded(tmp_path, "a"), f"postgresql:///bi?host={tmp_path}"
    write_file(settings := tmp_path / "settings.toml", f'[export]\nto = "{database}"')
    for destination in ([database], ["--config", settings]):
        result = lake.cli("export", *destination, "--format", "csv")
        assert result.exit_code == 1 and "Leave out the format" in result.stderr
    lake.run("export", "bi", "--config", settings, "--format", "csv")
    assert Path("bi/runs.csv").exists()


def test_a_condition_on_the_time_is_judged_again(tmp_path):
    lake = loaded(tmp_path, "a")
    write_file(lake.path / "views" / "cutoff.sql", "select now() - interval 1 day as since")
    options = ("export", "bi", "--where", "first_seen_at > (select since from cutoff)")
    assert "Exported 1 run " in lake.run(*options)
    assert "is current" in lake.run(*options)
    write_file(lake.path / "views" / "cutoff.sql", "select now() + interval 1 day as since")
    assert "Exported 0 runs" in lake.run(*options)


@pytest.mark.parametrize("kind", ["parquet", "delta"])
def test_a_killed_export_says_so_and_the_next_finishes_it(tmp_path, kind):
    lake, out = loaded(tmp_path, "ab"), tmp_path / "bi"
    lake.run("export", out, "--format", kind)
    first = tables_in(out)
    backup = Lake(shutil.copytree(lake.path, tmp_path / "backup", symlinks=True))
    loaded(tmp_path, "c")
    command = [sys.executable, "-c", KILLED, "export", out, "--format", kind, "-w", lake.path]
    killed = subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)}, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert (stamp_in(out)["snapshot"], stamp_in(out)["whole"]) == (2, False)
    other = shutil.copytree(out, tmp_path / "other")

    lake.run("export", out, "--format", kind)
    assert_same_tables(tables_in(out), fresh(lake, tmp_path))
    assert stamp_in(out)["whole"] and not list(out.glob(".runlake-draft-*"))
    # The tables that were written before the kill must not pass for the old ones.
    backup.run("export", other, "--format", kind, "--force")
    assert_same_tables(tables_in(other), first)


@pytest.mark.parametrize("kind", ["parquet", "delta"])
def test_a_larger_export_of_another_warehouse_is_replaced_only_by_force(tmp_path, kind):
    full, pod, out = loaded(tmp_path / "full", "abc"), loaded(tmp_path / "pod", "a"), tmp_path / "bi"
    write_file(Path("runlake.toml"), f'[export]\nformat = "{kind}"')
    full.run("export", out)
    before = files_in(out)
    result = pod.cli("export", out)
    assert result.exit_code == 1
    assert "holds 3 runs from another warehouse" in result.stderr and "would leave 1" in result.stderr
    result = pod.cli("ingest", tmp_path / "pod" / "src", "--export", out)
    assert result.exit_code == 1 and "--force" in result.stderr
    assert files_in(out) == before

    (out / STAMP).unlink()
    with pytest.raises(RunlakeError, match="holds 3 runs"):
        pod.warehouse.export(out)
    pod.warehouse.export(out, force=True)
    assert tables_in(out)["runs"].height == 1
    full.run("export", out)
    assert tables_in(out)["runs"].height == 3


def test_copies_of_a_warehouse_are_told_apart_though_they_reuse_its_numbers(tmp_path):
    lake, out = loaded(tmp_path, "a"), tmp_path / "bi"
    lake.run("backup", "copy")
    copy = Lake(tmp_path / "copy")
    loaded(tmp_path, "bcd")
    lake.run("export", out)
    for name in (None, "x", "y"):  # behind it, level with it, and ahead
        if name:
            copy.ingest(write_state(tmp_path / name, entries(3, name)).parent)
        assert "from snapshot 2 of another copy of this warehouse" in copy.cli("export", out).stderr
    lake.warehouse.forget(["b", "c"])
    assert "Exported 2 runs" in lake.run("export", out)
    assert copy.cli_rows("status")[0]["snapshot"] == stamp_in(out)["snapshot"]
    assert "Exported 3 runs" in copy.run("export", out)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_an_export_of_release_0_1_is_guarded_too(tmp_path, kind):
    lake, out = unpack(tmp_path / "released").lake, tmp_path / "bi"
    lake.run("export", out, "--format", kind)
    runs = stamp_in(out)["runs"]
    as_release_0_1_left_it(out)
    result = loaded(tmp_path, "a").cli("export", out)
    assert result.exit_code == 1 and f"holds {runs} runs from another warehouse" in result.stderr
    lake.warehouse.forget("job")
    lake.run("export", out, "--format", kind)
    assert stamp_in(out)["runs"] < runs


@pytest.mark.parametrize("kind", ["parquet", "delta"])
def test_a_damaged_stamp_or_state_costs_only_time(tmp_path, kind):
    lake, out = loaded(tmp_path, "a"), tmp_path / "bi"
    lake.run("export", out, "--format", kind)
    expected = tables_in(out)
    for name, damage in ((STAMP, b"\xff[1"), (STATE, b'{"memo": 3, "files": [1], "tables": {"runs": 2}}')):
        (out / name).write_bytes(damage)
        assert "Exported" in lake.run("export", out, "--format", kind)
        assert_same_tables(tables_in(out), expected)


@pytest.mark.parametrize("buckets", [1, 200])
def test_steps_near_the_largest_integer(lake, src, tmp_path, buckets):
    largest = 2**63 - 1
    write_state(src / "a", [{"loss": 1.0, "step": step} for step in (1, largest - 1024, largest)])
    lake.ingest(src)
    assert lake.value("select max(step) from metrics") == largest
    lake.run("export", "bi", "--buckets", buckets)
    curves = tables_in(tmp_path / "bi")["curves"]
    assert curves.select("step", "first_step", "n").rows()[-1] == (largest, largest - 1024, 2)


def test_a_copy_that_only_edits_set_apart_is_refused_too(tmp_path):
    lake = loaded(tmp_path, "abc")
    lake.run("backup", "copy")
    lake.warehouse.tag("a", {"data": "v2"})
    lake.run("export", "bi")
    copy = Lake(tmp_path / "copy")
    for name in "ab":
        copy.warehouse.forget(name)
    assert "another copy of this warehouse" in copy.cli("export", "bi").stderr


@pytest.mark.parametrize("nth", [1, 2])
def test_without_a_lock_an_export_that_stalls_at_its_stamp_does_not_undo_a_later_one(
    tmp_path, monkeypatch, nth
):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    lake, out, stamps = loaded(tmp_path, "a"), tmp_path / "bi", count(1)
    write = FolderFiles.write

    def stalling(files, key, data):
        if key == STAMP and next(stamps) == nth:
            lake.warehouse.tag("a", {"data": "v2"})
            lake.warehouse.export(out)
        write(files, key, data)

    monkeypatch.setattr(FolderDestination, "_lock", refuse)
    monkeypatch.setattr(FolderFiles, "write", stalling)
    lake.warehouse.export(out)
    assert (stamp_in(out)["snapshot"], stamp_in(out)["whole"]) == (2, True)
    assert tables_in(out)["tags"].height == stamp_in(out)["rows"]["tags.parquet"] == 1


def test_an_export_waits_for_the_one_before_it(tmp_path):
    lake, out = loaded(tmp_path, "a"), tmp_path / "bi"
    with FolderDestination(out).locked():
        second = subprocess.Popen(
            [*RUNLAKE, "export", out, "-w", lake.path], stderr=subprocess.PIPE, text=True
        )
        said, found = second.stderr.readline(), os.listdir(out)
    second.communicate()
    assert "Waiting for another export" in said and found == []
    assert second.returncode == 0 and stamp_in(out)["whole"]
