"""Copying a warehouse while it may be changing, between disks and stores."""

from ..catalog.refresh import refresh_catalog
from ..errors import WarehouseError
from ..query.user_views import FOLDER as VIEWS
from ..roots import Root, is_inside
from .files import files_in
from .layouts import claim, explained_write_errors, require_warehouse_or_empty
from .snapshot import Snapshot, current_snapshot, explained_read_errors, find_snapshot, has_expired


def back_up(root: Root, destination: Root) -> Snapshot:
    """Makes `destination` a warehouse with a real copy of the current snapshot. Takes no lock on `root`."""
    current_snapshot(root)
    if is_inside(destination, root):
        raise WarehouseError(f"{destination} is inside the warehouse. Name a directory elsewhere.")
    occupied = WarehouseError(
        f"{destination} is not empty, and a backup overwrites nothing. Name a new directory."
    )
    with explained_write_errors(destination):
        if _is_occupied(destination):
            raise occupied
        layout = claim(destination)
        with layout.held(0) as base:
            if base:
                raise occupied
            _copy_views(root, destination)
            while True:
                snapshot = current_snapshot(root)
                try:
                    copy = layout.commit(snapshot, None)
                    break
                except WarehouseError:
                    if not has_expired(snapshot):
                        raise
            refresh_catalog(copy)
    return copy


def _is_occupied(destination: Root) -> bool:
    try:
        require_warehouse_or_empty(destination)
        return find_snapshot(destination) is not None
    except WarehouseError:
        return True


def _copy_views(root: Root, destination: Root) -> None:
    with explained_read_errors(root):
        views = {key: files_in(root).read(key) for key in files_in(root).list(VIEWS)}
    for key, text in views.items():
        files_in(destination).write(key, text)
