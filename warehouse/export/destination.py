"""Where an export goes: a folder or an object store. A reader of either sees whole files only."""

import fcntl
import logging
import math
import os
import posixpath
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path

from ..errors import RunlakeError
from ..postgres_url import is_mistyped_login
from ..roots import Root, is_inside, openable_path
from ..storage import durable
from ..storage.files import Files, files_in
from ..stores import Store, is_url, local_path, public_url

_DRAFTS = ".runlake-draft-"
_ABANDONED_AFTER_SECONDS = 24 * 3600


class FolderDestination:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)
        self.files = files_in(path)

    def describe(self, error: OSError) -> str:
        return " ".join(str(error).split())

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunlakeError(
                f"Cannot export to {self.path}: {error.strerror or error}. "
                "Check the folder, its permissions and its free space."
            ) from error

    @contextmanager
    def locked(self) -> Iterator[bool]:
        """Waits for another export to end, and clears what killed ones left. False without locks."""
        self.path.mkdir(parents=True, exist_ok=True)
        folder = os.open(self.path, os.O_RDONLY)
        try:
            try:
                self._lock(folder)
                is_locked, abandoned_before = True, math.inf
            except OSError:  # a younger draft may then be another export's, at work
                is_locked, abandoned_before = False, time.time() - _ABANDONED_AFTER_SECONDS
            for left in self.path.glob(f"{_DRAFTS}*"):
                with suppress(OSError):
                    if left.stat().st_mtime < abandoned_before:
                        shutil.rmtree(left)
            yield is_locked
        finally:
            os.close(folder)

    def _lock(self, folder: int) -> None:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            logging.getLogger("runlake").warning("Waiting for another export to %s to end.", self.path)
            fcntl.flock(folder, fcntl.LOCK_EX)

    @cached_property
    def has_hard_links(self) -> bool:
        with self.drafting() as folder:
            (folder / "file").touch()
            with suppress(OSError):
                os.link(folder / "file", folder / "link")
            return (folder / "link").exists()

    def sizes(self) -> dict[str, int]:
        sizes = {}
        for path in self.path.glob("*.*"):
            with suppress(OSError):  # the user's own files may come and go
                sizes[path.name] = path.stat().st_size
        return sizes

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """A hidden folder on the same file system, so that publishing is a rename."""
        with tempfile.TemporaryDirectory(dir=self.path, prefix=_DRAFTS) as folder:
            yield Path(folder)

    def publish(self, draft: Path, folder: str = "") -> None:
        durable.sync(draft)
        (self.path / folder).mkdir(exist_ok=True)
        os.replace(draft, self.path / folder / draft.name)
        durable.sync(self.path / folder)


class StoreDestination:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.name = store.url

    @cached_property
    def files(self) -> Files:
        return files_in(self.store)

    def describe(self, error: OSError) -> str:
        """Without credentials."""
        return str(self.store.os_error(error))

    def errors(self) -> AbstractContextManager[None]:
        return self.store.errors("write")

    def locked(self) -> AbstractContextManager[bool]:
        return nullcontext(False)

    def sizes(self) -> dict[str, int]:
        try:
            entries = self.store.fs.ls(self.store.path, detail=True)
        except FileNotFoundError:
            return {}
        return {entry["name"].rpartition("/")[2]: entry["size"] for entry in entries}

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix=_DRAFTS) as folder:
            yield Path(folder)

    def publish(self, draft: Path, folder: str = "") -> None:
        """Uploads the draft. An object appears only once its upload is complete."""
        self.store.fs.put_file(str(draft), posixpath.join(self.store.path, folder, draft.name))


Destination = FolderDestination | StoreDestination


def open_destination(root: Root, destination: str) -> Destination:
    if not destination:
        raise RunlakeError("The export's destination is empty. Name a folder or a URL.")
    if is_mistyped_login(destination):
        # As a folder, it would put the password on the disk and in every message.
        raise RunlakeError(
            "The export's destination looks like a login to a database. Write it as "
            "postgresql://USER:PASSWORD@HOST:PORT/DATABASE. If it is a folder, put ./ in front."
        )
    place = Store(destination) if is_url(destination) else openable_path(local_path(destination))
    if is_inside(place, root):
        raise RunlakeError(
            f"{public_url(destination)} is inside the warehouse, which only loads may change. "
            "Export to another folder."
        )
    if isinstance(place, Store):
        return StoreDestination(place)
    if os.path.isfile(place):
        raise RunlakeError(f"{destination} is a file. An export is several files, so name a folder.")
    return FolderDestination(place)
