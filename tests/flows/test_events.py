# ruff: noqa: F811
import http.server
import json
import os
import threading
import time

import pytest
from prefect_server import api, eventually  # noqa: F401
from trainer_logs import entries, write_checkpoint, write_file, write_state

from runlake import flows
from runlake.pipeline import load
from runlake.pipeline.alerts import stalls
from runlake.pipeline.alerts.notices import pending_notices
from runlake.warehouse.errors import RunlakeError
from runlake.warehouse.stores import StoreError

CHANGED, REJECTED = "runlake.warehouse.changed", "runlake.files.rejected"


@pytest.fixture
def flow(api):
    return flows.ingest_flow


def gone_nan(seed):
    broken = [entry | {"loss": float("nan")} for entry in entries(range(31, 41), seed)]
    return entries(30, seed) + broken


@pytest.fixture
def webhook():
    received = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", received
        server.shutdown()


def test_each_new_critical_finding_fires_an_automation_once(flow, api, src, lake, webhook):
    from prefect.automations import Automation, EventTrigger, SendNotification
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    url, received = webhook
    block = CustomWebhookNotificationBlock(name="chat", url=url, json_data={"text": "{{body}}"})
    Automation(
        name="Critical finding",
        trigger=EventTrigger(
            expect={"runlake.finding.critical"},
            match={"runlake.warehouse": str(lake.path)},
            for_each={"prefect.resource.id", "runlake.check"},
        ),
        actions=[
            SendNotification(
                block_document_id=block.save("chat", overwrite=True),
                body="{{ event.payload.name }}: {{ event.payload.check_name }}",
            )
        ],
    ).create()
    write_state(src / "old", gone_nan(0))
    for seed in (1, 2):
        write_state(src / f"run{seed}", entries(30, seed))
    assert flow(src, lake.path).new_findings == []

    for seed in (1, 2):
        write_state(src / f"run{seed}", gone_nan(seed))
    report = flow(src, lake.path)
    flow(src, lake.path)

    critical = [finding for finding in report.new_findings if finding.severity == "critical"]
    assert {finding.name for finding in critical} == {"run1", "run2"}
    eventually(lambda: len(received) >= len(critical) <= len(api.alerts(lake)))
    assert sorted(json.loads(body)["text"] for body in received) == sorted(
        f"{finding.name}: {finding.check_name}" for finding in critical
    )
    assert len(api.alerts(lake)) == len(critical)
    assert critical[0].evidence in api.artifact(api.flow_runs(lake)[1])


def test_a_failed_export_loses_no_alert(flow, api, src, lake, monkeypatch):
    write_state(src / "run", entries(30))
    lake.ingest(src)
    write_state(src / "run", gone_nan(0))

    def refuse(*arguments):
        raise StoreError("the store is down")

    monkeypatch.setattr(load, "refresh_export", refuse)
    with pytest.raises(RunlakeError, match="the store is down"):
        flow(src, lake.path, export="bi")

    artifact = api.artifact(api.flow_runs(lake)[0])
    assert "the store is down" in artifact and "**critical**" in artifact
    eventually(lambda: api.alerts(lake))


@pytest.fixture
def seen_by_hand(src, lake):
    """The critical findings that a load without Prefect has stored."""
    write_state(src / "run", entries(30))
    lake.ingest(src)
    write_state(src / "run", gone_nan(0))
    critical = [one.model_dump() for one in lake.ingest(src).new_findings if one.severity == "critical"]
    assert critical
    return sorted(critical, key=str)


def payloads(events):
    return sorted((event["payload"] for event in events), key=str)


@pytest.mark.parametrize("source", ["src", "nowhere"])
def test_an_idle_or_failing_run_alerts_of_what_a_manual_load_saw(flow, api, lake, seen_by_hand, source):
    flow(source, lake.path, dry_run=True, return_state=True)
    assert api.alerts(lake) == []

    assert flow(source, lake.path, return_state=True).is_failed() == (source == "nowhere")

    assert payloads(api.alerts(lake)) == seen_by_hand and pending_notices(lake.path) == []
    event = api.alerts(lake)[0]
    assert event["resource"] == {
        "prefect.resource.id": f"runlake.run.{lake.value('select run_id from runs')}",
        "prefect.resource.name": "run",
        "runlake.check": event["payload"]["check_name"],
        "runlake.warehouse": str(lake.path),
    }
    assert "flow-run" in [related["prefect.resource.role"] for related in event["related"]]


def test_an_event_that_the_api_did_not_take_is_sent_again(flow, api, src, lake, seen_by_hand, monkeypatch):
    from runlake.flows import events

    with monkeypatch.context() as patch:
        patch.setattr(events, "emit_event", lambda *arguments, **options: None)
        patch.setattr(events, "_STORING_SECONDS", 0.1)
        flow(src, lake.path)
    of_run = {"flow_run_id": {"any_": [api.flow_runs(lake)[0]["id"]]}}
    eventually(lambda: any("did not take" in log["message"] for log in api.post("logs/filter", logs=of_run)))

    flow(src, lake.path)

    assert payloads(api.alerts(lake)) == seen_by_hand


def test_an_event_is_not_repeated_if_its_run_ended_before_noting_it(
    flow, api, src, lake, seen_by_hand, monkeypatch
):
    from runlake.flows import events

    with monkeypatch.context() as patch:
        patch.setattr(events, "mark_delivered", lambda *arguments: None)
        flow(src, lake.path)
    sent = []
    monkeypatch.setattr(events, "emit_event", lambda *arguments, **options: sent.append(arguments))

    flow(src, lake.path)

    assert (payloads(api.alerts(lake)), sent, pending_notices(lake.path)) == (seen_by_hand, [], [])


def test_changed_data_and_newly_rejected_files_are_events(flow, api, src, lake):
    write_state(src / "good", entries(5))
    write_file(src / os.fsdecode(b"caf\xe9") / "trainer_state.json", "{")

    report = flow(src, lake.path)
    flow(src, lake.path)
    lake.run("rename", "good", "best")
    flow(src, lake.path)

    counts = [
        (one["payload"]["runs_new"], one["payload"]["runs_updated"]) for one in api.alerts(lake, CHANGED)
    ]
    assert counts == [(1, 0), (0, 1)]
    files = [problem.model_dump() for problem in report.rejected]
    assert payloads(api.alerts(lake, REJECTED)) == [{"snapshot": 1, "files_rejected": 1, "files": files}]


def test_a_stalled_run_alerts_once_though_no_file_has_changed(flow, api, src, lake, monkeypatch):
    now = time.time()
    for step in (10, 20, 30):
        saved_at = now - 12 * (30 - step)
        os.utime(write_checkpoint(src / "run", entries(step), max_steps=100), (saved_at, saved_at))
    flow(src, lake.path)
    assert api.alerts(lake) == []

    with monkeypatch.context() as patch:
        patch.setattr(stalls, "now", lambda: round((now + 3600) * 1e6))
        flow(src, lake.path)
        flow(src, lake.path)

    assert [(one["name"], one["check_name"]) for one in payloads(api.alerts(lake))] == [("run", "stalled")]
