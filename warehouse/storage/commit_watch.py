"""Telling a command of its commits, so that it can say what became of its change, however it ends."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from .snapshot import Snapshot

# Given the new snapshot and the one before, it is entered around the step that commits.
Watcher = Callable[[Snapshot, Snapshot | None], AbstractContextManager[None]]

# Not a context variable: a flow may commit on another thread.
_watchers: list[Watcher] = []


@contextmanager
def commits_watched(watcher: Watcher) -> Iterator[None]:
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def committing(snapshot: Snapshot, base: Snapshot | None) -> AbstractContextManager[None]:
    """For a layout to put around the step that commits, and around no more than that."""
    return _watchers[-1](snapshot, base) if _watchers else nullcontext()
