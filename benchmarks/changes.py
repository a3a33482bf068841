"""What a load or an edit costs when little has changed."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import trees
from report import heading, row
from timing import RUNLAKE, Cost, ingest, measure, median_of

ONE_RUN = 4321


@contextmanager
def growth(tree: Path, shape: trees.Shape, numbers: Sequence[int]) -> Iterator[Callable[[], None]]:
    """Gives a function by which these runs save a checkpoint one step on. The tree is restored at the end."""
    histories = {number: trees.history_of(shape, number) for number in numbers}
    saved: list[Path] = []

    def grow() -> None:
        for number, history in histories.items():
            step = len(history)
            history.append(history[-1].replace(f'"step": {step}', f'"step": {step + 1}'))
            saved.append(trees.folder_of(tree, number) / f"checkpoint-{step + 1}")
            trees.write_state(saved[-1], shape, history)

    try:
        yield grow
    finally:
        for folder in saved:
            shutil.rmtree(folder)


def growing_runs(scratch: Path, rounds: int) -> None:
    tree, lake = trees.tree(scratch, "short"), scratch / "output"
    shutil.rmtree(lake, ignore_errors=True)
    measure(load := ingest(lake, tree))
    idle, grown = [], []
    with growth(tree, trees.SHORT_SHAPE, range(7, 5000, 250)) as grow:
        for _ in range(2 * rounds + 2):
            grow()
            grown.append(measure(load))
            idle.append(measure(load))
    heading("20 of 5,000 runs", "Cost", "Idle loads")
    costs = {"No change": median_of(idle), "They grow first": grown[0], "And again": median_of(grown[1:])}
    for name, cost in costs.items():
        row(name, cost, f"{cost.seconds / costs['No change'].seconds:.1f}")


def many_runs(scratch: Path, rounds: int) -> None:
    costs: dict[str, dict[str, list[Cost]]] = defaultdict(lambda: defaultdict(list))
    sizes = {name: (trees.tree(scratch, name), scratch / f"{name}-lake") for name in ("small", "many-small")}
    for name, (tree, lake) in sizes.items():
        shutil.rmtree(lake, ignore_errors=True)
        costs["First load"][name].append(measure(ingest(lake, tree)))
    with (
        growth(sizes["small"][0], trees.SMALL_SHAPE, [ONE_RUN]) as grow_small,
        growth(sizes["many-small"][0], trees.SMALL_SHAPE, [ONE_RUN]) as grow_many,
    ):
        for number in range(rounds):
            for (name, (tree, lake)), grow in zip(sizes.items(), (grow_small, grow_many), strict=True):
                folder = trees.folder_of(tree, ONE_RUN)
                costs["No change"][name].append(measure(ingest(lake, tree)))
                for action, path in (("One run has grown", tree), ("The same, named by its path", folder)):
                    grow()
                    costs[action][name].append(measure(ingest(lake, path)))
                for command in (["tag", folder.name, f"round={number}"], ["top", "reward"]):
                    costs[f"`{command[0]}`"][name].append(measure([RUNLAKE, *command, "-w", lake]))
    heading("Small runs", "10,000", "100,000", "Ratio")
    for action, by_size in costs.items():
        few, many = map(median_of, by_size.values())
        row(action, few, many, f"{many.seconds / few.seconds:.1f}")
