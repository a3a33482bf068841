"""The warehouse that release 0.1 wrote from logs of every format opens whole, and loads on."""

import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import killed_loads
import pytest
from lakes import Lake
from released_warehouse import stored_points, unpack, unpack_as_written, unpack_other
from text_logs import lines
from tracked_jobs import JOBS, unpack_jobs
from trainer_logs import entries, write_checkpoint, write_file

from runlake.warehouse.storage.snapshot import current_snapshot
from runlake.warehouse.tables import FORMAT_VERSION, PUBLIC_TABLES

pytestmark = pytest.mark.slow

TAGS = "select name, tag, tag_value from tags join runs using (run_id) order by all"
IDS = "select name, run_id from runs order by name"
RUNS = "select path, format, status, steps_done, source_present from runs order by all"
# A closing figure that a results file and the state both have is credited to the one that was read first.
POINTS = (
    "select path, split, dataset, metric, step, value, non_finite, wall_time, "
    "replace(source_format, 'results', 'trainer_state') from metrics join runs using (run_id) order by all"
)
# The trackers' copies of `job`, which were runs of their own. A user had named the second.
COPIES = ("job-in-mlflow", "best-so-far")
UNITED_TAGS = [
    ("best-so-far", "reviewed", "true"),
    ("best-so-far", "team", "vision"),
    ("deleted", "team", "vision"),
]


@pytest.fixture
def released(tmp_path):
    return unpack(tmp_path / "released")


def curve(lake, name, metric="loss"):
    sql = (
        "from metrics join runs using (run_id) select step where name = ? and metric = ? and split = 'train'"
    )
    return sorted(lake.column(sql, name, metric))


def test_it_opens_whole_and_gives_the_figures_of_release_0_1(tmp_path):
    lake, _, _, figures = unpack_as_written(tmp_path / "released")
    before = {path: path.stat().st_mtime_ns for path in lake.path.rglob("*")}
    assert len(figures) == 12
    for query, rows in figures.items():
        found = lake.cli_rows("sql", query)
        assert rows
        assert [{column: row[column] for column in rows[0]} for row in found] == rows, query
    formats = lake.column("select distinct format from runs order by all")
    assert formats == ["csv", "jsonl", "mlflow", "results", "tensorboard", "trainer_state", "wandb"]
    assert lake.cli_rows("status")[0]["format_version"] == 1
    assert lake.cli_rows("verify") == []
    assert {path: path.stat().st_mtime_ns for path in lake.path.rglob("*")} == before


def upgrade(lake):
    """By a write that reads no source."""
    lake.run("forget", "--undo")
    assert lake.cli_rows("status")[0]["format_version"] == FORMAT_VERSION


def test_reading_it_as_it_lies_works_in_every_command(tmp_path):
    lake = unpack_as_written(tmp_path / "released").lake
    for command in (
        *(["runs"], ["show", "job"], ["show", "job", "--all"], ["doctor"], ["top", "loss"], ["schema"]),
        *(
            ["compare", "lr2e-4", "chosen"],
            ["plot", "loss"],
            ["report"],
            ["export", "bi"],
            ["backup", "copy"],
        ),
    ):
        lake.run(*command)
    assert lake.rows("from logs") == lake.rows("from launches") == lake.rows("from run_aliases") == []
    copy = Lake(Path("copy").resolve())
    assert [one.cli_rows("status")[0]["format_version"] for one in (lake, copy)] == [1, 1]
    for logs in (False, True):
        with duckdb.connect(copy.path / "catalog.duckdb", read_only=True) as catalog:
            for table in PUBLIC_TABLES:
                assert catalog.sql(f"from {table.name}").columns == table.column_names
            assert catalog.sql("select count(log_id) > 0 from logs").fetchall() == [(logs,)]
        upgrade(copy)


def test_macros_with_an_argument_named_like_a_column_read_it_as_it_lies(tmp_path):
    warehouse = unpack_as_written(tmp_path / "released").lake.warehouse
    for macro in ("aligned_curves", "group_curves"):
        assert warehouse.sql(f"from {macro}('loss', points := 4)")["x"].n_unique() in range(1, 5)


@pytest.mark.parametrize("sources", ["deleted", "not loaded", "loaded"])
def test_an_upgrade_merges_duplicates_and_loses_nothing(released, sources):
    lake = released.lake
    points, ids = stored_points(lake), dict(lake.rows(IDS))
    notes = lake.rows("select step, raw_key, json from annotations order by all")
    if sources == "deleted":
        shutil.rmtree(released.sources)
        write_file(released.sources / "README.md", "Deleted.")
    if sources == "not loaded":
        upgrade(lake)
    else:
        assert lake.ingest(released.sources).runs_new == 0
    assert points - stored_points(lake) == set()
    assert lake.rows("select step, raw_key, json from annotations order by all") == notes
    assert lake.rows(TAGS) == UNITED_TAGS
    now = dict(lake.rows(IDS))
    assert now == {name: ids[name] for name in ids.keys() - {"job", *COPIES}} | {"best-so-far": ids["job"]}
    for former in ("job", *COPIES):
        assert [row["name"] for row in lake.cli_rows("runs", former, ids[former])] == ["best-so-far"]
    assert lake.run("forget", "--undo") == "in-trash\n"
    assert lake.cli_rows("verify") == []


@pytest.mark.parametrize("run", ["job", *COPIES])
def test_a_tag_that_starts_the_upgrade_reaches_the_merged_run(released, run):
    released.lake.run("tag", run, "stage=final")
    assert released.lake.rows(TAGS) == sorted([*UNITED_TAGS, ("best-so-far", "stage", "final")])


def test_tags_that_differ_for_runs_that_the_upgrade_merges_are_refused(released, tmp_path):
    file = write_file(tmp_path / "tags.csv", "run,stage\njob,final\njob-in-mlflow,draft\n")
    result = released.lake.cli("tag", "--from", str(file))
    assert result.exit_code == 1
    assert "different values of stage" in result.output
    assert released.lake.rows(TAGS) == UNITED_TAGS


def test_a_split_gives_back_the_runs_that_the_upgrade_merged(released):
    lake = released.lake
    ids, tags = lake.rows(IDS), lake.rows(TAGS)
    lake.ingest(released.sources)
    lake.run("split", "job")
    assert (set(ids) - set(lake.rows(IDS)), lake.rows(TAGS)) == (set(), tags)


def test_after_one_load_it_has_the_runs_of_a_fresh_warehouse(released, tmp_path):
    lake, fresh = released.lake, Lake(tmp_path / "fresh")
    report = lake.ingest(released.sources)
    assert (report.runs_new, report.runs_forgotten, report.files_rejected) == (0, 2, 1)
    assert lake.column("select name from runs where not source_present") == ["deleted"]
    assert lake.ingest(released.sources).snapshot is None
    lake.run("forget", "deleted", "--yes")
    fresh.ingest(released.sources, config=released.config)
    fresh.run("forget", "in-trash", "long-forgotten", "--yes")
    assert lake.rows(RUNS) == fresh.rows(RUNS)
    assert lake.rows(POINTS) == fresh.rows(POINTS)


def test_logs_that_grew_across_the_upgrade_give_the_runs_of_a_fresh_warehouse(tmp_path):
    lake, fresh = unpack_other("growing", tmp_path), Lake(tmp_path / "fresh")
    points, ids = stored_points(lake), lake.column("select run_id from runs")
    assert len(ids) > 3 * len(JOBS)
    unpack_jobs(tmp_path / "runs")
    assert lake.ingest(tmp_path / "runs").runs_new == 0
    assert fresh.ingest(tmp_path / "runs").runs_new == len(JOBS)
    assert lake.rows(RUNS) == fresh.rows(RUNS)
    assert lake.rows(IDS.replace(", run_id", "")) == fresh.rows(IDS.replace(", run_id", ""))
    assert lake.rows(POINTS) == fresh.rows(POINTS)
    assert points - stored_points(lake) == set()
    assert len(lake.cli_rows("runs", *ids)) == len(JOBS)


NO_INDEX_KEYS = pytest.mark.xfail(
    strict=True, reason="a log without points is looked for only in its old place"
)


@pytest.mark.parametrize("moved", [False, pytest.param(True, marks=NO_INDEX_KEYS)])
def test_runs_forgotten_long_ago_stay_so_in_every_format(released, moved):
    lake, sources = unpack_other("all-forgotten", released.sources.parent), released.sources
    if moved:
        sources = sources.rename(sources.with_name("moved"))
        write_file(released.sources / "README.md", "Moved.")
    for options in ({}, {"reread": True}):
        lake.ingest(sources, released.sources, **options)
        assert lake.column("select name from runs") == ["new"]
    assert lake.cli_rows("verify") == []
    lake.ingest(sources, restore_forgotten=True)
    formats = lake.column("select distinct format from runs order by all")
    assert formats == ["csv", "jsonl", "mlflow", "results", "tensorboard", "trainer_state", "wandb"]


def test_a_kill_at_any_point_of_the_upgrade_leaves_one_whole_format(released, src, tmp_path):
    lake, points = released.lake, stored_points(released.lake)
    script = [sys.executable, killed_loads.__file__, src, lake.path, tmp_path / "killed", "7"]
    subprocess.run(script, check=True)
    upgrade(lake)
    copies = [Lake(folder) for folder in sorted((tmp_path / "killed").iterdir())]
    versions = [current_snapshot(killed.path).format_version for killed in copies]
    assert (versions, set(versions)) == (sorted(versions), {1, FORMAT_VERSION})
    for killed in copies:
        snapshot = current_snapshot(killed.path)
        assert all(snapshot.checked_bytes(file) for file in snapshot.files)
        assert points <= stored_points(killed)
    latest = copies[versions.count(1) - 1]
    upgrade(latest)
    assert [latest.rows(query) for query in (IDS, TAGS, POINTS)] == [
        lake.rows(query) for query in (IDS, TAGS, POINTS)
    ]


def test_a_watermark_sees_what_the_upgrade_changed(released):
    lake = released.lake
    watermark = lake.value("select max(updated_at) from runs")
    assert lake.rows("from logs") == []
    upgrade(lake)
    moved = lake.column("select run_id from runs where updated_at > ? order by all", watermark)
    assert moved == lake.column("select distinct run_id from logs semi join runs using (run_id) order by all")


def test_its_runs_grow_under_the_stored_rules(released):
    lake, log = released.lake, released.sources / "resumed" / "metrics.jsonl"
    write_file(log, log.read_text() + lines([{"step": 14, "loss": 0.1, "my_score": 1.0}]))
    write_checkpoint(released.sources / "forked", entries(4, seed=4) + entries(range(5, 13), seed=9))
    write_checkpoint(released.sources / "fresh", entries(3, seed=20))
    upgrade(lake)
    launches = "select name, launches.* from launches join runs using (run_id)"
    before = set(lake.rows(launches))
    report = lake.ingest(released.sources)
    assert (report.runs_new, report.runs_updated) == (1, 5)
    # Three got back the copies and the launches that format 1 did not keep.
    changed = sorted({name for name, *_ in set(lake.rows(launches)) - before})
    assert set(changed) <= set(
        lake.column("select name from runs qualify updated_at = max(updated_at) over ()")
    )
    assert changed == ["best-so-far", "board", "forked~2", "fresh", "resumed/metrics", "twice"]
    assert curve(lake, "resumed/metrics", "score") == list(range(1, 15))
    assert (curve(lake, "forked")[-1], curve(lake, "forked~2")[-1]) == (8, 12)
    assert lake.cli_rows("verify") == []


def test_a_moved_run_keeps_its_id_and_name(released):
    ids = released.lake.rows(IDS)
    shutil.move(released.sources / "sweep" / "lr3e-4", released.sources / "elsewhere")
    assert released.lake.ingest(released.sources).runs_new == 0
    assert released.lake.value("select run_id from runs where path like '%/elsewhere'") == dict(ids)["chosen"]


def test_its_forgotten_runs_come_back(released):
    lake = released.lake
    shutil.rmtree(released.sources / "in-trash")
    assert lake.cli("forget", "--undo").stdout == "in-trash\n"
    assert lake.cli("forget", "--undo", "in-trash").exit_code == 0
    assert ("in-trash", "team", "vision") in lake.rows(TAGS)
    lake.ingest(released.sources, restore_forgotten=True)
    assert curve(lake, "in-trash") == curve(lake, "long-forgotten") == [1, 2, 3, 4, 5]
    assert lake.cli_rows("verify") == []
