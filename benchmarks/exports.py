"""The memory that exports take, and the bytes that one growing run adds to them.

python benchmarks/exports.py growth SCRATCH
python benchmarks/exports.py memory SCRATCH [WAREHOUSE]

Without a warehouse, `memory` makes one of 2,500 runs and 99 M points, from 4.4 GB of logs.
"""

import shutil
import sys
from pathlib import Path

import trees
from timing import RUNLAKE, measure

KINDS = {
    "Parquet": ("--format", "parquet"),
    "Delta": ("--format", "delta"),
    "Parquet, all points": ("--format", "parquet", "--all-points"),
    "Delta, all points": ("--format", "delta", "--all-points"),
    "CSV": ("--format", "csv"),
}


def files_in(folder: Path) -> dict[tuple[Path, int], int]:
    """Sizes, by path and time, so that a file that was replaced counts as new."""
    found = ((path, path.stat()) for path in folder.rglob("*") if path.is_file())
    return {(path, status.st_mtime_ns): status.st_size for path, status in found}


def write_run(tree: Path, number: int, entries_to_come: int) -> None:
    shape = trees.GRPO_SHAPES[number % len(trees.GRPO_SHAPES)]
    history = trees.history_of(shape, number)[: shape.entries - entries_to_come]
    trees.write_state(trees.folder_of(tree, number), shape, history)


def growth(scratch: Path) -> None:
    """A run of the largest shape among 200 grows by ten entries, three times."""
    tree, lake, growing = scratch / "growing", scratch / "growing-lake", 103
    folders = {name: scratch / f"growing-{number}" for number, name in enumerate(KINDS) if name != "CSV"}
    for folder in (tree, lake, *folders.values()):
        shutil.rmtree(folder, ignore_errors=True)
    for number in range(200):
        trees.single_state(tree, number, trees.GRPO_SHAPES)
    cells: dict[str, list[str]] = {name: [] for name in folders}
    whole: dict[str, int] = {}
    for entries_to_come in (30, 20, 10, 0):
        write_run(tree, growing, entries_to_come)
        measure([RUNLAKE, "ingest", tree, "-w", lake])
        for name, folder in folders.items():
            before = files_in(folder)
            measure([RUNLAKE, "export", folder, *KINDS[name], "-w", lake])
            written = sum(size for file, size in files_in(folder).items() if file not in before)
            share = written / whole.setdefault(name, written)
            cells[name].append(f"{written / 1e6:.2f} MB" + (f" ({share:.1%})" if before else ""))
    print("| Export | At first | The run grows | Again | Again |\n| --- | --- | --- | --- | --- |")
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |")


def memory(scratch: Path, lake: Path | None = None) -> None:
    if lake is None:
        measure([RUNLAKE, "ingest", trees.tree(scratch, "huge"), "-w", lake := scratch / "huge-lake"])
    print("| Export | Peak memory | Size | Seconds |\n| --- | --- | --- | --- |")
    for name, options in KINDS.items():
        shutil.rmtree(folder := scratch / "huge-export", ignore_errors=True)
        cost = measure([RUNLAKE, "export", folder, *options, "-w", lake])
        size = sum(files_in(folder).values())
        print(
            f"| {name} | {cost.megabytes:,.0f} MB | {size / 1e6:,.0f} MB | {cost.seconds:.0f} |", flush=True
        )
        shutil.rmtree(folder)


if __name__ == "__main__":
    {"growth": growth, "memory": memory}[sys.argv[1]](*map(Path, sys.argv[2:]))
