"""`runlake ui` in a process of its own."""

import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx


class Address(str):
    """The address that the server printed, with ways to call it and to look at its process."""

    def __new__(cls, text, process, errors):
        self = super().__new__(cls, text)
        parts = urlsplit(text)
        self.base, self.port = text.partition("?")[0], parts.port
        self.token = parse_qs(parts.query)["token"][0]
        self.process, self._errors = process, errors
        self.client = httpx.Client(
            base_url=self.base, headers={"Authorization": f"Bearer {self.token}"}, timeout=90, trust_env=False
        )
        return self

    @property
    def stderr(self):
        return self._errors.read_text()

    def state(self):
        return self.client.get("api/state").raise_for_status().json()

    def wait_for(self, condition):
        """The first state that meets the condition."""
        return eventually(lambda: condition(state := self.state()) and state)

    def loaded(self, after=0):
        """The state once a load has written a snapshot later than `after`, and is over."""
        return self.wait_for(lambda state: (state["snapshot"] or 0) > after and not state["loading"])


def eventually(attempt, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := attempt()):
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(0.05)
    return result


@contextmanager
def ui_server(*arguments, defaults=("--port", "0", "--no-browser"), **options):
    """Starts `runlake ui` with these arguments, and yields its address. Options go to Popen."""
    command = [sys.executable, "-m", "runlake.cli", "ui", *defaults, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder, (errors := Path(folder, "stderr")).open("w") as stderr:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True, **options)
        with process:
            try:
                line = process.stdout.readline().strip()
                assert line.startswith("http://"), errors.read_text()
                address = Address(line, process, errors)
                with address.client:
                    yield address
            finally:
                process.send_signal(signal.SIGTERM)
                try:
                    process.wait(30)
                finally:
                    process.kill()
