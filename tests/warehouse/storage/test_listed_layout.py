"""Warehouses without links or locks. Each test runs on such a folder and on an object store."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import released_warehouse
from lakes import EXAMPLES, Lake, cli, stable_rows
from s3_server import bucket, s3_server  # noqa: F401
from trainer_logs import entries, write_state
from without_links import tag_in, take_links_from

from runlake.pipeline import load
from runlake.pipeline.load import Load
from runlake.warehouse import RunlakeError
from runlake.warehouse.export.refresh import check_destination
from runlake.warehouse.roots import root_at
from runlake.warehouse.storage import labels
from runlake.warehouse.storage.files import FolderFiles, files_in
from runlake.warehouse.storage.listed import ListedLayout
from runlake.warehouse.storage.races import Overtaken
from runlake.warehouse.storage.snapshot import current_snapshot, listed_numbers
from runlake.warehouse.storage.transaction import writing
from runlake.warehouse.tables import FORMAT_VERSION

pytestmark = pytest.mark.slow


@pytest.fixture(params=["folder", pytest.param("store", marks=pytest.mark.slow)])
def listed(request, tmp_path, monkeypatch):
    if request.param == "store":
        return Lake(f"{request.getfixturevalue('bucket').url}/the lake")
    take_links_from(tmp_path / "mount", monkeypatch)
    return Lake(tmp_path / "mount" / "the [1] lake")


@pytest.fixture
def root(listed):
    return root_at(str(listed.path))


@pytest.fixture
def two_runs(src, listed):
    write_state(src / "a", entries(5))
    write_state(src / "b", entries(5, seed=1))
    listed.ingest(src)


@pytest.fixture
def no_grace(monkeypatch):
    monkeypatch.setenv("RUNLAKE_SNAPSHOT_GRACE_SECONDS", "0")


def unneeded_files(root):
    snapshot = current_snapshot(root)
    return set(files_in(root).list("data")) ^ set(map(snapshot.key_of, snapshot.files))


def test_it_holds_what_a_linked_warehouse_holds(listed, root, examples_lake):
    listed.ingest(EXAMPLES)
    assert current_snapshot(root).is_listed
    assert stable_rows(listed) == stable_rows(examples_lake)
    for command in ("runs", "top eval/loss", "doctor", "compare lr*", "explain eval/loss"):
        assert listed.run(*command.split()) == examples_lake.run(*command.split()).replace(
            str(examples_lake.path), str(listed.path) if " " not in str(listed.path) else f"'{listed.path}'"
        )
    assert "is whole" in listed.run("verify")


def test_each_kind_of_change_is_committed(src, listed, two_runs):
    write_state(src / "a", entries(8))
    assert listed.ingest(src).runs_updated == 1
    listed.run("tag", "a", "owner=vision")
    listed.run("rename", "a", "first")
    listed.run("forget", "b", "--yes")
    assert listed.rows(
        "select name, steps_done, tag_owner from run_summary join run_params using (run_id)"
    ) == [("first", 8, "vision")]
    listed.run("forget", "--undo", "b")
    listed.run("merge", "first", "b")
    assert listed.value("select count(*) from runs") == 1
    assert "is whole" in listed.run("verify")


def test_files_keep_their_names_and_an_idle_load_adds_none(src, listed, root, two_runs):
    before = current_snapshot(root), files_in(root).list("data")
    assert listed.ingest(src).snapshot is None
    assert (current_snapshot(root), files_in(root).list("data")) == before
    listed.run("tag", "a", "owner=vision")
    assert current_snapshot(root).files_of("metrics") == before[0].files_of("metrics")


def test_a_load_that_is_overtaken_starts_again(src, listed, two_runs, no_grace, monkeypatch):
    write_state(src / "a", entries(8))
    real_commit, tries = Load.commit, []

    def overtaken_once(one):
        tries.append(one)
        if len(tries) == 1:
            listed.run("tag", "b", "owner=vision")
        return real_commit(one)

    monkeypatch.setattr(Load, "commit", overtaken_once)
    assert (listed.ingest(src).runs_updated, len(tries)) == (1, 2)
    assert listed.rows("select max(steps_done), (select count(*) from tags) from run_summary") == [(8, 1)]


def test_a_load_that_is_overtaken_in_its_health_checks_reports_no_damage(
    src, listed, two_runs, no_grace, monkeypatch
):
    real_checks = load.findings_brought

    def overtaken_once(transaction, run_ids):
        monkeypatch.setattr(load, "findings_brought", real_checks)
        transaction.finished()
        listed.ingest(src)
        return real_checks(transaction, run_ids)

    monkeypatch.setattr(load, "findings_brought", overtaken_once)
    write_state(src / "a", [*entries(5), *({"step": step, "loss": float("nan")} for step in (6, 7, 8))])
    result = listed.cli("ingest", src)
    assert (result.exit_code, result.stderr) == (0, "")


def test_a_writer_whose_files_are_cleaned_up_starts_again_unless_it_has_committed(
    listed, root, two_runs, no_grace
):
    with pytest.raises(Overtaken), writing(root) as transaction:
        listed.run("rename", "a", "first")
        tag_in(transaction, "late")
    with pytest.raises(RunlakeError, match="The export failed"), writing(root) as transaction:
        tag_in(transaction, "mine")
        listed.run("tag", "b", "next=x")
        raise RunlakeError("The export failed.")
    assert listed.column("select distinct tag from tags order by tag") == ["mine", "next"]


def test_a_writer_does_not_commit_onto_another_warehouse_with_its_number(src, listed, root, two_runs):
    with pytest.raises(Overtaken), writing(root) as transaction:
        labels.run_names(transaction), transaction.finished()
        files_in(root).remove([*files_in(root).list("manifests")])
        listed.ingest(src / "a")
        transaction.commit()
    assert listed.column("select name from runs") == ["a"]


def test_the_grace_runs_from_the_commit_and_not_from_its_first_upload(listed, root, two_runs, monkeypatch):
    real_commit, real_time = ListedLayout.commit, time.time

    def two_hours_long(*given):
        monkeypatch.setattr(time, "time", lambda: real_time() + 7200)
        return real_commit(*given)

    monkeypatch.setattr(ListedLayout, "commit", two_hours_long)
    listed.run("tag", "a", "owner=vision")
    assert listed_numbers(root) == [1, 2]


@pytest.mark.parametrize("listed", ["folder"], indirect=True)
def test_a_reader_finds_the_commit_that_slips_by_its_listing(listed, root, two_runs, no_grace, monkeypatch):
    real_list = FolderFiles.list

    def overtaken(files, folder):
        if folder == "manifests/000001":
            monkeypatch.setattr(FolderFiles, "list", real_list)
            listed.run("tag", "a", "owner=vision")
        return real_list(files, folder)

    monkeypatch.setattr(FolderFiles, "list", overtaken)
    assert current_snapshot(root).number == 2


def test_of_writers_that_commit_at_once_one_wins(listed, root, two_runs, monkeypatch):
    together, real_create = threading.Barrier(6, timeout=120), ListedLayout._create_manifest
    monkeypatch.setattr(
        ListedLayout, "_create_manifest", lambda *given: (together.wait(), real_create(*given))
    )

    def race(number):
        try:
            with writing(root) as transaction:
                tag_in(transaction, f"writer_{number}")
        except Overtaken:
            return None
        return f"writer_{number}"

    with ThreadPoolExecutor(6) as threads:
        winners = list(filter(None, threads.map(race, range(6))))
    assert len(winners) == 1
    assert listed.column("select distinct tag from tags") == winners


def test_racing_edits_all_arrive_while_the_clean_up_runs(listed, root, two_runs, no_grace):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: Lake(listed.path).warehouse.tag("a", {f"t{number}": "x"}), range(8)))
    assert listed.column("select tag from tags order by tag") == [f"t{number}" for number in range(8)]
    listed.run("tag", "b", "last=x")
    assert (unneeded_files(root), listed_numbers(root)) == (set(), [10])


def test_a_slow_writer_cannot_take_the_number_of_an_expired_snapshot(
    listed, root, two_runs, no_grace, monkeypatch
):
    real_create = ListedLayout._create_manifest

    def slowly(*given):
        monkeypatch.setattr(ListedLayout, "_create_manifest", real_create)
        listed.run("tag", "a", "second=x")
        listed.run("tag", "a", "third=x")
        assert listed_numbers(root) == [3]
        real_create(*given)

    monkeypatch.setattr(ListedLayout, "_create_manifest", slowly)
    listed.run("tag", "a", "slow=x")
    assert listed.column("select tag from tags order by tag") == ["second", "slow", "third"]
    assert (unneeded_files(root), listed_numbers(root)) == (set(), [4])


def test_the_clean_up_does_not_trust_a_listing_that_missed_the_newest_snapshot(
    listed, root, two_runs, monkeypatch
):
    listed.run("tag", "a", "second=x")
    listed.run("rename", "a", "third")
    files = files_in(root)
    # What a slow writer leaves under the number of an expired snapshot: it lacks that one's tags.
    files.write("manifests/000002/manifest.json", files.read("manifests/000001/manifest.json"))
    listings = iter([[1, 2]])
    monkeypatch.setattr(
        "runlake.warehouse.storage.listed.listed_numbers", lambda at: next(listings, listed_numbers(at))
    )
    ListedLayout(root).expire(0)
    assert listed.column("select tag from tags") == ["second"]


def test_the_clean_up_spares_an_unfinished_commit(src, listed, root, two_runs, monkeypatch):
    listed.run("tag", "a", "early=x")
    real_create = ListedLayout._create_manifest

    def after_a_clean_up(*given):
        ListedLayout(root).expire(0)
        assert listed_numbers(root) == [2]
        real_create(*given)

    monkeypatch.setattr(ListedLayout, "_create_manifest", after_a_clean_up)
    write_state(src / "a", entries(8))
    assert listed.ingest(src).snapshot == 3
    assert "is whole" in listed.run("verify")


def test_the_clean_up_spares_readers_and_strangers_files(src, listed, root, two_runs, monkeypatch):
    first = current_snapshot(root)
    files_in(root).write("data/metrics/notes.txt", b"mine")
    write_state(src / "a", entries(8))
    listed.ingest(src)
    assert all(map(first.checked_bytes, first.files))
    monkeypatch.setenv("RUNLAKE_SNAPSHOT_GRACE_SECONDS", "0")
    listed.ingest(src)
    assert unneeded_files(root) == {"data/metrics/notes.txt"}


def test_a_query_whose_snapshot_expires_is_run_on_the_next(src, listed, two_runs, no_grace):
    def last_step(session):
        if session.snapshot.number == 1:
            write_state(src / "a", entries(8))
            listed.ingest(src)
        return session.rows("select max(step) from metrics").rows

    assert listed.warehouse._reader.read(last_step) == [(8,)]


def test_damage_is_named_and_never_rewritten(src, listed, root, two_runs):
    snapshot = current_snapshot(root)
    (file,) = snapshot.files_of("metrics")
    files_in(root).write(snapshot.key_of(file), b"x" * file.size)
    write_state(src / "a", entries(8))
    for command in (("verify", "--format", "csv"), ("ingest", src)):
        result = listed.cli(*command)
        assert (result.exit_code, f"{listed.path}/data/metrics/{file.name}" in result.output) == (1, True)
    assert "runlake verify" in listed.cli("sql", "from metrics").stderr


def test_a_backup_goes_there_and_back_with_its_views(listed, root, examples_lake, tmp_path):
    original = Lake(shutil.copytree(examples_lake.path, tmp_path / "original", symlinks=True))
    files_in(original.path).write("views/names.sql", b"select name from runs")
    original.run("backup", listed.path)
    listed.run("backup", tmp_path / "back")
    back = Lake(tmp_path / "back")
    assert (current_snapshot(root).is_listed, (back.path / "current").is_symlink()) == (True, True)
    assert (back.path / "catalog.duckdb").exists()
    for copy in (listed, back):
        assert copy.rows("from runs order by all") == original.rows("from runs order by all")
        assert copy.rows("from names order by all") == original.rows("from names order by all")
        assert "is whole" in copy.run("verify")
        assert copy.ingest(EXAMPLES).snapshot is None
    for destination in (listed.path, f"{listed.path}/inner"):
        assert listed.cli("backup", destination).exit_code == 1


def test_a_released_warehouse_is_read_as_it_lies_and_upgraded_there(listed, root, tmp_path):
    released = released_warehouse.unpack(tmp_path)
    released.lake.run("backup", listed.path)
    assert current_snapshot(root).format_version == 1
    assert listed.rows("from runs order by all") == released.lake.rows("from runs order by all")
    assert listed.ingest(released.sources, config=released.config, dry_run=True).dry_run
    for lake in (listed, released.lake):
        lake.ingest(released.sources, config=released.config)
    assert current_snapshot(root).format_version == FORMAT_VERSION
    assert stable_rows(listed) == stable_rows(released.lake)
    assert "is whole" in listed.run("verify")


def test_a_place_with_other_files_is_not_written_to(listed, root):
    files_in(root).write("weights/model.bin", b"w")
    result = listed.cli("ingest", EXAMPLES / "sft")
    assert (result.exit_code, "is no runlake warehouse" in result.stderr) == (1, True)
    assert files_in(root).names() == {"weights"}
    assert "There is no warehouse" in listed.cli("runs").stderr


def test_a_url_that_cannot_hold_a_warehouse_is_refused():
    assert "cannot hold a warehouse" in cli("runs", "-w", "hf://owner/name").stderr


@pytest.mark.parametrize("path", ["bucket//lake", "bucket/./lake", "bucket/runs/../lake"])
def test_a_url_whose_keys_a_store_may_respell_is_refused(path):
    with pytest.raises(RunlakeError, match="Write the URL without them"):
        root_at(f"s3://{path}")
    with pytest.raises(RunlakeError, match="Write the URL without them"):
        check_destination(root_at("lake"), f"s3://{path}", "delta")


def test_an_output_file_at_a_url_is_refused_without_its_secret(examples_lake):
    result = examples_lake.cli("sql", "from runs", "-o", "s3://key:hidden@bucket/runs.csv")
    assert (result.exit_code, "s3://bucket/runs.csv is a URL" in result.stderr) == (1, True)
