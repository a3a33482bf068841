import shutil
import time

import pyarrow as pa
import pytest
from lakes import Lake, stable_rows
from trainer_logs import entries, write_args, write_checkpoint

from runlake.pipeline.settling import settlement
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.linked import LinkedLayout
from runlake.warehouse.storage.shards import Shard
from runlake.warehouse.storage.transaction import writing
from runlake.warehouse.tables import CHECKPOINTS, METRICS, RUNS, SERIES, SHARDED_TABLES, TAGS


@pytest.fixture
def loaded(src, lake):
    history = [*entries(6), {"eval_loss": 1.0, "note": "x", "step": 6}, {"eval_loss": 2.0, "step": 6}]
    write_checkpoint(src / "long", history)
    write_checkpoint(src / "short", entries(4))
    write_args(src / "long", seed=1)
    lake.ingest(src)
    return lake


def names(lake):
    return lake.column("select name from runs order by name")


def test_forget_asks_first(loaded):
    refused = loaded.cli("forget", "long", input="n\n")
    assert (refused.exit_code, "long" in refused.stderr, names(loaded)) == (1, True, ["long", "short"])
    assert "--yes" in loaded.cli("forget", "long").stderr
    assert loaded.cli("forget", "lo*", input="y\n").exit_code == 0
    assert loaded.rows("select name, contained_in from runs") == [("short", None)]
    assert loaded.cli("verify").exit_code == 0


def test_a_forgotten_run_stays_away_while_it_grows_and_moves(src, loaded):
    loaded.cli("forget", "long", "--yes")
    write_checkpoint(src / "long", entries(9))
    assert loaded.ingest(src).runs_forgotten == 1
    (src / "long").rename(src / "moved")
    loaded.ingest(src)
    write_checkpoint(src / "moved", entries(12))
    loaded.ingest(src)
    assert names(loaded) == ["short"]
    assert loaded.column(
        "select distinct file_status from files where file_path like '%moved/%state.json'"
    ) == ["forgotten"]
    write_checkpoint(src / "moved", entries(3, seed="another"))
    assert loaded.ingest(src).runs_new == 1


def test_undo_brings_back_everything_though_the_source_is_gone(src, loaded):
    loaded.cli("tag", "long", "team=a")
    shutil.rmtree(src / "long")
    loaded.ingest(src)
    runs = "select * exclude (updated_at) from runs"
    before = stable_rows(loaded), loaded.rows(runs), loaded.rows("from tags")
    loaded.cli("forget", "long", "--yes")
    assert loaded.rows("from tags") == []
    assert loaded.cli("forget", "--undo").stdout == "long\n"
    assert loaded.cli("forget", "--undo", "long").exit_code == 0
    assert (stable_rows(loaded), loaded.rows(runs), loaded.rows("from tags")) == before
    assert len(before[2]) == 1
    assert loaded.cli("verify").exit_code == 0


def test_after_undo_the_next_load_catches_up(src, loaded):
    loaded.cli("forget", "long", "--yes")
    write_checkpoint(src / "long", entries(9))
    loaded.ingest(src)
    loaded.cli("forget", "--undo", "long")
    loaded.ingest(src)
    assert loaded.rows("select name, steps_done from runs order by name") == [("long", 9), ("short", 4)]


def test_after_a_week_only_the_source_can_bring_it_back(src, loaded, monkeypatch):
    loaded.cli("forget", "long", "--yes")
    later = time.time() + settlement.UNDO_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    write_checkpoint(src / "short", entries(5))
    loaded.ingest(src)
    assert loaded.rows("select run_name, thinned from _forgotten") == [("long", True)]
    assert "--restore-forgotten" in loaded.cli("forget", "--undo", "long").stderr
    assert loaded.ingest(src / "short", restore_forgotten=True).runs_new == 0
    assert loaded.ingest(src, restore_forgotten=True).runs_new == 1
    assert names(loaded) == ["long", "short"]
    assert loaded.rows("select value_number from params where param = 'seed'") == [(1,)]
    assert loaded.cli("verify").exit_code == 0


def test_forgetting_every_run_leaves_a_working_warehouse(src, loaded):
    loaded.cli("forget", "*", "--yes")
    assert loaded.rows("from curves") == loaded.rows("from run_summary") == []
    assert loaded.cli("ingest", src).exit_code == loaded.cli("verify").exit_code == 0


def test_a_backup_is_a_working_warehouse_that_shares_no_file(src, loaded, tmp_path):
    (loaded.path / "views").mkdir(exist_ok=True)
    (loaded.path / "views" / "mine.sql").write_text("select count(*) as n from runs")
    with writing(loaded.path):
        assert loaded.cli("backup", tmp_path / "copy").exit_code == 0
    copy, before = Lake(tmp_path / "copy"), stable_rows(loaded)
    assert {path.stat().st_nlink for path in copy.path.rglob("*.parquet")} == {1}
    shutil.rmtree(loaded.path)
    assert (stable_rows(copy), copy.value("from mine")) == (before, 2)
    assert copy.ingest(src).snapshot is None


def test_a_backup_starts_again_when_a_load_removes_its_snapshot(src, loaded, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNLAKE_SNAPSHOT_GRACE_SECONDS", "0")
    real_commit = LinkedLayout.commit

    def overtaken(layout, snapshot, base):
        if snapshot.number == 1:
            write_checkpoint(src / "third", entries(3, seed=3))
            loaded.ingest(src)
        return real_commit(layout, snapshot, base)

    monkeypatch.setattr(LinkedLayout, "commit", overtaken)
    assert loaded.cli("backup", tmp_path / "copy").exit_code == 0
    assert names(Lake(tmp_path / "copy")) == ["long", "short", "third"]


@pytest.mark.parametrize("destination", ["src", "lake", "lake/inner"])
def test_a_backup_overwrites_nothing(loaded, tmp_path, destination):
    before = set(tmp_path.rglob("*"))
    assert loaded.cli("backup", tmp_path / destination).exit_code == 1
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("harm", "problem"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "but was written with"),
        (lambda path: path.write_bytes(path.read_bytes()[::-1]), "wrong checksum"),
        (
            lambda path: shutil.copy(path, path.with_name(path.stem + "-copy.parquet")),
            "not written by runlake",
        ),
    ],
)
def test_verify_names_a_damaged_file(loaded, harm, problem):
    (path,) = (loaded.path / "current" / "metrics").resolve().iterdir()
    harm(path)
    result = loaded.cli("verify", "--format", "csv")
    (line,) = result.stdout.splitlines()[1:]
    assert (result.exit_code, str(path.with_suffix("")) in line, problem in line) == (1, True, True)


def _changed(column, value):
    return lambda table, data: parquet.from_rows(
        table, [row | {column: value} for row in parquet.to_rows(data)]
    )


@pytest.mark.parametrize(
    ("table", "harm", "problem"),
    [
        (METRICS, lambda table, data: pa.concat_tables([data, data[:1]]), "1 keys that are repeated"),
        (METRICS, lambda table, data: data[1:], "1 curves on which series and metrics disagree"),
        (METRICS, _changed("value", float("nan")), "values that are not finite"),
        (SERIES, _changed("mean_value", 99.0), "series and metrics disagree"),
        (RUNS, _changed("name", "same"), "names used twice"),
        (RUNS, _changed("forked_from", "nobody"), "forked_from that are not in runs"),
        (CHECKPOINTS, _changed("run_id", "nobody"), "run_id that are not in runs"),
        (TAGS, lambda table, data: parquet.from_tuples(table, [("nobody", "k", "v")]), "not in runs"),
    ],
)
def test_verify_names_wrong_rows(loaded, table, harm, problem):
    with writing(loaded.path) as transaction:
        harmed = harm(table, transaction.read(table))
        if table.sharded:
            tables = {one.name: transaction.read(one) for one in SHARDED_TABLES}
            transaction.add_shard(Shard.of(tables | {table.name: harmed}))
        else:
            transaction.replace(table, harmed)
        transaction.commit()
    result = loaded.cli("verify", "--format", "csv")
    assert (result.exit_code, problem in result.stdout) == (1, True), result.stdout


def test_undo_applies_the_rules_of_today(src, loaded, tmp_path):
    loaded.cli("forget", "long", "--yes")
    shutil.rmtree(src / "long")
    (tmp_path / "runlake.toml").write_text('path_patterns = ["src/{kind}"]\n[aliases]\ngrad_norm = "norm"')
    loaded.ingest(src)
    loaded.cli("forget", "--undo", "long")
    assert loaded.column("select distinct metric from metrics where raw_key = 'grad_norm'") == ["norm"]
    assert loaded.column("select value_text from params where param = 'path.kind' order by 1") == [
        "long",
        "short",
    ]
    assert loaded.cli("verify").exit_code == 0


def test_undo_finds_a_run_that_moved_meanwhile(src, loaded):
    loaded.cli("forget", "long", "--yes")
    (src / "long").rename(src / "moved")
    loaded.ingest(src)
    loaded.cli("forget", "--undo", "long")
    assert loaded.value("select path from runs where name = 'long'") == str(src / "moved")
    write_checkpoint(src / "moved", entries(8))
    loaded.ingest(src)
    assert loaded.rows("select name, steps_done from runs order by 1") == [("long", 8), ("short", 4)]


def test_a_stale_folder_called_current_does_not_undo_later_loads(src, loaded, tmp_path):
    shutil.copytree(loaded.path / "current", tmp_path / "followed")
    write_checkpoint(src / "later", entries(3, seed=5))
    loaded.ingest(src)
    shutil.rmtree(src / "later")
    (loaded.path / "current").unlink()
    (tmp_path / "followed").rename(loaded.path / "current")
    assert names(loaded) == ["later", "long", "short"]
    loaded.ingest(src)
    assert names(loaded) == ["later", "long", "short"]
    assert (loaded.path / "current").is_symlink()


def test_a_stale_link_does_not_make_a_load_delete_later_snapshots(src, loaded):
    for seed in (1, 2):
        write_checkpoint(src / f"later{seed}", entries(3, seed))
        loaded.ingest(src)
    (loaded.path / "current").unlink()
    (loaded.path / "current").symlink_to("snapshots/000001")
    result = loaded.cli("ingest", src)
    assert result.exit_code == 1
    assert "000003" in result.stderr
    (loaded.path / "current").unlink()
    assert loaded.ingest(src).runs_unchanged == 4


def test_a_link_one_snapshot_behind_loses_nothing(src, loaded):
    write_checkpoint(src / "brief", entries(3, seed=3))
    loaded.ingest(src)
    shutil.rmtree(src / "brief")
    (loaded.path / "current").unlink()
    (loaded.path / "current").symlink_to("snapshots/000001")
    loaded.ingest(src)
    assert names(loaded) == ["brief", "long", "short"]
