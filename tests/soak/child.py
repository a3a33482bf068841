"""What happens inside the process that runs a command."""

import errno
import logging
import os
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

from file_operations import before_calls, before_file_operations

from runlake.pipeline.readers import sqlite_copy
from runlake.warehouse import RunlakeError
from runlake.warehouse.checks import new_findings
from runlake.warehouse.export.delta_table import ExportedTable
from runlake.warehouse.query.session import Session
from runlake.warehouse.storage import shards

from .faults import Site, Tripwire, set_signals, strike_files


class Conditions(NamedTuple):
    # Has the warehouse, the export and the temporary folder. Faults spare all other files.
    disk: Path
    has_links: bool
    grace_seconds: int
    # The checks take over half of a small load, and write nothing.
    checks_health: bool
    # Otherwise a load leaves the shards of other runs alone, as in a large warehouse.
    merges_shards: bool


def run(command, conditions, variables, fault, connection):
    """Sends what it logs, and last how it ended."""
    _prepare(conditions, variables)
    logging.getLogger("runlake").addHandler(_Forwarder(connection))
    set_signals(fault)
    wire = Tripwire(fault, connection)
    _watch(wire, conditions)
    try:
        ending = "answer", command()
    except (RunlakeError, KeyboardInterrupt) as error:
        ending = "error", str(error) or type(error).__name__
    except BaseException:
        ending = "crash", traceback.format_exc()
    connection.send(("sites", wire.sites))
    connection.send(ending)


def _prepare(conditions, variables):
    os.environ.update(variables, RUNLAKE_SNAPSHOT_GRACE_SECONDS=str(conditions.grace_seconds))
    os.chdir(conditions.disk)
    tempfile.tempdir = str(conditions.disk / "tmp")
    # The limit on the size of files would strike a redirected output first.
    for output in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())
    if not conditions.checks_health:
        new_findings.new_findings = lambda *_: []
    if not conditions.merges_shards:
        shards.SMALL_SHARD_POINTS = 0


def _watch(wire, conditions):
    is_striking = False

    def step(operation, path=None):
        nonlocal is_striking
        if operation in ("link", "symlink") and not conditions.has_links:
            raise OSError(errno.EOPNOTSUPP, os.strerror(errno.EOPNOTSUPP))
        if is_striking or not _counts(operation, str(path), conditions.disk):
            return
        if wire.trips_at(_site_of(operation)):
            is_striking = True  # filling the disk is a file operation too
            strike_files(wire.fault, conditions.disk)

    before_file_operations(step)
    # These two reach their files without Python.
    before_calls(Session, "run", lambda: step("query"))
    before_calls(ExportedTable, "commit", lambda: step("delta commit"))


def _counts(operation, path, disk):
    is_elsewhere = os.path.isabs(path) and not path.startswith(str(disk))
    return not is_elsewhere and not (operation == "mkdir" and os.path.isdir(path))


def _site_of(operation):
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    own = [frame for frame in frames if frame.f_globals.get("__name__", "").startswith("runlake.")]
    if any(frame.f_globals["__name__"] == sqlite_copy.__name__ for frame in own):
        operation = "source copy"
    return Site(operation, "in " + " < ".join(frame.f_code.co_name for frame in own[:2]))


class _Forwarder(logging.Handler):
    def __init__(self, connection):
        super().__init__()
        self._connection = connection

    def emit(self, record):
        self._connection.send(("warning", record.getMessage()))
