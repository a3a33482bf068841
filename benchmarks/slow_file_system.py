"""A walk or a load with 2 ms added to each file-system call, as on NFS.

Usage: slow_file_system.py walk TREE, or slow_file_system.py followed by runlake's arguments.
"""

import builtins
import io
import os
import sys
import time
from collections.abc import Callable
from typing import Any

DELAY_SECONDS = 0.002
CANDIDATES = {"trainer_state.json", "training_args.bin", "config.json"}


def slowed(call: Callable[..., Any]) -> Callable[..., Any]:
    def slow(*arguments: Any, **options: Any) -> Any:
        time.sleep(DELAY_SECONDS)
        return call(*arguments, **options)

    return slow


def walk(folder: str) -> None:
    """The least that a serial check for changes must do: list each folder, and stat the logs alone."""
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            walk(entry.path)
        elif entry.name in CANDIDATES:
            os.stat(entry.path)


if __name__ == "__main__":
    for name in ("scandir", "listdir", "stat", "lstat", "readlink", "open"):
        setattr(os, name, slowed(getattr(os, name)))
    builtins.open = io.open = slowed(io.open)
    if sys.argv[1] == "walk":
        walk(sys.argv[2])
    else:
        from runlake.cli import main

        main()
