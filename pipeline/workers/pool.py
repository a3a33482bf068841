"""Running batches on this machine's cores."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from multiprocessing import resource_tracker
from typing import cast

from ...warehouse.errors import RunlakeError
from ..sources.threads import ANY_TIME
from .batch import BatchRunner, process_batch
from .messages import Batch, BatchResult

_THREADED = {"polars", "fsspec", "torch"}


def usable_cores() -> int:
    """Honours CPU affinity and cgroup quotas, as Slurm and containers set them."""
    from loky import cpu_count

    return cpu_count()


@contextmanager
def worker_pool(workers: int) -> Iterator[Executor]:
    """The standard library's pool: loky's would take one large log for a leak, and replace its worker."""
    from loky.backend import get_context

    # A fork saves each worker its imports, but hangs if polars or another thread has been at work. Otherwise
    # loky starts a new interpreter which, unlike multiprocessing's, does not run the user's script again.
    can_fork = (
        sys.platform == "linux" and threading.active_count() == 1 and not _THREADED & sys.modules.keys()
    )
    if not can_fork:
        resource_tracker.ensure_running()  # now, as starting it would undo the mask of `_submit`
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(
        workers,
        multiprocessing.get_context("fork") if can_fork else get_context("loky"),
        initializer=_serve_parent,
        initargs=(os.getpid(),),
    )
    try:
        yield pool
    except BrokenExecutor as error:
        raise RunlakeError(
            "A worker process died, most likely for lack of memory. Nothing was committed. Try fewer --jobs."
        ) from error
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            with suppress(ProcessLookupError):
                os.kill(cast(int, worker.pid), signal.SIGKILL)  # loky's processes have no working `kill`
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def local_runner(workers: int) -> Iterator[BatchRunner]:
    """Starts processes when a stage has several batches, and keeps them for the next stage."""
    with ExitStack() as stack:
        pool, size = None, 0

        def run(batches: Iterable[Batch], count: int) -> Iterator[BatchResult]:
            nonlocal pool, size
            if (wanted := min(count, workers)) > max(size, 1):
                stack.close()
                pool, size = stack.enter_context(worker_pool(wanted)), wanted
            return _in_pool(pool, batches, size) if pool else map(process_batch, batches)

        yield run


def _in_pool(pool: Executor, batches: Iterable[Batch], workers: int) -> Iterator[BatchResult]:
    waiting = iter(batches)
    running: set[Future[BatchResult]] = set()
    while running := running | {
        _submit(pool, batch) for batch in islice(waiting, workers + 1 - len(running))
    }:
        finished, running = wait(running, ANY_TIME, FIRST_COMPLETED)
        yield from (future.result() for future in finished)


def _submit(pool: Executor, batch: Batch) -> Future[BatchResult]:
    """This may start a worker. It inherits the mask, and so prints no traceback if Ctrl-C comes early."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        return pool.submit(process_batch, batch)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def tune_process() -> None:
    """For a process that is runlake's own and is about to load."""
    # A load makes millions of objects and hardly a cycle.
    gc.freeze()
    gc.set_threshold(100_000)


def _serve_parent(parent: int) -> None:
    """Ctrl-C is the parent's to handle, and a worker must not outlive a parent that was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["POLARS_MAX_THREADS"] = "1"
    tune_process()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
