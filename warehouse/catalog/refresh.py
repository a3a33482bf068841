"""Keeping catalog.duckdb, the views for other programs, up to date. Callers hold the writer's lock."""

import hashlib
import logging
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow.parquet as pq

from ..query.definitions import built_in
from ..query.user_views import UserViews, read_user_views
from ..storage import durable
from ..storage.snapshot import Snapshot
from ..tables import TABLES
from ..version import VERSION
from .views import CATALOG, STAMP, marker_schema

if TYPE_CHECKING:
    from .build import CatalogDraft

log = logging.getLogger("runlake")

_DRAFT = "catalog.partial"
_background_drafts: "dict[Path, Future[CatalogDraft]]" = {}


@contextmanager
def catalog_begun(root: Path) -> Iterator[None]:
    """Builds most of the catalog on a thread during a first load, for `refresh_catalog` to finish."""
    root = Path(os.path.realpath(root))
    with ThreadPoolExecutor(1) as thread:
        _background_drafts[root] = thread.submit(_begin, root)
        try:
            yield
        finally:
            if unused := _background_drafts.pop(root, None):
                with suppress(Exception):
                    unused.result().close()


def refresh_catalog(snapshot: Snapshot) -> None:
    """Rebuilds the catalog, unless it is up to date. The listed layout has none, as it has no current/."""
    if snapshot.is_listed:
        return
    root = Path(os.path.realpath(str(snapshot.root)))
    try:
        user_views = read_user_views(root, snapshot.table_names)
        digest = _digest(root, snapshot, user_views)
        with suppress(OSError):
            if (root / STAMP).read_bytes() == _stamp(root, digest):
                return
        with closing(
            _background_drafts.pop(root).result() if root in _background_drafts else _begin(root)
        ) as draft:
            _write(root / _DRAFT, draft.finish(snapshot, user_views))
        # A program that opened the old one for writing can have left a log, which would be replayed.
        (root / f"{CATALOG}.wal").unlink(missing_ok=True)
        os.replace(root / _DRAFT, root / CATALOG)  # a tool may hold the old one open
        _write(root / STAMP, _stamp(root, digest))
    except Exception as error:  # the catalog holds no data, so nothing that befalls it may fail a load
        cause = str(error).partition("\n")[0]
        if cause == "Query interrupted":  # what DuckDB makes of Ctrl-C
            raise KeyboardInterrupt from None
        log.warning(
            "Could not rebuild %s (%s). The tables are unharmed, and the next load tries again.",
            root / CATALOG,
            cause,
        )
        with suppress(OSError):
            (root / _DRAFT).unlink()


def _begin(root: Path) -> "CatalogDraft":
    from .build import CatalogDraft  # imports DuckDB

    return CatalogDraft(root)


def _digest(root: Path, snapshot: Snapshot, user_views: UserViews) -> str:
    """A hash of all that the catalog is built from."""
    changing = sorted(
        (
            file.table,
            [
                (field.name, str(field.type))
                for field in pq.read_metadata(snapshot.path_of(file)).schema.to_arrow_schema()
            ],
        )
        for file in snapshot.files
        if file.table not in TABLES
    )
    sources = [_release_digest(), snapshot.format_version, root, changing, user_views]
    return hashlib.sha256(ascii(sources).encode()).hexdigest()


@cache
def _release_digest() -> str:
    return hashlib.sha256(repr([VERSION, TABLES, built_in()]).encode()).hexdigest()


def _stamp(root: Path, digest: str) -> bytes:
    """The digest with the file's size and time, so that a damaged or exchanged catalog is noticed too."""
    status = (root / CATALOG).stat()
    return f"{digest} {status.st_size} {status.st_mtime_ns} {marker_schema(root)}\n".encode()


def _write(path: Path, data: bytes) -> None:
    path.unlink(missing_ok=True)  # it may be another user's
    durable.write_file(path, data)
