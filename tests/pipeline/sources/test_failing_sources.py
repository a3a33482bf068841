"""A source that is empty or out of reach stops no other, and none of its runs is taken for gone."""

import errno
import json
import os
import shutil

import pytest
from trainer_logs import entries, write_checkpoint, write_file

from runlake.pipeline import LoadFailed
from runlake.pipeline.load import open_load
from runlake.pipeline.request import Request
from runlake.pipeline.sources.files import LocalStorage

pytestmark = pytest.mark.many_loads

ALL_THERE = (
    "select bool_and(source_present and on_disk) and (select bool_and(file_present) from files) "
    "from runs join checkpoints using (run_id)"
)


@pytest.fixture
def two(src, lake):
    for name in "ab":
        write_checkpoint(src / name / f"run-{name}", entries(3, seed=name))
    lake.ingest(src / "a", src / "b")
    write_checkpoint(src / "b" / "run-b", entries(6, seed="b"))
    return src / "a", src / "b"


def unmount(folder, left=()):
    shutil.rmtree(folder)
    folder.mkdir()
    for name in left:
        (folder / name).mkdir(parents=True) if name.endswith("/") else write_file(folder / name, "")


def stale_listing(monkeypatch, folder):
    listing = LocalStorage.list

    def stale(storage, path):
        if path == str(folder):
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return listing(storage, path)

    monkeypatch.setattr(LocalStorage, "list", stale)


MISHAPS = {
    "missing": (lambda a, patch: shutil.rmtree(a), "does not exist"),
    "empty": (lambda a, patch: unmount(a), "is empty"),
    "no real file": (lambda a, patch: unmount(a, [".gitkeep", "lost+found/", "run-a/x/"]), "is empty"),
    "stale": (lambda a, patch: stale_listing(patch, a), "Stale file handle"),
    "stale midway": (lambda a, patch: stale_listing(patch, a / "run-a"), "Stale file handle"),
}


@pytest.mark.parametrize(("mishap", "reason"), MISHAPS.values(), ids=list(MISHAPS))
def test_the_others_load_and_the_load_fails_at_the_end(two, lake, monkeypatch, mishap, reason):
    a, b = two
    mishap(a, monkeypatch)
    with pytest.raises(LoadFailed, match=reason) as failure:
        lake.ingest(a, b)
    report = failure.value.report
    (failed,) = report.failed_sources
    assert (report.runs_updated, report.snapshot, failed.transient) == (1, 2, "Stale" in reason)
    assert failed.path.startswith(str(a))
    for sources in ([a], [a.parent, a]):
        with pytest.raises(LoadFailed, match=reason):
            lake.ingest(*sources)
    assert lake.value(ALL_THERE)


def test_a_mount_that_goes_during_the_crawl(two, lake, monkeypatch):
    a, b = two
    listing = LocalStorage.list

    def vanishing(storage, path):
        if path == str(a / "run-a"):
            unmount(a)
        return listing(storage, path)

    monkeypatch.setattr(LocalStorage, "list", vanishing)
    with pytest.raises(LoadFailed, match="is empty"):
        lake.ingest(a, b)
    assert lake.value(ALL_THERE)


def test_the_command_exports_reports_and_then_fails(two, lake, tmp_path):
    a, b = two
    unmount(a)
    result = lake.cli("ingest", a, b, "nowhere", "--json", "--export", tmp_path / "bi")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["runs_updated"], report["exported"]) == (1, 1, True)
    assert [source["path"] for source in report["failed_sources"]] == [str(tmp_path / "nowhere"), str(a)]
    assert all(why in text for why in ("is empty", "not exist") for text in (report["error"], result.stderr))


def test_any_file_says_that_a_source_was_emptied_on_purpose(two, lake):
    unmount(two[0], ["README"])
    lake.ingest(*two)
    assert lake.column("select name from runs where not source_present") == ["run-a"]


def test_a_run_that_moves_out_of_its_source_stays_one_run(two, lake):
    a, b = two
    (a / "run-a").rename(b / "run-a")
    with pytest.raises(LoadFailed, match="is empty"):
        lake.ingest(a, b)
    assert lake.rows("select name, path from runs order by name") == [
        (f"run-{n}", f"{b}/run-{n}") for n in "ab"
    ]


def test_an_empty_source_that_never_held_a_log_fails_only_beside_others(two, lake, src):
    (src / "c").mkdir()
    assert lake.ingest(src / "c").failed_sources == []
    with pytest.raises(LoadFailed, match="c is empty"):
        lake.ingest(src / "c", two[1])


def test_a_crawl_can_be_tried_again_while_a_source_may_come_back(two, lake, monkeypatch):
    with open_load(Request.of(two, lake.path)) as load:
        with monkeypatch.context() as patch, pytest.raises(LoadFailed) as failure:
            stale_listing(patch, two[0])
            load.crawl(will_retry=True)
        assert failure.value.transient
        load.crawl(will_retry=True)
        load.read()
        report = load.commit()
    assert (report.runs_updated, report.runs_unchanged, report.failed_sources) == (1, 1, [])


def test_a_load_that_starts_again_lists_a_store_again(lake):
    import fsspec

    store = fsspec.filesystem("memory")
    folder = f"/{lake.path.parent.name}"
    request, found = None, []
    for name in "ab":
        store.pipe(f"{folder}/{name}/metrics.csv", f"step,loss\n1,0.{ord(name)}\n2,0.5\n".encode())
        request = request or Request.of(f"memory://{folder[1:]}", lake.path, jobs=1)
        with open_load(request) as load:
            load.crawl()
            load.read()
            found.append(load.commit().runs_new)
    assert found == [1, 1]
