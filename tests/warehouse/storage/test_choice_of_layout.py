"""Which layout a folder gets, and how a warehouse fares that is copied to one without links."""

import errno
import fcntl
import os
import shutil

import pytest
from lakes import Lake
from trainer_logs import entries, write_state
from without_links import failing, tag_in, take_links_from

from runlake.warehouse import RunlakeError
from runlake.warehouse.storage.listed import ListedLayout
from runlake.warehouse.storage.races import Overtaken
from runlake.warehouse.storage.snapshot import listed_numbers
from runlake.warehouse.storage.transaction import writing

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("module", "call", "code"),
    [(os, "symlink", errno.EPERM), (fcntl, "flock", errno.ENOSYS), (fcntl, "flock", errno.ENOLCK)],
)
def test_a_folder_without_links_or_locks_gets_the_listed_layout(src, lake, monkeypatch, module, call, code):
    monkeypatch.setattr(module, call, failing(code))
    for steps in (3, 5):
        write_state(src / "a", entries(steps))
        lake.ingest(src)
    assert listed_numbers(lake.path) == [1, 2]
    monkeypatch.undo()
    lake.run("tag", "a", "owner=vision")
    assert listed_numbers(lake.path) == [1, 2, 3]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (errno.ETIMEDOUT, "Snapshot 2 may have been committed"),
        (errno.ENOSPC, "Free some space"),
        (errno.EACCES, "Writers need a common group"),
    ],
)
def test_a_share_that_times_out_may_still_commit_unlike_one_that_refuses(src, lake, monkeypatch, code, said):
    monkeypatch.setattr(os, "symlink", failing(errno.EPERM))
    write_state(src / "a", entries(3))
    lake.ingest(src)
    monkeypatch.setattr(type(lake.path), "rename", failing(code))
    with pytest.raises(RunlakeError, match=said):
        lake.warehouse.rename("a", "b")


def test_a_folder_that_cannot_be_synced_takes_loads(src, lake, monkeypatch):
    real_sync = os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda file: (failing(errno.EINVAL) if os.path.isdir(file) else real_sync)(file)
    )
    write_state(src / "a", entries(3))
    assert lake.ingest(src).snapshot == 1


@pytest.mark.parametrize("ignore", [None, shutil.ignore_patterns("current")])
def test_a_warehouse_that_was_copied_to_such_a_folder_is_taken_over(src, lake, tmp_path, monkeypatch, ignore):
    write_state(src / "a", entries(3))
    lake.ingest(src)
    lake.run("tag", "a", "owner=vision")
    copy = Lake(shutil.copytree(lake.path, tmp_path / "mount", ignore=ignore))
    take_links_from(copy.path, monkeypatch)
    write_state(src / "a", entries(5))
    assert copy.ingest(src).runs_updated == 1
    assert copy.rows("select steps_done, tag from run_summary join tags using (run_id)") == [(5, "owner")]
    assert not {"current", "snapshots", "catalog.duckdb"} & set(os.listdir(copy.path))


def test_a_first_commit_without_links_does_not_hide_one_with_them(src, lake, monkeypatch):
    write_state(src / "a", entries(3))
    take_links_from(lake.path, monkeypatch)
    with pytest.raises(Overtaken), writing(lake.path) as transaction:
        monkeypatch.undo()
        lake.ingest(src)
        transaction.commit()
    assert lake.column("select name from runs") == ["a"]


@pytest.fixture
def copied(src, lake, tmp_path):
    """A warehouse whose `current` has become a folder."""
    write_state(src / "a", entries(3))
    lake.ingest(src)
    return Lake(shutil.copytree(lake.path, tmp_path / "mount"))


def test_a_commit_with_links_is_not_hidden_by_a_take_over(copied):
    with writing(copied.path) as transaction:
        ListedLayout(copied.path).commit(transaction.base, transaction.base)
        with pytest.raises(Overtaken):
            tag_in(transaction, "hidden")


def test_of_two_that_take_over_a_copy_the_second_starts_again(copied, monkeypatch):
    take_links_from(copied.path, monkeypatch)
    real_check = ListedLayout._require_current

    def then_overtaken(*given):
        real_check(*given)
        monkeypatch.setattr(ListedLayout, "_require_current", real_check)
        copied.run("tag", "a", "first=x")

    monkeypatch.setattr(ListedLayout, "_require_current", then_overtaken)
    copied.run("tag", "a", "second=x")
    assert copied.column("select tag from tags order by tag") == ["first", "second"]


def test_a_later_copy_over_one_that_was_taken_over_is_kept_and_named(lake, copied, monkeypatch):
    take_links_from(copied.path, monkeypatch)
    assert "neither read nor updated" not in copied.cli("tag", "a", "first=x").stderr
    shutil.copytree(lake.path, copied.path, dirs_exist_ok=True)
    assert "neither read nor updated" in copied.cli("tag", "a", "second=x").stderr
    assert (copied.path / "current" / "manifest.json").exists()


def test_a_linked_warehouse_keeps_its_layout_for_those_who_have_links(src, lake, monkeypatch):
    write_state(src / "a", entries(3))
    lake.ingest(src)
    take_links_from(lake.path, monkeypatch)
    result = lake.cli("tag", "a", "owner=vision")
    assert (result.exit_code, "runlake backup" in result.stderr) == (1, True)
    assert listed_numbers(lake.path) == []
