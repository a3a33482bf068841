"""Runs one load again and again on copies of a warehouse, each time with SIGKILL one file operation later.

Usage: killed_loads.py SOURCE WAREHOUSE FOLDER_FOR_THE_COPIES [OPERATIONS_BETWEEN_KILLS]
"""

import os
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

# Imported once, before the forks. None of them has done any work yet, so forking is safe.
import pandas  # noqa: F401
from file_operations import before_file_operations

import runlake.pipeline.normalize.tables  # noqa: F401
from runlake.pipeline import ingest
from runlake.warehouse.checks import new_findings
from runlake.warehouse.storage import transaction

STEPS = ("fsync", "link", "rename", "symlink")


def die_at(fatal_step):
    steps = count()

    def step(operation, _):
        if operation in STEPS and next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    before_file_operations(step)


def main(source, warehouse, copies, stride="1"):
    # Neither is part of the commit, and they would take most of the time.
    new_findings.new_findings = lambda *_: []
    transaction.refresh_catalog = lambda *_: None
    for fatal_step in count(step=int(stride)):
        copy = shutil.copytree(warehouse, Path(copies) / f"{fatal_step:03}", symlinks=True)
        if not (child := os.fork()):
            die_at(fatal_step)
            ingest(source, copy)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != -signal.SIGKILL:
            return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
