"""Finding a warehouse's current snapshot, and what it holds. Nothing here writes.

A warehouse has one of two layouts. In the linked one, each snapshot is a folder, and `current` links to one.
In the listed one, all files lie in data/, each snapshot is a manifest of some, and the last is current.
"""

import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..errors import WarehouseError
from ..roots import Root
from ..tables import FORMAT_VERSION, TABLES
from .files import MANIFEST, concurrently, files_in

MARKER = "runlake-warehouse"
DATA = "data"
MANIFESTS = "manifests"
# Under which DuckDB reads the files of a warehouse in a store.
SCAN_PROTOCOL = "runlake"
RESTORE_ADVICE = "Run `runlake verify` for the full list, and restore the warehouse from a backup."


@dataclass(frozen=True)
class StoredFile:
    table: str
    name: str
    # Files of sharded tables with one number hold the same runs. None in other tables.
    shard: int | None
    rows: int
    size: int
    crc32: int
    # Tells apart the files of a table that grows by whole files.
    part: int | None = None


@dataclass(frozen=True)
class Snapshot:
    root: Root
    # The key of the folder that has a folder for each table.
    folder: str
    number: int
    created_at: float
    format_version: int
    # What the user's runlake.toml said at the last load that had one, and a digest of the built-in rules.
    rules: dict[str, Any]
    files: tuple[StoredFile, ...]
    # In the listed layout: the ids of the commit that made it and of those before, newest first.
    commits: Sequence[str] = ()
    # Until it is committed: the files that are not in `folder`, and where they wait.
    staged: Mapping[StoredFile, Path] = field(default_factory=dict)

    @classmethod
    def at(cls, root: Root, home: str) -> "Snapshot":
        """The one whose manifest lies in the folder with this key."""
        store, key = files_in(root), f"{home}/{MANIFEST}"
        try:
            fields = json.loads(store.read(key))
            if fields["format_version"] > FORMAT_VERSION:
                raise WarehouseError(
                    f"{store.name_of(home)} has warehouse format {fields['format_version']}, newer than the "
                    f"format {FORMAT_VERSION} that this runlake knows. Upgrade runlake."
                )
            files = tuple(StoredFile(**file) for file in fields.pop("files"))
            return cls(root, DATA if home.startswith(MANIFESTS) else home, files=files, staged={}, **fields)
        except (ValueError, KeyError, TypeError) as error:
            raise WarehouseError(
                f"{store.name_of(key)} is damaged ({error}). Restore the warehouse from a backup."
            ) from error

    def manifest(self) -> bytes:
        """With no field that is not needed, so that the backup of an older format opens in its release."""
        files = [asdict(file) for file in self.files]
        for file in files:
            if file["part"] is None:
                del file["part"]
        names = ("format_version", "number", "created_at", "rules", *(["commits"] if self.commits else []))
        return json.dumps({**{name: getattr(self, name) for name in names}, "files": files}).encode()

    @property
    def is_listed(self) -> bool:
        return self.folder == DATA

    @property
    def is_older(self) -> bool:
        """Whether it is of an earlier format, and so may lack declared tables and columns."""
        return self.format_version < FORMAT_VERSION

    @property
    def table_names(self) -> set[str]:
        """The tables that a query can name."""
        return {file.table for file in self.files}.union(TABLES if self.is_older else ())

    def files_of(self, table: str) -> list[StoredFile]:
        return [file for file in self.files if file.table == table]

    def key_of(self, file: StoredFile) -> str:
        return f"{self.folder}/{file.table}/{file.name}"

    def name_of(self, file: StoredFile) -> str:
        """For messages."""
        return str(self.staged.get(file) or f"{self.root}/{self.key_of(file)}")

    def path_of(self, file: StoredFile) -> Path | str:
        """Where a session finds it: a Path, unless it is in a store."""
        return self.staged.get(file) or self.scan_path(self.key_of(file))

    def scan_path(self, key: str) -> Path | str:
        return self.root / key if isinstance(self.root, Path) else f"{SCAN_PROTOCOL}://{key}"

    def read(self, file: StoredFile) -> bytes:
        path = self.path_of(file)
        return path.read_bytes() if isinstance(path, Path) else files_in(self.root).read(self.key_of(file))

    def checked_bytes(self, file: StoredFile) -> bytes:
        """A file's content, refused if it is not what was written, so that no rewrite hides damage."""
        with explained_read_errors(self.root):
            try:
                data = self.read(file)
            except FileNotFoundError as error:
                raise WarehouseError(f"{self.name_of(file)} is missing. {RESTORE_ADVICE}") from error
        if len(data) != file.size or zlib.crc32(data) != file.crc32:
            raise WarehouseError(
                f"{self.name_of(file)} is damaged: it changed after it was written. {RESTORE_ADVICE}"
            )
        return data

    def all_checked_bytes(self, files: Sequence[StoredFile]) -> Iterator[bytes]:
        # No threads for a disk: they would keep a load from forking its workers.
        together = map if isinstance(self.root, Path) else concurrently
        return iter(together(self.checked_bytes, files))

    def is_whole(self) -> bool:
        """For one on a disk."""
        return all(os.path.isfile(self.path_of(file)) for file in self.files)


def has_expired(snapshot: Snapshot) -> bool:
    home = manifest_home(snapshot.number) if snapshot.is_listed else snapshot.folder
    with explained_read_errors(snapshot.root):
        return MANIFEST not in files_in(snapshot.root).names(home)


def snapshot_name(number: int) -> str:
    return f"{number:06d}"


def file_name(snapshot: int, shard_or_part: int | None, commit_id: str = "") -> str:
    return f"{snapshot_name(snapshot)}-{shard_or_part or 0:03d}{commit_id and '-'}{commit_id}.parquet"


def manifest_home(number: int) -> str:
    return f"{MANIFESTS}/{snapshot_name(number)}"


def listed_numbers(root: Root) -> list[int]:
    """Those of the listed layout's snapshots, oldest first."""
    keys = (key.split("/") for key in files_in(root).list(MANIFESTS))
    return sorted(int(key[1]) for key in keys if key[1].isdecimal() and key[2:] == [MANIFEST])


def snapshot_folders(root: Path) -> list[Path]:
    """The linked layout's finished snapshots, oldest first. One being written or removed has a suffix."""
    folder = root / "snapshots"
    names = os.listdir(folder) if folder.is_dir() else []
    return [folder / name for name in sorted((name for name in names if name.isdecimal()), key=int)]


def linked_snapshot(root: Path, name: str) -> Snapshot:
    return Snapshot.at(root, f"snapshots/{name}")


def is_warehouse(root: Root) -> bool:
    if MARKER in files_in(root).names() or listed_numbers(root):
        return True
    return isinstance(root, Path) and any((path / MANIFEST).exists() for path in snapshot_folders(root))


def find_snapshot(root: Root) -> Snapshot | None:
    with explained_read_errors(root):
        if not isinstance(root, Path):
            return _newest_listed(root)
        # A folder is not listed in one step, so a commit can slip by while its predecessor is removed.
        return _newest_listed(root) or _current_linked(root) or _newest_listed(root)


def current_snapshot(root: Root) -> Snapshot:
    snapshot = find_snapshot(root)
    if snapshot is None:
        if not isinstance(root, Path):
            root.require_bucket()
        raise WarehouseError(
            f"There is no warehouse at {root}. Create one with `runlake ingest PATH`, or name yours with -w."
        )
    return snapshot


@contextmanager
def explained_read_errors(root: Root) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not isinstance(root, Path):
            raise root.explained(error, "read") from error
        fix = "Ask its owner for read access" if isinstance(error, PermissionError) else error.strerror
        raise WarehouseError(f"Cannot read {error.filename or root}. {fix}.") from error


def _newest_listed(root: Root) -> Snapshot | None:
    numbers = listed_numbers(root)
    while numbers:
        try:
            return Snapshot.at(root, manifest_home(numbers[-1]))
        except FileNotFoundError:  # replaced and removed just now
            numbers, before = listed_numbers(root), numbers
            if numbers == before:
                raise
    return None


def _current_linked(root: Path) -> Snapshot | None:
    """The snapshot that `current` stands for, also in a copy that dropped or followed the link."""
    current = root / "current"
    while True:
        target = _link_target(current)
        try:
            if target:
                return linked_snapshot(root, target)
            return newest_whole_after(root, (copied := Snapshot.at(root, current.name)).number) or copied
        except (FileNotFoundError, NotADirectoryError):
            # Either a load replaced and removed it just now, or it is really not there.
            if _link_target(current) == target:
                return _newest_whole(root, lost=target)


def _link_target(link: Path) -> str | None:
    # Only the last part counts, so a link that a copy made absolute never leads back to the original.
    return Path(os.readlink(link)).name if link.is_symlink() else None


def _newest_whole(root: Path, lost: str | None) -> Snapshot | None:
    if lost is None:
        if snapshot := newest_whole_after(root, 0):
            return snapshot
        if not snapshot_folders(root) or not is_warehouse(root):
            return None
    # Falling back on an older snapshot here would lose the newer loads without a word.
    raise WarehouseError(
        f"The current snapshot of {root} is missing or incomplete. Copy the warehouse again or restore a "
        f"backup. To go back to the newest whole snapshot in it, remove {root / 'current'}."
    )


def newest_whole_after(root: Path, number: int) -> Snapshot | None:
    """A `current` that a copy made a directory stays behind when a later copy brings newer snapshots."""
    later = [folder for folder in snapshot_folders(root) if int(folder.name) > number]
    for folder in reversed(later):
        if (folder / MANIFEST).exists() and (snapshot := linked_snapshot(root, folder.name)).is_whole():
            return snapshot
    return None
