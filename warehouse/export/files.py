"""The export as one Parquet or CSV file for each table."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from .destination import Destination
from .stamp import Stamp, digest
from .stamped_folder import StampedFolder

if TYPE_CHECKING:
    from .plan import Plan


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
            self.begin(begun)
            # After a kill, no file that may have been replaced passes for what it was.
            self.put_state(memo=plan.memo, files=kept)
            for name in files:
                if name not in kept:
                    self.destination.publish(folder / name)
        stamp = replace(begun, whole=True, rows={name: file.rows for name, file in files.items()})
        self.finish(stamp, {"memo": plan.memo, "files": files})
        if (points := f"points.{self._format}") in self.destination.sizes().keys() - files.keys():
            self.warn_of_old_points(points)
        self.warn_of_other_formats(self._format)
        return stamp

    def disown(self) -> None:
        self.put_state(memo=self.memo())

    def _held(self) -> dict[str, _File]:
        """The files that are as an export left them. Release 0.1 replaces them and the stamp, but no more."""
        try:
            files = {name: _File(*file) for name, file in self.state()["files"].items()}
        except (KeyError, TypeError, AttributeError):
            return {}
        sizes = self.destination.sizes() if self.is_stamped else {}
        return {name: file for name, file in files.items() if sizes.get(name) == file.size}
