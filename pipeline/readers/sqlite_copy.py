"""A consistent, private copy of an SQLite database that another program may be writing.

SQLite cannot be pointed at the source. Even read-only, it creates -wal and -shm files beside a database in
WAL mode; as `immutable` it misses what the WAL holds; and a long read would lock the training job out.
"""

import errno
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from ...warehouse.errors import BadFile
from ..sources.decoding import decode_field
from ..sources.files import LocalStorage, SourceFile, native_path, reject_lfs_pointer

DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")

_MAGIC = b"SQLite format 3\0"
# A tracker creates its tables before it stores anything, so their definitions lie near the start.
_SCHEMA_BYTES = 2 * 1024**2
_JOURNALS = ("-wal", "-journal")
_ATTEMPTS = 3
_HEADER, _WAL_HEADER = 100, 32


def journals_of(file: SourceFile) -> list[SourceFile]:
    # They lie beside the database itself, and not beside a link to it.
    path = os.path.realpath(file.path) if isinstance(file.storage, LocalStorage) else file.path
    found = []
    for ending in _JOURNALS:
        with suppress(FileNotFoundError):
            found.append(file.storage.describe(path + ending))
    return [journal for journal in found if journal.size]


def declares(file: SourceFile, head: bytes, schema: re.Pattern[bytes]) -> bool:
    """Whether it is a database whose schema has this text. Unlike a query, this needs no copy."""
    if not head.startswith(_MAGIC):
        return False
    for part in (file, *journals_of(file)):
        with part.open() as opened:
            if schema.search(opened.read(_SCHEMA_BYTES)):
                return True
    return False


@contextmanager
def opened_copy(file: SourceFile) -> Iterator[sqlite3.Connection]:
    """Raises BadFile for what is no database, and for damage that is met while it is open."""
    head = file.head()
    if not head.startswith(_MAGIC):
        reject_lfs_pointer(head)
        raise BadFile("is no SQLite database. Copy it again, or exclude it.")
    try:
        with _private_copy(file) as path, closing(sqlite3.connect(path)) as database:
            database.text_factory = decode_field
            yield database
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise OSError(
                f"there is no room for its copy in {gettempdir()}; free some, or set TMPDIR"
            ) from None
        raise
    except (sqlite3.DatabaseError, TypeError, ValueError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise OSError(f"{error}, in the temporary folder") from None
        raise BadFile(
            f"is a damaged database ({error}). Copy it again, with any -wal file, or exclude it."
        ) from None


def tables_of(database: sqlite3.Connection) -> set[str]:
    """Without its views, which could be queries that never end."""
    return {name for (name,) in database.execute("select name from sqlite_master where type = 'table'")}


def rows_by_run(
    database: sqlite3.Connection,
    run: str,
    columns: Sequence[str],
    last: str = "null",
    only: str | None = None,
) -> Iterator[tuple[Any, Any, str, list[bytes]]]:
    """Each value of `run` in `metrics`, with `last` of its last row, its rowids, and each column as a text.

    SQLite makes those texts several times faster than the rows are decoded.
    """

    def found(*texts: str) -> Iterator[tuple[Any, Any, str, list[bytes]]]:
        query = (
            f"select {run}, {last}, max(rowid), group_concat(rowid), {', '.join(texts)} from metrics "
            f"where ?1 is null or {run} = ?1 group by 1 order by 1"
        )
        for key, own, _, rowids, *rest in database.execute(query, [only]):
            yield key, own, rowids, [text or b"" for text in rest]

    done = 0
    try:
        for one in found(*(f"cast(group_concat(ifnull({column}, '-')) as blob)" for column in columns)):
            yield one
            done += 1
    except sqlite3.DataError:
        # A text would be over SQLite's limit of 1 GB. With one that never comes again, a run is read whole.
        yield from islice(found("randomblob(16)"), done, None)


@contextmanager
def _private_copy(file: SourceFile) -> Iterator[Path]:
    """Opening the copy replays its WAL, or rolls back what was not committed."""
    with TemporaryDirectory(prefix="runlake-") as folder:
        copy = Path(folder, "copy")
        for _ in range(_ATTEMPTS):
            with suppress(FileNotFoundError):  # a journal that went away just now
                if _copied_while_still(file, copy):
                    break
            for stale in Path(folder).iterdir():
                stale.unlink()
        else:
            _copy_under_lock(file, copy)
        yield copy


def _copied_while_still(file: SourceFile, copy: Path) -> bool:
    before = _state(file)
    _copy(file.storage.describe(file.path), copy)
    for journal in journals_of(file):
        _copy(journal, Path(f"{copy}-{journal.name.rpartition('-')[2]}"))
    return _state(file) == before


def _copy(file: SourceFile, to: Path) -> None:
    with file.open() as source, to.open("wb") as target:
        shutil.copyfileobj(source, target, 16 * 1024**2)


def _state(file: SourceFile) -> list[object]:
    """What must stay the same during a copy."""
    journals = journals_of(file)
    for journal in journals:
        if journal.path.endswith("-wal"):
            # Until the WAL starts over, with a new header, it holds each page that changes in the database.
            return [journal.head()[:_WAL_HEADER]]
    now = file.storage.describe(file.path)
    return [now.head()[:_HEADER], *(one.signature for one in (now, *journals))]


def _copy_under_lock(file: SourceFile, copy: Path) -> None:
    """For a writer that never pauses. Without a WAL, a read-only connection creates no file."""
    busy = OSError("it kept changing while it was copied")
    if not isinstance(file.storage, LocalStorage) or file.head()[18:20] != b"\1\1":
        raise busy
    uri = f"{Path(native_path(file.path)).as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as source, closing(sqlite3.connect(copy)) as target:
            # Takes the lock or times out, where backup() would wait for ever.
            source.execute("begin")
            source.execute("select count(*) from sqlite_master").fetchall()
            source.backup(target)
    except sqlite3.OperationalError:
        raise busy from None
