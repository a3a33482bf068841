"""A job that only evaluates leaves results files and an empty log, and is one run wherever they move."""

import json
import shutil

import pytest
from lakes import Lake, stable_rows
from trainer_logs import entries, write_args, write_file, write_state


def evaluate(folder, f1):
    write_state(folder, [])
    write_args(folder, seed=1)
    for name in ("eval_results.json", "all_results.json"):
        write_file(folder / name, json.dumps({"eval_f1": f1, "eval_runtime": 12.5, "eval_samples": 100}))


def places(lake):
    return dict(lake.rows("select run_id, parse_filename(path) from runs"))


@pytest.mark.parametrize("seen_gone", [False, True])
def test_it_is_followed_when_it_moves(src, lake, tmp_path, seen_gone):
    write_state(src / "trained", entries(5))
    evaluate(src / "scored", 0.7)
    lake.ingest(src)
    before = places(lake)
    away = (src / "scored").rename(tmp_path / "away")
    if seen_gone:
        lake.ingest(src)
    (src / "archive").mkdir()
    away.rename(src / "archive" / "scored")
    assert lake.ingest(src).runs_new == 0
    assert places(lake) == before
    (fresh := Lake(tmp_path / "fresh")).ingest(src)
    for table in ("metrics", "params"):
        assert stable_rows(lake)[table] == stable_rows(fresh)[table]
    for query in (
        "select path, source_present from runs order by all",
        "select file_path from run_files join files using (file_path) where file_present order by all",
    ):
        assert lake.rows(query) == fresh.rows(query)
    (src / "archive" / "scored").rename(src / "again")
    assert lake.ingest(src).runs_new == 0
    assert lake.cli("verify").exit_code == 0


def test_several_that_move_together_keep_their_ids(src, lake, tmp_path):
    for name, f1 in (("a", 0.7), ("b", 0.7), ("c", 0.8)):
        evaluate(src / name, f1)
    lake.ingest(src)
    before = places(lake)
    assert lake.ingest(src.rename(tmp_path / "moved")).runs_new == 0
    assert places(lake) == before


def test_a_copy_is_another_run_and_so_is_another_score(src, lake):
    evaluate(src / "scored", 0.7)
    evaluate(src / "deleted", 0.6)
    lake.ingest(src)
    shutil.copytree(src / "scored", src / "copy")
    shutil.rmtree(src / "deleted")
    evaluate(src / "other", 0.5)
    lake.ingest(src)
    assert lake.rows("select name, source_present from runs order by all") == [
        ("copy", True),
        ("deleted", False),
        ("other", True),
        ("scored", True),
    ]


def test_a_forgotten_one_stays_forgotten_when_it_moves(src, lake):
    write_state(src / "trained", entries(5))
    evaluate(src / "scored", 0.7)
    lake.ingest(src)
    lake.warehouse.forget("scored")
    (src / "scored").rename(src / "moved")
    lake.ingest(src)
    assert lake.column("select name from runs") == ["trained"]
