"""Ctrl-C does not wait for a worker's batch."""

import signal
import subprocess
import sys
import time

import pytest

WAITING = """
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
import polars
from runlake.pipeline.workers.pool import local_runner

class Endless:
    def __reduce__(self):
        return time.sleep, (600,)

def batches():
    yield from (Endless(), Endless())
    print("waiting", flush=True)

with local_runner(2) as run:
    list(run(batches(), 2))
"""


@pytest.mark.slow
def test_ctrl_c_ends_the_wait_for_workers_also_once_polars_is_imported():
    command = [sys.executable, "-c", WAITING]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as load:
        try:
            assert load.stdout.readline() == b"waiting\n"
            time.sleep(1)  # until it does
            load.send_signal(signal.SIGINT)
            assert load.wait(60) == -signal.SIGINT
        finally:
            load.kill()


STARTING = """
import multiprocessing, os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
import polars  # so that a worker is a new interpreter, which takes a while to start
from runlake.pipeline.workers.pool import local_runner

class Greeting:
    def __reduce__(self):
        return os.write, (1, b"started")

def batches():
    yield Greeting()
    for worker in multiprocessing.active_children():
        os.kill(worker.pid, signal.SIGINT)

with local_runner(2) as run:
    list(run(batches(), 2))
"""


@pytest.mark.slow
def test_a_worker_that_is_starting_leaves_ctrl_c_to_its_parent():
    done = subprocess.run([sys.executable, "-c", STARTING], capture_output=True, text=True, timeout=300)
    assert (done.stdout, "KeyboardInterrupt" in done.stderr) == ("started", False)
