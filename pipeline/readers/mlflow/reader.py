"""MLflow's two local stores: a folder for each run, or one SQLite database."""

import re
from collections.abc import Iterable, Sequence

from ...sources.files import Folder, SourceFile, child_of, name_of, parent_of
from ..base import Log
from ..growing import DatabaseReader, RunReader
from ..sqlite_copy import DATABASE_SUFFIXES, declares
from .database import read_database
from .files import META, RUN_ID, read_run
from .run import FORMAT

_DATABASE_NAMES = ("mlflow.db", "mlruns.db")
_SCHEMA = re.compile(b"run_uuid")
_RUN_PARTS = ("metrics", "params", "tags", "artifacts", "inputs", "outputs")
_EXPERIMENT_PARTS = ("datasets", "models", "traces", "tags")
_EXPERIMENT_ID = re.compile(r"\d+")


class MlflowReader(DatabaseReader):
    format = FORMAT
    rank = 5
    version = 2
    suffixes = DATABASE_SUFFIXES

    def claim(self, folder: Folder) -> dict[str, str]:
        """A run's meta.yaml stands for all of its files."""
        if _is_run(folder):
            return {META: folder.path}
        return {name: child_of(folder.path, name) for name in _DATABASE_NAMES if name in folder.files}

    def skip(self, folder: Folder) -> Iterable[str]:
        if _is_run(folder):
            return _RUN_PARTS
        name = folder.name
        if name.isdigit() and (
            META in folder.files or name_of(parent_of(folder.path)) in ("mlruns", "mlartifacts")
        ):
            return _EXPERIMENT_PARTS
        # What a run of a database or of a server leaves on disk: copies of files that were logged.
        if RUN_ID.fullmatch(name) and _EXPERIMENT_ID.fullmatch(name_of(parent_of(folder.path))):
            return ("artifacts",)
        if ".trash" in folder.subfolders and any(map(_EXPERIMENT_ID.fullmatch, folder.subfolders)):
            return (".trash", "models")
        return ()

    def recognises(self, file: SourceFile, head: bytes, requested: bool) -> bool:
        return declares(file, head, _SCHEMA)

    def read_runs(self, file: SourceFile, logs_of: RunReader) -> Sequence[Log]:
        if file.name == META:
            return list(read_run(file.storage.describe(file.path)))
        return read_database(file, logs_of) if file.head() else ()


def _is_run(folder: Folder) -> bool:
    return (
        bool(RUN_ID.fullmatch(folder.name))
        and META in folder.files
        and ("metrics" in folder.subfolders or "params" in folder.subfolders)
    )
