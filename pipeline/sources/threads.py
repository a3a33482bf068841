"""Threads that wait for a store, and that Ctrl-C need not wait for."""

import threading
from concurrent.futures import ThreadPoolExecutor

# Once polars is imported, Ctrl-C ends only a wait that has a timeout.
ANY_TIME = 365 * 24 * 3600

_own = threading.local()


class ReadingThreads(ThreadPoolExecutor):
    """Shutting down ends their pauses, which may last minutes."""

    def __init__(self, count: int) -> None:
        self._is_unwanted = threading.Event()
        super().__init__(count, initializer=setattr, initargs=(_own, "is_unwanted", self._is_unwanted))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_unwanted.set()
        super().shutdown(wait, cancel_futures=cancel_futures)


def pause(seconds: float) -> None:
    if getattr(_own, "is_unwanted", threading.Event()).wait(seconds):
        raise InterruptedError("the load was stopped")
