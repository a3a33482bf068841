"""Child processes that end with their parent, even if it is killed.

The parent holds the child's standard input open. However the parent ends, the system closes it.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

GRACE_SECONDS = 20

Child = subprocess.Popen[bytes]


def start_child(module: str, *arguments: str, **options: Any) -> Child:
    """`options` are those of `Popen`."""
    process: subprocess.Popen[Any] = subprocess.Popen(
        # With -P, nothing is imported from the working directory, which may be one that is crawled.
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        # Ctrl-C then reaches only the parent, which stops its children in the right order.
        start_new_session=True,
        **options,
    )
    return process


def stop_child(child: Child, grace_seconds: float = GRACE_SECONDS) -> None:
    """Ends it, if need be by force and with all that it started."""
    assert child.stdin
    with suppress(BrokenPipeError):
        child.stdin.close()
    try:
        child.wait(grace_seconds)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def line_to_parent() -> BinaryIO:
    """Called in the child. Takes standard output for itself, so that nothing else prints into it."""
    line = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return line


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
