"""Finding a warehouse's current snapshot, and what it holds. Nothing here writes."""

import json
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import WarehouseError
from ..tables import FORMAT_VERSION, TABLES

MARKER = "runlake-warehouse"
MANIFEST = "manifest.json"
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
    path: Path
    number: int
    created_at: float
    format_version: int
    # What the user's runlake.toml said at the last load that had one, and a digest of the built-in rules.
    rules: dict[str, Any]
    files: tuple[StoredFile, ...]

    @classmethod
    def at(cls, path: Path) -> "Snapshot":
        manifest = path / MANIFEST
        try:
            fields = json.loads(manifest.read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise WarehouseError(
                    f"{path} has warehouse format {fields['format_version']}, newer than the format "
                    f"{FORMAT_VERSION} that this runlake knows. Upgrade runlake."
                )
            files = tuple(StoredFile(**file) for file in fields.pop("files"))
            return cls(path=path, files=files, **fields)
        except (ValueError, KeyError, TypeError) as error:
            raise WarehouseError(
                f"{manifest} is damaged ({error}). Restore the warehouse from a backup."
            ) from error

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

    def path_of(self, file: StoredFile) -> Path:
        return self.path / file.table / file.name

    def checked_bytes(self, file: StoredFile) -> bytes:
        """A file's content, refused if it is not what was written, so that no rewrite hides damage."""
        path = self.path_of(file)
        try:
            data = path.read_bytes()
        except FileNotFoundError as error:
            raise WarehouseError(f"{path} is missing. {RESTORE_ADVICE}") from error
        if len(data) != file.size or zlib.crc32(data) != file.crc32:
            raise WarehouseError(f"{path} is damaged: it changed after it was written. {RESTORE_ADVICE}")
        return data

    def is_whole(self) -> bool:
        return all(self.path_of(file).is_file() for file in self.files)


def has_expired(snapshot: Snapshot) -> bool:
    return not (snapshot.path / MANIFEST).exists()


def snapshot_name(number: int) -> str:
    return f"{number:06d}"


def snapshot_folders(root: Path) -> list[Path]:
    """Finished snapshots, oldest first. One being written or removed has a suffix."""
    folder = root / "snapshots"
    names = os.listdir(folder) if folder.is_dir() else []
    return [folder / name for name in sorted((name for name in names if name.isdecimal()), key=int)]


def is_warehouse(root: Path) -> bool:
    return (root / MARKER).exists() or any((path / MANIFEST).exists() for path in snapshot_folders(root))


def find_snapshot(root: Path) -> Snapshot | None:
    """The snapshot that `current` stands for, also in a copy that dropped or followed the link."""
    current = root / "current"
    try:
        while True:
            target = _link_target(current)
            try:
                if target:
                    return Snapshot.at(root / "snapshots" / target)
                return newest_whole_after(root, (copied := Snapshot.at(current)).number) or copied
            except (FileNotFoundError, NotADirectoryError):
                # Either a load replaced and removed it just now, or it is really not there.
                if _link_target(current) == target:
                    return _newest_whole(root, lost=target)
    except PermissionError as error:
        raise WarehouseError(f"Cannot read {error.filename}. Ask its owner for read access.") from error


def current_snapshot(root: Path) -> Snapshot:
    snapshot = find_snapshot(root)
    if snapshot is None:
        raise WarehouseError(
            f"There is no warehouse at {root}. Create one with `runlake ingest PATH`, or name yours with -w."
        )
    return snapshot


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
        if (folder / MANIFEST).exists() and (snapshot := Snapshot.at(folder)).is_whole():
            return snapshot
    return None
