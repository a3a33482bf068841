"""The export as Delta tables, one folder each."""

import re
from collections.abc import Collection
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ..errors import RunlakeError
from ..storage.files import concurrently
from .destination import Destination, StoreDestination
from .stamp import Stamp
from .stamped_folder import StampedFolder

if TYPE_CHECKING:
    from .delta_files import Contents
    from .plan import Plan

_PROTOCOLS = ("s3", "gs", "az", "abfs", "abfss")


class DeltaTarget(StampedFolder):
    """A table's log alone says which files it has. The state only tells what is in each."""

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        if find_spec("deltalake") is None:
            raise RunlakeError("A Delta export needs a package that is not installed: pip install deltalake")
        if isinstance(destination, StoreDestination) and destination.store.protocol not in _PROTOCOLS:
            raise RunlakeError(
                f"Delta tables cannot be kept at {self.name}. Use a folder, or an s3://, gs:// or az:// URL."
            )
        if isinstance(destination, StoreDestination):
            destination.store.require_plain_path()
        # deltalake decodes the path once too often, and then looks for its log elsewhere.
        if escape := re.search("%[0-9a-fA-F]{2}", self.name):
            raise RunlakeError(f"Delta tables cannot be kept at {self.name}. Use a path without {escape[0]}.")

    def unstamped_runs(self) -> Collection[str]:
        from .delta_table import ExportedTable

        return ExportedTable(self.destination, "runs").run_ids().union(super().unstamped_runs())

    def is_intact(self, stamp: Stamp) -> bool:
        versions, contents = self.state().get("versions", {}), self._contents()
        if not isinstance(versions, dict) or not stamp.rows.keys() <= versions.keys() & contents.keys():
            return False

        def is_as_left(name: str) -> bool:
            keys = set(self.destination.files.list(name))
            last, following = (f"{name}/_delta_log/{versions[name] + n:020d}.json" for n in (0, 1))
            return keys >= {last, *(f"{name}/{file}" for file in contents[name])} and following not in keys

        return all(concurrently(is_as_left, stamp.rows))

    def write(self, plan: "Plan", begun: Stamp) -> Stamp:
        from .delta_files import revise
        from .delta_table import ExportedTable

        tables = {table: ExportedTable(self.destination, table.name) for table in plan.tables}
        known = self._contents()
        # All data is written before the first commit, so the tables are of two snapshots only for a moment.
        revisions = {
            table: revise(plan, table, stored.files(table), known.get(table.name, {}), self.destination)
            for table, stored in tables.items()
        }
        contents = {table.name: revision.contents for table, revision in revisions.items()}
        self.begin(begun)
        # Whichever of the commits a kill lets happen, the next try knows every file.
        known = self._contents()
        self.put_state(
            memo=plan.memo, tables={name: known.get(name, {}) | contents[name] for name in contents}
        )
        versions = {table.name: tables[table].commit(table, revisions[table], begun) for table in tables}
        stamp = replace(begun, whole=True, rows={table.name: revisions[table].rows for table in tables})
        self.finish(stamp, {"memo": plan.memo, "tables": contents, "versions": versions}, versions=versions)
        for stored in tables.values():
            stored.vacuum()
        if "points" not in contents and self.destination.files.names("points/_delta_log"):
            self.warn_of_old_points("points")
        self.warn_of_other_formats("delta")
        return stamp

    def _contents(self) -> "dict[str, Contents]":
        try:
            tables = self.state()["tables"].items()
            return {name: {file: dict(parts) for file, parts in files.items()} for name, files in tables}
        except (KeyError, ValueError, TypeError, AttributeError):
            return {}
