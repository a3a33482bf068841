"""The process that loads for the server, and reports to it in lines of JSON.

It keeps the imports, and forks for each load. So an idle check is quick, and a load's memory is given back.
"""

import json
import logging
import multiprocessing
import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from typing import Any, BinaryIO

from ...pipeline.attempts import recorded_failure, root_to_record_in
from ...pipeline.children import line_to_parent
from ...pipeline.load import run_load
from ...pipeline.report import IngestReport
from ...pipeline.request import Request
from ...pipeline.workers.pool import tune_process
from ...warehouse.errors import RunlakeError
from ...warehouse.storage.snapshot import find_snapshot
from ...warehouse.wording import counted

_STDIN = 0
_PAUSE_SECONDS = 3
# The usual hour would keep hundreds of snapshots. This outlasts any query from the page.
_SNAPSHOT_GRACE_SECONDS = 120
_SECONDS_TO_STOP = 3
# An idle check goes through these too.
_IDLE_STAGES = ("Listing folders", "Committing")


class _Reporter(logging.Handler):
    """Passes on a load's progress, and the warning that it waits for the lock."""

    def __init__(self, line: Connection) -> None:
        super().__init__(logging.WARNING)
        self.has_work = False
        self._line = line
        self._last = ("", 0.0)

    def progress(self, stage: str, done: int, total: int | None) -> None:
        self.has_work |= stage not in _IDLE_STAGES
        if stage != self._last[0] or time.monotonic() > self._last[1] + 0.1:
            self._last = stage, time.monotonic()
            loading = {"stage": stage, "done": done, "total": total}
            self._line.send({"loading": loading if self.has_work else None})

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.funcName == "writer_lock":
            self._line.send(
                {"loading": {"stage": message.rstrip("."), "done": 0, "total": None}, "waits": True}
            )
        self._line.send({"warning": message})


def _request(paths: list[str], config: str | None) -> Request:
    with recorded_failure(root_to_record_in(None, config, dry_run=False)):
        request = Request.of(paths, config=config)
    settings = request.config
    if "snapshot_grace_seconds" not in settings.model_fields_set:
        settings = settings.model_copy(update={"snapshot_grace_seconds": _SNAPSHOT_GRACE_SECONDS})
    return replace(request, config=settings, export=None)


def _load(order: dict[str, Any], line: Connection, other_end: Connection) -> None:
    other_end.close()  # or a load whose parent was killed could block on it, holding the lock
    reporter, problem = _Reporter(line), None
    logging.getLogger("runlake").addHandler(reporter)
    with suppress(KeyboardInterrupt, BrokenPipeError):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            request = _request(**order)
            reporter.has_work = find_snapshot(request.warehouse) is None
            line.send({"summary": _summary(run_load(request, reporter.progress))})
        except RunlakeError as error:
            problem = str(error)
        except Exception as error:
            problem = f"The load failed: {error!r}. `runlake ingest` on the same paths shows more."
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        line.send({"loading": None, "error": problem})


def _summary(report: IngestReport) -> str:
    runs = report.runs_new + report.runs_updated + report.runs_unchanged
    found = f"Found {counted(runs, 'run')}" if runs else "Found no training log yet"
    rejected = f", and rejected {counted(report.files_rejected, 'file')}" if report.files_rejected else ""
    return f"{found}{rejected}. Watching for changes."


class _Loads:
    def __init__(self, order: dict[str, Any], server: BinaryIO) -> None:
        self._order = order
        self._server = server
        self._context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._has_summed_up = False
        self._last_warnings: list[str] = []

    def repeat(self) -> None:
        """Until the server closes standard input."""
        before = pause = 0.0
        while not wait([_STDIN], pause):
            seconds = self._once()
            # One slow load, such as the first, says little of the next.
            pause, before = max(_PAUSE_SECONDS, 2 * min(seconds, before)), seconds

    def _once(self) -> float:
        """The seconds that the load worked."""
        ours, theirs = self._context.Pipe(duplex=False)
        load = self._context.Process(target=_load, args=(self._order, theirs, ours))
        with ours:
            with theirs:
                load.start()
            try:
                return self._relay(ours)
            except (EOFError, BrokenPipeError):
                os.kill(load.pid, signal.SIGINT)
                raise
            finally:
                load.join(_SECONDS_TO_STOP)
                load.kill()
                load.join()

    def _relay(self, load: Connection) -> float:
        began, was_waiting, warnings = time.monotonic(), False, []
        while _STDIN not in wait([_STDIN, load]):
            try:
                news = load.recv()
            except EOFError:
                news = {"loading": None, "error": "The load was killed, most likely for lack of memory."}
            if "loading" in news:
                began = time.monotonic() if was_waiting else began
                was_waiting = news.pop("waits", False)
                self._send(news)
            if "summary" in news and not self._has_summed_up:
                self._has_summed_up = True
                self._send({"note": news["summary"]})
            if "warning" in news:
                warnings.append(news["warning"])
                if news["warning"] not in self._last_warnings:
                    self._send({"note": news["warning"]})
            if "error" in news:
                self._last_warnings = warnings
                return time.monotonic() - began
        raise EOFError

    def _send(self, news: dict[str, Any]) -> None:
        self._server.write(json.dumps(news).encode() + b"\n")
        self._server.flush()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a load takes it only where it can stop in order
    tune_process()
    try:
        with suppress(EOFError, BrokenPipeError):
            _Loads(json.loads(sys.argv[1]), line_to_parent()).repeat()
    except Exception:
        traceback.print_exc()
    os.killpg(os.getpid(), signal.SIGKILL)  # with any worker that a load left


if __name__ == "__main__":
    main()
