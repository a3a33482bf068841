"""Reading exports back, and the changes to a warehouse that each must follow."""

import json
import os
from pathlib import Path

import polars
from polars.testing import assert_frame_equal
from trainer_logs import entries, write_args, write_file, write_state

from runlake.warehouse.export.stamped_folder import STAMP


def stamp_in(folder):
    return json.loads((folder / STAMP).read_text())


def tables_in(folder):
    """By name, the tables that the stamp lists, be they Parquet files or Delta tables."""
    return {
        name.removesuffix(".parquet"): polars.read_parquet(folder / name, glob=False)
        if name.endswith(".parquet")
        else polars.read_delta(folder / name)
        for name in stamp_in(folder)["rows"]
    }


def assert_same_tables(found, expected):
    assert found.keys() == expected.keys()
    for name, table in expected.items():
        assert_frame_equal(found[name], table, check_row_order=False, rel_tol=1e-12, abs_tol=0)


def files_in(folder):
    """What changes whenever a file is written."""
    paths = (Path(above, name) for above, _, names in os.walk(folder) for name in names)
    return {str(path.relative_to(folder)): (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def every_kind_of_change(lake, src):
    """Makes one change after another, and yields with each a table that it alters."""
    config = Path("runlake.toml")
    settings = "[export]\nall_points = true\nbuckets = 5\n"

    def job(name, steps):
        history = [entry | {"my_score": entry["loss"] / 2} for entry in entries(steps, name)]
        history[20]["grad_norm"] = 50.0
        write_state(src / name, history)
        write_args(src / name, learning_rate=0.1, label=name)

    write_file(config, settings)
    for name in "abcd":
        job(name, 40)
    lake.ingest(src)
    yield "runs"
    job("a", 45)
    lake.ingest(src)
    yield "points"
    # The median run is longer now, so the buckets of d widen though d is as it was.
    for name in "abc":
        job(name, 120)
    lake.ingest(src)
    yield "curves"
    lake.warehouse.rename("b", "best")
    yield "leaderboard"
    lake.warehouse.tag("c", {"label": "=mine"})
    yield "tags"
    write_file(config, settings := settings + 'params = ["label"]\nmetrics = ["loss"]\n')
    yield "runs_wide"
    write_file(config, settings := settings + '[aliases]\nmy_score = "accuracy"\n')
    lake.ingest(src)
    yield "metric_dimension"
    lake.warehouse.acknowledge("d")
    yield "findings"
    write_file(config, settings + "[checks]\ngrad_spike_factor = 100\ngrad_spike_warning_factor = 200\n")
    lake.ingest(src)
    yield "findings"
    lake.warehouse.merge(["c", "d"])
    yield "series"
    lake.warehouse.forget("best")
    yield "curves"
    lake.warehouse.forget("best", undo=True)
    yield "params"
    lake.warehouse.forget("*")
    yield "runs"
