"""Reading batches on a Dask cluster. Its workers are given no path into the warehouse."""

import logging
import os
import pickle
import socket
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast
from uuid import uuid4

from ..pipeline.sources.files import LocalStorage, native_path
from ..pipeline.sources.named import Root
from ..pipeline.workers.batch import process_batch
from ..pipeline.workers.messages import Batch, BatchResult
from ..warehouse.errors import RunlakeError
from ..warehouse.version import VERSION
from .stored import storable

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("runlake")

# Long enough for an adaptive cluster to get a node, or for a lost worker to be replaced.
_SECONDS_WITHOUT_WORKERS = 600.0
_POLL_SECONDS = 5.0
_CONNECT_SECONDS = 30

# Reads one batch. Prefect and Dask would search a plain argument for futures, but not a function.
Read = Callable[[], BatchResult]


def require_dask() -> None:
    if not find_spec("prefect_dask"):
        raise RunlakeError("--dask needs a package that is not installed: pip install prefect-dask")


@contextmanager
def cluster_for(address: str | None, task_runner: Any) -> Iterator["Cluster | None"]:
    """The one at the address, or that of a DaskTaskRunner."""
    if address and task_runner:
        raise RunlakeError(f"Give the flow either `dask` or a {type(task_runner).__name__}, not both.")
    loaded = sys.modules.get("prefect_dask")
    if not address and not (loaded and isinstance(task_runner, loaded.DaskTaskRunner)):
        yield None
        return
    require_dask()
    import dask.config
    from prefect_dask.client import PrefectDaskClient

    shown = storable(address or task_runner.address or "its task runner's address")
    with ExitStack() as stack:
        try:
            client = (
                stack.enter_context(
                    PrefectDaskClient(address, timeout=_CONNECT_SECONDS, set_as_default=False)
                )
                if address
                else task_runner.client
            )
        except (OSError, ValueError) as error:
            raise RunlakeError(
                f"Cannot reach a Dask scheduler at {shown}. Check that it is running, and give the "
                "address that it prints, such as tcp://HOST:8786."
            ) from error
        # A batch carries its stored runs, because the workers cannot read them from the warehouse.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            yield Cluster(client, shown)


class Cluster:
    def __init__(self, client: "Client", address: str) -> None:
        self._client = client
        self._name = f"The Dask cluster at {address}"

    def count_threads(self) -> int:
        with self.explained_errors():
            threads = self._threads()
        if not threads:
            log.warning("%s has no workers. The load waits for one, if it has anything to read.", self._name)
        return max(threads, 1)

    def run(self, read: Read) -> BatchResult:
        """If a worker dies, the scheduler gives its batch to another."""
        with self.explained_errors():
            future = self._client.submit(read, key=f"read_batch-{uuid4()}")
            staffed_at = time.monotonic()
            while time.monotonic() - staffed_at < _SECONDS_WITHOUT_WORKERS:
                try:
                    return future.result(timeout=_POLL_SECONDS)
                except TimeoutError:
                    if future.status == "error":
                        raise
                    if self._threads():
                        staffed_at = time.monotonic()
        raise RunlakeError(f"{self._name} has no workers. Nothing was committed. Start some and try again.")

    def _threads(self) -> int:
        if self._client.status != "running":
            raise ConnectionError
        return sum(cast(dict[str, int], self._client.nthreads()).values())

    @contextmanager
    def explained_errors(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        try:
            yield
        except KilledWorker as error:
            raise RunlakeError(
                f"{self._name} lost worker after worker on one batch, most likely for lack of memory. "
                "Nothing was committed. Raise their --memory-limit."
            ) from error
        except (OSError, CancelledError, ClosedClientError) as error:
            raise RunlakeError(
                f"{self._name} was lost during the load. Nothing was committed. Check it and try again."
            ) from error
        except (ImportError, RuntimeError, pickle.UnpicklingError) as error:
            raise RunlakeError(
                f"{self._name} cannot run runlake: {error}. Install runlake {VERSION}, with the same extras "
                "and Python, for its scheduler and its workers."
            ) from error


def portable(batch: Batch, roots: list[Root]) -> Read:
    """For another machine. The batch goes as bytes, which a scheduler passes on without looking inside."""
    local_paths = [root.path for root in roots if isinstance(root.storage, LocalStorage)]
    return partial(read_batch, pickle.dumps(batch), VERSION, local_paths)


def read_batch(pickled: bytes, version: str, local_paths: list[str]) -> BatchResult:
    """Runs on a worker."""
    worker = f"The worker on {socket.gethostname()}"
    if version != VERSION:
        raise RunlakeError(f"{worker} has runlake {VERSION}. Install {version} there, as on this machine.")
    # Otherwise every file would seem to have been deleted during the load.
    for path in local_paths:
        if not os.path.exists(native_path(path)):
            raise RunlakeError(f"{worker} cannot see {path}. Mount it under that path on every worker.")
    return process_batch(pickle.loads(pickled))
