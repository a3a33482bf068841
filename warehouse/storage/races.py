"""Where there is no lock, writers race: one wins, and the others start again."""

import logging
import random
import time
from collections.abc import Callable
from typing import TypeVar

from ..errors import WarehouseError

log = logging.getLogger("runlake")

Result = TypeVar("Result")

_LONGEST_PAUSE_SECONDS = 5.0


class Overtaken(WarehouseError):
    """Another writer committed first, so this one's work rests on a snapshot that is no longer the newest."""

    def __init__(self, root: object) -> None:
        self._root = str(root)
        super().__init__(self._root)

    def __str__(self) -> str:
        return f"Another writer changed {self._root} meanwhile, so nothing was committed. Try again."


class OutcomeUnknown(WarehouseError):
    """A commit was sent, and the store has not told how it went."""

    def __init__(self, cause: str, snapshot: int) -> None:
        self._cause, self._snapshot = cause, snapshot
        super().__init__(cause, snapshot)

    def __str__(self) -> str:
        return f"{self._cause} Snapshot {self._snapshot} may have been committed: see `runlake status`."


def until_committed(work: Callable[[], Result], wait_seconds: float) -> Result:
    """Does all of `work` again whenever it is overtaken, for as long as a writer would wait for a lock."""
    deadline, pause = None, 0.1
    while True:
        try:
            return work()
        except Overtaken:
            deadline = deadline or time.monotonic() + wait_seconds
            if time.monotonic() >= deadline:
                raise
        log.info("Another writer committed first. Starting again.")
        time.sleep(random.uniform(0, pause))
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
