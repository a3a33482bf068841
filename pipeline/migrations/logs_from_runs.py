"""Format 2: each stored run becomes logs, which are then grouped like any others."""

import json
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from ...warehouse.storage import parquet
from ...warehouse.storage.migrations import Migration
from ...warehouse.storage.parquet import Row
from ...warehouse.tables import GIVEN_NAMES, SHARDED_TABLES
from ..bookkeeping.ledger import LINK_ROWS, LOG_ROWS, SOURCE_ROWS, Ledger, Source
from ..bookkeeping.stored_rows import Form, StoredRows, Value
from ..crawl.jobs import OUTDATED
from ..identity.logs import RESULTS, Link
from ..names.rules import UserRules
from ..params import redact_text
from ..settling.families import families_for
from ..settling.run_names import is_made_up
from ..settling.settlement import Settlement, is_undoable
from .missed_credentials import redact_reasons, redact_run_names

_OLD_TABLES = ("_histories", "metrics", "superseded", "params", "annotations")


def migrate_to_logs(migration: Migration) -> None:
    from ..identity.settle import settle  # these import polars
    from ..workers.settling import result_of
    from .runs_of_format_1 import logs_of

    ledger = Ledger(migration)
    ledger.logs, ledger.links, ledger.sources = _none(LOG_ROWS), _none(LINK_ROWS), _none(SOURCE_ROWS)
    ledger.merged = []
    for row in parquet.to_rows(migration.read_stored("_sources")):
        ledger.sources[row["file_path"]] = Source(**row, passed_over=False)
    ledger.runs.open_all()  # to notice those that are merged away
    links: dict[str, dict[str, Link]] = defaultdict(dict)
    for run_id, path, *link in zip(*parquet.to_columns(migration.read_stored("_links")), strict=True):
        links[run_id][path] = Link(*link)
    tombstones = parquet.to_rows(migration.read_stored("_forgotten"))
    trash = _trash(migration)
    ledger.forgotten = {row["run_id"]: _forgotten(row, trash[row["run_id"]]) for row in tombstones}
    redact_reasons(ledger)
    for name in (*(table.name for table in SHARDED_TABLES), "_trash"):
        migration.drop_table(name)

    settlement, rules = Settlement(ledger), UserRules.of(migration.rules)
    ledger.given_names = set()
    for histories, tables in _parts(migration, tombstones, trash):
        redact_run_names(ledger, histories)
        for row in histories:
            known = ledger.runs.get(row["run_id"])
            tracker_name = json.loads(row["memory"])["facts"]["name"]
            if known and not is_made_up(known, tracker_name and redact_text(tracker_name)):
                ledger.given_names.add(known["name"])
        runs = settle(logs_of(histories, tables, links, ledger), [], settlement.now)
        settlement.enter(result_of(dict.fromkeys(runs, False), runs, rules))
    settlement.settle_stored(families_for(ledger, settlement.batch_of))
    settlement.record()
    ledger.touched = set(ledger.runs)  # each has got its logs, and may have got other times or relations
    _have_sources_read_again(ledger)
    ledger.save()
    ledger.save_runs()
    migration.replace(GIVEN_NAMES, parquet.from_tuples(GIVEN_NAMES, zip(sorted(ledger.given_names))))


def _none(form: Form[Value]) -> StoredRows[Value]:
    return StoredRows(form, parquet.from_rows(form.table, []))


def _parts(
    migration: Migration, tombstones: list[Row], trash: dict[str, dict[str, bytes]]
) -> Iterator[tuple[list[Row], dict[str, pa.Table]]]:
    """Rows of `_histories` with their runs' tables, a shard or a forgotten run at a time."""
    for shard in migration.shards():
        tables = {name: migration.read_stored(name, shard) for name in _OLD_TABLES}
        yield parquet.to_rows(tables["_histories"]), tables
    if dropped := [row for row in tombstones if not trash[row["run_id"]]]:
        yield dropped, {}
    for row in tombstones:
        if own := trash[row["run_id"]]:
            yield [row], {name: parquet.decode(None, data) for name, data in own.items()}


def _trash(migration: Migration) -> dict[str, dict[str, bytes]]:
    trash: dict[str, dict[str, bytes]] = defaultdict(dict)
    for run_id, name, data in zip(*parquet.to_columns(migration.read_stored("_trash")), strict=True):
        trash[run_id][name] = data
    return trash


def _forgotten(tombstone: Row, trash: dict[str, bytes]) -> Row:
    rows = {
        name: parquet.to_rows(parquet.decode(None, trash[name])) for name in trash.keys() & {"runs", "tags"}
    }
    when = tombstone["forgotten_at"]
    row = {"first_seen_at": when, "updated_at": when} | rows.get("runs", [{}])[0] | tombstone
    row["tags"] = json.dumps({tag["tag"]: tag["tag_value"] for tag in rows.get("tags", ())})
    row["thinned"] = not trash
    return row | {"thinned": not is_undoable(row)}


def _have_sources_read_again(ledger: Ledger) -> None:
    """Format 1 dropped the points that repeated a better log's, and knew nothing of launches."""
    only_results = {
        path
        for logs in ledger.logs_of(ledger.forgotten).values()
        if all(log.log_format == RESULTS for log in logs)
        for log in logs
        for path in ledger.links_of(log.log_id)
    }
    for path, source in ledger.sources.items():
        if source.home is not None and path not in only_results:
            ledger.sources[path] = source._replace(signature=OUTDATED + source.signature)
