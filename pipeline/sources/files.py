"""Files and folders as the crawl and the readers see them, wherever they are kept."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from pwd import getpwuid
from typing import Any, BinaryIO, Protocol

from ...warehouse.errors import BadFile, RunlakeError
from ...warehouse.stores import local_path
from .decoding import decode
from .threads import ANY_TIME, ReadingThreads

HEAD_BYTES = 16 * 1024
MAX_FILE_BYTES = 2 * 1024**3
# As many as an S3 client keeps connections for.
DOWNLOADS = 10


@dataclass(frozen=True)
class Folder:
    path: str
    files: list[str]
    subfolders: list[str]
    # Lists another folder, such as the parent. One that cannot be listed is empty.
    look_at: Callable[[str], "Folder"]

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def parent(self) -> "Folder":
        return self.look_at(parent_of(self.path))


class Storage(Protocol):
    """A file system or an object store. It is pickled with each file that goes to a worker."""

    def resolve(self, source: str) -> tuple[str, bool]:
        """The canonical path of a source that the user named, and whether it is a folder."""
        ...

    def list(self, path: str) -> tuple[list[str], list[str], dict[str, str]]:
        """A folder's files and subfolders, and where its links to folders lead. Raises OSError."""
        ...

    def describe(self, path: str) -> "SourceFile": ...

    def open(self, path: str) -> BinaryIO: ...

    def is_gone(self, path: str, device: str, crawled: bool) -> bool:
        """Whether it was deleted or moved, as opposed to being out of reach."""
        ...


@dataclass(frozen=True, slots=True)
class SourceFile:
    path: str
    size: int
    modified: float
    signature: str
    storage: Storage
    device: str = ""
    owner: str | None = None

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def folder(self) -> str:
        return parent_of(self.path)

    def open(self) -> BinaryIO:
        return self.storage.open(self.path)

    def head(self) -> bytes:
        with self.open() as file:
            return file.read(HEAD_BYTES)

    def read_span(self, start: int, stop: int) -> bytes:
        with self.open() as file:
            file.seek(start)
            return file.read(stop - start)

    def read(self, limit: int = MAX_FILE_BYTES) -> bytes:
        if self.size > limit:
            raise BadFile(f"has {self.size:,} bytes, over the limit of {limit:,}. Split it or exclude it.")
        with self.open() as file:
            data = file.read()
        reject_lfs_pointer(data)
        return data

    def text(self) -> str:
        """The content as text, less a half-written last character. Raises BadFile if it does not decode."""
        return decode(self.read(), growing=True)


def fields_of(file: SourceFile) -> dict[str, Any]:
    """For another view of the same file."""
    return {one.name: getattr(file, one.name) for one in fields(SourceFile)}


def reject_lfs_pointer(head: bytes) -> None:
    """Raises BadFile if these are the first bytes of the stub that Git-LFS leaves in a file's place."""
    if head.startswith(b"version https://git-lfs"):
        raise BadFile("is a Git-LFS pointer, not the file itself. Fetch it with `git lfs pull`.")


def read_together(files: Sequence[SourceFile]) -> list[bytes]:
    """The content of each. In an object store the wait for each answer is the cost, so they overlap."""
    if len(files) < 2 or isinstance(files[0].storage, LocalStorage):
        return [file.read() for file in files]
    with ReadingThreads(DOWNLOADS) as pool:
        return list(pool.map(SourceFile.read, files, timeout=ANY_TIME))


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def parent_of(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def child_of(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder != "/" else f"/{name}"


def is_within(path: str, root: str) -> bool:
    return path == root or path.startswith(child_of(root, ""))


# Parquet holds only valid Unicode, so a byte of a file name that is not UTF-8 is stored as a private-use
# character, from which the name can be restored.
_TO_STORED = {0xDC00 + byte: 0x10FF00 + byte for byte in range(0x80, 0x100)}
_TO_NATIVE = {stored: native for native, stored in _TO_STORED.items()}


def _stored(path: str) -> str:
    return path if path.isascii() else path.translate(_TO_STORED)


def native_path(path: str) -> str:
    return path if path.isascii() else path.translate(_TO_NATIVE)


def real_path(source: str) -> str:
    """What a local folder is known by, also while it is missing."""
    return _stored(os.path.realpath(os.path.expanduser(local_path(source))))


@dataclass(frozen=True)
class LocalStorage:
    def resolve(self, source: str) -> tuple[str, bool]:
        path = os.path.abspath(os.path.expanduser(local_path(source)))
        try:
            os.stat(path)
            if os.path.isdir(path):
                os.scandir(path).close()
                return _stored(os.path.realpath(path)), True
        except FileNotFoundError:
            raise RunlakeError(
                f"{_stored(source)} does not exist. Check the path, and that it is mounted."
            ) from None
        except OSError as error:
            raise RunlakeError(
                f"Cannot read {_stored(source)}: {error.strerror}. Check its permissions and its mount."
            ) from error
        # A linked file keeps its own name, as in a crawl: in a Hub cache the target is called by a hash.
        return _stored(child_of(os.path.realpath(parent_of(path)), name_of(path))), False

    def list(self, path: str) -> tuple[list[str], list[str], dict[str, str]]:
        files, subfolders, links = [], [], {}
        with os.scandir(native_path(path)) as entries:
            for entry in entries:
                name = _stored(entry.name)
                if entry.is_symlink() and os.path.isdir(entry.path):
                    links[name] = _stored(os.path.realpath(entry.path))
                elif entry.is_dir(follow_symlinks=False):
                    subfolders.append(name)
                elif entry.is_file(follow_symlinks=False) or (
                    entry.is_symlink() and os.path.isfile(entry.path)
                ):
                    files.append(name)  # never a pipe or a device, whose read would block
        return files, subfolders, links

    def describe(self, path: str) -> SourceFile:
        stat = os.stat(native_path(path))
        signature = f"{stat.st_size}:{stat.st_mtime_ns}"
        return SourceFile(
            path, stat.st_size, stat.st_mtime, signature, self, str(stat.st_dev), _user(stat.st_uid)
        )

    def open(self, path: str) -> BinaryIO:
        return open(native_path(path), "rb")

    def is_gone(self, path: str, device: str, crawled: bool) -> bool:
        ancestor = native_path(path)
        while True:
            try:
                stat = os.stat(ancestor)
                break
            except (FileNotFoundError, NotADirectoryError):
                ancestor = parent_of(ancestor)
            except OSError:
                return False
        if ancestor == native_path(path):
            # Its folder has moved and left a link behind, and a crawl knows folders by their real paths.
            return os.path.realpath(parent_of(ancestor)) != parent_of(ancestor)
        if str(stat.st_dev) == device:
            return True
        # Another device: an empty mount point, or only a number that changed with the client or a reboot.
        try:
            return crawled and bool(os.listdir(ancestor))
        except OSError:
            return False


@cache
def _user(uid: int) -> str:
    try:
        return getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
