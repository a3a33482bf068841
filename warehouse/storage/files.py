"""A warehouse's files by key, such as views/best.sql, in a folder or a store. Failures are OSErrors."""

import errno
import inspect
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Protocol, TypeVar

from ..roots import Root
from ..stores import Store
from . import durable

Item = TypeVar("Item")
Result = TypeVar("Result")

MANIFEST = "manifest.json"

_DRAFTS = ".*.partial"
_REQUESTS_AT_ONCE = 8
_ABANDONED_AFTER_SECONDS = 24 * 3600


class Files(Protocol):
    def name_of(self, key: str) -> str:
        """The path or URL, for messages."""
        ...

    def read(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """The whole file, or its bytes from the start of `span` up to the end."""
        ...

    def write(self, key: str, data: bytes) -> None:
        """Makes or replaces a file in one step."""
        ...

    def create(self, key: str, data: bytes) -> None:
        """Makes a file, alone in its folder, in one step. Raises FileExistsError if it is there."""
        ...

    def names(self, folder: str = "") -> set[str]:
        """What lies directly in a folder."""
        ...

    def list(self, folder: str) -> list[str]:
        """The keys of all files below a folder, sorted."""
        ...

    def remove(self, keys: Iterable[str]) -> None:
        """Passes over those that are gone."""
        ...


def files_in(root: Root) -> Files:
    return StoreFiles(root) if isinstance(root, Store) else FolderFiles(root)


def concurrently(request: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """A store takes long to answer a request, and answers many at once."""
    threads = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        return list(threads.map(request, items))
    finally:
        threads.shutdown(cancel_futures=True)


class FolderFiles:
    """Needs neither links nor locks."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def name_of(self, key: str) -> str:
        return str(self._root / key)

    def read(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        with (self._root / key).open("rb") as file:
            return file.read(span[1] - file.seek(span[0]) if span else -1)

    def write(self, key: str, data: bytes) -> None:
        path = self._root / key
        with self._draft_beside(path) as draft:
            durable.write_file(draft, data)
            draft.replace(path)
        durable.sync(path.parent)

    def create(self, key: str, data: bytes) -> None:
        """Renames a folder, which fails onto one with a file. O_EXCL would show a half-written file."""
        path = self._root / key
        with self._draft_beside(path.parent) as draft:
            draft.mkdir()
            durable.write_file(draft / path.name, data)
            durable.sync(draft)
            try:
                draft.rename(path.parent)
            except OSError as error:
                if error.errno == errno.ENOTEMPTY or path.exists():
                    raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path)) from error
                raise
        durable.sync(path.parent.parent)

    def names(self, folder: str = "") -> set[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return {name for name in os.listdir(self._root / folder) if not fnmatch(name, _DRAFTS)}
        return set()

    def list(self, folder: str) -> list[str]:
        keys = []
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self._root / folder) as entries:
            for entry in (entry for entry in entries if not fnmatch(entry.name, _DRAFTS)):
                key = f"{folder}/{entry.name}"
                keys += self.list(key) if entry.is_dir() else [key]
        return sorted(keys)

    def remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self._root / key).unlink(missing_ok=True)
            # Only the folders of `create`: in another, a `write` may be about to put its draft.
            if key.endswith(f"/{MANIFEST}"):
                with suppress(OSError):
                    (self._root / key).parent.rmdir()

    @contextmanager
    def _draft_beside(self, path: Path) -> Iterator[Path]:
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            durable.sync(path.parent.parent)
        for left in path.parent.glob(_DRAFTS):
            with suppress(OSError):  # a younger one may be another writer's, at work
                if left.stat().st_mtime < time.time() - _ABANDONED_AFTER_SECONDS:
                    _discard(left)
        draft = path.with_name(_DRAFTS.replace("*", uuid.uuid4().hex))
        try:
            yield draft
        finally:
            _discard(draft)


def _discard(draft: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


class StoreFiles:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._fs = store.fs

    def name_of(self, key: str) -> str:
        return f"{self._store.url}/{key}"

    def read(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        start, end = span or (None, None)
        # s3fs would first ask for the size, to fetch a huge file in parts. That doubles the requests.
        can_split = "max_concurrency" in inspect.signature(self._fs.cat_file).parameters
        in_one_request = {"max_concurrency": 1} if can_split else {}
        with self._os_errors():
            return self._fs.cat_file(self._path(key), start=start, end=end, **in_one_request)

    def write(self, key: str, data: bytes) -> None:
        with self._os_errors():
            self._fs.pipe_file(self._path(key), data)

    def create(self, key: str, data: bytes) -> None:
        with self._os_errors():
            self._fs.pipe_file(self._path(key), data, mode="create")

    def names(self, folder: str = "") -> set[str]:
        with suppress(FileNotFoundError), self._os_errors():
            above = self._path(folder).rstrip("/")
            return {path[len(above) :].strip("/") for path in self._fs.ls(above, detail=False)} - {""}
        return set()

    def list(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError), self._os_errors():
            above = f"{self._path(folder)}/"
            paths = self._fs.find(above)
            # Some tools make an empty object for each folder.
            names = (path.removeprefix(above) for path in paths if path.startswith(above) and path[-1] != "/")
            return sorted(f"{folder}/{name}" for name in names)
        return []

    def remove(self, keys: Iterable[str]) -> None:
        def remove_one(key: str) -> None:
            with suppress(FileNotFoundError), self._os_errors():
                self._fs.rm_file(self._path(key))

        concurrently(remove_one, keys)

    def _path(self, key: str) -> str:
        return f"{self._store.path}/{key}"

    @contextmanager
    def _os_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each client has exceptions of its own
            raise self._store.os_error(error) from None
