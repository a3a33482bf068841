"""The Prefect API that a command uses: the configured one, or a server of its own on loopback."""

import fcntl
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
from filelock import FileLock
from prefect import get_client
from prefect.settings import (
    PREFECT_API_URL,
    get_current_settings,
    temporary_settings,
)

from ...pipeline.children import start_child, stop_child
from ...warehouse.errors import RunlakeError
from ..stored import storable

_HOST = "127.0.0.1"
_START_SECONDS = 600


class OwnServer(NamedTuple):
    address: str
    process: "subprocess.Popen[bytes]"
    log: Path

    def require_running(self) -> None:
        if self.process.poll() is not None:
            raise RunlakeError(f"The Prefect server has stopped unexpectedly. See {self.log}.")


def state_folder(*names: str) -> Path:
    folder = get_current_settings().home.absolute().joinpath("runlake", *names)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise RunlakeError(
            f"Cannot write to {folder}: {error.strerror}. Set PREFECT_HOME to a directory of your own."
        ) from error
    return folder


def has_configured_api() -> bool:
    """Raises if there is one that does not answer."""
    if not get_current_settings().api.url:
        return False
    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)  # unlike the health check, this needs the right key
    except Exception as error:
        raise api_error(error) from error
    return True


def api_error(error: BaseException) -> RunlakeError:
    cause = error if isinstance(error, httpx.HTTPError) else error.__cause__ or error
    if isinstance(cause, httpx.HTTPStatusError):
        reason = f"it answers {cause.response.status_code} {cause.response.reason_phrase}"
    else:
        reason = str(cause) or type(cause).__name__
    return RunlakeError(
        f"Cannot use the Prefect API at {storable(get_current_settings().api.url)}: {reason}. "
        "Check that the server is running, that PREFECT_API_URL ends in /api, and any key that it needs."
    )


@contextmanager
def temporary_server() -> Iterator[OwnServer]:
    """Prefect's ephemeral server, on the user's Prefect database, but never left behind by a kill."""
    folder = state_folder()
    with ExitStack() as stack:
        # Two servers that create one database at the same time both fail.
        with FileLock(folder / "starting.lock"):
            listener = socket.create_server((_HOST, 0))
            server = stack.enter_context(_serving(listener, "temporary", folder, dict(os.environ)))
        yield server


@contextmanager
def full_server(home: Path) -> Iterator[OwnServer]:
    """With the scheduler and the UI. It keeps to `home`, so it meets no other server and no profile."""
    with ExitStack() as stack:
        # The server shares this lock, so it stays taken until that of a killed schedule has ended too.
        in_use = stack.enter_context(open(home / "server.lock", "a"))
        fcntl.flock(in_use, fcntl.LOCK_EX)
        try:
            listener = socket.create_server((_HOST, get_current_settings().server.api.port))
        except OSError:
            listener = socket.create_server((_HOST, 0))
        elsewhere = ("PREFECT_PROFILE", "PREFECT_SERVER_DATABASE_", "PREFECT_API_DATABASE_")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(elsewhere)}
        environment |= {
            "PREFECT_HOME": str(home),
            "PREFECT_SERVER_UI_API_URL": "/api",  # also right behind an SSH tunnel
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        }
        environment.setdefault("PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED", "events,flow_runs")
        yield stack.enter_context(_serving(listener, "full", home, environment, in_use.fileno(), cwd=home))


@contextmanager
def _serving(
    listener: socket.socket,
    kind: str,
    folder: Path,
    environment: dict[str, str],
    *shared: int,
    cwd: Path | None = None,
) -> Iterator[OwnServer]:
    address, log = f"http://{_HOST}:{listener.getsockname()[1]}", folder / "server.log"
    environment |= {"PREFECT_API_URL": f"{address}/api", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    # A flow run waits until its events are stored, which by default takes up to five seconds.
    environment.setdefault("PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL", "1")
    # A cluster's HTTP proxy cannot reach this machine's loopback.
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt != "*":
        environment["no_proxy"] = os.environ["no_proxy"] = ",".join(filter(None, [exempt, _HOST]))
    with ExitStack() as stack:
        with listener, open(log, "wb") as output:
            process = start_child(
                f"{__package__}.server_process",
                str(listener.fileno()),
                kind,
                pass_fds=[listener.fileno(), *shared],
                env=environment,
                cwd=cwd,
                stdout=output,
                stderr=output,
            )
            stack.callback(stop_child, process)
        try:
            # The socket is listening already, so this waits until the server is up, or has failed.
            httpx.get(f"{address}/api/health", timeout=_START_SECONDS).raise_for_status()
        except httpx.HTTPError as error:
            raise RunlakeError(f"The Prefect server did not start. See {log}.") from error
        with temporary_settings({PREFECT_API_URL: f"{address}/api"}):
            yield OwnServer(address, process, log)
