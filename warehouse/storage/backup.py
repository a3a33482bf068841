"""Copying a warehouse while it may be changing."""

import os
import shutil
from pathlib import Path

from ..catalog.refresh import refresh_catalog
from ..errors import WarehouseError
from . import durable, upkeep
from .snapshot import MANIFEST, Snapshot, current_snapshot, find_snapshot, has_expired, snapshot_name


def back_up(root: Path, destination: Path) -> Snapshot:
    """Makes `destination` a warehouse with a real copy of the current snapshot. Takes no lock on `root`."""
    current_snapshot(root)
    if destination.is_relative_to(root):
        raise WarehouseError(f"{destination} is inside the warehouse. Name a directory elsewhere.")
    with upkeep.explained_write_errors(destination):
        if _is_occupied(destination):
            raise WarehouseError(
                f"{destination} is not empty, and a backup overwrites nothing. Name a new directory."
            )
        upkeep.claim(destination)
        with upkeep.writer_lock(destination, 0):
            while True:
                upkeep.repair(destination)  # clears what an interrupted attempt left
                snapshot = current_snapshot(root)
                try:
                    copy = _copy(snapshot, destination)
                    break
                except (WarehouseError, FileNotFoundError):
                    if not has_expired(snapshot):
                        raise
            if (root / "views").is_dir():
                shutil.copytree(root / "views", destination / "views", dirs_exist_ok=True)
            durable.point_current_at(destination, copy.path.name)
            refresh_catalog(destination, copy)
    return copy


def _is_occupied(destination: Path) -> bool:
    try:
        upkeep.require_warehouse_or_empty(destination)
        return find_snapshot(destination) is not None
    except WarehouseError:
        return True


def _copy(snapshot: Snapshot, destination: Path) -> Snapshot:
    staging = destination / "snapshots" / f"{snapshot_name(snapshot.number)}.partial"
    staging.mkdir()
    durable.write_file(staging / MANIFEST, (snapshot.path / MANIFEST).read_bytes())
    for file in snapshot.files:
        (staging / file.table).mkdir(exist_ok=True)
        durable.write_file(staging / file.table / file.name, snapshot.checked_bytes(file))
    for folder in (*os.listdir(staging), "."):
        durable.sync(staging / folder)
    final = staging.rename(staging.with_suffix(""))
    durable.sync(final.parent)
    return Snapshot.at(final)
