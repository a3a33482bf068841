"""Letting Ctrl-C end a query. DuckDB heeds it only now and then, and leaves its own threads at work."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

import duckdb

Result = TypeVar("Result")

# Once polars is imported, no signal ends a wait that has no time limit.
_WAIT_SECONDS = 0.1


def interruptibly(cursor: duckdb.DuckDBPyConnection, work: Callable[[], Result]) -> Result:
    """Does the cursor's work on another thread, as only the main one gets signals."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    with ThreadPoolExecutor(1) as thread:
        try:
            running = thread.submit(work)
        except RuntimeError:  # no thread can start, as in a function that `atexit` calls
            return work()
        try:
            return result_of(running)
        finally:
            # Again and again, since an interrupt that comes before the query has begun is lost.
            while not running.done():
                cursor.interrupt()
                wait([running], _WAIT_SECONDS)


def result_of(running: Future[Result]) -> Result:
    """As `Future.result`, but Ctrl-C ends the wait."""
    while not running.done():
        wait([running], _WAIT_SECONDS)
    return running.result()
