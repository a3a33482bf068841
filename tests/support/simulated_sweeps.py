"""Sweeps with planted effects, put straight into DuckDB tables.

As a script, it prints the figures of docs/explain.md: `python tests/support/simulated_sweeps.py 1000`.
"""

import itertools
import math
import random
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import duckdb
import polars as pl

from runlake.warehouse.query.definitions import built_in, in_dependency_order
from runlake.warehouse.tables import TABLES

CLAIMS = ("better", "worse")


class Run(NamedTuple):
    settings: dict
    result: float
    experiment: str = "sweep"


def database(sweeps):
    """Has the sweeps, a dict of lists of runs. Each one's name is its variant, which keeps it apart."""
    rows = defaultdict(list)
    for variant, runs in sweeps.items():
        for number, run in enumerate(runs):
            run_id = f"{variant}-{number}"
            rows["runs"].append({"run_id": run_id, "name": run_id, "experiment": run.experiment})
            curve = {"split": "eval", "dataset": "default", "metric": "score", "better": "max"}
            rows["series"].append({"run_id": run_id, "variant": variant, "tail_mean": run.result, **curve})
            for param, value in ({"seed": number} | run.settings).items():
                row = {"run_id": run_id, "param": param, "value_text": None if value is None else str(value)}
                rows["params"].append(row | {"value_number": value if type(value) in (int, float) else None})
    connection = duckdb.connect()
    for name in ("runs", "series", "params", "tags"):
        columns = ", ".join(f"{column.name} {column.type}" for column in TABLES[name].columns)
        connection.execute(f"create table {name} ({columns})")
        if rows[name]:
            connection.register("given", pl.DataFrame(rows[name], infer_schema_length=None))
            connection.execute(f"insert into {name} by name from given")
    for definition in in_dependency_order(["param_effects"], built_in()):
        connection.execute(definition.statement)
    return connection


def effects_of(sweeps):
    """The rows of param_effects, by sweep and setting."""
    found = {name: {} for name in sweeps}
    with database(sweeps) as connection:
        for row in connection.sql("from param_effects('score')").pl().to_dicts():
            found[row["variant"]][row["param"]] = row
    return found


def grid(**values):
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]


def played(configurations, truth, seeds=1, noise=1.0, chance=None):
    chance = chance or random.Random(0)
    spread = noise if callable(noise) else lambda _: noise
    return [
        Run(one, truth(one) + chance.gauss(0, spread(one))) for one in configurations for _ in range(seeds)
    ]


def drawn(chance, runs, inert=2):
    """A random search: lr on a log scale, and others evenly."""
    return [
        {"lr": 10 ** chance.uniform(-5, -2), "decay": chance.random(), "bias": chance.random() < 0.5}
        | {f"inert{number}": chance.random() for number in range(inert)}
        for _ in range(runs)
    ]


def one_at_a_time(**values):
    base = {name: options[0] for name, options in values.items()}
    return [base, *(base | {name: value} for name, options in values.items() for value in options[1:])]


def peak(lr):
    """From -1 at 1e-5 up to 0 in the middle, and down to -1 at 1e-2."""
    return -(((math.log10(lr) + 3.5) / 1.5) ** 2)


class Design(NamedTuple):
    configurations: Callable
    seeds: int


_RATES = [1e-5, 3e-4, 1e-2]
_SMALL = {"lr": _RATES, "bias": [False, True], "optim": ["adam", "lion"]}
_WIDE = _SMALL | {"batch": [8, 16, 32]}
DESIGNS = {
    "3 x 2 x 2 grid, 3 seeds": Design(lambda _: grid(**_SMALL), 3),
    "3 x 3 x 2 x 2 grid, 1 seed": Design(lambda _: grid(**_WIDE), 1),
    "14 of that grid's 36, 2 seeds": Design(lambda chance: chance.sample(grid(**_WIDE), 14), 2),
    "one at a time, 4 settings, 3 seeds": Design(lambda _: one_at_a_time(**_WIDE), 3),
    "random search, 5 settings, 30 runs": Design(lambda chance: drawn(chance, 30), 1),
    "random search, 15 settings, 60 runs": Design(lambda chance: drawn(chance, 60, inert=12), 1),
}


def planted(one):
    """In standard deviations of a seed: 20 for lr, 3 for bias, and none for the rest."""
    return 20 * peak(one["lr"]) + 3 * one["bias"]


def claims(design, truth, sweeps, noise=1.0):
    """The settings that are claimed to have an effect, in each of so many sweeps."""
    chance = random.Random(1)
    made = {
        str(number): played(design.configurations(chance), truth, design.seeds, noise, chance)
        for number in range(sweeps)
    }
    return [
        {param for param, row in rows.items() if row["verdict"] in CLAIMS}
        for rows in effects_of(made).values()
    ]


if __name__ == "__main__":
    count = int(sys.argv[1])
    for title, design in DESIGNS.items():
        none, some = claims(design, lambda _: 0, count), claims(design, planted, count)
        uneven = claims(design, lambda _: 0, count, lambda one: 5 if one["lr"] > 2e-3 else 1)
        tallies = (
            sum(map(bool, none)),
            sum(bool(found - {"lr", "bias"}) for found in some),
            sum("lr" in found for found in some),
            sum("bias" in found for found in some),
            sum(map(bool, uneven)),
        )
        print(f"| {title} |", " | ".join(f"{tally / count:.1%}" for tally in tallies), "|", flush=True)
