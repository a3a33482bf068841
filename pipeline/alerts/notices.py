"""What a commit has to tell, stored in that commit and kept until it has been delivered.

So no alert is lost to a kill, or to a load that nobody listened to. One may be delivered twice, with its id.
"""

import json
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID, uuid4

from ...warehouse.errors import WarehouseError
from ...warehouse.roots import Root
from ...warehouse.storage import parquet
from ...warehouse.storage.files import files_in
from ...warehouse.storage.parquet import Row
from ...warehouse.storage.snapshot import Snapshot, find_snapshot
from ...warehouse.storage.transaction import Transaction
from ...warehouse.tables import NOTICES
from ..bookkeeping.updates import RunChanges
from ..report import FileProblem, Finding

Kind = Literal["finding", "changed", "rejected"]

_MARKS = "notices-delivered.json"
_DAY = 24 * 3600 * 10**6
# A weekly schedule misses none.
_LAPSES_AFTER = 8 * _DAY
# The first listener to a warehouse that was loaded by hand wants no old news.
_LAPSES_UNHEARD_AFTER = 2 * _DAY
_MOST_KEPT = 10_000
_FILES_NAMED = 20


class Notice(NamedTuple):
    id: UUID
    kind: Kind
    time: datetime
    payload: dict[str, Any]


class _Marks(NamedTuple):
    # What is older had lapsed before the first delivery.
    since: int
    delivered: list[str]
    has_listener: bool = True


def pending_notices(root: Root) -> list[Notice]:
    """Those that have neither been delivered nor lapsed, oldest first."""
    snapshot = find_snapshot(root)
    return [
        Notice(
            UUID(row["notice_id"]),
            row["kind"],
            datetime.fromtimestamp(row["noticed_at"] / 1e6, UTC),
            json.loads(row["payload"]),
        )
        for row in (_pending(_stored(snapshot), _read_marks(root)) if snapshot else ())
    ]


def mark_delivered(root: Root, notices: Iterable[Notice]) -> None:
    """Writes no snapshot and takes no lock. A mark that is lost in a race only repeats its notice."""
    if (snapshot := find_snapshot(root)) is None:
        return
    stored, before = {row["notice_id"] for row in _stored(snapshot)}, _read_marks(root)
    delivered = stored & {*before.delivered, *(str(notice.id) for notice in notices)}
    if before.has_listener and delivered.issubset(before.delivered):
        return
    marks = {"since": before.since, "delivered": sorted(delivered)}
    try:
        files_in(root).write(_MARKS, json.dumps(marks).encode())
    except OSError as error:
        raise WarehouseError(
            f"Cannot note in {root} which alerts were sent ({error}), so they will be sent again. "
            "Check that it can be written to."
        ) from error


def stage_notices(
    transaction: Transaction,
    changes: RunChanges,
    findings: Sequence[Finding] = (),
    rejected: Sequence[FileProblem] = (),
) -> None:
    """Adds what this commit found, and drops what has been delivered or has lapsed."""
    if not (any(changes) or findings or rejected):
        return
    rows = parquet.to_rows(transaction.read(NOTICES))
    rows = rows and _pending(rows, _read_marks(transaction.root))
    rows += [_row("finding", finding.model_dump(mode="json")) for finding in findings]
    if rejected:
        files = [problem.model_dump() for problem in rejected[:_FILES_NAMED]]
        payload = {"snapshot": transaction.number, "files_rejected": len(rejected), "files": files}
        rows.append(_row("rejected", payload))
    if any(changes):
        counts = {f"runs_{name}": len(ids) for name, ids in changes._asdict().items()} | {"commits": 1}
        # One stands for all that were not delivered: the page may commit every few seconds.
        for earlier in [row for row in rows if row["kind"] == "changed"]:
            rows.remove(earlier)
            counts = {name: count + json.loads(earlier["payload"])[name] for name, count in counts.items()}
        rows.append(_row("changed", {"snapshot": transaction.number, **counts}))
    transaction.replace(NOTICES, parquet.from_rows(NOTICES, rows[-_MOST_KEPT:]))


def _now() -> int:
    return round(time.time() * 1e6)


def _row(kind: Kind, payload: dict[str, Any]) -> Row:
    return {"notice_id": str(uuid4()), "kind": kind, "noticed_at": _now(), "payload": json.dumps(payload)}


def _pending(rows: list[Row], marks: _Marks) -> list[Row]:
    oldest, delivered = max(marks.since, _now() - _LAPSES_AFTER), set(marks.delivered)
    # That the data has changed stays true.
    fresh = (row for row in rows if row["noticed_at"] >= oldest or row["kind"] == "changed")
    return [row for row in fresh if row["notice_id"] not in delivered]


def _stored(snapshot: Snapshot) -> list[Row]:
    return [
        row
        for file in snapshot.files_of(NOTICES.name)
        if file.rows
        for row in parquet.to_rows(parquet.decode(NOTICES, snapshot.checked_bytes(file)))
    ]


def _read_marks(root: Root) -> _Marks:
    try:
        marks = json.loads(files_in(root).read(_MARKS))
        return _Marks(int(marks["since"]), list(map(str, marks["delivered"])))
    except FileNotFoundError:
        return _Marks(_now() - _LAPSES_UNHEARD_AFTER, [], has_listener=False)
    except (OSError, ValueError, KeyError, TypeError):
        return _Marks(0, [])  # in doubt, twice rather than never
