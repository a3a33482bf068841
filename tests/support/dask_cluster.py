"""A real Dask cluster on loopback, whose workers can be watched and held up."""

import subprocess
import sys
import threading
from contextlib import contextmanager

from prefect_server import eventually, free_port

# Keeps what each worker is sent, and holds up a worker that has a file `hold-PID`.
SPY = """
import functools, inspect, os, pathlib, pickle, time, uuid
from runlake.flows import cluster

folder, read_batch = pathlib.Path.cwd(), inspect.unwrap(cluster.read_batch)

@functools.wraps(read_batch)
def spy(*arguments):
    (folder / f"got-{os.getpid()}-{uuid.uuid4()}").write_bytes(pickle.dumps(arguments))
    while (folder / f"hold-{os.getpid()}").exists():
        time.sleep(0.1)
    return read_batch(*arguments)

cluster.read_batch = spy
"""


class Dask:
    """A scheduler and its workers, each in a process of its own."""

    def __init__(self, folder, stack, environment=None):
        self.folder, self._stack, self._environment = folder, stack, environment
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", "--port", str(port))
        self.workers = []
        (folder / "spy.py").write_text(SPY)

    def _start(self, *arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *local],
                cwd=self.folder,
                env=self._environment,
                stdout=log,
                stderr=log,
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def keep_workers(self, count):
        from distributed import Client

        self.workers = [worker for worker in self.workers if worker.poll() is None]
        options = ["--nthreads", "1", "--no-nanny", "--preload", "spy.py", "--local-directory", "scratch"]
        while len(self.workers) < count:
            self.workers.append(self._start("worker", self.address, *options))
        with Client(self.address, timeout=300, set_as_default=False) as client:
            eventually(lambda: len(client.nthreads()) == count)
        self._remove("got-*")

    def _remove(self, pattern):
        for file in self.folder.glob(pattern):
            file.unlink()

    @contextmanager
    def holding(self):
        """Meanwhile the workers take batches, but do not read them."""
        self._remove("got-*")
        for worker in self.workers:
            (self.folder / f"hold-{worker.pid}").touch()
        try:
            yield
        finally:
            self._remove("hold-*")

    def received(self, worker):
        return list(self.folder.glob(f"got-{worker.pid}-*"))

    @contextmanager
    def killing(self, victim, busy):
        """Kills a process as soon as one of the busy workers is in the middle of a batch."""
        holds = [self.folder / f"hold-{worker.pid}" for worker in busy]
        for hold in holds:
            hold.touch()

        def kill():
            eventually(lambda: over.is_set() or any(map(self.received, busy)))
            victim.kill()
            victim.wait()
            for hold in holds:
                hold.unlink()

        over, thread = threading.Event(), threading.Thread(target=kill)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
