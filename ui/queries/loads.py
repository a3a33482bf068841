"""What the latest loads did, and the files that need a look."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...warehouse.query.session import Session

_LATEST_LOADS = 50
_FILES_LISTED = 500


def load_history(session: "Session") -> dict[str, Any]:
    """Rejected files come first, then those that were loaded in part, then those passed over."""
    files = session.rows(
        "select file_path, file_status, reason, passed_over, count(*) over () as total from files "
        "where file_present "
        "and (file_status = 'rejected' or passed_over or file_status = 'loaded' and reason is not null) "
        f"order by file_status != 'rejected', file_status != 'loaded', file_path limit {_FILES_LISTED}"
    ).dicts()
    totals = [file.pop("total") for file in files]
    return {
        "status": session.rows("from warehouse_status").dicts()[0],
        "ingests": session.rows(f"from ingests order by ingest_id desc limit {_LATEST_LOADS}").dicts(),
        "files": files,
        "files_total": max(totals, default=0),
    }
