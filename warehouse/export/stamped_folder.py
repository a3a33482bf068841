"""What the exports to a folder or an object store share: two small files that describe the rest."""

import io
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from ..storage import parquet
from .destination import Destination
from .stamp import Stamp
from .target import ExportTarget

STAMP = ".runlake-export.json"
# The digests of what is there. Losing it costs only time.
STATE = ".runlake-export.state"
TABLE_NAMES = (
    *("runs", "runs_wide", "params", "tags", "metric_dimension", "series"),
    *("leaderboard", "findings", "curves", "points", "data_dictionary"),
)
EXPORT_FILES = frozenset({STATE, *(f"{name}.{kind}" for name in TABLE_NAMES for kind in ("parquet", "csv"))})


class StampedFolder(ExportTarget):
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.name = destination.name

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self.destination.errors(), self.destination.locked():
            yield

    def stamp(self) -> Stamp | None:
        return Stamp.parse(self._read(STAMP))

    def unstamped_runs(self) -> Collection[str]:
        import pyarrow
        import pyarrow.csv

        text = pyarrow.csv.ParseOptions(newlines_in_values=True)
        ids = pyarrow.csv.ConvertOptions(
            include_columns=["run_id"], column_types={"run_id": pyarrow.string()}
        )
        alone = pyarrow.csv.ReadOptions(use_threads=False)
        found: set[str] = set()
        for name, decode in (
            ("runs.parquet", lambda data: parquet.decode(None, data, ["run_id"])),
            ("runs.csv", lambda data: pyarrow.csv.read_csv(io.BytesIO(data), alone, text, ids)),
        ):
            if data := self._read(name):
                try:
                    found.update(decode(data)["run_id"].to_pylist())
                except (pyarrow.ArrowException, KeyError, OSError):
                    continue  # not a table of runs
        return found

    def memo(self) -> str:
        return self.state().get("memo", "")

    def state(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._read(STATE)))
        except (ValueError, TypeError):
            return {}

    def put_stamp(self, stamp: Stamp) -> None:
        self.destination.write(STAMP, stamp.to_json().encode())

    def put_state(self, **state: Any) -> None:
        self.destination.write(STATE, json.dumps(state).encode())

    def _read(self, name: str) -> bytes:
        try:
            return self.destination.read(name)
        except FileNotFoundError:
            return b""
