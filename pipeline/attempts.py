"""Recording each attempt to load, however it ends. A dry run is none."""

import logging
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from ..warehouse.errors import Locked, RunlakeError
from ..warehouse.location import PathLike, warehouse_root
from ..warehouse.markup import printable
from ..warehouse.roots import Root
from ..warehouse.storage.attempts import GOOD, Attempt, store_attempt, user_name
from ..warehouse.storage.races import Overtaken
from ..warehouse.storage.snapshot import find_snapshot, is_warehouse
from .report import IngestReport, LoadFailed

_LONGEST_ERROR = 2_000
_IS_RECORDED = "is_recorded"
_COUNTS = {"snapshot", "runs_new", "runs_updated", "files_rejected"}


class Recording:
    """Whoever loads sets `sources` once they are known, and `report` at the end."""

    def __init__(self, root: Root | None) -> None:
        self.sources: list[str] = []
        self.report: IngestReport | None = None
        self._root = root
        self._has_warehouse = False
        self._begun = Attempt(
            attempt_id=uuid4().hex[:12],
            outcome="unfinished",
            started_at=datetime.now(UTC),
            user=user_name(),
            host=socket.gethostname(),
        )

    def begin(self) -> None:
        """This record is what a load leaves that is killed."""
        self._store({})

    def end(self, error: BaseException | None) -> None:
        report = error.report if isinstance(error, LoadFailed) else self.report
        reason = _reason(error) if error else None
        if report and not error:
            reason = why_nothing_was_found(report, self.sources)
        if reason:
            outcome = "skipped" if isinstance(error, Locked | Overtaken) else "failed"
        else:
            outcome = "loaded" if report and report.snapshot else "idle"
        self._store(
            (report.model_dump(include=_COUNTS) if report else {})
            | {"outcome": outcome, "finished_at": datetime.now(UTC)}
            | {"error": reason and printable(reason, keep="\n")[:_LONGEST_ERROR]}
        )

    def _store(self, fields: dict[str, Any]) -> None:
        """Never fails the load, and never makes a warehouse or touches one of a newer format."""
        if (root := self._root) is None:
            return
        attempt = self._begun.model_copy(update={"sources": self.sources, **fields})
        try:
            self._has_warehouse = self._has_warehouse or bool(find_snapshot(root) or is_warehouse(root))
            if self._has_warehouse:
                store_attempt(root, attempt)
        except (OSError, RunlakeError) as error:
            if attempt.outcome in GOOD:
                logging.getLogger("runlake").warning(
                    "The load succeeded, but `runlake status` may not show it: %s", error
                )


@contextmanager
def recorded_attempt(root: Root | None, sources: Sequence[str] = ()) -> Iterator[Recording]:
    """Around all of a load, with its wait for the lock and its export. None records nothing."""
    recording = Recording(root)
    recording.sources = list(sources)
    recording.begin()
    try:
        yield recording
    except BaseException as error:
        recording.end(error)
        vars(error)[_IS_RECORDED] = True
        raise
    recording.end(None)


@contextmanager
def recorded_failure(root: Root | None) -> Iterator[None]:
    """For what may fail outside `recorded_attempt`, such as making the request or reaching Prefect."""
    recording = Recording(root)
    try:
        yield
    except RunlakeError as error:
        if isinstance(error, LoadFailed) and error.report:
            recording.sources = [source.path for source in error.report.failed_sources]
        if _IS_RECORDED not in vars(error):
            recording.end(error)
        raise


def root_to_record_in(warehouse: PathLike | None, config: PathLike | None, dry_run: bool) -> Root | None:
    """By a load's arguments. If they name no warehouse, the request will say why."""
    with suppress(RunlakeError):
        return None if dry_run else warehouse_root(warehouse, config)
    return None


def why_nothing_was_found(report: IngestReport, sources: list[str]) -> str | None:
    """A load that sees no run is no good check, though only the command fails for it."""
    if report.runs_new + report.runs_updated + report.runs_unchanged + report.runs_forgotten:
        return None
    return (
        f"Found no usable training log in {', '.join(sources)}. Check the path; "
        "the `files` table says why each candidate was passed over, and --include overrides that."
    )


def _reason(error: BaseException) -> str:
    if isinstance(error, RunlakeError):
        return str(error)
    # Only our own messages are known to hold no credentials.
    kind = type(error).__name__
    return (
        f"It ended in {kind}. See its output."
        if isinstance(error, Exception)
        else f"It was stopped ({kind})."
    )
