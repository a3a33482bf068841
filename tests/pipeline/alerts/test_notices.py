"""Alerts are stored by the commit that finds them, and wait there for whoever delivers them."""

import time

import pytest
from made_up_runs import grpo, write_run
from trainer_logs import entries, write_file, write_state

from runlake.pipeline.alerts import notices
from runlake.pipeline.alerts.notices import mark_delivered, pending_notices
from runlake.warehouse.errors import QueryError
from runlake.warehouse.storage.snapshot import current_snapshot
from runlake.warehouse.storage.transaction import Transaction

DAY = 24 * 3600


def kinds(lake):
    return [notice.kind for notice in pending_notices(lake.path)]


def deliver(lake):
    mark_delivered(lake.path, pending_notices(lake.path))


def days_pass(monkeypatch, days):
    monkeypatch.setattr(notices, "_now", lambda: round((time.time() + days * DAY) * 1e6))


@pytest.fixture
def loaded(src, lake):
    write_state(src / "calm", entries(3))
    lake.ingest(src)
    return lake


def test_a_finding_outlives_a_death_right_after_its_commit(src, loaded, monkeypatch):
    deliver(loaded)
    write_run(src / "sick", grpo(completions__clipped_ratio=1.0))
    commit = Transaction.commit

    def commit_and_die(transaction):
        commit(transaction)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Transaction, "commit", commit_and_die)
        loaded.ingest(src)
    finding, changed = pending_notices(loaded.path)
    assert (finding.payload["name"], finding.payload["check_name"]) == ("sick", "truncation")
    assert changed.payload == {
        "snapshot": 2,
        "runs_new": 1,
        "runs_updated": 0,
        "runs_removed": 0,
        "commits": 1,
    }

    write_state(src / "calm", entries(4))
    assert loaded.ingest(src).new_findings == []
    assert pending_notices(loaded.path)[0] == finding
    mark_delivered(loaded.path, [finding])
    assert (kinds(loaded), current_snapshot(loaded.path).number) == (["changed"], 3)


def fail_checks(monkeypatch):
    def fail(*_):
        raise QueryError("Out of memory")

    monkeypatch.setattr("runlake.warehouse.checks.new_findings.new_findings", fail)


def test_failing_checks_do_not_keep_points_out_and_only_delay_alerts(src, loaded, monkeypatch):
    write_run(src / "sick", grpo(completions__clipped_ratio=1.0))
    with monkeypatch.context() as patch:
        fail_checks(patch)
        assert [loaded.ingest(src).snapshot for _ in range(2)] == [2, None]
    loaded.warehouse.tag("calm", {"a": "b"})
    assert [(one.name, one.check_name) for one in loaded.ingest(src).new_findings] == [("sick", "truncation")]
    assert loaded.ingest(src).snapshot is None
    assert kinds(loaded).count("finding") == 1


def test_an_unchecked_run_may_be_forgotten(src, loaded, monkeypatch):
    write_run(src / "sick", grpo(completions__clipped_ratio=1.0))
    with monkeypatch.context() as patch:
        fail_checks(patch)
        loaded.ingest(src)
    loaded.warehouse.forget("sick")
    assert loaded.ingest(src).new_findings == []
    assert "unchecked" not in current_snapshot(loaded.path).rules


@pytest.mark.many_loads
def test_changes_are_folded_and_delivered_notices_are_dropped(src, loaded):
    write_state(src / "other", entries(3, seed=1))
    loaded.ingest(src)
    loaded.warehouse.tag("calm", {"a": "b"})
    loaded.warehouse.forget("other")
    (changed,) = pending_notices(loaded.path)
    assert changed.payload == {
        "snapshot": 4,
        "runs_new": 2,
        "runs_updated": 1,
        "runs_removed": 1,
        "commits": 4,
    }
    deliver(loaded)
    assert (loaded.ingest(src).runs_new, kinds(loaded)) == (0, [])
    loaded.warehouse.tag("calm", {"a": "c"})
    assert pending_notices(loaded.path)[0].payload["commits"] == 1
    assert loaded.value("select count(*) from _notices") == 1


@pytest.mark.many_loads
def test_a_file_is_news_when_it_becomes_rejected(src, loaded):
    def rejected_after_writing(text):
        deliver(loaded)
        write_file(src / "bad" / "trainer_state.json", text)
        loaded.ingest(src)
        return [one.payload for one in pending_notices(loaded.path) if one.kind == "rejected"]

    (first,) = rejected_after_writing("{")
    assert (first["files_rejected"], first["files"][0]["path"]) == (1, f"{src}/bad/trainer_state.json")
    assert rejected_after_writing("{ still broken") == []
    assert rejected_after_writing(write_state(src / "bad", entries(3, seed=1)).read_text()) == []
    assert len(rejected_after_writing("{")) == 1


@pytest.mark.many_loads
@pytest.mark.parametrize(("has_listener", "days"), [(False, 2), (True, 8)])
def test_old_news_lapses(src, loaded, monkeypatch, has_listener, days):
    if has_listener:
        mark_delivered(loaded.path, [])
    write_file(src / "bad" / "trainer_state.json", "{")
    write_state(src / "calm", entries(4))
    loaded.ingest(src)
    days_pass(monkeypatch, days - 0.1)
    assert kinds(loaded) == ["rejected", "changed"]
    days_pass(monkeypatch, days + 0.1)
    assert kinds(loaded) == ["changed"]
    deliver(loaded)
    assert kinds(loaded) == []


@pytest.mark.many_loads
def test_damaged_marks_repeat_a_notice_and_lose_none(loaded):
    before = pending_notices(loaded.path)
    deliver(loaded)
    write_file(loaded.path / "notices-delivered.json", "{")
    assert pending_notices(loaded.path) == before != []


def test_there_are_none_without_a_warehouse(lake):
    deliver(lake)
    assert (kinds(lake), lake.path.exists()) == ([], False)
