"""When a load last ended. One that changes nothing writes no snapshot, so a file beside them says it."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

_NAME = "last-checked"


def note_check(root: Path) -> None:
    """For the holder of the lock. The load has succeeded, even if there is no room for this."""
    draft = root / f"{_NAME}.partial"
    with suppress(OSError):
        draft.unlink(missing_ok=True)
        draft.write_text(f"{datetime.now(UTC).isoformat()}\n")
        draft.replace(root / _NAME)


def last_check(root: Path) -> datetime | None:
    """None until a load has noted it, as in a backup."""
    try:
        return datetime.fromisoformat((root / _NAME).read_text().strip())
    except (OSError, ValueError):
        return None
