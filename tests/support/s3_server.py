"""A real S3 server, SeaweedFS, on loopback. A test module imports both `s3_server` and `bucket`."""

import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
import s3fs
from real_parts import missing

KEY, SECRET = "loopbackkey", "loopback/secret+1"
# For a test that stores it in the open, where other tests look for KEY.
OPEN_KEY = "anotherkey"
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


@dataclass
class Server:
    endpoint: str
    # An s3fs file system with full access, which caches no listing.
    fs: Any


@dataclass
class Bucket:
    name: str
    endpoint: str
    fs: Any

    @property
    def url(self):
        return f"s3://{self.name}"

    def upload(self, folder, prefix):
        files = [path for path in Path(folder).rglob("*") if path.is_file()]
        self.put({f"{prefix}/{path.relative_to(folder)}": path.read_bytes() for path in files})

    def put(self, objects):
        self.fs.pipe({f"{self.name}/{key}": data for key, data in objects.items()}, batch_size=16)


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


_running = []


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    # pytest makes a fixture anew for each module that imports it.
    if _running:
        yield _running[0]
        return
    if not (weed := shutil.which("weed")):
        missing("SeaweedFS (weed) is not on PATH")
    with running_server(weed, tmp_path_factory.mktemp("seaweedfs")) as server:
        _running.append(server)
        yield server
        _running.clear()


@contextmanager
def running_server(weed, folder):
    identity = {
        "name": "tests",
        "credentials": [{"accessKey": key, "secretKey": SECRET} for key in (KEY, OPEN_KEY)],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
    command = [
        *(weed, "server", "-s3", "-dir=.", "-s3.config=s3.json", "-master.telemetry=false"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-master.electionTimeout=1s"),
        *("-volume.max=1000", "-volume.minFreeSpace=0", "-master.volumeSizeLimitMB=64"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env=environment)
    try:
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        fs = s3fs.S3FileSystem(key=KEY, secret=SECRET, endpoint_url=endpoint, use_listings_cache=False)
        _wait_until_writable(fs, ports["s3.port"], process, folder / "log")
        yield Server(endpoint, fs)
    finally:
        process.kill()
        process.wait()


def _wait_until_writable(fs, port, process, log):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        try:
            socket.create_connection(("127.0.0.1", port), 1).close()
            fs.mkdirs("ready", exist_ok=True)
            fs.pipe("ready/ready", b"ready")
            return
        except OSError:
            time.sleep(0.2)
    pytest.fail(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")


def client_variables(endpoint):
    """With these and no other AWS_ variables, a client asks nobody else, not even for credentials."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
    }


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """A new, empty bucket. The environment points runlake, and processes that it starts, at the server."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in client_variables(s3_server.endpoint).items():
        monkeypatch.setenv(name, value)
    name = f"b{uuid.uuid4().hex[:12]}"
    s3_server.fs.mkdir(name)
    return Bucket(name, s3_server.endpoint, s3_server.fs)
