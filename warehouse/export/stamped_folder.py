"""What the exports to a folder or an object store share: a few small files that describe the rest."""

import io
import json
import logging
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..storage import parquet
from ..storage.races import Overtaken
from .destination import Destination
from .stamp import Stamp
from .target import ExportTarget

STAMP = ".runlake-export.json"
# The digests of what is there. Losing it costs only time.
STATE = ".runlake-export.state"
# Without a lock: which export began last. The stamp cannot tell, as a slow write of it wipes out another's.
_TURN = ".runlake-export.turn"
TABLE_NAMES = (
    *("runs", "runs_wide", "params", "tags", "metric_dimension", "series"),
    *("leaderboard", "findings", "curves", "points", "data_dictionary"),
)
EXPORT_FILES = frozenset(
    {STATE, _TURN, *(f"{name}.{kind}" for name in TABLE_NAMES for kind in ("parquet", "csv"))}
)
# A table that every export has, and whose name a user's own file is unlikely to.
_SIGNS_OF_FORMATS = {
    "parquet": "metric_dimension.parquet",
    "csv": "metric_dimension.csv",
    "delta": "metric_dimension",
}


class StampedFolder(ExportTarget):
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.name = destination.name
        self._last_seen = self._turn = b""
        self._is_locked = False

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self.destination.errors(), self.destination.locked() as self._is_locked:
            yield

    def stamp(self) -> Stamp | None:
        self._last_seen = self._read(STAMP)
        return Stamp.parse(self._last_seen)

    @property
    def is_stamped(self) -> bool:
        return Stamp.parse(self._last_seen) is not None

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
        return str(self.state().get("memo", ""))

    def state(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._read(STATE)))
        except (ValueError, TypeError):
            return {}

    def begin(self, begun: Stamp) -> None:
        """Comes before the first change that a reader can see."""
        self._require_same_stamp()
        if not self._is_locked:
            self._take_turn()
            self._require_same_stamp()
        self._put_stamp(begun)

    def finish(self, stamp: Stamp, state: dict[str, Any], **details: Any) -> None:
        """Without a lock, an export that has begun meanwhile shows in the stamp or in the turn."""
        if self._read(STAMP) == self._last_seen:
            self.put_state(**state)
            self._put_stamp(stamp, **details)
            if self._is_locked or self._read(_TURN) == self._turn:
                return
        self._take_turn()  # the other's tables may be spoilt too, and it may be about to call them whole
        self._put_stamp(replace(stamp, whole=False, rows={}))
        self.disown()
        raise Overtaken(self.name)

    def disown(self) -> None:
        """Drops from the state what a racing export may have made untrue."""

    def put_state(self, **state: Any) -> None:
        self.destination.files.write(STATE, json.dumps(state).encode())

    def warn_of_old_points(self, name: str) -> None:
        logging.getLogger("runlake").warning(
            "%s in %s was not refreshed. "
            "Delete it, or set `all_points = true` under [export] in runlake.toml.",
            name,
            self.name,
        )

    def warn_of_other_formats(self, written: str) -> None:
        """Their readers would go on seeing an old snapshot, beside a stamp that names the new one."""
        present = self.destination.files.names()
        for file_format, name in _SIGNS_OF_FORMATS.items():
            if file_format != written and name in present:
                logging.getLogger("runlake").warning(
                    "%s also holds an export as %s, which was not refreshed. Delete that one, "
                    'or keep to it with `format = "%s"` under [export] in runlake.toml.',
                    *(self.name, file_format, file_format),
                )

    def _require_same_stamp(self) -> None:
        if self._read(STAMP) != self._last_seen:
            raise Overtaken(self.name)

    def _take_turn(self) -> None:
        self._turn = uuid.uuid4().hex.encode()
        self.destination.files.write(_TURN, self._turn)

    def _put_stamp(self, stamp: Stamp, **details: Any) -> None:
        text = stamp.to_json(**details).encode()
        self.destination.files.write(STAMP, text)
        self._last_seen = text

    def _read(self, name: str) -> bytes:
        try:
            return self.destination.files.read(name)
        except FileNotFoundError:
            return b""
