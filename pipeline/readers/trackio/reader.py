"""Trackio's two local stores: a database for each project, and the inbox that is imported into it."""

from collections.abc import Iterable, Sequence

from ....warehouse.errors import BadFile
from ...sources.decoding import preview
from ...sources.files import Folder, SourceFile
from ..base import Log
from ..growing import DatabaseReader, RunReader
from ..sqlite_copy import DATABASE_SUFFIXES, declares
from ..tracker_facts import with_all_warnings
from .calls import FORMAT
from .database import SCHEMA, Database
from .inbox import OPENING, Inbox, flushes_among, is_writer, store_of
from .logs import launch_logs


class TrackioReader(DatabaseReader):
    format = FORMAT
    rank = 7
    suffixes = (*DATABASE_SUFFIXES, ".jsonl")

    def claim(self, folder: Folder) -> dict[str, str]:
        """Databases and inbox are judged together, since a run's calls move from one to the other."""
        if is_writer(folder.path):
            return dict.fromkeys(flushes_among(folder.files)[:1], store_of(folder.path))
        return dict.fromkeys(_databases(folder), folder.path)

    def skip(self, folder: Folder) -> Iterable[str]:
        return ("media", "artifacts") if _databases(folder) else ()

    def recognises(self, file: SourceFile, head: bytes, requested: bool) -> bool:
        return declares(file, head, SCHEMA) or (
            b'"kind"' in head[:200] and bool(OPENING.match(preview(head[:400])))
        )

    def read_runs(self, file: SourceFile, logs_of: RunReader) -> Sequence[Log]:
        if (store := store_in(file)) is None:
            return ()
        if isinstance(store, Inbox):
            logs = [log for run in store for log in launch_logs(run, file.folder)]
        else:
            logs = store.logs(logs_of)
        if not store.damaged:
            return with_all_warnings(logs)
        where = f"{len(store.damaged):,} in all, the first {next(iter(store.damaged))}"
        if not logs:
            raise BadFile(f"has only damaged records: {where}. Copy it again, or exclude it.")
        return with_all_warnings(
            logs, f"has damaged records, which were skipped: {where}. Copy it again to load them."
        )


def store_in(file: SourceFile) -> Database | Inbox | None:
    """None for a database that is still empty."""
    head = file.head()
    if file.name.endswith(".jsonl") or OPENING.match(preview(head)):
        return Inbox(file)
    return Database(file) if head else None


def _databases(folder: Folder) -> list[str]:
    """Those that are Trackio's by their place. Others are recognised by their content."""
    if folder.name not in ("trackio", ".trackio") and "inbox" not in folder.subfolders:
        return []
    return [
        name
        for name in folder.files
        if name.endswith(".db")
        and not name.startswith("registry-")
        and (folder.name.endswith("trackio") or f"{name[:-3]}.lock" in folder.files)
    ]
