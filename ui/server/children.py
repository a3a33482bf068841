"""The server's child processes. Each ends when its standard input closes, so also if the server is killed."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import BinaryIO

Child = subprocess.Popen[bytes]


def start_child(module: str, *arguments: str, environment: dict[str, str] | None = None) -> Child:
    return subprocess.Popen(
        # With -P, nothing is imported from the working directory, which may be one that is crawled.
        [sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        # Ctrl-C then reaches only the server.
        start_new_session=True,
    )


def stop_child(child: Child, grace_seconds: float = 0) -> None:
    """Ends it, with all that it started."""
    assert child.stdin
    with suppress(BrokenPipeError):
        child.stdin.close()
    try:
        child.wait(grace_seconds)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def line_to_server() -> BinaryIO:
    """Called in the child. Takes standard output for itself, so that nothing else prints into it."""
    line = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return line
