"""catalog.duckdb: the views, for other programs."""

from pathlib import Path

from .snapshot import Snapshot


def refresh_catalog(root: Path, snapshot: Snapshot) -> None:
    pass
