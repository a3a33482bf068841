"""Child processes that end with their parent, even if it is killed.

The parent holds the child's standard input open. However the parent ends, the system closes it.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

GRACE_SECONDS = 20


@contextmanager
def child(module: str, *arguments: str, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    process: subprocess.Popen[Any] = subprocess.Popen(
        # With -P, nothing is imported from the working directory, which may be one that is crawled.
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        # Ctrl-C then reaches only the parent, which stops its children in the right order.
        start_new_session=True,
        **options,
    )
    try:
        yield process
    finally:
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.close()
        try:
            process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def follow_parent() -> None:
    """Called in the child, which gets a KeyboardInterrupt when the parent has gone or wants it to stop."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    end_after(lambda: os.read(0, 1), signal.SIGINT)


def end_after(wait: Callable[[], object], polite: signal.Signals) -> None:
    """Once `wait` has returned on a thread, this process is asked to end, and later made to."""

    def watch() -> None:
        wait()
        os.kill(os.getpid(), polite)
        time.sleep(GRACE_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
