import http.client
import importlib
import pickle
import subprocess
import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from lakes import EXAMPLES, RUNLAKE
from s3_server import KEY, SECRET, bucket, free_ports, s3_server  # noqa: F401
from trainer_logs import entries, state_text, write_state

from runlake.pipeline.sources.choice import storage_for
from runlake.pipeline.sources.remote import StoredObject
from runlake.warehouse.errors import RunlakeError
from runlake.warehouse.stores import Store, public_url

# ruff: noqa: F811

POINTS = "select name, split, dataset, metric, step, value from metrics join runs using (run_id) order by all"


def state(steps, seed=0):
    return state_text(entries(steps, seed)).encode()


def stored_text(lake):
    tables = [folder.name for folder in (lake.path / "current").iterdir() if folder.is_dir()]
    return str([lake.rows(f"from read_parquet('{lake.path}/current/{table}/*.parquet')") for table in tables])


@pytest.fixture
def relay(bucket, monkeypatch):
    """Stands before the server, notes each request, and fails those that `fails` picks."""
    seen = SimpleNamespace(requests=[], fails=lambda path: False)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.requests.append(f"{self.command} {self.path}")
            if seen.fails(self.path):
                self.send_error(500)
                return
            server = http.client.HTTPConnection(bucket.endpoint.removeprefix("http://"))
            server.request(self.command, self.path, headers=dict(self.headers))
            answer = server.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.read())
            server.close()

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield seen
        server.shutdown()


def test_a_bucket_gives_the_same_rows_as_a_disk(bucket, lake, examples_lake):
    bucket.upload(EXAMPLES, "runs")
    assert lake.ingest(f"{bucket.url}/runs/").rejected == []
    assert lake.rows(POINTS) == examples_lake.rows(POINTS)
    params = "select name, param, value_text from params join runs using (run_id) order by all"
    assert lake.rows(params) == examples_lake.rows(params)
    assert lake.value("select path from runs where name = 'sft'") == f"{bucket.url}/runs/sft"


def test_a_listing_that_pages_is_made_once_and_tells_what_changed(bucket, relay, lake):
    weights = {f"runs/m/checkpoint-3/model-{n}.safetensors": b"w" for n in range(1100)}
    bucket.put(weights | {f"runs/{name}/trainer_state.json": state(3, name) for name in "amz"})
    url = f"{bucket.url}/runs"

    def load():
        relay.requests.clear()
        report = lake.ingest(url)
        pages = [one for one in relay.requests if "list-type" in one and "max-keys=1&" not in one]
        reads = [one for one in relay.requests if one.startswith(f"GET /{bucket.name}/runs/")]
        return report, len(pages), [one.split("/")[3] for one in reads]

    report, pages, reads = load()
    assert (report.runs_new, pages, sorted(reads)) == (3, 2, ["a", "m", "z"])
    assert not any("safetensors" in one.partition("?")[0] for one in relay.requests)
    report, pages, reads = load()
    assert (report.runs_unchanged, report.snapshot, pages, reads) == (3, None, 2, [])
    bucket.put({"runs/z/trainer_state.json": state(5, "z")})
    report, pages, reads = load()
    assert (report.runs_updated, pages, reads) == (1, 2, ["z"])

    # The listing does not travel to workers.
    storage = storage_for(url)
    storage.resolve(url)
    pickled = pickle.dumps(storage.describe(f"{url}/z/trainer_state.json"))
    assert len(pickled) < 600
    assert pickle.loads(pickled).read() == state(5, "z")

    # z is on the second page.
    relay.fails = lambda path: "continuation-token" in path
    with pytest.raises(RunlakeError, match=f"Cannot reach {url}"):
        lake.ingest(url)
    assert lake.column("select source_present from runs") == [True] * 3


def test_downloads_overlap(bucket, relay, lake):
    bucket.put({f"{name}/trainer_state.json": state(3, name) for name in "abc"})
    all_three = threading.Barrier(3, timeout=60)
    relay.fails = lambda path: path.endswith(".json") and all_three.wait() < 0
    assert lake.ingest(bucket.url).runs_new == 3


def test_a_change_that_keeps_the_size_is_seen(bucket, lake):
    for loss in (1, 2):
        bucket.put({"r/trainer_state.json": state_text([{"step": 1, "loss": loss}]).encode()})
        assert lake.ingest(bucket.url).runs_new == 1


def test_deleted_and_moved_runs(bucket, lake):
    bucket.put({f"runs/{name}/trainer_state.json": state(4, name) for name in "abc"})
    lake.ingest(f"{bucket.url}/runs")
    bucket.fs.rm([f"{bucket.name}/runs/{name}/trainer_state.json" for name in "ab"])
    bucket.put({"runs/old/b/trainer_state.json": state(4, "b")})
    assert lake.ingest(f"{bucket.url}/runs").runs_new == 0
    assert lake.rows("select name, path, source_present from runs order by name") == [
        ("a", f"{bucket.url}/runs/a", False),
        ("b", f"{bucket.url}/runs/old/b", True),
        ("c", f"{bucket.url}/runs/c", True),
    ]


def test_a_prefix_is_a_folder_and_an_object_comes_with_its_neighbours(bucket, lake):
    odd = "runs/lr=1e-3, é+%20 [a]*#"
    objects = {f"{odd}/trainer_state.json": state(3), f"{odd}/args.json": b'{"seed": 7}'}
    bucket.put(objects | {"runs2/trainer_state.json": state(3, 1), "runs/empty/trainer_state.json": b""})
    assert lake.ingest(f"{bucket.url}/{odd}/trainer_state.json").runs_new == 1
    assert lake.value("select value_number from params where param = 'seed'") == 7
    report = lake.ingest(f"{bucket.url}/runs")
    assert (report.runs_new, report.runs_unchanged) == (0, 1)
    assert [problem.reason[:8] for problem in report.rejected] == ["is empty"]


def test_an_object_that_cannot_be_read_is_tried_again(bucket, relay, lake):
    bucket.put({f"{name}/trainer_state.json": state(3, name) for name in "ab"})
    relay.fails = lambda path: path.endswith("/b/trainer_state.json")
    report = lake.ingest(bucket.url)
    assert (report.runs_new, report.files_rejected) == (1, 1)
    assert "The next load tries again" in report.rejected[0].reason
    relay.fails = lambda path: False
    assert lake.ingest(bucket.url).runs_new == 1


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("AWS_SECRET_ACCESS_KEY", "wrong", "access was refused .*AWS_ACCESS_KEY_ID"),
        ("AWS_ACCESS_KEY_ID", "wrong", "access was refused"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:{port}", "Cannot reach .*endpoint"),
    ],
)
def test_a_store_out_of_reach_is_an_error_and_no_run_is_gone(
    bucket, lake, monkeypatch, variable, value, message
):
    bucket.put({"runs/a/trainer_state.json": state(3)})
    lake.ingest(f"{bucket.url}/runs")
    monkeypatch.setenv(variable, value.format(port=free_ports(1)[0]))
    with pytest.raises(RunlakeError, match=message):
        lake.ingest(f"{bucket.url}/runs")
    assert lake.value("select source_present from runs")


def test_a_missing_bucket_or_prefix_is_an_error(bucket, lake):
    bucket.put({"runs/a/trainer_state.json": state(3)})
    for url in (f"{bucket.url}/run", f"{bucket.url}x", f"{bucket.url}x/runs"):
        result = lake.cli("ingest", url)
        assert result.exit_code == 1
        assert f"{url} does not exist" in result.stderr


def test_a_local_load_leaves_remote_runs_alone(bucket, relay, lake, src):
    bucket.put({"a/trainer_state.json": state(3)})
    lake.ingest(bucket.url)
    relay.requests.clear()
    write_state(src / "a", entries(3))
    lake.ingest(src)
    assert lake.column("select source_present from runs") == [True, True]
    assert relay.requests == []


@pytest.mark.parametrize(
    "form",
    ["s3://{key}:{secret}@{path}", "s3://{key}:{quoted}@{path}", "s3://{path}?key={key}&secret={secret}"],
)
def test_credentials_in_a_url_are_used_but_neither_stored_nor_shown(bucket, lake, monkeypatch, form):
    bucket.put({"runs/a/trainer_state.json": state(3), "runs/b/trainer_state.json": b"{"})
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    shown = ""
    for secret, prefix, code in ((SECRET, "runs", 0), (SECRET, "none", 1), (SECRET + "x", "runs", 1)):
        url = form.format(key=KEY, secret=secret, quoted=quote(secret, ""), path=f"{bucket.name}/{prefix}")
        result = lake.cli("ingest", url, "--json")
        assert result.exit_code == code, result.output
        shown += result.output + repr(Store(url))
    assert lake.value("select path from runs") == f"{bucket.url}/runs/a"
    assert "loopback" not in shown + stored_text(lake)


def test_worker_processes_read_from_the_store(bucket, lake):
    # Large enough to be shared out.
    padding = b" " * 13 * 1024**2
    bucket.put({f"{name}/trainer_state.json": state(3, name) + padding for name in "ab"})
    url = f"s3://{KEY}:{SECRET}@{bucket.name}?endpoint_url={bucket.endpoint}"
    done = subprocess.run([*RUNLAKE, "ingest", url, "-w", lake.path, "--jobs", "2"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert lake.value("select count(*) from metrics where metric = 'loss'") == 6


def test_an_object_can_be_read_in_pieces(bucket):
    data = bytes(range(256)) * 1000
    bucket.put({"a.bin": data})
    with storage_for(bucket.url).open(f"{bucket.url}/a.bin") as file:
        assert file.read(5) + file.read(40_000) + file.read() == data
        file.seek(-10, 2)
        assert (file.read(100), file.read()) == (data[-10:], b"")


def test_a_file_url_is_local(src, lake):
    write_state(src / "my run", entries(3))
    assert lake.ingest((src / "my run").as_uri()).runs_new == 1
    assert lake.ingest(src).runs_unchanged == 1


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("s3://k:a/b+c@bucket/runs/", "s3://bucket/runs"),
        ("S3A://k:p@ss?@bucket/a@b", "s3://bucket/a@b"),
        ("s3://k:123/x@bucket/runs", "s3://bucket/runs"),
        ("s3://bucket/t=12:30/me@x?token=t", "s3://bucket/t=12:30/me@x"),
        ("s3://bucket?endpoint_url=http://u:p@127.0.0.1:1", "s3://bucket"),
        ("gcs://token@bucket/a", "gs://bucket/a"),
        ("hf://datasets/lab/logs@main/runs", "hf://datasets/lab/logs@main/runs"),
        ("hf://gpt2@main/runs", "hf://gpt2@main/runs"),
        ("hf://hf_abc@models/lab/models/runs", "hf://lab/models/runs"),
        ("hf://hf_abc@lab/model@v1", "hf://lab/model@v1"),
        ("sftp://me:pw@127.0.0.1:22/a@b", "sftp://127.0.0.1:22/a@b"),
        ("sftp://127.0.0.1:22/a@b", "sftp://127.0.0.1:22/a@b"),
        ("runs/what?", "runs/what?"),
    ],
)
def test_public_url(url, public):
    assert public_url(url) == public


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("nothing://me:hunter2@place/runs", "nothing://place/runs is no kind of URL"),
        ("https://me:hunter2@127.0.0.1/runs", "cannot be listed"),
        ("s3://bucket/runs?hunter2", "unknown option"),
        ("s3://hunter2@bucket/runs", "a key but no secret"),
        ("s3://me:hunter2@", "names no bucket"),
    ],
)
def test_a_wrong_url_is_explained(lake, url, message):
    result = lake.cli("ingest", url)
    assert result.exit_code == 1
    assert message in result.stderr
    assert "hunter2" not in result.output


@pytest.mark.parametrize(
    ("protocol", "package"), [("s3", "s3fs"), ("gs", "gcsfs"), ("hf", "huggingface_hub")]
)
def test_a_missing_package_is_named(lake, monkeypatch, protocol, package):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(importlib.import_module("fsspec.registry")._registry, protocol, raising=False)
    with pytest.raises(RunlakeError, match=f"pip install {package.replace('_', '-')}$"):
        lake.ingest(f"{protocol}://place/runs")


def test_listing_fields_of_other_stores():
    when = datetime(2026, 1, 1, tzinfo=UTC)
    google = {"size": 5, "mtime": when, "generation": "17"}
    assert StoredObject.of(google) == (5, when.timestamp(), "5:17")
