"""Object stores as sources: one listing of the whole prefix, then only the objects that a reader asks for."""

import io
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from threading import Lock
from typing import Any, BinaryIO, NamedTuple

from ...warehouse.stores import Store
from .files import HEAD_BYTES, SourceFile, child_of, is_within, name_of, parent_of

# What changes with an object's content, in the listings of s3fs and gcsfs.
_VERSION_FIELDS = ("ETag", "md5Hash", "generation")
_TIME_FIELDS = ("LastModified", "mtime", "last_modified", "created")


class StoredObject(NamedTuple):
    size: int
    modified: float
    signature: str

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> "StoredObject":
        size = int(info["size"] or 0)
        when = next(filter(None, map(info.get, _TIME_FIELDS)), None)
        seconds = when.timestamp() if isinstance(when, datetime) else when
        version = next(filter(None, map(info.get, _VERSION_FIELDS)), seconds)
        return cls(size, seconds if isinstance(seconds, int | float) else time.time(), f"{size}:{version}")


# Paths below a folder, with None for what is no file.
Entries = Iterator[tuple[str, StoredObject | None]]


@dataclass
class _Listing:
    files: dict[str, StoredObject] = field(default_factory=dict)
    subfolders: set[str] = field(default_factory=set)


class RemoteStorage:
    """Serves one load. The listing is made when the crawl first needs it, and stays in that process."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._is_folder = False
        self._tree: dict[str, _Listing] | None = None
        # Folders listed one by one: those around the source, and all of them in a worker.
        self._nearby: dict[str, _Listing] = {}
        self._named_file: StoredObject | None = None
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteStorage, (self._store,)

    def resolve(self, source: str) -> tuple[str, bool]:
        store = self._store
        with store.errors():
            try:
                info = store.fs.info(store.path)
            except PermissionError:
                # A key that may list only this prefix is refused here. For a wrong one, a listing says why.
                entries = store.fs.ls(store.path, detail=True)
                info = next((one for one in entries if one["name"] == store.path), {"type": "directory"})
        # Some tools mark a folder with an empty object of its name.
        self._is_folder = info["type"] == "directory" or not info["size"]
        self._named_file = None if self._is_folder else StoredObject.of(info)
        return store.url, self._is_folder

    def list(self, path: str) -> tuple[list[str], list[str], dict[str, str]]:
        listing = self._listing(path)
        return (
            [name for name in listing.files if name not in listing.subfolders],
            sorted(listing.subfolders),
            {},
        )

    def describe(self, path: str) -> SourceFile:
        named = self._named_file if path == self._store.url else None
        found = named or self._listing(parent_of(path)).files.get(name_of(path))
        if found is None:
            raise FileNotFoundError(path)
        return _RemoteFile(path, found.size, found.modified, found.signature, self)

    def open(self, path: str) -> BinaryIO:
        return self.describe(path).open()

    def is_gone(self, path: str, device: str, crawled: bool) -> bool:
        if not self._tree or not is_within(path, self._store.url):
            return False
        return (
            path not in self._tree and name_of(path) not in self._tree.get(parent_of(path), _Listing()).files
        )

    def fetch(self, path: str, start: int, end: int | None) -> bytes:
        with self._as_os_errors():
            return self._store.fs.cat_file(self._store.path_of(path), start=start, end=end)

    def _listing(self, folder: str) -> _Listing:
        if self._is_folder and is_within(folder, self._store.url):
            with self._lock:
                self._tree = self._tree or self._list_all()
            if folder not in self._tree:
                raise FileNotFoundError(folder)
            return self._tree[folder]
        if folder not in self._nearby:
            self._nearby[folder] = self._list_one(folder)
        return self._nearby[folder]

    def _list_all(self) -> dict[str, _Listing]:
        """A listing that fails, even on its last page, ends the load: nothing may be taken for deleted."""
        url = self._store.url
        tree = {url: _Listing()}
        with self._as_store_errors():
            found = list(self._entries(url, recursive=True))
            if not found:  # also what some clients make of a failure
                raise FileNotFoundError("it holds no object")
        for key, described in found:
            if described:
                path = child_of(url, key)
                _listing_in(tree, parent_of(path)).files[name_of(path)] = described
        return tree

    def _list_one(self, folder: str) -> _Listing:
        if not folder.partition("://")[2]:
            raise FileNotFoundError(folder)  # above the bucket
        listing = _Listing()
        with self._as_os_errors():
            for name, described in self._entries(folder, recursive=False):
                if described:
                    listing.files[name] = described
                else:
                    listing.subfolders.add(name)
        return listing

    def _entries(self, folder: str, recursive: bool) -> Entries:
        path, fs = self._store.path_of(folder), self._store.fs
        if recursive:
            for key, info in fs.find(path, detail=True).items():
                is_file = key.startswith(f"{path}/") and not key.endswith("/") and info["type"] == "file"
                yield key.removeprefix(f"{path}/"), StoredObject.of(info) if is_file else None
            return
        for info in fs.ls(path, detail=True):
            if (key := info["name"].rstrip("/")) != path:
                yield name_of(key), None if info["type"] == "directory" else StoredObject.of(info)

    def _as_store_errors(self) -> AbstractContextManager[None]:
        return self._store.errors()

    @contextmanager
    def _as_os_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each client has exceptions of its own
            raise self._store.os_error(error) from None


def _listing_in(tree: dict[str, _Listing], folder: str) -> _Listing:
    """Adds the folder, and those above it, if need be."""
    missing, known = [], folder
    while known not in tree:
        missing.append(known)
        known = parent_of(known)
    for path in reversed(missing):
        tree[path] = _Listing()
        tree[parent_of(path)].subfolders.add(name_of(path))
    return tree[folder]


@dataclass(frozen=True, slots=True)
class _RemoteFile(SourceFile):
    def open(self) -> BinaryIO:
        return io.BufferedReader(_Download(self), HEAD_BYTES)

    def read_span(self, start: int, stop: int) -> bytes:
        assert isinstance(self.storage, RemoteStorage)
        return self.storage.fetch(self.path, start, stop)


class _Download(io.RawIOBase):
    """One request for a file's head, and one for all of it. fsspec's files would first ask for the size."""

    def __init__(self, file: SourceFile) -> None:
        assert isinstance(file.storage, RemoteStorage)
        self._storage, self._path, self._size = file.storage, file.path, file.size
        self._position = 0
        self._ahead = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position != self._position:
            self._position, self._ahead = position, memoryview(b"")
        return position

    def readinto(self, buffer: Any) -> int:
        if not self._ahead and self._position < self._size:
            # Whoever reads on after the head gets ever larger pieces.
            length = max(len(buffer), min(8 * self._position, 16 * 1024**2))
            self._ahead = memoryview(self._storage.fetch(self._path, self._position, self._position + length))
        piece, self._ahead = self._ahead[: len(buffer)], self._ahead[len(buffer) :]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def readall(self) -> bytes:
        # To its end, which is not where the listing had it if the object was replaced since.
        data = self._storage.fetch(self._path, self._position, None) if self._position < self._size else b""
        self.seek(len(data), io.SEEK_CUR)
        return data
