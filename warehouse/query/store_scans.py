"""How DuckDB reads a snapshot in an object store: only the parts of its files that a query needs."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.spec import AbstractBufferedFile

from ..errors import WarehouseError
from ..roots import Root
from ..storage.files import files_in
from ..storage.snapshot import RESTORE_ADVICE, SCAN_PROTOCOL, Snapshot, explained_read_errors

# DuckDB asks for a few kilobytes at a time, and each request costs tens of milliseconds.
_BLOCK_BYTES = 512 * 1024
_BLOCKS_KEPT = 128


@lru_cache(_BLOCKS_KEPT)
def _fetched(root: Root, key: str, span: tuple[int, int]) -> bytes:
    """A file never changes under its name, so all sessions on a root share these, also on later snapshots."""
    files = files_in(root)
    with explained_read_errors(root):
        try:
            return files.read(key, span)
        except FileNotFoundError as error:
            raise WarehouseError(f"{files.name_of(key)} is missing. {RESTORE_ADVICE}") from error


class SnapshotFileSystem(AbstractFileSystem):
    """Only one snapshot's files. Their sizes come from its manifest, and the credentials stay out of SQL."""

    protocol = SCAN_PROTOCOL
    cachable = False

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self._written_at = datetime.fromtimestamp(snapshot.created_at, UTC)
        self._sizes = {snapshot.key_of(file): file.size for file in snapshot.files}
        self._root = snapshot.root

    def block(self, key: str, number: int) -> bytes:
        start = number * _BLOCK_BYTES
        return _fetched(self._root, key, (start, min(start + _BLOCK_BYTES, self._sizes[key])))

    def info(self, path: str, **kwargs: Any) -> dict[str, Any]:
        key = str(self._strip_protocol(path))
        if key not in self._sizes:
            raise FileNotFoundError(path)
        return {"name": key, "size": self._sizes[key], "type": "file"}

    def ls(self, path: str, detail: bool = True, **kwargs: Any) -> list[Any]:
        return []

    def modified(self, path: str) -> datetime:
        return self._written_at

    def _open(self, path: str, mode: str = "rb", *args: Any, **kwargs: Any) -> AbstractBufferedFile:
        if mode != "rb":
            raise PermissionError(f"{path} cannot be written")
        return _File(self, path, cache_type="none")


class _File(AbstractBufferedFile):
    def _fetch_range(self, start: int, end: int) -> bytes:
        first, offset = divmod(start, _BLOCK_BYTES)
        numbers = range(first, (end - 1) // _BLOCK_BYTES + 1)
        return b"".join(self.fs.block(self.path, number) for number in numbers)[offset : offset + end - start]
