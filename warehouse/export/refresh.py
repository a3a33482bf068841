"""Keeping the star schema for BI tools up to date, in a folder or an object store."""

import hashlib
import json
import logging
from typing import TYPE_CHECKING

from ..errors import RunlakeError
from ..location import Root
from ..query.definitions import built_in
from ..query.reader import SnapshotReader
from ..storage.snapshot import Snapshot, current_snapshot
from ..version import VERSION
from .destination import Destination, open_destination

if TYPE_CHECKING:
    from ..config import ExportSection
    from ..query.session import Session

log = logging.getLogger("runlake")

# Records what the files beside it were made from.
STAMP = ".runlake-export.json"
_TABLES = (
    *("runs", "runs_wide", "params", "tags", "metric_dimension", "series"),
    *("leaderboard", "findings", "curves", "points", "data_dictionary"),
)
EXPORT_FILES = frozenset(f"{table}.{kind}" for table in _TABLES for kind in ("parquet", "csv"))


def check_destination(root: Root, destination: str) -> None:
    """Refuses a destination that can be seen to be wrong without touching it."""
    open_destination(root, destination)


def write_export(root: Root, settings: "ExportSection") -> dict[str, int]:
    """Writes every table from one snapshot. Returns the files' names and their rows."""
    if not settings.to:
        raise RunlakeError("Name a folder or URL to export to, or set `to` under [export] in runlake.toml.")
    return _write(root, open_destination(root, settings.to), settings)


def refresh_export(root: Root, destination: str, settings: "ExportSection") -> bool:
    """Writes the export after a load if it is missing or behind, and says whether it did."""
    try:
        target = open_destination(root, destination)
        if _is_current(target, _digest(current_snapshot(root), settings)):
            return False
        _write(root, target, settings)
    except RunlakeError as error:
        raise RunlakeError(
            f"The load was committed, but the export failed, and the next load tries it again. {error}"
        ) from error
    return True


def _write(root: Root, target: Destination, settings: "ExportSection") -> dict[str, int]:
    from .tables import write_tables  # imports DuckDB

    def draft(session: "Session") -> tuple[Snapshot, dict[str, int]]:
        return session.snapshot, write_tables(session, settings, folder)

    current_snapshot(root)  # no folder is made for a warehouse that is not there
    with target.errors(), target.drafting() as folder:
        snapshot, rows = SnapshotReader(root).read(draft)
        sizes = {name: (folder / name).stat().st_size for name in rows}
        stamp = {"snapshot": snapshot.number, "digest": _digest(snapshot, settings), "sizes": sizes}
        # Files of two snapshots must never pass for an export that is up to date.
        for content, names in (({}, [STAMP, *rows]), (stamp, [STAMP])):
            (folder / STAMP).write_text(json.dumps(content))
            for name in names:
                target.publish(folder / name)
        if (points := f"points.{settings.format}") in target.sizes().keys() - rows.keys():
            log.warning(
                "%s in %s was not refreshed. "
                "Delete it, or set `all_points = true` under [export] in runlake.toml.",
                points,
                target.name,
            )
    return rows


def _is_current(target: Destination, digest: str) -> bool:
    with target.errors():
        sizes = target.sizes()
        try:
            stamp = json.loads(target.read(STAMP)) if STAMP in sizes else {}
            return stamp["digest"] == digest and stamp["sizes"].items() <= sizes.items()
        except (ValueError, KeyError, TypeError, AttributeError):
            return False


def _digest(snapshot: Snapshot, settings: "ExportSection") -> str:
    definitions = sorted((name, definition.text) for name, definition in built_in().items())
    sources = [
        VERSION,
        snapshot.number,
        snapshot.created_at,
        settings.model_dump(exclude={"to"}),
        definitions,
    ]
    return hashlib.sha256(ascii(sources).encode()).hexdigest()
