"""The Hugging Face Hub as a source. A load lists and reads one commit, whatever is pushed meanwhile."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from threading import Lock
from typing import Any
from uuid import uuid4

from ...warehouse.stores import Store, StoreError
from .files import is_within
from .hub_limits import ADVICE, LimitLasts
from .hub_repository import Commit, Repository
from .remote import Entries, RemoteStorage


class HubStorage(RemoteStorage):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._repository = Repository(store)
        self._id = uuid4().hex
        self._is_copy = False
        self._commit: Commit | None = None
        self._commit_lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return HubStorage._copy, (self._id, self._store.given, self._is_folder, self._commit)

    @staticmethod
    @lru_cache(maxsize=16)
    def _copy(storage_id: str, url: str, is_folder: bool, commit: Commit | None) -> "HubStorage":
        """One for each worker process, which lists all at once if a reader looks at a file's neighbours."""
        copy = HubStorage(Store(url))
        copy._id, copy._is_folder, copy._commit, copy._is_copy = storage_id, is_folder, commit, True
        return copy

    def resolve(self, source: str) -> tuple[str, bool]:
        with self._as_store_errors():
            self._is_folder = self._repository.is_folder(self._inside(self._store.url))
        return self._store.url, self._is_folder

    def fetch(self, path: str, start: int, end: int | None) -> bytes:
        with self._as_os_errors():
            return self._repository.content(self._pinned(), self._inside(path), start, end)

    def _entries(self, folder: str, recursive: bool) -> Entries:
        if not is_within(folder, self._repository.url):
            raise FileNotFoundError(folder)
        # Times take twenty times the calls, and the files whose times count come to a worker with theirs.
        return self._repository.entries(self._pinned(), self._inside(folder), recursive, not self._is_copy)

    @contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        if self._is_copy:  # the crawl is over, and only the file that is being read fails
            with self._as_os_errors():
                yield
            return
        with self._store.errors():
            try:
                yield
            except LimitLasts as error:
                raise StoreError(f"Cannot list {self._store.url}: {error}. {ADVICE}") from None

    def _pinned(self) -> Commit:
        # Not in `resolve`: while this load waits for the warehouse, another may store a later commit.
        with self._commit_lock:
            self._commit = self._commit or self._repository.newest_commit()
            return self._commit

    def _inside(self, path: str) -> str:
        return path.removeprefix(self._repository.url).removeprefix("/")
