"""Attempts and notices where there is no lock, and sources on a store that fails."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from lakes import Lake
from made_up_runs import grpo, write_run
from s3_server import KEY, SECRET, bucket, free_ports, s3_server  # noqa: F401
from trainer_logs import entries, state_text, write_state

from runlake.pipeline import LoadFailed
from runlake.pipeline.alerts.notices import mark_delivered, pending_notices
from runlake.pipeline.load import Load
from runlake.warehouse.roots import root_at
from runlake.warehouse.storage import attempts
from runlake.warehouse.storage.files import files_in

# ruff: noqa: F811


def test_racing_loads_are_recorded_and_alert_once(bucket, src, monkeypatch):
    monkeypatch.setattr(attempts, "KEPT", 3)
    lake, root = Lake(f"{bucket.url}/lake"), root_at(f"{bucket.url}/lake")
    write_state(src / "calm", entries(3))
    lake.ingest(src)
    write_run(src / "sick", grpo(completions__clipped_ratio=1.0))
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: lake.ingest(src, jobs=1), range(6)))
    lake.ingest(src)
    assert sorted(lake.warehouse.attempts()["outcome"]) == ["idle"] * 3 + ["loaded"] * 2
    assert len(files_in(root).list("attempts")) == 5
    assert [notice.kind for notice in pending_notices(root)] == ["finding", "changed"]
    mark_delivered(root, pending_notices(root))
    assert (pending_notices(root), lake.cli_rows("status", "--max-age", "10m")[0]["snapshot"]) == ([], 2)


@pytest.mark.many_loads
def test_an_overtaken_load_does_not_take_the_winners_runs_for_gone(bucket, monkeypatch):
    lake, source = Lake(f"{bucket.url}/lake"), f"{bucket.url}/runs"
    bucket.put({"runs/a/trainer_state.json": state_text(entries(3, "a")).encode()})
    read = Load.read

    def overtaken(load):
        monkeypatch.setattr(Load, "read", read)
        bucket.put({"runs/b/trainer_state.json": state_text(entries(3, "b")).encode()})
        lake.ingest(source, jobs=1)
        read(load)

    monkeypatch.setattr(Load, "read", overtaken)
    assert lake.ingest(source, jobs=1).runs_unchanged == 2
    assert lake.column("select source_present from runs") == [True, True]


@pytest.mark.many_loads
def test_stores_that_fail_stop_no_other_source_and_leave_no_secret(bucket, src, lake):
    bucket.put({"runs/a/trainer_state.json": state_text(entries(3, "a")).encode()})
    lake.ingest(f"{bucket.url}/runs")
    write_state(src / "b", entries(3))
    closed = f"http://127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(LoadFailed) as failure:
        lake.ingest(
            f"{bucket.url}/runs?key={KEY}&secret={SECRET}&endpoint_url={closed}", f"{bucket.url}/no", src
        )
    failed = [(source.path, source.transient) for source in failure.value.report.failed_sources]
    assert failed == [(f"{bucket.url}/runs", True), (f"{bucket.url}/no", False)]
    assert lake.column("select source_present from runs") == [True, True]
    assert SECRET not in lake.run("status", "--attempts", "--json")
