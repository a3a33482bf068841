"""The work that a crawl leaves for each output directory, and what comes of each file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from ...warehouse.errors import BadFile
from ..identity.logs import Summary
from ..readers.base import NoLog
from ..sources.files import SourceFile
from .crawler import Candidate, unreadable

# Begins the signature of a file that an older reader read.
OUTDATED = "?"


class Bookmarked(NamedTuple):
    """The stored log that a file ended with, and what is needed to go on from there."""

    log: Summary
    bookmark: str


@dataclass
class HomeJob:
    home: str
    changed: list[Candidate] = field(default_factory=list)
    # Unchanged files that no log has taken yet, and parameter files, which a new log needs too.
    idle: list[Candidate] = field(default_factory=list)
    # Those of `changed` whose bytes are as they were, and that are read again for the reader's sake.
    unchanged: frozenset[str] = frozenset()
    # Logs are stored here, so what is read must wait for them.
    has_stored_logs: bool = False
    # Those of the trackers' runs that are stored here.
    digests: frozenset[int] = frozenset()
    # Those of `changed` that today's readers have loaded before, and of which only what is new is needed.
    loaded: frozenset[str] = frozenset()
    # For some of these, by tracker's id.
    bookmarks: dict[str, dict[str | None, Bookmarked]] = field(default_factory=dict)


class Verdict(NamedTuple):
    status: str
    reason: str | None = None
    # The cause may pass without the file changing, so the next load reads it again.
    retry: bool = False
    # ...and may even pass within seconds.
    transient: bool = False
    looks_like_log: bool = False


def not_understood(error: Exception) -> Verdict:
    reason = f"could not be understood ({type(error).__name__}: {error}). Exclude it, and please report this."
    return Verdict("rejected", reason, retry=True)


@contextmanager
def judging(file: SourceFile, verdicts: dict[str, Verdict]) -> Iterator[None]:
    """One file's trouble never ends the load."""
    try:
        yield
    except NoLog as error:
        verdicts[file.path] = Verdict("ignored", str(error), looks_like_log=True)
    except BadFile as error:
        verdicts[file.path] = Verdict("rejected", str(error))
    except FileNotFoundError:
        verdicts[file.path] = Verdict("ignored", "was deleted during the load.", retry=True)
    except OSError as error:
        verdicts[file.path] = Verdict(
            "rejected", unreadable(error), True, not isinstance(error, PermissionError)
        )
    except Exception as error:
        verdicts[file.path] = not_understood(error)
