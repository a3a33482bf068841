"""The process that runs the page's SQL. A line of JSON asks; a line with the outcome and one of JSON answer.

DuckDB's memory limit leaves out texts and lists, and it cannot interrupt every function. A process can be
limited as a whole, and killed.
"""

import json
import math
import os
import queue
import re
import resource
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from ...pipeline.children import line_to_parent
from ...warehouse.errors import QueryError, RunlakeError
from ...warehouse.export.csv_text import with_text_cells
from ...warehouse.location import warehouse_root
from ...warehouse.query.confined import ConfinedSession
from ...warehouse.query.reader import SnapshotReader
from ...warehouse.query.session import Session
from .plain import as_json, plain
from .sql_limits import ELSEWHERE, Limits

# Each more needs memory: with four, the findings of 10,000 runs no longer fit.
_THREADS = 2
_SPILL = "4GB"
# The rest is for what DuckDB does not count.
_COUNTED_SHARE = 0.65
_TOO_LONG = "runlake: too many rows"


def _rows(session: Session, query: str, limits: Limits) -> dict[str, Any]:
    assert isinstance(session, ConfinedSession)
    longest, rows, truncated = limits.cell_characters, [], False
    with session.preview(query, limits.rows + 1, longest + 1) as (described, result):
        columns = [{"name": name, "type": _cut(kind.lower(), longest)} for name, kind in described]
        room = limits.answer_mb * 10**6 - len(as_json(columns))
        if room < 0:
            raise QueryError(f"The result has too many columns to show. {ELSEWHERE}")
        for row in result:
            shown = [_cut(plain(cell), longest) for cell in row]
            room -= len(json.dumps(shown))
            if truncated := room < 0 or len(rows) == limits.rows:
                break
            rows.append(shown)
    return {"columns": columns, "rows": rows, "truncated": truncated}


def _cut(value: Any, longest: int) -> Any:
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
    return f"{text[:longest]}…" if isinstance(text, str) and len(text) > longest else value


def _write(result: duckdb.DuckDBPyRelation, limits: Limits, kind: str, file: Path) -> dict[str, Any]:
    within = f"if(row_number() over () > {limits.download_rows}, error('{_TOO_LONG}'), true)"
    rows = result.query("_download", f"from _download qualify {within}")
    assert rows is not None
    try:
        if kind == "csv":
            with_text_cells(rows).to_csv(str(file), header=True, use_tmp_file=False)
        else:
            rows.to_parquet(str(file), compression="zstd", use_tmp_file=False, row_group_size=30_000)
    except duckdb.Error as error:
        if _TOO_LONG in str(error):
            most = f"{limits.download_rows:,} rows"
        elif file.name in str(error) and "too large" in str(error):
            most = f"{limits.download_mb:,} MB"
        else:
            raise
        raise QueryError(f"A download may have up to {most}, and this has more. {ELSEWHERE}") from None
    return {}


def _answer(reader: SnapshotReader, limits: Limits, order: dict[str, Any]) -> tuple[bytes, bytes]:
    began = time.monotonic()

    def work(session: Session) -> dict[str, Any]:
        if "format" not in order:
            return _rows(session, order["query"], limits)
        write = partial(_write, limits=limits, kind=order["format"], file=Path(order["file"]))
        return session.run(order["query"], None, write)

    try:
        answer = reader.read(work)
        answer["seconds"] = round(time.monotonic() - began, 3)
        return b"done", json.dumps(answer, separators=(",", ":")).encode()
    except Exception as error:
        cause = error.__cause__ or error
        if isinstance(cause, MemoryError | duckdb.OutOfMemoryException) or "bad_alloc" in str(cause):
            return b"spent", as_json(limits.out_of_memory)
        if isinstance(error, RunlakeError) and not isinstance(cause, duckdb.FatalException):
            return b"failed", as_json(_cut(str(error), limits.cell_characters))
        return b"spent", as_json(_cut(f"The query failed: {error!r}", limits.cell_characters))


def _lower(kind: int, value: int) -> None:
    soft, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (value if soft == resource.RLIM_INFINITY else min(value, soft), hard))


def _limit_process(limits: Limits) -> None:
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_FSIZE, limits.download_mb * 10**6)
    # Only Linux has this file, and counts all allocations. Idle threads' stacks count, so it starts from now.
    with suppress(OSError):
        if held := re.search(r"VmData:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            _lower(resource.RLIMIT_DATA, int(held[1]) * 1024 + limits.memory_mb * 10**6)


def main() -> None:
    root, scratch, limits = warehouse_root(), Path(sys.argv[1]), Limits(*json.loads(sys.argv[2]))
    server, orders = line_to_parent(), queue.SimpleQueue[bytes]()

    def listen() -> None:
        for line in sys.stdin.buffer:
            orders.put(line)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    settings = {
        "threads": str(_THREADS),
        "async_threads": "2",
        "memory_limit": f"{limits.memory_mb * _COUNTED_SHARE:.0f}MB",
        "max_temp_directory_size": _SPILL,
    }
    reader = SnapshotReader(root, partial(ConfinedSession, scratch=scratch, settings=settings))
    duckdb.extract_statements("select 1")  # starts the module's own connection, with a thread for each core
    _limit_process(limits)
    with suppress(RunlakeError):
        reader.read(lambda session: None)
    while True:
        order = json.loads(orders.get())
        signal.alarm(math.ceil(limits.seconds) + 5)  # ends the process, should the server be suspended
        outcome, answer = _answer(reader, limits, order)
        signal.alarm(0)
        with suppress(BrokenPipeError):
            server.write(b"%s\n%s\n" % (outcome, answer))
            server.flush()


if __name__ == "__main__":
    main()
