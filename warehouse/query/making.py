"""Creating definitions in order. Those that are tables are worked out side by side."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import duckdb

from .definitions import Definition, Materialized
from .interruptible import result_of

# DuckDB plans a query on one thread, and runs it on one too unless it has many rows.
_TABLES_AT_ONCE = 3


def create_all(
    connection: duckdb.DuckDBPyConnection, definitions: Iterable[Definition], made: set[str], in_turn: bool
) -> None:
    """Each comes after all that it mentions. `made` gets the names of those that succeed."""

    def create(definition: Definition) -> None:
        with connection.cursor() as cursor:
            cursor.execute(definition.statement)
        made.add(definition.name)

    running: dict[str, Future[None]] = {}
    threads = ThreadPoolExecutor(_TABLES_AT_ONCE)
    try:
        for definition in definitions:
            for name in definition.words & running.keys():
                result_of(running[name])
            if in_turn or not isinstance(definition, Materialized):
                create(definition)
                continue
            try:
                running[definition.name] = threads.submit(create, definition)
            except RuntimeError:  # no thread can start, as in a function that `atexit` calls
                create(definition)
        for table in running.values():
            result_of(table)
    finally:
        threads.shutdown(cancel_futures=True)
