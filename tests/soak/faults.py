"""The kinds of faults, where they strike, and what they do there."""

import errno
import os
import re
import resource
import signal
import threading
from collections import Counter
from typing import NamedTuple

from faulty_store import ANSWER_LOST, REFUSED, REPEATED

KILL = "kill"
# The kernel ends the process in the middle of a write, also one of DuckDB's or deltalake's.
TORN_WRITE = "kill in mid-write"
INTERRUPT = "Ctrl-C"
FULL_DISK = "full disk"
IO_ERROR = "I/O error"
# One request's answer is lost, and all that follow are refused.
OUTAGE = "outage"
# The process waits until it is told to go on. Races are made of this.
PAUSE = "pause"

ON_FILES = (KILL, KILL, KILL, TORN_WRITE, INTERRUPT, FULL_DISK, FULL_DISK, IO_ERROR)
ON_REQUESTS = (KILL, REFUSED, ANSWER_LOST, REPEATED, OUTAGE)
BALLAST = "ballast"

_WRITES = {"write", "query", "delta commit", "source copy"}
_CHANGES = {"write", "link", "mkdir", "remove", "rename", "rmdir", "symlink", "fsync", "delta commit"}
_CHANGING_REQUESTS = {"PUT", "POST", "DELETE"}
# Elsewhere these would do nothing, or the same as at the next of these operations.
_OPERATIONS = {
    KILL: _CHANGES | _CHANGING_REQUESTS | {"source copy"},
    INTERRUPT: _CHANGES | {"source copy"},
    TORN_WRITE: _WRITES,
    FULL_DISK: _WRITES,
    # A source that cannot be copied is rejected, and the rest is loaded. No twin has that state.
    IO_ERROR: _CHANGES | {"read", "list"},
    REPEATED: _CHANGING_REQUESTS,
    ANSWER_LOST: _CHANGING_REQUESTS,
}


class Site(NamedTuple):
    operation: str
    # The functions that make it, or for a request the kind of key.
    origin: str

    @classmethod
    def of_request(cls, request):
        return cls(request.method, re.sub(r"[\da-f]{8,}|\d+", "*", request.key.rpartition("/")[2]))


class Fault(NamedTuple):
    kind: str
    # None counts the operations of all sites.
    site: Site | None
    # From 1.
    nth: int
    # The bytes that can still be written.
    room: int = 0

    def __str__(self):
        return f"{self.kind} at {' '.join(self.site or ['operation'])} #{self.nth}"

    def suits(self, site):
        return site.operation in _OPERATIONS.get(self.kind, [site.operation])


def choose_fault(random, kinds, sites, is_retry=False):
    """Each site is as likely as any other, so the one rename that commits is not lost among the links."""
    fault = Fault(random.choice(kinds), None, random.randint(1, 20), random.choice([0, 0, 100, 1000, 5000]))
    if is_retry and random.random() < 0.2:
        return fault  # early, in a clean-up that the twin had no need of
    site = random.choice(sorted(filter(fault.suits, sites)))
    return fault._replace(site=site, nth=random.randint(1, sites[site]))


class Tripwire:
    """Counts a process's operations, and tells the campaign when the fault's turn has come."""

    def __init__(self, fault, connection):
        self.fault, self.sites, self.is_tripped = fault, Counter(), False
        self._connection, self._left = connection, fault and fault.nth
        self._one_thread = threading.Lock()

    def trips_at(self, site):
        with self._one_thread:
            self.sites[site] += 1
            if self.is_tripped or not self.fault:
                return False
            self._left -= self.fault.site in (None, site) and self.fault.suits(site)
            if self._left:
                return False
            self.is_tripped = True
            self._connection.send(("tripped", site))
            if self.fault.kind == PAUSE:
                self._connection.recv()
            return True


def set_signals(fault):
    """Beforehand, as the fault may strike on another thread than the main one."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if fault and fault.kind == TORN_WRITE:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)


def strike_files(fault, disk):
    """In the process that suffers it."""
    if fault.kind == KILL:
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault.kind == INTERRUPT:
        signal.raise_signal(signal.SIGINT)
    elif fault.kind == IO_ERROR:
        raise OSError(errno.EIO, os.strerror(errno.EIO))
    elif fault.kind == FULL_DISK and os.path.ismount(disk):
        _fill(disk, fault.room)
    elif fault.kind in (FULL_DISK, TORN_WRITE):
        resource.setrlimit(resource.RLIMIT_FSIZE, (fault.room, fault.room))


def _fill(disk, room):
    space = os.statvfs(disk)
    with (disk / BALLAST).open("wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, space.f_bavail * space.f_frsize - room)


def strike_request(wire, request, kill):
    """In the gateway. Returns what becomes of the request."""
    if wire.is_tripped and wire.fault.kind in (KILL, OUTAGE):
        return REFUSED
    if not wire.trips_at(Site.of_request(request)):
        return None
    if wire.fault.kind == KILL:
        kill()
    return {KILL: REFUSED, OUTAGE: ANSWER_LOST, PAUSE: None}.get(wire.fault.kind, wire.fault.kind)
