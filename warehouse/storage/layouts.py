"""A writer's way into a warehouse: claim the place, and find out how commits are made there."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from ..errors import WarehouseError
from ..roots import Root
from .files import files_in
from .linked import LinkedLayout
from .listed import ListedLayout
from .snapshot import MARKER, Snapshot, explained_read_errors, find_snapshot, is_warehouse, listed_numbers

_HARMLESS = {"lost+found", ".DS_Store"}
_MARKER_TEXT = "This is a runlake warehouse. Change nothing in it but views/.\n"
_UNSUPPORTED = (errno.EOPNOTSUPP, errno.ENOSYS, errno.ENOLCK)


class Layout(Protocol):
    @property
    def root(self) -> Root: ...

    @property
    def staging(self) -> Path:
        """A local folder for the files that are not committed yet, while the warehouse is held."""
        ...

    def held(self, wait_seconds: float) -> AbstractContextManager[Snapshot | None]:
        """Readies the warehouse for a writer, and gives the snapshot to build on."""
        ...

    def commit(self, draft: Snapshot, base: Snapshot | None) -> Snapshot:
        """Makes the draft current, unless `base` no longer is. Its files may be another warehouse's."""
        ...

    def expire(self, grace_seconds: float) -> None:
        """Removes the snapshots that were replaced longer ago than a query might take."""
        ...


def require_warehouse_or_empty(root: Root) -> bool:
    """Returns whether it is marked as a warehouse."""
    if isinstance(root, Path) and root.exists() and not root.is_dir():
        raise WarehouseError(f"{root} is a file, not a warehouse. Name a directory with -w.")
    with explained_read_errors(root):
        # Listed first: a writer that starts at the same moment makes the marker before anything else.
        names = files_in(root).names() - _HARMLESS
        if names and MARKER not in names and not is_warehouse(root):
            raise WarehouseError(
                f"{root} is not empty and is no runlake warehouse, so nothing was written to it. "
                "Name a new or empty directory with -w."
            )
    return MARKER in names


def claim(root: Root) -> Layout:
    """Marks the place as a warehouse. One that exists keeps its layout, if that can work here."""
    is_marked = require_warehouse_or_empty(root)
    snapshot = find_snapshot(root)  # refuses a newer format before anything is touched
    if not is_marked:
        files_in(root).write(MARKER, _MARKER_TEXT.encode())
    if not isinstance(root, Path) or (snapshot and snapshot.is_listed):
        return ListedLayout(root)
    if (root / "current").is_symlink() or (_has_links_and_locks(root) and not listed_numbers(root)):
        return LinkedLayout(root)
    return ListedLayout(root)


def _has_links_and_locks(root: Path) -> bool:
    with TemporaryDirectory(dir=root, prefix=".", suffix=".partial", ignore_cleanup_errors=True) as folder:
        with Path(folder, "file").open("wb") as file:
            try:
                os.symlink("file", Path(folder, "link"))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if error.errno in (*_UNSUPPORTED, errno.EPERM, errno.EACCES, errno.EINVAL, errno.EIO):
                    return False
                raise
        return Path(folder, "link").is_symlink()


@contextmanager
def explained_write_errors(root: Root) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # A store's errors have no number, unlike those of the local folder in which its files are staged.
        if not isinstance(root, Path) and error.errno is None:
            raise root.explained(error, "write") from error
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            fix = f"Free some space{'' if isinstance(root, Path) else ' in TMPDIR'} and try again"
        elif error.errno in _UNSUPPORTED:
            fix = "It has no links or locks here. `runlake backup` makes a copy that needs neither"
        elif error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            fix = "Writers need a common group, a setgid directory and umask 002"
        else:
            fix = "Check the file system and try again"
        raise WarehouseError(f"Cannot write to {root}: {error}. What it held is unharmed. {fix}.") from error
