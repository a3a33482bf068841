"""The server's side of the repeated loads: it starts their process, and follows what that reports."""

import json
import logging
import os
import threading
from collections.abc import Callable, Sequence
from subprocess import PIPE
from typing import Any, Self

from ...pipeline.children import Child, start_child, stop_child
from ...warehouse.roots import Root, address_of
from ...warehouse.storage.snapshot import find_snapshot
from ...warehouse.stores import public_url

_GRACE_SECONDS = 5
_RESTART_SECONDS = 5


class Watch:
    """Loads the paths again and again while it is entered. Without paths it does nothing."""

    def __init__(
        self, paths: Sequence[str], root: Root, config: str | None, tell: Callable[[str], None]
    ) -> None:
        self.paths = list(map(_shown, paths))
        self.loading: dict[str, Any] | None = None
        self.error: str | None = None
        self._order = json.dumps({"paths": list(paths), "config": config})
        # Not as an argument, which all users can read.
        self._environment = {**os.environ, "RUNLAKE_WAREHOUSE": address_of(root)}
        self._tell = tell
        self._stopped = threading.Event()
        self._starting = threading.Lock()
        self._child: Child | None = None
        if paths and not find_snapshot(root):
            self.loading = {"stage": "Starting", "done": 0, "total": None}

    def __enter__(self) -> Self:
        if self.paths:
            threading.Thread(target=self._follow, args=(self._start(),), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._starting:
            self._stopped.set()
        if self._child:
            stop_child(self._child, _GRACE_SECONDS)

    def _start(self) -> Child | None:
        with self._starting:
            if self._stopped.is_set():
                return None
            self._child = start_child(
                f"{__package__}.load_process", self._order, stdout=PIPE, env=self._environment
            )
            return self._child

    def _follow(self, child: Child | None) -> None:
        while child:
            assert child.stdout
            with child.stdout:
                for line in child.stdout:
                    if line.endswith(b"\n"):
                        self._take(json.loads(line))
            stop_child(child, _GRACE_SECONDS)
            if not self._stopped.is_set():
                self._take(
                    {"loading": None, "error": "The process that loads has ended. It is started again."}
                )
            self._stopped.wait(_RESTART_SECONDS)
            child = self._start()

    def _take(self, news: dict[str, Any]) -> None:
        self.loading = news.get("loading", self.loading)
        if "note" in news:
            self._tell(news["note"])
        if news.get("error") not in (None, self.error):
            logging.getLogger("runlake").warning(news["error"])
        self.error = news.get("error", self.error)


def _shown(path: str) -> str:
    """A URL may hold credentials."""
    return public_url(path) if "://" in path else os.path.abspath(os.path.expanduser(path))
