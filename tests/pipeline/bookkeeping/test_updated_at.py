"""`runs.updated_at` moves when a run's public rows do, and only then. `edits` says who changed what."""

import getpass
import json
import os
import shutil
import time
from collections import defaultdict
from pathlib import Path

import polars as pl
import pytest
from made_up_runs import grpo, write_run
from trainer_logs import entries, write_checkpoint, write_file, write_state

from runlake.warehouse.tables import PUBLIC_TABLES

pytestmark = pytest.mark.many_loads

QUERIES = [
    *(f"from {table.name}" for table in PUBLIC_TABLES if "run_id" in table.column_names),
    "from completions",
    "from completion_rewards",
    "select run_id, file_path, file_present from run_files join files using (file_path)",
]


def state(lake):
    """By run_id: its time, and all its other rows."""
    rows = defaultdict(set)
    for query in QUERIES:
        for row in lake.warehouse.sql(query).drop("updated_at", strict=False).iter_rows(named=True):
            rows[row["run_id"]].add((query, repr(row)))
    return {run_id: (at, rows[run_id]) for run_id, at in lake.rows("select run_id, updated_at from runs")}


def write_completions(run, step, score=1.0):
    (run / "completions").mkdir(exist_ok=True)
    samples = {"step": step, "prompt": ["p", "q"], "completion": [f"a{step}", "b"], "score": [score, 0.0]}
    frame = pl.DataFrame(samples | {"advantage": [0.5, -0.5]})
    frame.write_parquet(run / "completions" / f"completions_{step:05d}.parquet")


def changes(src, lake):
    """Makes each kind of change, and yields it with the names of the runs that it must move."""
    edit, a, log = lake.warehouse, src / "a", src / "c" / "metrics.jsonl"

    def loaded(what, *names, **options):
        lake.ingest(src, **options)
        return what, set(names)

    write_checkpoint(a, entries(6, seed=1))
    yield loaded("points", "a")
    write_file(a / "args.json", '{"seed": 7}')
    yield loaded("params", "a")
    os.utime(a / "args.json", (1e9, 1e9))
    write_file(src / "broken" / "trainer_state.json", "{")
    yield loaded("a touched file, a rejected one, and reading all again", reread=True)
    write_file(a / "checkpoint-6" / "model.safetensors", "weights")
    yield loaded("a checkpoint's size", "a")
    shutil.rmtree(a / "checkpoint-3")
    yield loaded("a checkpoint is gone", "a")
    (a / "args.json").unlink()
    yield loaded("a file is gone", "a")
    write_completions(a, 2)
    yield loaded("completions", "a")
    yield loaded("the same completions", reread=True)
    write_completions(a, 2, score=0.5)
    yield loaded("another reward", "a", reread=True)
    log.parent.rename(src / "elsewhere")
    yield loaded("a move", "c")
    write_file(Path("runlake.toml"), '[aliases]\nmy_score = "score"')
    yield loaded("an alias", "c")
    shutil.copytree(src / "b", src / "longer")
    write_state(src / "longer", entries(9, seed=2))
    yield loaded("another run holds its history", "b", "longer")
    edit.tag("a", {"data": "v2"})
    yield "a tag", {"a"}
    edit.tag(["a", "b"], {"data": "v2"})
    yield "a tag that one has already", {"b"}
    edit.rename("c", "d")
    yield "a name", {"d"}
    edit.acknowledge("sick")
    yield "an acknowledgement", {"sick"}
    edit.merge(["a", "d"])
    yield "a merge", {"d"}
    edit.split("d")
    yield "a split", {"a", "d"}
    edit.forget("longer")
    yield "its holder is forgotten", {"b"}
    edit.forget("longer", undo=True)
    yield "a restore", {"b", "longer"}


@pytest.fixture
def loaded(src, lake):
    write_checkpoint(src / "a", entries(3, seed=1))
    write_state(src / "b", entries(6, seed=2))
    lines = (json.dumps({"step": step, "loss": 1 / step, "my_score": step**0.5}) for step in range(1, 6))
    write_file(src / "c" / "metrics.jsonl", "\n".join(lines) + "\n")
    write_run(src / "sick", grpo(completions__clipped_ratio=1.0))
    lake.ingest(src)
    lake.warehouse.rename("c/metrics", "c")
    return lake


def test_it_moves_with_each_kind_of_change_and_for_no_other_run(src, loaded):
    before = state(loaded)
    for what, names in changes(src, loaded):
        after, watermark = state(loaded), max(at for at, _ in before.values())
        moved = {run_id for run_id, (at, _) in after.items() if at > watermark}
        differ = {run_id for run_id in after if run_id not in before or before[run_id][1] != after[run_id][1]}
        assert moved == differ, what
        assert all(after[run_id] == before[run_id] for run_id in after.keys() - moved), what
        assert {
            name for run_id, name in loaded.rows("select run_id, name from runs") if run_id in moved
        } == names, what
        before = after


def test_it_moves_when_only_a_point_of_a_run_is_derived_otherwise(src, lake):
    def rewrite(epoch):
        write_state(
            src / "run", [entry | {"epoch": epoch} if entry["step"] == 2 else entry for entry in entries(5)]
        )
        os.utime(src / "run" / "trainer_state.json", (1e9, 1e9))
        lake.ingest(src, reread=True)
        return lake.rows("select run_id, updated_at from runs")

    ((run_id, first),), ((same_run, second),) = rewrite(0.25), rewrite(0.75)
    assert (same_run, second > first) == (run_id, True)


def test_it_does_not_go_back_with_the_clock(src, loaded, monkeypatch):
    loaded.warehouse.tag("b", {"latest": "yes"})
    watermark = loaded.value("select max(updated_at) from runs")
    yesterday = time.time() - 24 * 3600
    monkeypatch.setattr(time, "time", lambda: yesterday)
    loaded.warehouse.forget("b")
    write_state(src / "new", entries(3, seed=9))
    loaded.ingest(src)
    assert loaded.column("select name from runs where updated_at > ?", watermark) == ["new"]


def test_edits_say_who_did_what_and_when(src, loaded):
    edit = loaded.warehouse
    edit.tag("a", {"data": "v2"})
    edit.tag("a", {"data": "v2"})
    edit.tag("a", {"data": None})
    edit.rename("c", "d")
    edit.acknowledge("sick", "truncation")
    edit.acknowledge("sick", "truncation", undo=True)
    edit.merge(["a", "d"])
    edit.split("d")
    edit.forget("b")
    loaded.ingest(src, restore_forgotten=True)
    rows = loaded.rows(
        "select edit_id - 1, action, run_name, details from edits order by edit_id, run_name offset 1"
    )
    assert [(*row[:3], json.loads(row[3])) for row in rows] == [
        (2, "tag", "a", {"data": {"from": None, "to": "v2"}}),
        (3, "tag", "a", {"data": {"from": "v2", "to": None}}),
        (4, "rename", "d", {"from": "c", "to": "d"}),
        (5, "acknowledge", "sick", {"checks": ["truncation"]}),
        (6, "unacknowledge", "sick", {"checks": ["truncation"]}),
        (7, "merge", "a", {"into": "d"}),
        (7, "merge", "d", {"into": "d"}),
        (8, "split", "a", {"from": "d"}),
        (8, "split", "d", {"from": "d"}),
        (9, "forget", "b", {}),
        (10, "restore", "b", {}),
    ]
    recent = "edited_at between now() - interval 1 hour and now()"
    assert loaded.rows(f"select distinct edited_by, {recent} from edits") == [(getpass.getuser(), True)]
    assert loaded.cli_rows("verify") == []
