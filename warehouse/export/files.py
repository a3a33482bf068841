"""The export as one Parquet or CSV file for each table."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from ..errors import RunlakeError
from .destination import Destination
from .stamp import Stamp, digest
from .stamped_folder import StampedFolder

if TYPE_CHECKING:
    from .plan import Plan

log = logging.getLogger("runlake")


class _File(NamedTuple):
    digest: str
    size: int
    rows: int


class FileTarget(StampedFolder):
    unit = "file"

    def __init__(self, destination: Destination, file_format: str) -> None:
        super().__init__(destination)
        self._format = file_format

    def is_intact(self, stamp: Stamp) -> bool:
        return stamp.rows.keys() <= self._held().keys()

    def write(self, plan: "Plan", begun: Stamp) -> Stamp:
        held, files = self._held(), {}
        with self.destination.drafting() as folder:
            for table in plan.tables:
                name, content = (
                    f"{table.name}.{self._format}",
                    digest(table, sorted(plan.digests(table).items())),
                )
                if name in held and held[name].digest == content:
                    files[name] = held[name]
                else:
                    rows = plan.write_file(table, folder / name)
                    files[name] = _File(content, (folder / name).stat().st_size, rows)
            kept = {name: file for name, file in files.items() if held.get(name) == file}
            self.put_stamp(begun)
            # After a kill, no file that may have been replaced passes for what it was.
            self.put_state(memo=plan.memo, files=kept)
            for name in files:
                if name not in kept:
                    self.destination.publish(folder / name)
        if self.stamp() != begun:
            self.put_stamp(begun)
            self.put_state(memo=plan.memo)
            raise RunlakeError(f"Another export wrote to {self.name} at the same time. Export again.")
        self.put_state(memo=plan.memo, files=files)
        self.put_stamp(stamp := replace(begun, whole=True, rows={name: files[name].rows for name in files}))
        if (points := f"points.{self._format}") in self.destination.sizes().keys() - files.keys():
            log.warning(
                "%s in %s was not refreshed. "
                "Delete it, or set `all_points = true` under [export] in runlake.toml.",
                points,
                self.name,
            )
        return stamp

    def _held(self) -> dict[str, _File]:
        """The files that are as an export left them. Release 0.1 replaces them and the stamp, but no more."""
        try:
            files = {name: _File(*file) for name, file in self.state()["files"].items()}
        except (KeyError, TypeError, AttributeError):
            return {}
        sizes = self.destination.sizes() if self.stamp() else {}
        return {name: file for name, file in files.items() if sizes.get(name) == file.size}
