"""What a warehouse holds, and whether its loads are alive."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ..intervals import parse_interval
from ..roots import Root
from ..storage.attempts import GOOD, Attempt, read_attempts
from .reader import SnapshotReader

if TYPE_CHECKING:
    import polars

    from .session import Session


def status_of(root: Root) -> dict[str, Any]:
    def contents(session: "Session") -> dict[str, Any]:
        snapshot = session.snapshot
        return {
            "warehouse": str(root),
            "snapshot": snapshot.number,
            "format_version": snapshot.format_version,
            "size_bytes": sum(file.size for file in snapshot.files),
            **session.rows("from warehouse_status").dicts()[0],
        }

    held, attempts = SnapshotReader(root).read(contents), read_attempts(root, latest_only=True)
    last = next(iter(attempts), None)
    good = next((one for one in attempts if one.outcome in GOOD), None)
    failed = next((one for one in attempts if one.outcome == "failed"), None)
    return held | {
        "last_good_check_at": good and good.finished_at,
        "last_attempt_at": last and (last.finished_at or last.started_at),
        "last_attempt": last and last.outcome,
        "last_failure_at": failed and failed.finished_at,
        "last_failure": failed and failed.error,
    }


def why_stale(status: Mapping[str, Any], max_age: str) -> str | None:
    """None if the last good check is within that interval."""
    limit, good = datetime.now(UTC) - parse_interval(max_age), status["last_good_check_at"]
    if good and good >= limit:
        return None
    tried, failed = status["last_attempt_at"], status["last_failure_at"]
    if not tried or tried < limit:
        cause = f"No load has been tried in the last {max_age}. Check that its schedule is running."
    elif failed and failed >= limit:
        cause = f"The last failure was: {status['last_failure']}"
    elif status["last_attempt"] == "skipped":
        cause = "The last load gave way to another writer. See `runlake status --attempts`."
    else:
        cause = "The last load is still running, or was killed. See `runlake status --attempts`."
    if not good:
        return f"No good check of {status['warehouse']} is on record. {cause}"
    when = f"{good:%Y-%m-%d %H:%M:%S} UTC"
    return f"The last good check of {status['warehouse']} was at {when}, over {max_age} ago. {cause}"


def attempts_frame(attempts: list[Attempt]) -> "polars.DataFrame":
    import polars as pl

    kinds: dict[str, Any] = dict.fromkeys(Attempt.model_fields, pl.String) | {"sources": pl.List(pl.String)}
    kinds |= dict.fromkeys(("started_at", "finished_at"), pl.Datetime("us", "UTC"))
    kinds |= dict.fromkeys(("snapshot", "runs_new", "runs_updated", "files_rejected"), pl.Int64)
    return pl.DataFrame([attempt.model_dump() for attempt in attempts], kinds)
