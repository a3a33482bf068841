"""Plays episodes until enough faults have fired, and prints their counts."""

import os
import secrets
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from itertools import count, islice
from pathlib import Path

import click
import psutil
from s3_server import running_server

from runlake.pipeline.workers.pool import usable_cores

from .campaign import BUCKET, play

_MOST_FAILURES = 10


@click.command()
@click.option("--seed", type=int, default=lambda: secrets.randbelow(10**6), help="Default: a random one.")
@click.option("--faults", default=2000, show_default=True, help="Begin episodes until so many have fired.")
@click.option("--episode", "episodes", type=int, multiple=True, help="Play only this one. Can be repeated.")
@click.option("--each", default=100, help="End an episode once so many of its faults have fired.")
@click.option(
    "--jobs", type=int, default=lambda: usable_cores() + 1, help="Episodes at a time. Default: cores + 1."
)
def main(seed, faults, episodes, each, jobs):
    """Kills runlake, fills its disk, fails its requests and races it, and checks that nothing is harmed."""
    if not (weed := shutil.which("weed")):
        raise click.ClickException("SeaweedFS (weed) is not on PATH. conda-forge has it as seaweedfs.")
    for name in [name for name in os.environ if name.startswith(("RUNLAKE_", "AWS_"))]:
        del os.environ[name]
    os.environ.update(PYTHONHASHSEED=str(seed), DO_NOT_TRACK="1", AWS_EC2_METADATA_DISABLED="true")
    print(f"Seed {seed}", flush=True)
    began, results = time.monotonic(), []
    scratch = Path(tempfile.mkdtemp(prefix="soak-")).resolve()

    def is_over():
        fired = sum(result.fired.total() for result in results)
        return (fired >= faults and not episodes) or len(_failed(results)) >= _MOST_FAILURES

    with (
        tempfile.TemporaryDirectory() as objects,
        running_server(weed, Path(objects)) as server,
        ThreadPoolExecutor(jobs) as threads,
    ):
        server.fs.mkdir(BUCKET)
        numbers, running = iter(episodes or count()), set()
        while running := running | {
            threads.submit(play, seed, number, scratch, server, each)
            for number in islice(numbers, 0 if is_over() else jobs - len(running))
        }:
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for future in finished:
                results.append(future.result())
                _print_episode(results[-1], f"--seed {seed} --each {each}")
        _print_counts(results, seed, time.monotonic() - began)
    if _failed(results):
        sys.exit(1)
    scratch.rmdir()


def _failed(results):
    return sorted(result.number for result in results if result.failure)


def _print_episode(result, options):
    title = f"Episode {result.number}, {result.scene} ({result.place})"
    print(f"{title}: {'FAILED after ' * bool(result.failure)}{result.fired.total()} faults", flush=True)
    if result.failure:
        lines = [
            *result.failure.splitlines(),
            f"Replay: make soak SOAK='{options} --episode {result.number}'",
        ]
        print(*(f"    {line}" for line in lines), sep="\n", flush=True)


def _print_counts(results, seed, seconds):
    kinds, scenes, places = Counter(), Counter(), Counter()
    for result in results:
        kinds += result.fired
        scenes[result.scene] += result.fired.total()
        places[result.place] += result.fired.total()
    for title, counts in (("kind", kinds), ("command", scenes), ("place", places)):
        print(f"\nFaults that fired, by {title}")
        print(*(f"{number:7,}  {name}" for name, number in counts.most_common()), sep="\n")
    if not all(result.had_own_disk for result in results):
        print("\nNo tmpfs could be mounted, so a limit on the size of files stood in for a full disk.")
    own = psutil.Process()
    cpu = sum(sum(process.cpu_times()[:4]) for process in (own, *own.children()))
    verdict = f"Episodes that FAILED: {failed}" if (failed := _failed(results)) else "None did harm"
    print(
        f"\n{kinds.total():,} faults in {len(results)} episodes of seed {seed}, "
        f"in {seconds:.0f} s ({cpu:.0f} s of CPU). {verdict}."
    )


main()
