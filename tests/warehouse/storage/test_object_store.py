"""A warehouse on S3 whose requests fail, whose writers are killed, and whose credentials stay secret."""

import subprocess
import threading
from itertools import count
from urllib.parse import quote

import pytest
from faulty_store import ANSWER_LOST, LATE, REFUSED, REPEATED, UNDER_WAY, gateway_to
from lakes import EXAMPLES, RUNLAKE, Lake, cli
from s3_server import KEY, SECRET, bucket, s3_server  # noqa: F401
from trainer_logs import entries, write_state
from ui_server import ui_server

from runlake.ui.server.watch import Watch
from runlake.warehouse import RunlakeError
from runlake.warehouse.query import session
from runlake.warehouse.roots import root_at
from runlake.warehouse.storage import listed, shards
from runlake.warehouse.storage.files import files_in
from runlake.warehouse.storage.snapshot import current_snapshot
from runlake.warehouse.storage.verify import find_damage

# ruff: noqa: F811

LAST_STEPS = "select max(step), (select max(last_step) from series) from metrics"


@pytest.fixture
def gateway(bucket, monkeypatch):
    with gateway_to(bucket.endpoint) as (gateway, endpoint):
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        yield gateway


@pytest.fixture
def stored(bucket, gateway, src, monkeypatch):
    """A warehouse with one run of 5 steps, which is cleaned up at once after each commit."""
    monkeypatch.setenv("RUNLAKE_SNAPSHOT_GRACE_SECONDS", "0")
    write_state(src / "a", entries(5))
    (lake := Lake(f"{bucket.url}/lake")).ingest(src)
    gateway.requests.clear()
    return lake


def is_commit(request):
    return request.method == "PUT" and request.key.endswith("/manifest.json")


def assert_whole_and_tidy(lake):
    snapshot = current_snapshot(root := root_at(lake.path))
    assert find_damage(snapshot) == []
    assert set(files_in(root).list("data")) == set(map(snapshot.key_of, snapshot.files))


def test_a_store_that_ignores_conditional_writes_is_refused(bucket, gateway, stored, src):
    gateway.ignores_conditions = True
    write_state(src / "a", entries(8))
    for lake in (stored, Lake(f"{bucket.url}/new")):
        result = lake.cli("ingest", src)
        assert (result.exit_code, "ignores conditional writes" in result.stderr) == (1, True)
    assert not any("/data/" in key for key in gateway.keys("PUT", ""))
    assert stored.rows(LAST_STEPS) == [(5, 5)]


@pytest.mark.parametrize("fault", [ANSWER_LOST, REPEATED])
def test_a_commit_whose_answer_misleads_is_made_once(gateway, stored, src, fault):
    gateway.fault = lambda request: fault if is_commit(request) else None
    write_state(src / "a", entries(8))
    report = stored.ingest(src)
    assert (report.snapshot, report.runs_updated, stored.rows(LAST_STEPS)) == (2, 1, [(8, 8)])
    assert_whole_and_tidy(stored)


def test_a_commit_that_an_outage_keeps_from_being_confirmed_says_so(gateway, stored):
    gateway.fault = lambda request: REFUSED if any(map(is_commit, gateway.requests[:-1])) else None
    result = stored.cli("tag", "a", "owner=vision")
    assert (result.exit_code, "Snapshot 2 may have been committed" in result.stderr) == (1, True)


@pytest.mark.parametrize("fault", [LATE, UNDER_WAY])
def test_a_commit_that_may_land_late_is_not_called_a_failure(gateway, stored, monkeypatch, fault):
    monkeypatch.setattr(listed, "_PAUSES_AFTER_CONFLICTS", (0.01,))
    monkeypatch.setenv("RUNLAKE_LOCK_WAIT_SECONDS", "0")
    gateway.fault = lambda request: fault if is_commit(request) else None
    with pytest.raises(RunlakeError, match="Snapshot 2 may have been committed"):
        stored.warehouse.rename("a", "b")
    assert stored.cli("rename", "a", "b").stderr.count("may have been committed") == 1
    assert stored.column("select name from runs") == ["a"]
    gateway.late()
    assert stored.column("select name from runs") == ["b"]
    assert find_damage(current_snapshot(root_at(stored.path))) == []


def test_a_writer_does_not_take_its_own_first_try_for_a_rival(gateway, stored):
    def fault(request):
        if not gateway.late:
            return UNDER_WAY if is_commit(request) else None
        if request.method == "PUT":  # so after the writer has looked for its commit
            gateway.late()
        return None

    gateway.fault = fault
    assert stored.warehouse.rename("a", "b")["name"].to_list() == ["b"]
    assert stored.rows("select edit_id, run_name from edits") == [(2, "b")]


@pytest.mark.many_loads
@pytest.mark.parametrize("lasting", [False, True])
def test_a_failure_at_any_request_loses_nothing(gateway, stored, src, lasting):
    """Failing from one request on is, to the store, what a kill is."""
    steps, outcomes = 5, set()
    for failing in count(step=3 if lasting else 4):
        numbers = count()

        def fault(request, numbers=numbers, failing=failing):
            number = next(numbers)
            if number == failing:
                return ANSWER_LOST
            return REFUSED if lasting and number > failing else None

        write_state(src / "a", entries(steps + 1))
        gateway.fault = fault
        result = stored.cli("ingest", src)
        gateway.fault = lambda request: None
        if next(numbers) <= failing:
            break
        is_committed = stored.rows(LAST_STEPS) == [(steps + 1, steps + 1)]
        assert is_committed or (result.exit_code, stored.rows(LAST_STEPS)) == (1, [(steps, steps)])
        assert result.exit_code == 0 or stored.path in result.stderr
        snapshot = current_snapshot(root_at(stored.path))
        assert all(snapshot.all_checked_bytes(snapshot.files))
        steps += is_committed
        outcomes.add(is_committed)
    assert (result.exit_code, outcomes, failing > 20) == (0, {False, True}, True)
    assert stored.rows(LAST_STEPS) == [(steps + 1, steps + 1)]
    assert_whole_and_tidy(stored)


@pytest.mark.parametrize("fate", [REFUSED, None])
def test_a_load_that_is_killed_as_it_commits(gateway, stored, src, fate):
    write_state(src / "a", entries(8))
    answered = threading.Event()

    def kill(request):
        if is_commit(request):
            load.kill()
            answered.set()
            return fate
        return None

    gateway.fault = kill
    with subprocess.Popen([*RUNLAKE, "ingest", src, "-w", stored.path]) as load:
        assert answered.wait(120)
    gateway.fault = lambda request: None
    assert stored.rows(LAST_STEPS) in ([(5, 5)], [(5, 5)] if fate else [(8, 8)])
    write_state(src / "a", entries(9))
    stored.ingest(src)
    assert stored.rows(LAST_STEPS) == [(9, 9)]
    assert_whole_and_tidy(stored)


def test_an_alert_is_not_lost_to_a_request_that_fails_during_the_health_checks(gateway, stored, src):
    write_state(src / "a", [*entries(5), *({"step": step, "loss": float("nan")} for step in (6, 7, 8))])
    gateway.fault = lambda request: REFUSED if "/data/metrics/" in request.key and request.span else None
    assert stored.cli("ingest", src).exit_code == 1
    gateway.fault = lambda request: None
    assert "non_finite" in [finding.check_name for finding in stored.ingest(src).new_findings]


def test_an_idle_load_writes_no_data_and_reads_no_points(gateway, stored, src):
    assert stored.ingest(src).snapshot is None
    assert gateway.keys("PUT", "lake/data") | gateway.keys("GET", "lake/data/metrics") == set()
    assert not any(map(is_commit, gateway.requests))
    assert gateway.keys("HEAD", "") == set()


def test_a_query_fetches_only_the_files_that_it_needs(bucket, gateway, src, monkeypatch):
    monkeypatch.setattr(shards, "SMALL_SHARD_POINTS", 0)
    lake = Lake(f"{bucket.url}/lake")
    for seed, name in enumerate("abc"):
        write_state(src / name, entries(5, seed))
        lake.ingest(src)
    assert len(current_snapshot(root_at(lake.path)).files_of("metrics")) == 3

    def fetched(*command):
        gateway.requests.clear()
        lake.run(*command)
        return sorted(key.split("/")[2] for key in gateway.keys("GET", "lake/data"))

    assert fetched("sql", "select name from runs") == ["runs"]
    assert "metrics" not in fetched("runs")
    assert fetched("plot", "train/loss", "b").count("metrics") == 1
    gateway.requests.clear()
    monkeypatch.setattr(session, "_STORE_VIEWS_SECONDS", 3600)
    assert len(lake.warehouse.history("train/loss", "b")) == 5
    assert len(gateway.keys("GET", "lake/data/metrics")) == 1
    of_data = [request for request in gateway.requests if "/data/" in request.key]
    assert len(of_data) == len(set(of_data))
    # One for the manifests, and s3fs makes two for a views/ that is absent.
    assert sum(not request.key for request in gateway.requests) <= 3


def test_an_outage_is_not_taken_for_damage(gateway, stored):
    gateway.fault = lambda request: REFUSED if "/data/" in request.key else None
    for command in (("verify",), ("sql", "from metrics"), ("tag", "a", "x=y")):
        result = stored.cli(*command)
        assert result.exit_code == 1
        assert result.stderr.startswith(f"Error: Cannot reach {stored.path}")
        assert "backup" not in result.output


def test_credentials_in_the_url_are_neither_stored_nor_shown(bucket, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    lake = Lake(f"s3://{KEY}:{quote(SECRET, safe='')}@{bucket.name}/lake")
    shown = [lake.run(*command) for command in (("ingest", EXAMPLES), ("status",), ("doctor",), ("verify",))]
    shown += [repr(lake.warehouse), lake.warehouse.path, lake.warehouse._repr_html_()]
    with pytest.raises(RunlakeError, match="access was refused") as refused:
        Lake(f"s3://{KEY}:wrong-secret@{bucket.name}/lake").rows("from runs")
    assert "wrong-secret" not in str(refused.value)
    assert f"{bucket.url}/lake" in shown[0]
    assert not any("loopback" in text for text in shown)
    assert not any(b"loopback" in data for data in bucket.fs.cat(bucket.fs.find(bucket.name)).values())


def test_the_page_shows_a_source_without_a_secret_that_holds_a_slash(tmp_path):
    assert Watch([f"s3://{KEY}:{SECRET}@bucket/runs"], tmp_path, None, print).paths == ["s3://bucket/runs"]


@pytest.mark.parametrize("words", ["runs", "status", "verify", "rename a b", "backup copy", "export bi"])
def test_a_bucket_that_does_not_exist_is_named(bucket, words):
    result = cli(*words.split(), "-w", "s3://absent/lake")
    assert (result.exit_code, "bucket of s3://absent/lake does not exist" in result.stderr) == (1, True)
    assert "There is no warehouse" in cli(*words.split(), "-w", f"{bucket.url}/lake").stderr


def test_the_page_loads_into_it_and_queries_nothing_else(bucket, src):
    write_state(src / "a", entries(5))
    bucket.put({"other.csv": b"a\n1\n"})
    with ui_server(src, "-w", f"{bucket.url}/lake") as page:
        assert page.loaded()["warehouse"] == f"{bucket.url}/lake"

        def answer(sql):
            return page.client.post("api/sql", json={"query": sql})

        assert answer("select max(step) from metrics").json()["rows"] == [[5]]
        for other in (f"{bucket.url}/other.csv", "runlake://data/../../other.csv"):
            assert answer(f"from '{other}'").status_code == 400
