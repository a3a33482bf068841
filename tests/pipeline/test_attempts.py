"""Idle, failing and dead schedules can be told apart."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from trainer_logs import entries, write_file, write_state

from runlake.pipeline import LoadFailed
from runlake.pipeline.attempts import recorded_attempt
from runlake.pipeline.load import Load
from runlake.warehouse import RunlakeError
from runlake.warehouse.storage import attempts
from runlake.warehouse.storage.snapshot import current_snapshot
from runlake.warehouse.storage.transaction import writing

pytestmark = pytest.mark.many_loads


@pytest.fixture
def loaded(src, lake):
    write_state(src / "run", entries(3))
    lake.ingest(src)
    return lake


def outcomes(lake):
    return lake.warehouse.attempts()["outcome"].to_list()[::-1]


def record(lake, outcome, minutes_ago, number=0):
    when = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    fields = {"started_at": when, "finished_at": None if outcome == "unfinished" else when}
    fields |= {"error": "No mount." if outcome == "failed" else None, "user": "me", "host": "pod"}
    attempts.store_attempt(lake.path, attempts.Attempt(attempt_id=f"{number:x}", outcome=outcome, **fields))


def test_each_attempt_is_recorded_without_a_snapshot(src, loaded, monkeypatch):
    loaded.ingest(src)
    loaded.ingest(src, dry_run=True)
    with pytest.raises(RunlakeError):
        loaded.ingest(src / "nowhere")
    with pytest.raises(RunlakeError):
        loaded.ingest(src, jobs=0)
    monkeypatch.setenv("RUNLAKE_LOCK_WAIT_SECONDS", "0")
    with writing(loaded.path), pytest.raises(RunlakeError, match="locked"):
        loaded.ingest(src)
    assert outcomes(loaded) == ["loaded", "idle", "failed", "failed", "skipped"]
    assert current_snapshot(loaded.path).number == 1
    first, _, missing, *_ = loaded.warehouse.attempts().reverse().to_dicts()
    assert (first["snapshot"], first["runs_new"], first["sources"]) == (1, 1, [str(src)])
    assert "nowhere does not exist" in missing["error"] and missing["sources"] == [f"{src}/nowhere"]


def test_a_running_load_is_unfinished_and_a_fault_keeps_its_text_out(src, loaded, monkeypatch):
    def crawl(load):
        assert outcomes(loaded) == ["loaded", "unfinished"]
        raise KeyError("hunter2")

    monkeypatch.setattr(Load, "crawl", crawl)
    with pytest.raises(KeyError):
        loaded.ingest(src)
    assert outcomes(loaded) == ["loaded", "failed"]
    error = loaded.warehouse.attempts()["error"][0]
    assert "KeyError" in error and "hunter2" not in error


def test_strict_fails_the_attempt_after_loading_the_rest(src, loaded):
    write_file(src / "bad" / "trainer_state.json", "{")
    write_state(src / "run", entries(4))
    with pytest.raises(LoadFailed, match="1 file rejected") as failure:
        loaded.ingest(src, strict=True)
    assert (failure.value.report.runs_updated, failure.value.report.snapshot) == (1, 2)
    loaded.ingest(src)
    assert outcomes(loaded) == ["loaded", "failed", "idle"]


def test_the_command_records_each_failure_once(src, loaded):
    for sources in ([src, "nowhere"], ["nowhere"]):
        assert loaded.cli("ingest", *sources).exit_code == 1
    assert outcomes(loaded) == ["loaded", "failed", "failed"]


def test_a_load_that_sees_no_run_is_no_good_check(src, lake):
    lake.ingest(src)
    assert outcomes(lake) == ["failed"]


def test_nothing_is_recorded_where_there_is_no_warehouse(src, lake):
    write_file(lake.path / "thesis.txt", "mine")
    with pytest.raises(RunlakeError):
        lake.ingest(src)
    assert [path.name for path in lake.path.iterdir()] == ["thesis.txt"]


def test_a_load_succeeds_though_it_cannot_be_recorded(src, loaded):
    shutil.rmtree(loaded.path / "attempts")
    write_file(loaded.path / "attempts", "in the way")
    result = loaded.cli("ingest", src)
    assert (result.exit_code, "may not show it" in result.stderr) == (0, True)


def test_racing_writers_keep_the_record_small_and_the_last_failure(loaded):
    record(loaded, "failed", 60)

    def check(_):
        with recorded_attempt(loaded.path):
            pass

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, range(2 * attempts.KEPT)))
    check(None)
    assert sorted(outcomes(loaded)) == ["failed", *["idle"] * attempts.KEPT, "loaded"]
    assert len(list((loaded.path / "attempts").iterdir())) == attempts.KEPT + 2


@pytest.mark.parametrize(
    ("history", "problem"),
    [
        ([("idle", 29), ("failed", 1)], None),
        ([("idle", 31)], "No load has been tried in the last 30m"),
        ([("loaded", 31), ("failed", 5), ("unfinished", 0)], "The last failure was: No mount."),
        ([("idle", 31), ("unfinished", 5)], "still running, or was killed"),
        ([("idle", 31), ("skipped", 5)], "gave way to another writer"),
        ([("idle", -600)], "No good check"),
    ],
)
def test_max_age(loaded, history, problem):
    shutil.rmtree(loaded.path / "attempts")
    for number, (outcome, minutes_ago) in enumerate(history):
        record(loaded, outcome, minutes_ago, number)
    result = loaded.cli("status", "--max-age", "30m", "--json")
    status = json.loads(result.stdout)
    assert (result.exit_code, status["runs"], "error" in status) == (int(bool(problem)), 1, bool(problem))
    assert not problem or (problem in status["error"] and problem in result.stderr)


def test_status_says_why_no_load_has_ever_committed(src, lake, monkeypatch):
    def lost(load):
        raise RunlakeError("The cluster was lost.")

    write_state(src / "run", entries(3))
    monkeypatch.setattr(Load, "read", lost)
    assert lake.cli("ingest", src).exit_code == 1
    result = lake.cli("status", "--max-age", "30m", "--attempts", "--json")
    status = json.loads(result.stdout)
    assert (result.exit_code, [one["outcome"] for one in status["attempts"]]) == (1, ["failed"])
    assert status["error"].endswith("yet. The last failure was: The cluster was lost.")
    assert "The cluster was lost." in lake.cli("status").stderr


def test_status_lists_attempts(src, loaded):
    loaded.ingest(src)
    assert [row["outcome"] for row in loaded.cli_rows("status", "--attempts")] == ["idle", "loaded"]
    (status,) = loaded.cli_rows("status")
    assert (status["last_attempt"], status["last_good_check_at"]) == ("idle", status["last_attempt_at"])


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["ingest", "nowhere"], 1, "nowhere does not exist"),
        (["ingest", "src"], 1, "no usable training log"),
        (["ingest"], 2, "Name a directory"),
        (["ingest", "src", "--jobs", "none"], 2, "--jobs"),
        (["ingest", "src", "--config", "missing.toml"], 1, "missing.toml"),
        (["status"], 1, "There is no warehouse"),
        (["status", "--max-age", "30"], 2, "no interval"),
    ],
)
def test_a_failure_prints_json_too(src, lake, arguments, code, message):
    result = lake.cli(*arguments, "--json")
    assert (result.exit_code, message in json.loads(result.stdout)["error"]) == (code, True)
    assert message in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [["status", "--format", "json"], ["runs", "--format=json"], ["sql", "--format", "json", "from runs"]],
)
def test_so_does_one_that_was_to_print_rows_as_json(lake, arguments):
    result = lake.cli(*arguments)
    assert (result.exit_code, "There is no warehouse" in json.loads(result.stdout)["error"]) == (1, True)


def test_rows_that_were_printed_before_a_failure_stay_the_only_json(loaded):
    shutil.rmtree(loaded.path / "attempts")
    result = loaded.cli("status", "--max-age", "30m", "--format", "json")
    assert (result.exit_code, [row["runs"] for row in json.loads(result.stdout)]) == (1, [1])
