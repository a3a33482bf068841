"""Ctrl-C, SIGTERM and SIGHUP: a command tidies up, and says what it had committed by then."""

import os
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from ..warehouse.storage.commit_watch import commits_watched
from ..warehouse.storage.races import Overtaken
from ..warehouse.storage.snapshot import Snapshot

_TRY_AGAIN_SECONDS = 0.02


class Stopping:
    """Each of the signals becomes a KeyboardInterrupt, at a moment when that is safe."""

    def __init__(self) -> None:
        # The first signal. A library may turn the KeyboardInterrupt into any other error.
        self.signal: int | None = None
        # In words. None while nothing was committed.
        self.committed: str | None = None
        self._is_committing = False
        self._is_put_off = False
        self._process = os.getpid()

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(commits_watched(self._committing))
            if threading.current_thread() is threading.main_thread():
                # A job in the background ignores Ctrl-C, and one under nohup the end of its terminal.
                heeded = [n for n in (signal.SIGINT, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
                for number in (*heeded, signal.SIGTERM):
                    stack.callback(
                        signal.signal, number, signal.signal(number, self._receive) or signal.SIG_DFL
                    )
                stack.callback(self._call_off)
            yield

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._process:  # a forked worker, which has nothing to tidy up
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        is_first, self.signal = self.signal is None, self.signal or number
        if is_first:
            self._stop_when_safe(number, frame)
        else:  # the user insists, as when a store does not answer
            self._call_off()
            raise KeyboardInterrupt

    def _stop_when_safe(self, number: int, frame: FrameType | None) -> None:
        """A commit that is cut short leaves its outcome open, and an import a library that seems broken."""
        if self._is_committing or _is_importing(frame):
            self._is_put_off = True
            signal.signal(signal.SIGALRM, self._stop_when_safe)
            signal.setitimer(signal.ITIMER_REAL, _TRY_AGAIN_SECONDS)
        else:
            self._call_off()
            raise KeyboardInterrupt

    def _call_off(self) -> None:
        if self._is_put_off:
            self._is_put_off = False
            signal.setitimer(signal.ITIMER_REAL, 0)

    @contextmanager
    def _committing(self, snapshot: Snapshot, base: Snapshot | None) -> Iterator[None]:
        if self.signal:  # it was put off until now, or a library swallowed it
            self._call_off()
            raise KeyboardInterrupt
        before, name = self.committed, f"Snapshot {snapshot.number} of {snapshot.root}"
        # An upgrade builds on staged files, and a move to the other layout keeps its number.
        only_converts = base and (base.staged or base.number == snapshot.number)
        self._is_committing = True
        try:
            if only_converts:
                yield
                self.committed = f"{snapshot.root} was converted, and nothing else was committed."
            else:
                self.committed = f"{name} may have been committed: see `runlake status`."
                yield
                self.committed = f"{name} was committed."
        except Overtaken:
            self.committed = before
            raise
        finally:
            self._is_committing = False


def _is_importing(frame: FrameType | None) -> bool:
    callers = traceback.walk_stack(frame) if frame else ()
    return any(caller.f_code.co_filename.startswith("<frozen importlib") for caller, _ in callers)
