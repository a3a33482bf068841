"""The log of one Delta table of an export. It needs no table feature: reader version 1, writer version 2."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any

from deltalake import CommitProperties, DeltaTable, Field, Schema
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.schema import PrimitiveType
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from ..errors import RunlakeError
from ..storage import parquet
from ..storage.races import Overtaken
from ..tables import Table
from .delta_access import access_to
from .delta_files import DATA_FILES, DataFile, Revision
from .destination import Destination
from .stamp import Stamp

_TYPES: dict[str, Any] = {
    "varchar": "string",
    "bigint": "long",
    "double": "double",
    "boolean": "boolean",
    "timestamptz": "timestamp",
}
# Set when a table is made, and its owner's to change. Delta's 7 and 30 days are for tables written seldom.
_PROPERTIES = {
    "delta.deletedFileRetentionDuration": "interval 1 days",
    "delta.logRetentionDuration": "interval 2 days",
    "delta.checkpointInterval": "10",
}


class ExportedTable:
    """Refuses a folder that holds anything else, since a commit and a vacuum remove files."""

    def __init__(self, destination: Destination, name: str) -> None:
        self._destination, self._name = destination, name
        self._title = f"runlake_{name}"
        self._present = destination.files.names(name)
        self._table = self._open() if "_delta_log" in self._present else None
        if self._table is not None:
            is_ours = self._table.metadata().name == self._title
        else:
            is_ours = all(fnmatchcase(name, DATA_FILES) for name in self._present - {"_delta_log"})
        if not is_ours:
            raise RunlakeError(
                f"{destination.files.name_of(name)} is not a table that runlake exported, and would be "
                "replaced. Move it, or export to another folder."
            )

    def files(self, table: Table) -> list[DataFile] | None:
        """None if the table has to be written anew."""
        if self._table is None or self._table.schema() != _schema(table):
            return None
        actions = self._table.get_add_actions()
        if "deletion_vector" in actions.column_names and any(actions["deletion_vector"].to_pylist()):
            return None
        columns = (actions[name].to_pylist() for name in ("path", "size_bytes", "num_records"))
        files = [DataFile(*file) for file in zip(*columns, strict=True)]
        return files if all(file.name in self._present for file in files) else None

    def run_ids(self) -> set[str]:
        names = self._table.get_add_actions()["path"].to_pylist() if self._table is not None else []
        files = (self._destination.files.read(f"{self._name}/{one}") for one in self._present & set(names))
        return {run_id for data in files for run_id in parquet.decode(None, data, ["run_id"])[0].to_pylist()}

    def commit(self, table: Table, revision: Revision, stamp: Stamp) -> int:
        """Returns the table's version. One that has not changed gets no new one."""
        version = -1 if self._table is None else self._table.version()
        if not revision.added and revision.removed == []:
            return version
        now = round(time.time() * 1000)
        added = [
            AddAction(one.name, one.size, {}, now, True, _stats(one, revision)) for one in revision.added
        ]
        removed = [RemoveAction(one.name, True, now, one.size, {}) for one in revision.removed or ()]
        origin = json.dumps({"warehouse": stamp.warehouse, "snapshot": stamp.snapshot})
        # With retries, it would add these runs to those that a racing export has added.
        properties = CommitProperties({"userMetadata": origin}, max_commit_retries=0)
        try:
            with self._errors():
                if self._table is None:
                    uri, options = access_to(self._destination, self._name)
                    create_table_with_add_actions(
                        uri,
                        _schema(table),
                        added,
                        name=self._title,
                        description=table.description,
                        configuration=_PROPERTIES,
                        storage_options=options,
                        commit_properties=properties,
                    )
                # Opened again, as temporary credentials may have run out while the files were written.
                elif (stored := self._open(version)) is not None:
                    mode = "overwrite" if revision.removed is None else "append"
                    stored.create_write_transaction(
                        [*added, *removed], mode, _schema(table), commit_properties=properties
                    )
                else:
                    raise Overtaken(self._destination.name)
        except RunlakeError as error:
            if f"{version + 1:020d}.json" in self._destination.files.names(f"{self._name}/_delta_log"):
                raise Overtaken(self._destination.name) from error
            raise
        return version + 1

    def vacuum(self) -> None:
        """Removes the files that left the table, or never joined it, longer ago than its retention."""
        if self._table is None or (table := self._open()) is None:
            return
        with self._errors():
            # A real run would also remove files that others put there, and make two commits each time.
            expired = table.vacuum(dry_run=True, full=True)
        names = {path.rpartition("/")[2] for path in expired} & self._present
        self._destination.files.remove(f"{self._name}/{name}" for name in names if _is_data(name))

    def _open(self, version: int | None = None) -> DeltaTable | None:
        uri, options = access_to(self._destination, self._name)
        with self._errors():
            try:
                return DeltaTable(uri, version, options)
            except TableNotFoundError:
                return None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (DeltaError, OSError) as error:
            cause = self._destination.describe(OSError(re.sub(r"\x1b\[[\d;]*m|↳", "", str(error))))
            raise RunlakeError(
                f"Cannot write the Delta table {self._destination.files.name_of(self._name)} ({cause}). "
                "Check the access to it. If it is damaged, delete its folder, and export again."
            ) from None


def _is_data(name: str) -> bool:
    """Whether it is a file of an export, or one that another engine's OPTIMIZE made of such."""
    return fnmatchcase(name, DATA_FILES) or fnmatchcase(name, "part-*.parquet")


def _schema(table: Table) -> Schema:
    return Schema(
        [
            Field(column.name, PrimitiveType(_TYPES[column.type]), metadata={"comment": column.description})
            for column in table.columns
        ]
    )


def _stats(file: DataFile, revision: Revision) -> str:
    """By these, an engine skips the files that cannot hold a run."""
    stats: dict[str, Any] = {"numRecords": file.rows}
    if any(run_ids := revision.contents[file.name]):
        stats["minValues"], stats["maxValues"] = {"run_id": min(run_ids)}, {"run_id": max(run_ids)}
        stats["nullCount"] = {"run_id": 0}
    return json.dumps(stats)
