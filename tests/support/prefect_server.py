"""One real Prefect server on loopback for all tests, and ways to watch it and runlake's processes."""

import contextvars
import os
import socket
import sqlite3
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
import pytest
from lakes import RUNLAKE

from runlake.warehouse.tables import PUBLIC_TABLES

_SERVER = pytest.StashKey()
_LOAD_TIMES = {"first_seen_at", "updated_at", "ingest_started_at", "ingest_finished_at"}


def eventually(condition, seconds=180):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.3)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def all_rows(lake):
    """Every table, load times aside."""
    tables = {}
    for table in PUBLIC_TABLES:
        columns = ", ".join(f'"{name}"' for name in table.column_names if name not in _LOAD_TIMES)
        tables[table.name] = lake.rows(f"select {columns} from {table.name} order by all")
    return tables


@dataclass
class Api:
    url: str
    home: Path | None = None

    def post(self, route, **body):
        return httpx.post(f"{self.url}/{route}", json=body, timeout=120).raise_for_status().json()

    def flow_runs(self, lake):
        """Those that are past being scheduled, earliest first."""
        started = {"state": {"type": {"not_any_": ["SCHEDULED"]}}}
        runs = self.post("flow_runs/filter", flow_runs=started, sort="EXPECTED_START_TIME_ASC")
        return [run for run in runs if run["parameters"].get("warehouse") == str(lake.path)]

    def task_runs(self, run, name):
        tasks = self.post("task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})
        return [task for task in tasks if task["name"].startswith(name) and task["end_time"]]

    def artifact(self, run):
        artifacts = self.post("artifacts/filter", flow_runs={"id": {"any_": [run["id"]]}})
        (artifact,) = (one for one in artifacts if one["type"] == "markdown")
        return artifact["data"]

    def alerts(self, lake, name="runlake.finding.critical"):
        of_lake = {"labels": {"runlake.warehouse": str(lake.path)}}
        wanted = {"resource": of_lake, "event": {"name": [name]}, "order": "ASC"}
        return self.post("events/filter", filter=wanted)["events"]

    def everything(self):
        """All that the server has stored, as text."""
        with closing(sqlite3.connect(f"file:{self.home}/prefect.db?mode=ro", uri=True)) as database:
            return "\n".join(database.iterdump())


@pytest.fixture
def api(request, tmp_path_factory):
    """Flows that run in this process use the server too."""
    if _SERVER not in request.config.stash:
        request.config.stash[_SERVER] = _start(request.config, tmp_path_factory.mktemp("prefect"))
    from prefect.settings import PREFECT_API_URL, temporary_settings

    server = request.config.stash[_SERVER]
    with temporary_settings({PREFECT_API_URL: server.url}):
        yield server


def _start(config, home):
    from prefect.settings import PREFECT_SERVER_API_PORT, temporary_settings

    from runlake.flows.schedule.server import full_server

    # In a context of its own, so that the server's address is not left set for other tests.
    stack, context = ExitStack(), contextvars.copy_context()
    config.add_cleanup(lambda: context.run(stack.close))
    context.run(stack.enter_context, temporary_settings({PREFECT_SERVER_API_PORT: free_port()}))
    server = context.run(stack.enter_context, full_server(home))
    stack.callback(_deliver_logs)
    return Api(f"{server.address}/api", home)


def _deliver_logs():
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=30)
    APILogWorker.drain_all(timeout=30)


@contextmanager
def relay(port, api):
    """Meanwhile the API answers at this port too. At the end, all connections through it are cut."""
    ends = []

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while True:
                ends.append(near := listener.accept()[0])
                ends.append(far := socket.create_connection(("127.0.0.1", httpx.URL(api.url).port)))
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", port)) as listener:
        accepting = threading.Thread(target=accept)
        accepting.start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            accepting.join()
            for end in ends:
                with end, suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)


class Command:
    """runlake in a process of its own, as from a terminal."""

    def __init__(self, arguments, environment, log):
        self._log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [*RUNLAKE, *map(str, arguments)],
                env=os.environ | environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def until(self, condition):
        def check():
            assert self.process.poll() is None, self.output
            return condition()

        return eventually(check)

    def until_output(self, text, times=1):
        self.until(lambda: self.output.count(text) >= times)

    def descendants(self):
        """Python's resource tracker aside, which ends by itself just after the command."""
        children = psutil.Process(self.process.pid).children(recursive=True)
        return [child for child in children if not _is_resource_tracker(child)]


def _is_resource_tracker(process):
    with suppress(psutil.NoSuchProcess):
        return "multiprocessing.resource_tracker" in " ".join(process.cmdline())
    return False


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def start(tmp_path):
    commands = []

    def start(*arguments, **environment):
        environment.setdefault("PREFECT_HOME", str(tmp_path / "prefect"))
        commands.append(Command(arguments, environment, tmp_path / f"output-{len(commands)}"))
        return commands[-1]

    yield start
    for command in commands:
        command.process.terminate()
        try:
            command.process.wait(120)
        finally:
            command.process.kill()
