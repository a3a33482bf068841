"""The sources that a load was given: those that answer, and what is wrong with the others."""

import errno
from collections.abc import Sequence
from typing import NamedTuple

from ...warehouse.errors import RunlakeError
from ...warehouse.stores import is_url, public_url
from ..report import FailedSource
from .choice import storage_for
from .files import Storage, child_of, real_path

_LASTING = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENAMETOOLONG)


class Root(NamedTuple):
    path: str
    is_folder: bool
    storage: Storage


class Sources:
    def __init__(self, given: Sequence[str]) -> None:
        self._given = given  # a URL may hold credentials
        self._is_used = False
        self._resolve()

    def __repr__(self) -> str:
        return f"Sources({self.paths!r})"

    @property
    def paths(self) -> list[str]:
        return [one.path for one in (*self.roots, *self.failed)]

    def for_crawl(self) -> tuple[list[Root], list[FailedSource]]:
        """A store keeps its listing, so a load that starts again must not get the same one."""
        if self._is_used:
            self._resolve()
        self._is_used = True
        return self.roots, self.failed

    def failures_if_all_fail(self) -> list[FailedSource]:
        """What can be told before a warehouse is made or locked. No store is listed for it."""
        if not self.failed or any(is_url(root.path) for root in self.roots):
            return []
        empty = [failure for root in self.roots if (failure := emptiness(root))]
        return [*self.failed, *empty] if len(empty) == len(self.roots) else []

    def _resolve(self) -> None:
        roots: dict[str, Root] = {}
        failed: dict[str, FailedSource] = {}
        for source in self._given:
            try:
                storage = storage_for(source)
                root = Root(*storage.resolve(source), storage)
                roots[root.path] = root
            except RunlakeError as error:
                path = public_url(source) if is_url(source) else real_path(source)
                failed[path] = failure_of(path, error)
        self.roots, self.failed = list(roots.values()), list(failed.values())


def failure_of(path: str, error: RunlakeError | OSError) -> FailedSource:
    if isinstance(error, OSError):
        reason = f"Cannot list {path}: {error.strerror or error}. Check that it is mounted and readable."
        return FailedSource(path=path, reason=reason, transient=may_pass(error))
    cause = error.__cause__
    transient = may_pass(cause) if isinstance(cause, OSError) else getattr(error, "transient", False)
    return FailedSource(path=path, reason=str(error), transient=transient)


def may_pass(error: OSError) -> bool:
    """As a stale handle or a time-out may."""
    return error.errno not in _LASTING and not isinstance(error, PermissionError | FileNotFoundError)


def emptiness(root: Root) -> FailedSource | None:
    """Nothing tells a folder with no file from a mount point with nothing mounted, so it is a failure."""
    folders = [root.path] if root.is_folder else []
    while folders:
        folder = folders.pop()
        try:
            files, subfolders, links = root.storage.list(folder)
        except (RunlakeError, OSError) as error:
            return failure_of(folder, error) if folder == root.path else None
        # A mount point may hold a .gitkeep.
        if links or any(not name.startswith(".") for name in files):
            return None
        folders += [child_of(folder, name) for name in subfolders if name != "lost+found"]
    reason = (
        f"{root.path} is empty. Check that it is mounted. If it was emptied on purpose, put any file in it."
    )
    return FailedSource(path=root.path, reason=reason) if root.is_folder else None
