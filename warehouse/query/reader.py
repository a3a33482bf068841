"""Reading the newest snapshot while loads commit."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from ..errors import RunlakeError
from ..roots import Root
from ..storage.snapshot import Snapshot, current_snapshot, has_expired

if TYPE_CHECKING:
    from .session import Session

Result = TypeVar("Result")


class SnapshotReader:
    """Runs work against the newest snapshot. Takes no lock and needs no write access."""

    def __init__(self, root: Root, open_session: "Callable[[Snapshot], Session] | None" = None) -> None:
        self.root = root
        self._open_session = open_session
        self._session: Session | None = None

    def read(self, work: "Callable[[Session], Result]") -> Result:
        """Calls `work` with a session on one snapshot, and again on a newer one if that expires under it."""
        from .session import Session  # keeps DuckDB out of `runlake --help`

        while True:
            snapshot, session = current_snapshot(self.root), self._session
            if session is None or session.snapshot != snapshot:
                session = self._session = (self._open_session or Session)(snapshot)
            try:
                return work(session)
            except (RunlakeError, OSError):
                if not has_expired(snapshot):
                    raise
