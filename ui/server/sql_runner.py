"""The server's side of the page's SQL: one query at a time, in a process that is kept for the next."""

import asyncio
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import BinaryIO, Self

from ...pipeline.children import start_child, stop_child
from ...warehouse.errors import QueryError
from ...warehouse.roots import Root, address_of
from ...warehouse.stores import Store
from .sql_limits import ELSEWHERE, Limits

# DuckDB copies some variables into its settings, such as a proxy with its password.
_PASSED_ON = ("PATH", "HOME", "LANG", "LC_", "PYTHON", "LD_", "DYLD_")
_FOR_A_STORE = (
    *("AWS_", "GOOGLE_", "STORAGE_EMULATOR_", "AZURE_", "FSSPEC_", "SSL_CERT_", "REQUESTS_CA_"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)


class _Process:
    """With a private folder for what it spills and for downloads."""

    def __init__(self, root: Root, limits: Limits) -> None:
        self.is_fresh = True
        self._scratch = Path(tempfile.mkdtemp(prefix="runlake-sql-")).resolve()
        self.download = self._scratch / "download"
        passed_on = _PASSED_ON + (_FOR_A_STORE if isinstance(root, Store) else ())
        environment = {name: value for name, value in os.environ.items() if name.startswith(passed_on)}
        environment["RUNLAKE_WAREHOUSE"] = address_of(root)  # all users can read a process's arguments
        # DuckDB's allocator would keep what it has freed mapped, and that counts against the limit.
        environment |= {"DUCKDB_JE_MALLOC_CONF": "retain:false,narenas:1", "OPENBLAS_NUM_THREADS": "1"}
        arguments = str(self._scratch), json.dumps(limits)
        self._child = start_child(f"{__package__}.sql_process", *arguments, stdout=PIPE, env=environment)

    def exchange(self, order: dict[str, str]) -> tuple[bytes, bytes]:
        """The outcome and the answer. Both are empty if the process ends first."""
        orders, answers = self._child.stdin, self._child.stdout
        assert orders and answers
        with suppress(BrokenPipeError, ValueError):
            orders.write(json.dumps({**order, "file": str(self.download)}).encode() + b"\n")
            orders.flush()
            outcome, answer = answers.readline(), answers.readline()
            if answer.endswith(b"\n"):
                return outcome.strip(), answer
        return b"", b""

    def stop(self) -> None:
        self._child.kill()
        stop_child(self._child, 1)
        assert self._child.stdout
        self._child.stdout.close()
        shutil.rmtree(self._scratch, ignore_errors=True)


class SqlRunner:
    """For use on one event loop. Cancelling a call kills its query."""

    def __init__(self, root: Root, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self._root = root
        self._turn = asyncio.Lock()
        self._process: _Process | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    async def rows(self, query: str) -> bytes:
        """The first rows, as JSON."""
        async with self._turn:
            return await self._ask({"query": query})

    async def download(self, query: str, kind: str) -> BinaryIO:
        """An open file without a name, so closing it frees its space."""
        async with self._turn:
            try:
                await self._ask({"query": query, "format": kind})
                return self.started().download.open("rb")
            finally:
                if self._process:
                    self._process.download.unlink(missing_ok=True)

    def started(self) -> _Process:
        """Called early, it has the first query wait less."""
        self._process = self._process or _Process(self._root, self.limits)
        return self._process

    async def _ask(self, order: dict[str, str]) -> bytes:
        seconds, was_fresh = self.limits.seconds, self.started().is_fresh
        try:
            async with asyncio.timeout(seconds):
                outcome, answer = await self._attempt(order)
                # What earlier queries left in memory is not this one's fault.
                if self._process is None and not was_fresh:
                    outcome, answer = await self._attempt(order)
        except TimeoutError:
            raise QueryError(
                f"The query was stopped after the {seconds:g} s that it may take. {ELSEWHERE}"
            ) from None
        if not outcome:
            raise QueryError(f"The query's process died. The likely cause: {self.limits.out_of_memory}")
        if outcome != b"done":
            raise QueryError(json.loads(answer))
        return answer

    async def _attempt(self, order: dict[str, str]) -> tuple[bytes, bytes]:
        outcome, process = b"", self.started()
        process.is_fresh = False
        try:
            outcome, answer = await asyncio.to_thread(process.exchange, order)
            return outcome, answer
        finally:
            if outcome not in (b"done", b"failed"):
                self._stop()

    def _stop(self) -> None:
        if self._process:
            self._process.stop()
            self._process = None
