"""Waiting for the Hugging Face Hub's rate limits."""

import logging
import math
import re
import time
from collections.abc import Mapping
from functools import cache
from threading import Lock

from .threads import pause

log = logging.getLogger("runlake")

LIMIT_LASTS = "the Hub's rate limit lasts"
ADVICE = "Load again later. With a token in HF_TOKEN, the limit is your own and higher."
# The Hub counts requests in windows of five minutes. A limit that outlasts two is not this load's doing.
_WINDOW_SECONDS = 300
_PATIENCE_SECONDS = 2 * _WINDOW_SECONDS + 20
_LONGEST_GUESS_SECONDS = 60


class LimitLasts(OSError):
    pass


class Limit:
    """One refusal holds back all threads, and once it is given up on, nobody waits for it again."""

    def __init__(self) -> None:
        # When the unbroken row of refusals began, and when the next request may go.
        self._since: float | None = None
        self._until = -math.inf
        self._lock = Lock()

    def wait(self) -> None:
        while True:
            with self._lock:
                left, lasts = self._until - time.monotonic(), self._lasts()
            if left <= 0:
                return
            if lasts:
                raise LimitLasts(f"{LIMIT_LASTS} for another {math.ceil(left):,} s")
            pause(left)

    def note_refusal(self, headers: Mapping[str, str]) -> None:
        with self._lock:
            now = time.monotonic()
            if self._since is None or now > self._until + _WINDOW_SECONDS:
                self._since = now
            asked = _seconds_asked(headers)
            # Unless the Hub names a time, each pause is as long as all before it.
            seconds = 1 + (min(now - self._since, _LONGEST_GUESS_SECONDS) if asked is None else asked)
            is_news, self._until = now >= self._until, max(self._until, now + seconds)
            if is_news and not self._lasts():
                log.warning(f"The Hub's rate limit is reached. Waiting {seconds:.0f} s.")

    def note_answer(self) -> None:
        with self._lock:
            if time.monotonic() >= self._until:  # or else it was sent before the refusal
                self._since = None

    def _lasts(self) -> bool:
        return self._since is not None and self._until - self._since > _PATIENCE_SECONDS


@cache
def limit_on(endpoint: str, login: str | None, is_download: bool) -> Limit:
    """Shared by all sources of this process. The Hub counts downloads apart from API calls."""
    return Limit()


def _seconds_asked(headers: Mapping[str, str]) -> int | None:
    used_up = re.search(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)", headers.get("ratelimit", ""))
    found = used_up or re.fullmatch(r"(\d+)", headers.get("retry-after", "").strip())
    return int(found[1]) if found else None
