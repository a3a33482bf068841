"""A backup that was killed can be run again, and one that has become a warehouse is left alone."""

import os
import shutil
from itertools import count

import pytest
from lakes import Lake
from trainer_logs import entries, write_state

from runlake.warehouse.storage import backup, layouts
from runlake.warehouse.storage.snapshot import current_snapshot

pytestmark = pytest.mark.many_loads


@pytest.fixture
def loaded(src, lake, monkeypatch):
    monkeypatch.setattr(backup, "refresh_catalog", lambda _: None)
    write_state(src / "a", entries(3))
    lake.ingest(src)
    return lake


def left_by_kills(lake, destination, monkeypatch):
    """Backs up, and gives copies of the destination as it was before each rename and removal."""
    states, numbers = [], count()

    def copying(real):
        def operation(*arguments, **options):
            if not options and ".parquet" not in str(arguments):
                copy = destination.with_name(f"{destination.name}-{next(numbers)}")
                states.append(shutil.copytree(destination, copy, symlinks=True))
            return real(*arguments, **options)

        return operation

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink"):
            patch.setattr(os, name, copying(getattr(os, name)))
        lake.run("backup", destination)
    return states


def stopped_at_the_end(lake, destination, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(backup, "refresh_catalog", lambda _: open(destination))  # noqa: SIM115
        assert lake.cli("backup", destination).exit_code == 1


def assert_finished(lake, folder):
    lake.run("backup", folder)
    copy, original = current_snapshot(folder), current_snapshot(lake.path)
    assert (copy.number, list(map(copy.checked_bytes, copy.files))) == (
        original.number,
        list(map(original.checked_bytes, original.files)),
    )
    assert "finished backup" in lake.cli("backup", folder).stderr


@pytest.mark.slow
@pytest.mark.parametrize("has_links", [True, False])
def test_a_retry_after_a_kill_at_any_step_gives_the_current_snapshot(
    loaded, tmp_path, monkeypatch, has_links
):
    monkeypatch.setattr(layouts, "_has_links_and_locks", lambda _: has_links)
    first = left_by_kills(loaded, tmp_path / "copy", monkeypatch)
    last = shutil.copytree(first[-1], tmp_path / "twice", symlinks=True)
    for name in "bc":
        loaded.run("tag", "a", f"data={name}")
    second = left_by_kills(loaded, last, monkeypatch)
    assert min(len(first), len(second)) > 4
    for folder in first + second:
        assert_finished(loaded, folder)


def test_a_backup_that_failed_after_its_commit_can_be_finished(loaded, tmp_path, monkeypatch):
    stopped_at_the_end(loaded, tmp_path / "copy", monkeypatch)
    assert_finished(loaded, tmp_path / "copy")


def test_an_unfinished_backup_is_kept_if_it_was_changed_or_is_of_another_warehouse(
    src, loaded, tmp_path, monkeypatch
):
    copy, other = Lake(tmp_path / "copy"), Lake(tmp_path / "other")
    stopped_at_the_end(loaded, copy.path, monkeypatch)
    other.ingest(src)
    for name in "bc":
        other.run("tag", "a", f"data={name}")
        loaded.run("tag", "a", f"data={name}")
    assert "overwrites nothing" in other.cli("backup", copy.path).stderr
    copy.run("tag", "a", "data=mine")
    assert "overwrites nothing" in loaded.cli("backup", copy.path).stderr
    assert copy.column("select tag_value from tags") == ["mine"]
