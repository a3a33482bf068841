"""Keeping catalog.duckdb, the views for other programs, up to date."""

import hashlib
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq

from . import durable
from .catalog_sql import CATALOG
from .definitions import Definition, built_in
from .snapshot import Snapshot
from .tables import TABLES
from .version import VERSION

log = logging.getLogger("runlake")

_STAMP = "catalog.stamp"
_DRAFT = "catalog.partial"


def refresh_catalog(root: Path, snapshot: Snapshot) -> None:
    """Rebuilds the catalog unless it is right. The caller holds the writer's lock."""
    root = Path(os.path.realpath(root))
    try:
        definitions = built_in()
        digest = _digest(root, snapshot, definitions)
        with suppress(OSError):
            if (root / _STAMP).read_bytes() == _stamp(root, digest):
                return
        from .catalog_file import write_catalog  # imports DuckDB

        _clear_draft(root)
        write_catalog(root / _DRAFT, snapshot, definitions)
        # By rename, since a tool may hold the old one open.
        os.replace(root / _DRAFT, root / CATALOG)
        (root / _STAMP).unlink(missing_ok=True)
        durable.write_file(root / _STAMP, _stamp(root, digest))
    # The catalog holds no data, so nothing that befalls it may fail a load.
    except Exception as error:
        log.warning(
            "Could not rebuild %s: %s. The tables are unharmed; the next load tries again.",
            root / CATALOG,
            error,
        )
        with suppress(OSError):
            _clear_draft(root)


def _digest(root: Path, snapshot: Snapshot, definitions: Mapping[str, Definition]) -> str:
    """Of all that the catalog is built from."""
    undeclared = {
        file.table: [
            (field.name, str(field.type)) for field in pq.ParquetFile(snapshot.path_of(file)).schema_arrow
        ]
        for file in snapshot.files
        if file.table not in TABLES
    }
    sources = [
        VERSION,
        root,
        TABLES,
        sorted(undeclared.items()),
        sorted((name, one.text) for name, one in definitions.items()),
    ]
    return hashlib.sha256(ascii(sources).encode()).hexdigest()


def _stamp(root: Path, digest: str) -> bytes:
    """With the file's size and time, so that a damaged or exchanged catalog is noticed too."""
    status = (root / CATALOG).stat()
    return f"{digest} {status.st_size} {status.st_mtime_ns}\n".encode()


def _clear_draft(root: Path) -> None:
    for name in (_DRAFT, f"{_DRAFT}.wal"):
        (root / name).unlink(missing_ok=True)
