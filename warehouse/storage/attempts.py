"""The latest attempts to load. Most write no snapshot, so each has a small file of its own beside them.

No two writers share a file, so none needs a lock. A name holds the time and the outcome, so a listing is
enough to tell the last good check.
"""

import getpass
import os
import re
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel, ValidationError

from ..errors import WarehouseError
from ..roots import Root
from .files import concurrently, files_in

Outcome = Literal["loaded", "idle", "failed", "skipped", "unfinished"]

GOOD: tuple[Outcome, ...] = ("loaded", "idle")
# Of each outcome, so that a day of idle checks does not push out the last failure.
KEPT = 25

_FOLDER = "attempts"
_TIME = "%Y%m%dT%H%M%S.%fZ"
_KEY = re.compile(rf"{_FOLDER}/\d{{8}}T\d{{6}}\.\d{{6}}Z-[0-9a-f]+-[a-z]+\.json")
_CLOCK_SKEW = timedelta(minutes=5)


class Attempt(BaseModel):
    attempt_id: str
    outcome: Outcome
    started_at: datetime
    finished_at: datetime | None = None
    error: str | None = None
    snapshot: int | None = None
    runs_new: int | None = None
    runs_updated: int | None = None
    files_rejected: int | None = None
    sources: list[str] = []
    user: str
    host: str

    @property
    def key(self) -> str:
        when = (self.finished_at or self.started_at).strftime(_TIME)
        return f"{_FOLDER}/{when}-{self.attempt_id}-{self.outcome}.json"


def user_name() -> str:
    try:
        return os.fsencode(getpass.getuser()).decode(errors="replace")
    except (KeyError, OSError):  # a container's user may have no name
        return str(os.getuid())


def store_attempt(root: Root, attempt: Attempt) -> None:
    """Replaces its record as unfinished, and removes the oldest of the others. Raises OSError."""
    files = files_in(root)
    files.write(attempt.key, attempt.model_dump_json().encode())
    others = [key for key in _keys(root) if key != attempt.key]
    surplus = [key for key in others if f"-{attempt.attempt_id}-" in key]
    surplus += [key for key in others if _outcome_of(key) == attempt.outcome][KEPT - 1 :]
    files.remove(surplus)


def last_good_check(root: Root) -> datetime | None:
    """When a load last ended well. None if none is on record, as in a backup."""
    return next((_time_of(key) for key in _listed(root) if _outcome_of(key) in GOOD), None)


def read_attempts(root: Root, latest_only: bool = False) -> list[Attempt]:
    """Newest first. With `latest_only`, one of each outcome."""
    keys, files = _listed(root), files_in(root)
    if latest_only:
        keys = sorted({_outcome_of(key): key for key in reversed(keys)}.values(), reverse=True)

    def read(key: str) -> Attempt | None:
        try:
            return Attempt.model_validate_json(files.read(key))
        except (FileNotFoundError, ValidationError):
            return None  # it was removed just now, or is damaged
        except OSError as error:
            raise _unreadable(root, error) from error

    return [attempt for attempt in concurrently(read, keys) if attempt]


def _listed(root: Root) -> list[str]:
    """Less those dated in the future, which would make a dead schedule look alive."""
    try:
        keys = _keys(root)
    except OSError as error:
        raise _unreadable(root, error) from error
    latest = (datetime.now(UTC) + _CLOCK_SKEW).strftime(_TIME)
    return [key for key in keys if _parts(key)[0] <= latest]


def _keys(root: Root) -> list[str]:
    return sorted(filter(_KEY.fullmatch, files_in(root).list(_FOLDER)), reverse=True)


def _parts(key: str) -> list[str]:
    return key.removeprefix(f"{_FOLDER}/").removesuffix(".json").split("-")


def _time_of(key: str) -> datetime:
    return datetime.strptime(_parts(key)[0], _TIME).replace(tzinfo=UTC)


def _outcome_of(key: str) -> str:
    return _parts(key)[2]


def _unreadable(root: Root, error: OSError) -> WarehouseError:
    return WarehouseError(f"Cannot read the record of loads in {root} ({error}). Check your access to it.")
