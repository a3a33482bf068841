"""Keeping the star schema for BI tools up to date, in whatever kind of place."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..errors import RunlakeError
from ..postgres_url import is_postgres, public_postgres_url
from ..query.reader import SnapshotReader
from ..query.run_filter import runs_meeting
from ..roots import Root
from ..storage.races import until_committed
from ..storage.snapshot import current_snapshot
from .delta import DeltaTarget
from .destination import open_destination
from .files import FileTarget
from .stamp import Stamp, digest_of_settings, refuse_to_shrink
from .target import ExportTarget

if TYPE_CHECKING:
    from ..config import ExportSection
    from ..query.session import Session

_RACING_SECONDS = 600


class Exported(NamedTuple):
    target: ExportTarget
    stamp: Stamp
    # False if it was current already.
    written: bool


def open_target(root: Root, destination: str, file_format: str) -> ExportTarget:
    if is_postgres(destination):
        return _postgres_target(destination)
    place = open_destination(root, destination)
    return DeltaTarget(place) if file_format == "delta" else FileTarget(place, file_format)


def _postgres_target(url: str) -> ExportTarget:
    try:
        from .postgres import PostgresTarget
    except ImportError:
        raise RunlakeError(
            f"{public_postgres_url(url)} needs a package that is not installed: pip install 'psycopg[binary]'"
        ) from None
    return PostgresTarget(url)


def check_destination(root: Root, destination: str, file_format: str = "parquet") -> None:
    """Refuses a destination that can be seen to be wrong without touching it."""
    open_target(root, destination, file_format)


def write_export(root: Root, settings: "ExportSection", force: bool = False) -> Exported:
    """Brings the export to the current snapshot. `force` replaces a larger one of another warehouse."""
    if not settings.to:
        raise RunlakeError("Name a folder or URL to export to, or set `to` under [export] in runlake.toml.")
    target = open_target(root, settings.to, settings.format)
    current_snapshot(root)  # nothing is made for a warehouse that is not there
    return until_committed(lambda: _update(root, target, settings, force), _RACING_SECONDS)


def refresh_export(root: Root, destination: str, settings: "ExportSection") -> bool:
    """Writes the export after a load if it is missing or behind, and says whether it did."""
    try:
        return write_export(root, settings.model_copy(update={"to": destination})).written
    except RunlakeError as error:
        raise RunlakeError(
            f"The load was committed, but the export failed, and the next load tries it again. {error}"
        ) from error


def _update(root: Root, target: ExportTarget, settings: "ExportSection", force: bool) -> Exported:
    with target.opened():
        # Before the snapshot is chosen, so that an export that has just ended is never ahead of that.
        held = target.stamp()
        if settings.where is None and held:
            is_current = held.is_current(current_snapshot(root), digest_of_settings(settings, None))
            if is_current and target.is_intact(held):
                return Exported(target, held, False)
        from .plan import bounded_session  # imports DuckDB, which an idle load does without

        reader = SnapshotReader(root, bounded_session)
        return reader.read(lambda session: _export(session, target, held, settings, force))


def _export(
    session: "Session", target: ExportTarget, held: Stamp | None, settings: "ExportSection", force: bool
) -> Exported:
    from .plan import Plan
    from .wide import warn_of_unknown_pins

    snapshot = session.snapshot
    # Judged once: a condition on now() must pick the same runs for every table.
    chosen = None if settings.where is None else runs_meeting(session, settings.where, "the export's `where`")
    settings_digest = digest_of_settings(settings, chosen)
    if held and held.is_current(snapshot, settings_digest) and target.is_intact(held):
        return Exported(target, held, False)
    if chosen is None:
        chosen = {run_id for (run_id,) in session.rows("select run_id from runs").rows}
    begun = Stamp.of(snapshot, settings_digest, len(chosen))
    if not force:
        refuse_to_shrink(target.name, held or target.unstamped_runs(), snapshot, begun)
    with tempfile.TemporaryDirectory(prefix="runlake-export-") as scratch:
        stamp = target.write(Plan(session, settings, chosen, target.memo(), Path(scratch)), begun)
    warn_of_unknown_pins(session, settings.params, settings.metrics)
    return Exported(target, stamp, True)
