"""Running batches on this machine's cores."""

import os
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

from ..warehouse.errors import RunlakeError
from .batch import Batch, BatchResult, process_batch

if TYPE_CHECKING:
    from concurrent.futures import Executor

_ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def usable_cores() -> int:
    """Honours CPU affinity and cgroup quotas, as Slurm and containers set them."""
    from loky import cpu_count

    return cpu_count()


@contextmanager
def worker_pool(workers: int) -> Iterator["Executor"]:
    # Forking after polars has run hangs, and multiprocessing's spawn would run the user's script again.
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, initializer=_serve_parent, initargs=(os.getpid(),), env=_ONE_THREAD)
    try:
        yield pool
    except BrokenExecutor as error:
        raise RunlakeError(
            "A worker process died, most likely for lack of memory. Nothing was committed. Try fewer --jobs."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def run_locally(batches: Iterable[Batch], count: int, workers: int) -> Iterator[BatchResult]:
    if min(count, workers) <= 1:
        yield from map(process_batch, batches)
        return
    waiting = iter(batches)
    with worker_pool(min(count, workers)) as pool:
        running: set[Future[BatchResult]] = set()
        while running := running | {
            pool.submit(process_batch, b) for b in islice(waiting, workers + 1 - len(running))
        }:
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)


def _serve_parent(parent: int) -> None:
    """Ctrl-C is the parent's to handle, and a worker must not outlive a parent that was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
