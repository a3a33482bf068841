"""Copying a warehouse while it may be changing, between disks and stores."""

import json
from contextlib import suppress

from ..catalog.refresh import refresh_catalog
from ..errors import WarehouseError
from ..query.user_views import FOLDER as VIEWS
from ..roots import Root, is_inside
from .files import files_in
from .layouts import Layout, claim, explained_write_errors, require_warehouse_or_empty
from .snapshot import Snapshot, current_snapshot, explained_read_errors, find_snapshot, has_expired

# There until a backup is finished. It names what was being copied, which a second try may replace.
_UNFINISHED = "backup.unfinished"


def back_up(root: Root, destination: Root) -> Snapshot:
    """Makes `destination` a warehouse with a real copy of the current snapshot. Takes no lock on `root`."""
    current_snapshot(root)
    if is_inside(destination, root):
        raise WarehouseError(f"{destination} is inside the warehouse. Name a directory elsewhere.")
    with explained_write_errors(destination):
        _require_free(root, destination, _held_by(destination))
        layout = claim(destination)
        with layout.held(0) as earlier:
            _require_free(root, destination, earlier)
            _copy_views(root, destination)
            copy = _copy_snapshot(root, layout, earlier)
            refresh_catalog(copy)
            layout.expire(0)
        files_in(destination).remove([_UNFINISHED])
    return copy


def _held_by(destination: Root) -> Snapshot | None:
    try:
        require_warehouse_or_empty(destination)
        return find_snapshot(destination)
    except WarehouseError:
        raise WarehouseError(
            f"{destination} is not empty, and a backup overwrites nothing. Name a new directory."
        ) from None


def _require_free(root: Root, destination: Root, held: Snapshot | None) -> None:
    """A snapshot may be there only if an unfinished backup of this warehouse put it there."""
    if held is None:
        return
    with suppress(FileNotFoundError):
        is_ours = _line_for(root, held) in files_in(destination).read(_UNFINISHED).splitlines()
        current = current_snapshot(root)
        if is_ours and (current.number > held.number or current.created_at == held.created_at):
            return
    raise WarehouseError(
        f"{destination} is not empty: it holds a warehouse or a finished backup, at snapshot {held.number}. "
        "A backup overwrites nothing, so name a new directory."
    )


def _copy_snapshot(root: Root, layout: Layout, earlier: Snapshot | None) -> Snapshot:
    while True:
        snapshot = current_snapshot(root)
        if earlier and earlier.number == snapshot.number:
            return earlier
        lines = (_line_for(root, one) for one in (earlier, snapshot) if one)
        files_in(layout.root).write(_UNFINISHED, b"\n".join(lines))
        if earlier and not earlier.is_listed:
            # Without the link the newest whole snapshot counts, however many numbers this commit skips.
            files_in(layout.root).remove(["current"])
        try:
            return layout.commit(snapshot, earlier)
        except WarehouseError:
            if not has_expired(snapshot):
                raise


def _line_for(root: Root, snapshot: Snapshot) -> bytes:
    return json.dumps([str(root), snapshot.number, snapshot.created_at]).encode()


def _copy_views(root: Root, destination: Root) -> None:
    with explained_read_errors(root):
        views = {key: files_in(root).read(key) for key in files_in(root).list(VIEWS)}
    for key, text in views.items():
        files_in(destination).write(key, text)
