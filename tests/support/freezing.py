"""A warehouse of this version with rows in every table, for later releases to open.

`python tests/support/freezing.py tests/fixtures/release-X/warehouse.tar.gz` freezes a release's. The archive
holds lake/, the sources in runs/, runlake.toml, and in figures.json what the release answered to FIGURES.
The stored paths lie in TMPDIR, so give it a neutral one.
"""

import json
import os
import shutil
import sys
import tarfile
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from captures import history, traceback, write_capture
from lakes import Lake
from logged_samples import rewarded, samples, write_trl
from released_warehouse import unpack_as_written
from text_logs import write_lines
from trackio_stores import calls, write_database
from trainer_logs import entries, write_state

from runlake.warehouse.tables import METRICS, PUBLIC_TABLES

FIGURES = [
    *(f"from {table.name} order by all" for table in PUBLIC_TABLES if table != METRICS),
    "select run_id, split, dataset, metric, log_id, count(*), count(value), count(non_finite), "
    "count(wall_time), sum(step), round(sum(value), 6) from metrics group by all order by all",
    "from completions order by all",
    "from completion_rewards order by all",
    "select name, check_name, step from findings where acknowledged order by all",
]
GROWING_STEPS = 5000


def growing(steps):
    return [{"step": step, "loss": 1 / step} for step in steps]


def freeze(target):
    # Neither the machine nor its user is named in what is stored.
    with (
        TemporaryDirectory(prefix="team-") as folder,
        patch("socket.gethostname", lambda: "workstation"),
        patch.dict(os.environ, LOGNAME="someone"),
    ):
        lake, runs, config, _ = unpack_as_written(home := Path(folder))
        shutil.rmtree(lake.path)  # only the sources and the rules of release 0.1 are wanted
        _write_sources(runs)
        _load_and_edit(lake := Lake(lake.path), runs, config)
        figures = {query: lake.cli_rows("sql", query) for query in FIGURES}
        (home / "figures.json").write_text(json.dumps(figures))
        stored = ("lake/runlake-warehouse", "lake/current", f"lake/{os.readlink(lake.path / 'current')}")
        with tarfile.open(target, "x:gz") as archive:
            for name in (*stored, "runs", "runlake.toml", "figures.json"):
                archive.add(home / name, name, filter=_neutral)


def _write_sources(runs):
    write_state(runs / "sampled", rewarded(6, seed=40))
    write_trl(runs / "sampled", 6, samples(6))
    write_capture(runs / "printed" / "slurm-1.out", history(40, seed=41), traceback("ValueError: too long"))
    tracked = calls([{"loss": 1 / n} for n in range(3, 9)], run="in-trackio")
    write_database(runs / "trackio" / "lab.db", tracked)
    write_lines(runs / "growing" / "metrics.jsonl", growing(range(1, GROWING_STEPS + 1)))
    write_state(runs / "first-half", entries(5, seed=42))
    write_state(runs / "second-half", entries(range(6, 11), seed=43))
    for seed, name in enumerate(("gone", "forgotten-long-ago"), 44):
        write_state(runs / name, entries(5, seed))


def _load_and_edit(lake, runs, config):
    lake.ingest(runs, config=config, jobs=1)
    with patch("time.time", lambda now=time.time: now() - 30 * 86400):
        lake.warehouse.forget("forgotten-long-ago")
    shutil.rmtree(runs / "gone")
    lake.ingest(runs, config=config, jobs=1)  # also empties the trash
    lake.warehouse.tag(["job", "gone", "in-trash", "second-half"], {"team": "vision"})
    lake.warehouse.rename("lr3e-4", "chosen")
    lake.warehouse.merge(["first-half", "second-half"])
    lake.warehouse.split("board")
    lake.warehouse.acknowledge("odd")
    lake.warehouse.forget("in-trash")


def _neutral(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)


if __name__ == "__main__":
    freeze(sys.argv[1])
