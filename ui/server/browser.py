"""Opening the page in a browser, without the token in any process's arguments, which all users can read."""

import html
import os
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


def has_browser() -> bool:
    """On a login node, a text browser would take over the terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


@contextmanager
def opened_in_browser(address: str) -> Iterator[None]:
    """The browser is given a file that only this user can read, and that leads on to the address."""
    with TemporaryDirectory(prefix="runlake-ui-") as folder:
        page, link = Path(folder, "open.html"), html.escape(address)
        page.touch(0o600)
        page.write_text(
            f'<!doctype html><meta charset="utf-8"><meta http-equiv="refresh" content="0;url={link}">'
            f'<title>runlake</title><a href="{link}">Open runlake</a>',
            "utf-8",
        )
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
        yield
