"""The figures of docs/performance.md. Run it on a machine that is doing nothing else."""

import compileall
import logging
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import page_speed
import trees
from changes import ONE_RUN, growing_runs, growth, many_runs
from growing_logs import growing_logs
from report import heading, row
from tensorboard_speed import write_event_file
from timing import RUNLAKE, in_turn, ingest, measure

HERE = Path(__file__).resolve().parent
SCAN = "select run_id, split, dataset, metric, avg(value) from metrics group by all"
TRACKED_JOBS = (1000,)
QUERIES = {
    "run_summary": "from run_summary",
    "leaderboard for one metric": "from leaderboard where metric = 'reward' and split = 'train'",
    "one run's curve by name": "select step, value from curves "
    "where name = 'grpo-04321' and metric = 'reward' and split = 'train'",
    "one metric across all runs": "select run_id, avg(value) from metrics "
    "where metric = 'reward' and split = 'train' group by all",
    "findings (doctor)": "from findings",
}
CALLS: dict[str, Callable[[Any], object]] = {
    "runs()": lambda lake: lake.runs(),
    "top('reward', limit=20)": lambda lake: lake.top("reward", limit=20),
    "top('reward')": lambda lake: lake.top("reward"),
    "top('reward', at_step=250, limit=20)": lambda lake: lake.top("reward", at_step=250, limit=20),
    "compare(two runs)": lambda lake: lake.compare(["grpo-00001", "grpo-04321"]),
    "compare(group_by='experiment')": lambda lake: lake.compare(group_by="experiment"),
    "compare(by_group=True)": lambda lake: lake.compare(by_group=True),
    "explain('reward')": lambda lake: lake.explain("reward"),
    "findings(one run)": lambda lake: lake.findings("grpo-04321"),
    "findings()": lambda lake: lake.findings(),
    "history('reward', one run)": lambda lake: lake.history("reward", "grpo-04321"),
    "history('reward')": lambda lake: lake.history("reward"),
}


def sizes(lake: Path) -> dict[int, int]:
    """Of the current snapshot's files, by inode."""
    return {(stat := path.stat()).st_ino: stat.st_size for path in (lake / "current").rglob("*.parquet")}


def first_loads(scratch: Path, rounds: int) -> None:
    heading("First load of", "runlake", "DuckDB", "pandas", "Parsing alone", "Against DuckDB")
    output = scratch / "output"
    for name in ("grpo", "checkpoints", "short"):
        tree = trees.tree(scratch, name)
        peers = {
            peer: [sys.executable, HERE / "peers.py", peer, tree, output]
            for peer in ("duckdb", "pandas", "floor")
        }
        costs = in_turn({"runlake": ingest(output, tree), **peers}, rounds, clear=output, reads=tree)
        gain = costs["duckdb"].seconds / costs["runlake"].seconds
        row(f"{name} ({trees.state_bytes(tree) / 1e6:.0f} MB)", *costs.values(), f"{gain:.1f} times faster")


def scale(scratch: Path, rounds: int) -> None:
    tree, lake = trees.tree(scratch, "lab"), scratch / "lab-lake"
    sweeps = sorted(tree.iterdir())
    loads = {"tenth": ingest(lake, *sweeps[: len(sweeps) // 10]), "whole": ingest(lake, tree)}
    tenth, whole = in_turn(loads, rounds, clear=lake, reads=tree).values()
    heading("10,000 runs", "Cost", "Ratio")
    row("First load of a tenth", tenth, "")
    row("First load", whole, f"{whole.seconds / tenth.seconds:.1f} times the tenth")
    stored, json_bytes = sum(sizes(lake).values()), trees.state_bytes(tree)
    row(
        "Size",
        f"{stored / 1e6:.0f} MB of {json_bytes / 1e6:,.0f} MB",
        f"{json_bytes / stored:.1f} times smaller",
    )

    slowly = [sys.executable, HERE / "slow_file_system.py"]
    idle, slow = in_turn({"idle": loads["whole"], "slow": [*slowly, *loads["whole"][1:]]}, rounds).values()
    row("Load with no change", idle, f"1/{whole.seconds / idle.seconds:.0f} of the first")
    walk = measure([*slowly, "walk", tree])
    row("A serial walk, 2 ms a call", walk, "")
    row("Load with no change, 2 ms a call", slow, f"{walk.seconds / slow.seconds:.1f} times faster")

    with growth(tree, trees.LAB_SHAPE, [ONE_RUN]) as grow:
        for name in ("One run has grown", "It has grown again"):
            grow()
            before, grown = sizes(lake), measure(loads["whole"])
            written = sum(size for inode, size in sizes(lake).items() if inode not in before)
            row(name, grown, f"{written / stored:.1%} of the bytes rewritten")


def tracker_copies(scratch: Path, rounds: int, job_counts: Sequence[int] = TRACKED_JOBS) -> None:
    from runlake.warehouse import Warehouse

    heading("Jobs with a copy in MLflow", "Runs", "First load", "For each job", "Load with no change")
    for jobs in job_counts:
        tree, lake = trees.tracked_tree(scratch, jobs), scratch / "output"
        load = {"": ingest(lake, tree)}
        first = in_turn(load, rounds, clear=lake, reads=tree)[""]
        idle = in_turn(load, rounds)[""]
        runs = Warehouse(lake).sql("select count(*) from runs").item()
        row(f"{jobs:,}", f"{runs:,}", first, f"{1000 * first.seconds / jobs:.1f} ms", idle)


def queries(scratch: Path, rounds: int) -> None:
    from runlake.warehouse import Warehouse

    lake = scratch / "lab-lake"
    measure(ingest(lake, trees.tree(scratch, "lab")))
    warehouse, seconds = Warehouse(lake), {}
    for _ in range(2 * rounds + 1):
        for name, query in {"scan": SCAN, **QUERIES}.items():
            started = time.perf_counter()
            warehouse.sql(query)
            seconds.setdefault(name, []).append(time.perf_counter() - started)
    heading("Query over 100 M points", "Time", "Against the scan")
    scan = statistics.median(seconds["scan"])
    for name, times in seconds.items():
        median = statistics.median(times)
        ratio = f"{scan / median:.1f} times faster" if 2 * median < scan else f"{median / scan:.1f} scans"
        row(name, f"{median * 1000:,.0f} ms", ratio)
    row("`runlake doctor`, whole process", measure([RUNLAKE, "doctor", "-w", lake, "--format", "csv"]), "")


def library(scratch: Path, rounds: int) -> None:
    from runlake.warehouse import Warehouse

    lake = scratch / "lab-lake"
    measure(ingest(lake, trees.tree(scratch, "lab")))
    logging.disable()
    heading("Call over 100 M points", "First after a load", "Again")
    for name, call in CALLS.items():
        seconds = []
        for _ in range(rounds):
            with Warehouse(lake) as warehouse:
                seconds.append(timeit.repeat(partial(call, warehouse), number=1, repeat=2))
        row(f"`{name}`", *(f"{statistics.median(times):.2f} s" for times in zip(*seconds, strict=True)))


def start_up(scratch: Path, rounds: int) -> None:
    lake = scratch / "examples-lake"
    measure(ingest(lake, HERE.parent / "examples" / "runs"))
    commands = {
        "DuckDB alone, select 1": [sys.executable, "-c", "import duckdb; duckdb.sql('select 1')"],
        "runlake sql 'select 1'": [RUNLAKE, "sql", "select 1", "-w", lake],
        "runlake --help": [RUNLAKE, "--help"],
    }
    heading("Start-up", "Time")
    for name, cost in in_turn(commands, 5 * rounds).items():
        row(name, f"{cost.seconds:.3f} s")


def one_large_log(scratch: Path, rounds: int) -> None:
    output = scratch / "output"
    heading("One Trainer state", "Cost")
    for name in ("gigabyte", "long"):
        tree = trees.tree(scratch, name)
        first = in_turn({"": ingest(output, tree)}, 1, output, tree)[""]
        row(f"{trees.state_bytes(tree) / 1e6:,.0f} MB", first)
    tree = trees.tree(scratch, "long")
    with growth(tree, trees.LONG_SHAPE, [0]) as grow:
        grow()
        row("Its next checkpoint", measure(ingest(output, tree)))


def tensorboard(scratch: Path, rounds: int) -> None:
    folder, output, peer = scratch / "events", scratch / "output", scratch / "tbparse" / "bin" / "python"
    if not folder.exists():
        write_event_file(folder)
    if not peer.exists():
        subprocess.run([sys.executable, "-m", "venv", scratch / "tbparse"], check=True)
        subprocess.run([peer, "-m", "pip", "install", "--quiet", "tbparse"], check=True)
    ours = in_turn({"": ingest(output, folder)}, rounds, output, folder)[""]
    theirs = measure([peer, "-c", f"import tbparse; tbparse.SummaryReader({str(folder)!r}).scalars"])
    heading("1 M TensorBoard scalars", "runlake", "tbparse", "Ratio")
    row("", ours, theirs, f"{theirs.seconds / ours.seconds:.1f} times faster")


def page(scratch: Path, rounds: int) -> None:
    lake = scratch / "lab-lake"
    measure(ingest(lake, trees.tree(scratch, "lab")))
    with page_speed.chromium() as browser:
        tries = [page_speed.workspace(browser, lake) for _ in range(rounds)]
    heading("The workspace on 100 M points", "Seconds")
    for name in tries[0]:
        row(name, f"{statistics.median(one[name] for one in tries):,.2f}")


def first_chart(scratch: Path, rounds: int) -> None:
    tree, lake, peer = scratch / "event-runs", scratch / "output", scratch / "tensorboard" / "bin"
    if not tree.exists():
        for number in range(200):
            write_event_file(tree / f"run-{number:03}", 10_000, seed=number)
    if not peer.exists():
        subprocess.run([sys.executable, "-m", "venv", peer.parent], check=True)
        subprocess.run([peer / "pip", "install", "--quiet", "tensorboard"], check=True)
    seconds = []
    with page_speed.chromium() as browser:
        for _ in range(rounds):
            shutil.rmtree(lake, ignore_errors=True)
            ours = [page_speed.to_our_first_chart(browser, tree, lake) for _ in range(2)]
            seconds.append(
                [*ours, page_speed.to_tensorboards_first_chart(browser, peer / "tensorboard", tree)]
            )
    heading("From the command to the first chart", "runlake, cold", "runlake, again", "TensorBoard")
    row(
        "200 runs of 10,000 scalars",
        *(f"{statistics.median(own):.2f} s" for own in zip(*seconds, strict=True)),
    )


PARTS: dict[str, Callable[[Path, int], None]] = {
    part.__name__: part
    for part in (
        first_loads,
        scale,
        growing_runs,
        many_runs,
        growing_logs,
        tracker_copies,
        queries,
        library,
        start_up,
        one_large_log,
        tensorboard,
        page,
        first_chart,
    )
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--rounds", default=3, show_default=True)
@click.option(
    "--tracked-jobs",
    type=click.IntRange(1),
    multiple=True,
    default=TRACKED_JOBS,
    show_default=True,
    help="The size of a tree of tracker_copies. Give it once for each tree.",
)
@click.option(
    "--scratch",
    type=click.Path(path_type=Path, resolve_path=True),
    default=Path(tempfile.gettempdir()) / "runlake-benchmark",
    help="Where the generated trees are kept. They take about 10 GB.",
)
def main(parts: tuple[str, ...], rounds: int, tracked_jobs: tuple[int, ...], scratch: Path) -> None:
    scratch.mkdir(parents=True, exist_ok=True)
    os.chdir(scratch)  # away from any runlake.toml
    os.environ.pop("PREFECT_API_URL", None)
    for package in ("cli", "pipeline", "ui", "warehouse"):
        compileall.compile_dir(HERE.parent / package, quiet=1)  # as an installation does
    runnable = PARTS | {"tracker_copies": partial(tracker_copies, job_counts=tracked_jobs)}
    for name in parts or PARTS:
        runnable[name](scratch, rounds)


if __name__ == "__main__":
    main()
