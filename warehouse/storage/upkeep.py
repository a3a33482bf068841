"""What a writer does around its work: claim the directory, take the lock, repair and tidy up."""

import errno
import getpass
import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import Locked, WarehouseError
from . import durable
from .snapshot import (
    MANIFEST,
    MARKER,
    Snapshot,
    find_snapshot,
    is_warehouse,
    newest_whole_after,
    snapshot_folders,
    snapshot_name,
)

log = logging.getLogger("runlake")

_HARMLESS = {"lost+found", ".DS_Store"}


def require_warehouse_or_empty(root: Path) -> None:
    if root.exists() and not root.is_dir():
        raise WarehouseError(f"{root} is a file, not a warehouse. Name a directory with -w.")
    # Listed first: a writer that starts at the same moment makes the marker before anything else.
    if root.exists() and set(os.listdir(root)) - _HARMLESS and not is_warehouse(root):
        raise WarehouseError(
            f"{root} is not empty and is no runlake warehouse, so nothing was written to it. "
            "Name a new or empty directory with -w."
        )


def claim(root: Path) -> None:
    require_warehouse_or_empty(root)
    root.mkdir(parents=True, exist_ok=True)
    if not (root / MARKER).exists():
        (root / MARKER).write_text("This is a runlake warehouse. Its tables are in current/.\n")
    (root / "snapshots").mkdir(exist_ok=True)


@contextmanager
def writer_lock(root: Path, wait_seconds: float) -> Iterator[None]:
    """An OS lock, so it dies with its process."""
    lock, note = FileLock(root / "writer.lock"), root / "writer.holder"
    try:
        lock.acquire(timeout=0)
    except Timeout:
        try:
            if wait_seconds:
                log.warning("Waiting for %s, which holds the lock on %s.", _holder(note), root)
            lock.acquire(timeout=wait_seconds)
        except Timeout:
            raise Locked(f"{root} is locked by {_holder(note)}. Try again when it has finished.") from None
    try:
        # The note is a courtesy: on a full disk the clean-up that follows must still run.
        with suppress(OSError, KeyError):
            note.unlink(missing_ok=True)
            since = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
            note.write_text(
                f"process {os.getpid()} of {getpass.getuser()} on {socket.gethostname()} (since {since})"
            )
        yield
    finally:
        with suppress(OSError):
            note.unlink()
        lock.release()


def _holder(note: Path) -> str:
    with suppress(OSError):
        return note.read_text() or "another writer"
    return "another writer"


def repair(root: Path) -> Snapshot | None:
    """Mends `current` after a careless copy and clears what a crashed writer left."""
    snapshot, current = find_snapshot(root), root / "current"
    for entry in (root / "snapshots").iterdir():
        if entry.suffix in (".partial", ".removed"):
            durable.remove_tree(entry)
    if snapshot is None:
        return None
    newest = max((int(folder.name) for folder in snapshot_folders(root)), default=0)
    # A crash leaves at most one snapshot beyond the current. More were committed, and may be the only copy.
    if current.is_symlink() and newest > snapshot.number + 1:
        raise WarehouseError(
            f"{current} names snapshot {snapshot_name(snapshot.number)}, but there are later ones up to "
            f"{snapshot_name(newest)}, so nothing was changed. Remove {current} to go on from the newest, "
            "or remove the later snapshots to go back."
        )
    # The one beyond may have been committed too, before a copy kept the old link. It is whole either way.
    snapshot = newest_whole_after(root, snapshot.number) or snapshot
    name = snapshot_name(snapshot.number)
    home = root / "snapshots" / name
    if snapshot.path == current and not ((home / MANIFEST).exists() and Snapshot.at(home).is_whole()):
        if home.exists():
            durable.remove_tree(home)
        current.rename(home)
    if current.is_dir() and not current.is_symlink():
        durable.remove_tree(current.rename(root / "snapshots" / "current.removed"))
    if not current.is_symlink() or os.readlink(current) != f"snapshots/{name}":
        durable.point_current_at(root, name)
    (root / "current.partial").unlink(missing_ok=True)
    for folder in snapshot_folders(root):
        if int(folder.name) > snapshot.number:
            durable.remove_tree(folder)  # lacks files
    return Snapshot.at(home)


def expire_snapshots(root: Path, grace_seconds: float) -> None:
    """Removes snapshots that were replaced longer ago than a query might take."""
    folders = snapshot_folders(root)
    for folder, successor in pairwise(folders):
        # One that cannot be judged or removed only costs space; the load itself has succeeded.
        with suppress(OSError, WarehouseError):
            if Snapshot.at(successor).created_at + grace_seconds > time.time():
                return
            durable.remove_tree(folder)


@contextmanager
def explained_write_errors(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            fix = "Free some space and try again"
        elif error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            fix = "Writers need a common group, a setgid directory and umask 002"
        else:
            fix = "Check the file system and try again"
        raise WarehouseError(f"Cannot write to {root}: {error}. What it held is unharmed. {fix}.") from error
