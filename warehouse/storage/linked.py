"""Commits on a disk: one writer holds a lock, fills a folder and points the link `current` at it."""

import getpass
import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import Locked, WarehouseError
from . import durable
from .commit_watch import committing
from .files import MANIFEST
from .races import Overtaken
from .snapshot import (
    RESTORE_ADVICE,
    Snapshot,
    StoredFile,
    file_name,
    find_snapshot,
    linked_snapshot,
    newest_whole_after,
    snapshot_folders,
    snapshot_name,
)

log = logging.getLogger("runlake")


class LinkedLayout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.staging = root / "snapshots"

    @contextmanager
    def held(self, wait_seconds: float) -> Iterator[Snapshot | None]:
        self.staging.mkdir(exist_ok=True)
        with writer_lock(self.root, wait_seconds):
            yield _repair(self.root)

    def commit(self, draft: Snapshot, base: Snapshot | None) -> Snapshot:
        name = snapshot_name(draft.number)
        folder = self.staging / f"{name}.partial"
        try:
            files = tuple(self._place(draft, file, folder) for file in draft.files)
            durable.write_file(folder / MANIFEST, replace(draft, files=files, commits=()).manifest())
            for table_name in {file.table for file in files}:
                durable.sync(folder / table_name)
            durable.sync(folder)
            latest = _find_linked(self.root)
            if (latest and latest.number) != (base and base.number):
                raise WarehouseError(
                    f"Another writer changed {self.root} during this one's work, so nothing was committed. "
                    "Try again, and check that the file system supports locks."
                )
            # From the rename on, the next writer would take the snapshot for committed.
            with committing(replace(draft, root=self.root), base):
                self._make_current(folder, name)
        finally:
            durable.remove_tree(folder)
        return linked_snapshot(self.root, name)

    def expire(self, grace_seconds: float) -> None:
        for folder, successor in pairwise(snapshot_folders(self.root)):
            # One that cannot be judged or removed only costs space; the load itself has succeeded.
            with suppress(OSError, WarehouseError):
                if linked_snapshot(self.root, successor.name).created_at + grace_seconds > time.time():
                    return
                durable.remove_tree(folder)

    def _make_current(self, folder: Path, name: str) -> None:
        try:
            folder.rename(self.staging / name)
            durable.sync(self.staging)
            durable.point_current_at(self.root, name)
        except BaseException:
            # Or the next writer would make a change that was reported as failed. Where there is no link
            # yet, readers have seen the snapshot since the rename, so it stays.
            with suppress(OSError):
                if Path(os.readlink(self.root / "current")).name != name:
                    durable.remove_tree(self.staging / name)
            raise

    def _place(self, draft: Snapshot, file: StoredFile, folder: Path) -> StoredFile:
        # The new name makes an outside query that straddles the commit fail rather than miss a shard.
        placed = replace(file, name=file_name(draft.number, file.shard or file.part))
        source, target = draft.path_of(file), folder / file.table / placed.name
        target.parent.mkdir(parents=True, exist_ok=True)
        if draft.root != self.root:
            durable.write_file(target, draft.checked_bytes(file))
        elif not os.path.isfile(source):
            raise WarehouseError(f"{source} is missing. {RESTORE_ADVICE}")
        elif source != target:
            durable.link_or_copy(Path(source), target)
        return placed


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


def _find_linked(root: Path) -> Snapshot | None:
    """A machine that has no links takes no lock, and may have given the warehouse its layout meanwhile."""
    snapshot = find_snapshot(root)
    if snapshot and snapshot.is_listed:
        raise Overtaken(root)
    return snapshot


def _repair(root: Path) -> Snapshot | None:
    """Mends `current` after a careless copy and clears what a crashed writer left."""
    snapshot, current = _find_linked(root), root / "current"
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
    if snapshot.folder == current.name and not (
        (home / MANIFEST).exists() and linked_snapshot(root, name).is_whole()
    ):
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
    return linked_snapshot(root, name)
