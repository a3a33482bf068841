"""Timing whole processes."""

import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

RUNLAKE = str(Path(sys.executable).with_name("runlake"))

Command = Sequence[object]


class Cost(NamedTuple):
    seconds: float
    # The highest sum of the resident memory of the process and its descendants.
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def median_of(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def ingest(lake: Path, *sources: Path) -> Command:
    return [RUNLAKE, "ingest", *sources, "-w", lake]


def measure(command: Command) -> Cost:
    peak, ended = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))

    started = time.perf_counter()
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    threading.Thread(target=watch, daemon=True).start()
    errors = process.communicate()[1]
    seconds = time.perf_counter() - started
    ended.set()
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{errors.decode()}")
    return Cost(seconds, peak / 1e6)


def warm(tree: Path) -> None:
    """Puts the files into the page cache, so that no command pays for the disk on behalf of the others."""
    for path in tree.rglob("*"):
        if path.is_file():
            path.read_bytes()


def in_turn(
    commands: Mapping[str, Command], rounds: int, clear: Path | None = None, reads: Path | None = None
) -> dict[str, Cost]:
    """Medians. Taking turns spreads a machine's slow minutes over all commands."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            if clear:
                shutil.rmtree(clear, ignore_errors=True)
            if reads:
                warm(reads)
            costs[name].append(measure(command))
    return {name: median_of(own) for name, own in costs.items()}
