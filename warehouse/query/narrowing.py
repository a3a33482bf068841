"""Reading only the shards that hold some runs."""

from collections.abc import Collection
from dataclasses import replace

from ..storage.snapshot import Snapshot
from ..stores import Store
from ..tables import HISTORIES, METRICS, SERIES
from .definitions import parquet_scan, quote_text
from .run_filter import among
from .session import Session

# Listed one by one, ids let the scan skip row groups, but thousands take long to parse.
_MOST_LITERALS = 200


def with_shards_of(session: Session, run_ids: Collection[str]) -> Snapshot:
    """The session's snapshot without the shards that hold none of these runs."""
    snapshot = session.snapshot
    if len(snapshot.files_of(HISTORIES.name)) <= 1:  # an older format may list its shards' runs elsewhere
        return snapshot
    members = session.remembered("shards", lambda: _runs_by_shard(session))
    wanted = set(run_ids)
    shards = {None, *(shard for shard, own in members.items() if own & wanted)}
    files = [file for file in snapshot.files if file.shard in shards]
    # A table cannot be read without a file.
    for table in {file.table for file in snapshot.files} - {file.table for file in files}:
        files.append(min(snapshot.files_of(table), key=lambda file: file.size))
    return replace(snapshot, files=tuple(files))


def session_for(session: Session, run_ids: Collection[str]) -> Session:
    """One that may lack other runs' points. That spares a store's requests; on a disk it would not pay."""
    if not isinstance(session.snapshot.root, Store):
        return session
    snapshot = with_shards_of(session, run_ids)
    return session if len(snapshot.files) == len(session.snapshot.files) else session.over(snapshot)


def narrowed_tables(session: Session, run_ids: Collection[str], metric_names: Collection[str]) -> str:
    """Queries for a WITH clause, under which macros see only these rows of metrics and series."""
    snapshot = with_shards_of(session, run_ids)
    is_few = 0 < len(run_ids) <= _MOST_LITERALS
    runs = f"run_id in ({', '.join(map(quote_text, run_ids))})" if is_few else among(run_ids)
    names = ", ".join(map(quote_text, metric_names)) or "null"

    def narrowed(table: str) -> str:
        paths = map(snapshot.path_of, snapshot.files_of(table))
        source = f"main.{table}" if snapshot.is_older else parquet_scan(paths)
        return f"{table} as materialized (from {source} where {runs} and metric in ({names}))"

    return f"{narrowed(METRICS.name)}, {narrowed(SERIES.name)}"


def _runs_by_shard(session: Session) -> dict[int | None, set[str]]:
    snapshot = session.snapshot
    shards = {snapshot.path_of(file): file.shard for file in snapshot.files_of(HISTORIES.name)}
    by_name = {str(path): shard for path, shard in shards.items()}
    rows = session.rows(f"select filename, list(run_id) from {parquet_scan(shards)} group by all").rows
    return {by_name[path]: set(run_ids) for path, run_ids in rows}
