"""What an export says about itself, and whether a snapshot may take its place."""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Self

from ..errors import RunlakeError
from ..query.definitions import built_in
from ..storage import parquet
from ..storage.snapshot import Snapshot
from ..tables import EDITS, FORGOTTEN, INGESTS, MERGED, RUNS, Table
from ..version import VERSION
from ..wording import counted

if TYPE_CHECKING:
    from ..config import ExportSection


@dataclass(frozen=True)
class Stamp:
    # When the warehouse's first load began, which its backups and copies share.
    warehouse: str
    snapshot: int
    # False from the first change that readers can see until the last.
    whole: bool
    runs: int
    # These two tell apart the copies of a warehouse, which use the same snapshot numbers.
    last_change: str
    snapshot_digest: str
    settings_digest: str
    # By the name of the file or table.
    rows: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, snapshot: Snapshot, settings_digest: str, runs: int) -> Self:
        """That of an export that has begun."""
        times = _change_times(snapshot) or [""]
        return cls(times[0], snapshot.number, False, runs, times[-1], _digest_of(snapshot), settings_digest)

    @classmethod
    def parse(cls, text: str | bytes) -> Self | None:
        """None for what is damaged, and for the stamp of release 0.1, which names no warehouse."""
        try:
            given = json.loads(text)
            stamp = cls(**{one.name: given[one.name] for one in fields(cls)})
        except (ValueError, KeyError, TypeError):
            return None
        return stamp if type(stamp.runs) is type(stamp.snapshot) is int and type(stamp.rows) is dict else None

    def to_json(self, **details: Any) -> str:
        return json.dumps(asdict(self) | details, indent=2) + "\n"

    def is_current(self, snapshot: Snapshot, settings_digest: str) -> bool:
        return self.whole and (self.snapshot_digest, self.settings_digest) == (
            _digest_of(snapshot),
            settings_digest,
        )

    def leads_to(self, snapshot: Snapshot) -> bool:
        """Whether the snapshot is the exported one, or came of it by loads and edits."""
        if snapshot.number <= self.snapshot:
            return _digest_of(snapshot) == self.snapshot_digest
        return self.last_change in _change_times(snapshot)


def digest(*sources: Any) -> str:
    return hashlib.sha256(ascii(sources).encode()).hexdigest()[:16]


def digest_of_settings(settings: "ExportSection", chosen: Collection[str] | None) -> str:
    """Of all but the snapshot that decides the rows. A `where` on now() chooses other runs as time passes."""
    definitions = sorted((name, definition.text) for name, definition in built_in().items())
    return digest(VERSION, definitions, settings.model_dump(exclude={"to"}), sorted(chosen or ()))


def refuse_to_shrink(place: str, held: Stamp | Collection[str], snapshot: Snapshot, new: Stamp) -> None:
    """`held` is the stamp of the export that is there, or if it has none the ids of its runs."""
    if isinstance(held, Stamp):
        if held.runs <= new.runs or held.leads_to(snapshot):
            return
        runs = held.runs
        origin = (
            f"snapshot {held.snapshot} of another copy of this warehouse"
            if held.warehouse == new.warehouse
            else f"another warehouse, first loaded at {held.warehouse[:19].replace('T', ' ')} UTC"
        )
    else:
        if len(held) <= new.runs or _every_run_id(snapshot).issuperset(held):
            return
        runs, origin = len(held), "another warehouse"
    raise RunlakeError(
        f"{place} holds {counted(runs, 'run')} from {origin}, and this export would leave {new.runs}. "
        "Check that -w names the right warehouse, or replace that export with `runlake export --force`."
    )


def _digest_of(snapshot: Snapshot) -> str:
    return digest(snapshot.number, sorted((file.table, file.size, file.crc32) for file in snapshot.files))


def _change_times(snapshot: Snapshot) -> list[str]:
    """When each load began and each edit was made, in the order of their snapshots."""
    start = datetime.fromtimestamp(0, UTC)
    loads = _rows(snapshot, INGESTS, ["ingest_id", "ingest_started_at"])
    changes = sorted({*loads, *_rows(snapshot, EDITS, ["edit_id", "edited_at"])})
    return [(start + timedelta(microseconds=when)).isoformat() for _, when in changes]


def _every_run_id(snapshot: Snapshot) -> set[str]:
    """Also those of forgotten and merged runs."""
    named = ((RUNS, "run_id"), (FORGOTTEN, "run_id"), (MERGED, "former_run_id"))
    return {run_id for table, column in named for (run_id,) in _rows(snapshot, table, [column])}


def _rows(snapshot: Snapshot, table: Table, columns: Sequence[str]) -> list[tuple[Any, ...]]:
    parts = (
        parquet.decode(None, snapshot.checked_bytes(one), columns) for one in snapshot.files_of(table.name)
    )
    return [row for part in parts for row in zip(*parquet.to_columns(part), strict=True)]
