from trainer_logs import entries, write_file, write_state

from runlake.ui.queries import loads
from runlake.warehouse.query.reader import SnapshotReader
from runlake.warehouse.storage.attempts import last_good_check


def test_an_idle_load_is_a_check_and_a_dry_run_is_none(src, lake):
    write_state(src / "run", entries(5))
    assert last_good_check(lake.path) is None
    lake.ingest(src)
    first = last_good_check(lake.path)
    lake.ingest(src, dry_run=True)
    assert last_good_check(lake.path) == first
    assert lake.ingest(src).snapshot is None
    assert last_good_check(lake.path) > first


def test_files_that_need_a_look_are_those_of_the_report_worst_first(src, lake, monkeypatch):
    write_state(src / "good", entries(5))
    write_file(src / "c" / "trainer_state.json", "no JSON")
    lines = [f'{{"step": {step}, "loss": {1 / step}}}\n' for step in range(1, 30)]
    write_file(src / "b" / "metrics.jsonl", "".join([*lines[:20], "{broken\n", *lines[20:]]))
    write_file(src / "a" / "history.pkl", "x")
    report = lake.ingest(src)
    expected = [problem.path for problem in (*report.rejected, *report.warnings, *report.passed_over)]
    assert report.rejected and report.warnings and report.passed_over
    history = SnapshotReader(lake.path).read(loads.load_history)
    assert [file["file_path"] for file in history["files"]] == expected
    monkeypatch.setattr(loads, "_FILES_LISTED", 1)
    history = SnapshotReader(lake.path).read(loads.load_history)
    assert (len(history["files"]), history["files_total"]) == (1, len(expected))
