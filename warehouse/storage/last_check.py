"""When a load last ended. One that changes nothing writes no snapshot, so a file beside them says it."""

from contextlib import suppress
from datetime import UTC, datetime

from ..location import Root
from .files import files_in

_NAME = "last-checked"


def note_check(root: Root) -> None:
    """For the holder of the lock. The load has succeeded, even if there is no room for this."""
    with suppress(OSError):
        files_in(root).write(_NAME, f"{datetime.now(UTC).isoformat()}\n".encode())


def last_check(root: Root) -> datetime | None:
    """None until a load has noted it, as in a backup."""
    try:
        return datetime.fromisoformat(files_in(root).read(_NAME).decode().strip())
    except (OSError, ValueError):
        return None
