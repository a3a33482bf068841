"""Running a command in a process of its own, with a fault, and finding out how it ended."""

import errno
import multiprocessing
import os
import signal
import threading
from collections import Counter
from contextlib import ExitStack
from multiprocessing.connection import wait

from faulty_store import REFUSED, gateway_to
from s3_server import client_variables

from . import child
from .faults import FULL_DISK, KILL, PAUSE, TORN_WRITE, Tripwire, strike_request
from .states import Breach

_HANGS_AFTER_SECONDS = 300
_FATAL_SIGNALS = {KILL: signal.SIGKILL, TORN_WRITE: signal.SIGXFSZ}

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["soak.warm"])
# Starting a process polls all others, and of two threads that poll one, only the first gets its exit code.
_polling = threading.Lock()


class Process(ExitStack):
    """With the `endpoint` of a store, the fault strikes its requests. Otherwise it strikes its files."""

    def __init__(self, command, conditions, endpoint, fault=None):
        super().__init__()
        self.fault, self.sites, self.warnings = fault, Counter(), []
        self.answer = self.error = self.tripped_at = None
        self.has_ended = self.was_killed = self._is_paused = False
        self._connection, far_end = map(self.enter_context, _forks.Pipe())
        self._wire = Tripwire(fault, far_end) if endpoint else None
        variables = client_variables(self._gateway_to(endpoint)) if endpoint else {}
        arguments = (command, conditions, variables, None if endpoint else fault, far_end)
        self._process = _forks.Process(target=child.run, args=arguments, daemon=True)
        with _polling:
            self._process.start()
        self.callback(self._stop)

    @property
    def has_succeeded(self):
        return self.has_ended and not self.was_killed and self.error is None

    @property
    def has_suffered(self):
        """Whether the fault really fired. A disk can be full and yet have room for all that is written."""
        if self.tripped_at and self.fault.kind == FULL_DISK:
            said = " ".join([*self.warnings, self.error or ""])
            return any(os.strerror(code) in said for code in (errno.ENOSPC, errno.EFBIG))
        return self.was_killed if self.tripped_at and self.fault.kind == TORN_WRITE else bool(self.tripped_at)

    def go_on(self):
        """Until it ends, pauses, or has to wait for a lock."""
        if self._is_paused:
            self._is_paused = False
            self._connection.send("go on")
        while not self.has_ended:
            if not wait([self._connection, self._process.sentinel], _HANGS_AFTER_SECONDS):
                raise Breach(f"It hangs. It last said {self.warnings[-1:]}.")
            if not self._connection.poll():
                self._note_end()
            elif self._stops_after(*self._connection.recv()):
                break
        return self

    def finish(self):
        while not self.has_ended:
            self.go_on()
        return self

    def _stops_after(self, subject, content):
        match subject:
            case "tripped":
                self.tripped_at, self._is_paused = content, self.fault.kind == PAUSE
                return self._is_paused
            case "warning":
                self.warnings.append(content)
                return content.startswith("Waiting for")
            case "sites":
                self.sites = self._wire.sites if self._wire else content
            case "answer":
                self.answer = content
            case "error":
                self.error = content
            case "crash":
                raise Breach(f"It ended in a traceback:\n{content}")
        return False

    def _note_end(self):
        with _polling:
            self._process.join()
        self.has_ended, code = True, self._process.exitcode
        self.was_killed = bool(self.tripped_at) and -code == _FATAL_SIGNALS.get(self.fault.kind)
        if code and not self.was_killed:
            raise Breach(f"It ended with the exit code {code}.")

    def _gateway_to(self, endpoint):
        gateway, own_endpoint = self.enter_context(gateway_to(endpoint))
        gateway.turn = threading.Lock()
        gateway.fault = lambda request: strike_request(self._wire, request, self._process.kill)

        @self.callback
        def drain():
            """No request of a dead process may reach the store after the checks."""
            gateway.fault = lambda _: REFUSED
            with gateway.turn:
                pass

        return own_endpoint

    def _stop(self):
        with _polling:
            if self._process.is_alive():
                self._process.kill()
        self._connection.send("go on")  # frees a gateway that holds it paused
        wait([self._process.sentinel])
