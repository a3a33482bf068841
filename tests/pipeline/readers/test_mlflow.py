import errno
import gzip
import json
import math
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

# ruff: noqa: F811
from lakes import PROJECT, Lake
from s3_server import bucket, s3_server  # noqa: F401
from trainer_logs import entries, write_file, write_state

from runlake.pipeline.readers import sqlite_copy
from runlake.pipeline.readers.base import NoLog
from runlake.pipeline.readers.mlflow.reader import MlflowReader
from runlake.pipeline.sources.files import LocalStorage
from runlake.warehouse.errors import BadFile

FIXTURES = PROJECT / "tests" / "fixtures" / "mlflow"
STORES = ("mlruns", "mlflow.db")
LATER = 1_700_000_100_000
POINTS = """
    select name, raw_key, step, epoch_ms(wall_time), coalesce(non_finite::double, value)
    from (from metrics union all by name from superseded) join runs using (run_id)
"""


def place(store, folder, name=None):
    target = folder / (name or store)
    if store == "mlruns":
        return shutil.copytree(FIXTURES / store, target)
    return write_file(target, gzip.decompress((FIXTURES / "mlflow.db.gz").read_bytes()))


def run_folder(store, name):
    return next(
        meta.parent for meta in store.glob("*/*/meta.yaml") if f"run_name: {name}\n" in meta.read_text()
    )


def insert(database, name, key, value, step):
    database.execute(
        "insert into metrics (key, value, timestamp, run_uuid, step, is_nan) "
        "select ?, ?, ?, run_uuid, ?, 0 from runs where name = ?",
        (key, value, LATER + step, step, name),
    )


def log_metric(store, name, key, value, step):
    if store.is_dir():
        with (run_folder(store, name) / "metrics" / key).open("a") as file:
            file.write(f"{LATER + step} {value} {step}\n")
    else:
        with closing(sqlite3.connect(store)) as database, database:
            insert(database, name, key, value, step)


def curve(lake, name, raw_key):
    sql = "select step, value from metrics join runs using (run_id) where name = ? and raw_key = ? order by 1"
    return lake.rows(sql, name, raw_key)


def points(lake):
    return sorted([*row[:4], repr(row[4])] for row in lake.rows(POINTS))


def read(path):
    return list(MlflowReader().read(LocalStorage().describe(str(path))))


@pytest.fixture(scope="module", params=STORES)
def loaded(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    lake = Lake(folder / "lake")
    place(request.param, folder / "src")
    report = lake.ingest(folder / "src")
    assert report.rejected == report.warnings == []
    return request.param, lake


def test_points_are_those_that_mlflow_reads(loaded):
    store, lake = loaded
    expected = [
        [name, key, step, time, repr(float(value) * (math.inf if "e+308" in value else 1))]
        for name, key, step, time, value in json.loads((FIXTURES / "read_back.json").read_text())[store]
        if not key.startswith("system/")
    ]
    for step, point in enumerate(point for point in expected if point[0] == "stepless"):
        point[2] = step
    assert points(lake) == sorted(expected)


def test_runs_have_mlflows_names_and_deleted_ones_are_left_out(loaded):
    _, lake = loaded
    columns = "name, experiment, status, step_unit, steps_done, steps_planned, epoch(started_at), format"
    assert lake.rows(f"select {columns} from runs order by name") == [
        ("1e-5", "sweep", "unfinished", "step", 3, None, 1.7e9, "mlflow"),
        ("good", "sweep", "finished", "step", 5, None, 1.7e9, "mlflow"),
        ("stepless", "sweep", "unfinished", "step", 2, None, 1.7e9, "mlflow"),
        ("trainer", "Default", "finished", "optimizer_step", 20, 20, 1.7e9, "mlflow"),
    ]


def test_splits_epochs_and_the_later_of_two_values(loaded):
    _, lake = loaded
    assert curve(lake, "good", "val/loss")[-1] == (5, 0.25)
    sql = "from metrics join runs using (run_id) select name, split, metric, epoch, value"
    assert lake.rows(f"{sql} where step in (5, 20) and metric like '%loss' order by all") == [
        ("good", "eval", "loss", None, 0.25),
        ("good", "train", "loss", None, 0.2),
        ("trainer", "eval", "loss", 1.0, 1.25),
        ("trainer", "summary", "train_loss", 1.0, 1.5),
        ("trainer", "train", "loss", 1.0, 1.0),
    ]


def test_params_are_typed_and_redacted(loaded):
    _, lake = loaded
    sql = "select param, value_text, value_number from params join runs using (run_id) where name = 'good'"
    assert sorted(lake.rows(sql)) == [
        ("amp", "true", None),
        ("api_key", "<redacted>", None),
        ("lr", "0.001", 0.001),
        ("optim/name", "adam", None),
    ]


@pytest.mark.parametrize("kind", STORES)
def test_growth_gives_what_one_load_gives(kind, src, lake, tmp_path):
    store = place(kind, src)
    lake.ingest(src)
    assert lake.ingest(src).files_read == 0
    log_metric(store, "good", "train_loss", 0.1, 6)
    # Its first three values had no step after all.
    log_metric(store, "stepless", "test_loss", 0.5, 10)
    report = lake.ingest(src)
    assert (report.runs_new, report.runs_updated, report.runs_unchanged) == (0, 2, 2)
    assert curve(lake, "stepless", "test_loss") == [(0, 0.8), (10, 0.5)]
    fresh = Lake(tmp_path / "fresh")
    fresh.ingest(src)
    for table in ("metrics", "superseded"):
        assert lake.rows(f"select * exclude run_id from {table} order by all") == fresh.rows(
            f"select * exclude run_id from {table} order by all"
        )


@pytest.mark.parametrize("kind", STORES)
def test_a_move_keeps_ids_and_a_copy_is_contained(kind, src, lake):
    place(kind, src / "a")
    lake.ingest(src)
    before = lake.rows("select run_id, name from runs order by 1"), points(lake)
    (src / "a").rename(src / "b")
    assert lake.ingest(src).runs_new == 0
    assert (lake.rows("select run_id, name from runs order by 1"), points(lake)) == before
    assert lake.value("select bool_and(source_present and path like ?) from runs", f"{src}/b/%")
    place(kind, src / "c")
    assert lake.ingest(src).runs_new == 4
    assert lake.rows("select run_id, name from runs where contained_in is null order by 1") == before[0]


def test_a_forgotten_run_stays_out_while_its_database_grows(src, lake):
    store = place("mlflow.db", src)
    lake.ingest(src)
    assert lake.cli("forget", "good", "--yes").exit_code == 0
    log_metric(store, "good", "train_loss", 0.1, 6)
    log_metric(store, "silent", "loss", 0.1, 1)
    lake.ingest(src)
    assert lake.column("select name from runs order by 1") == ["1e-5", "silent", "stepless", "trainer"]


def test_a_run_deleted_after_its_load_stays(src, lake):
    store = place("mlflow.db", src)
    lake.ingest(src)
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("update runs set lifecycle_stage = 'deleted' where name = 'good'")
    lake.ingest(src)
    assert lake.column("select name from runs where not source_present") == ["good"]
    assert len(curve(lake, "good", "train_loss")) == 5


def test_artifacts_and_logged_models_are_not_crawled(src, lake):
    store = place("mlruns", src)
    run = run_folder(store, "good")
    for folder in (run, src / "mlartifacts/1" / run.name, run.parent / "models" / f"m-{run.name}"):
        write_state(folder / "artifacts", entries(3))
    write_state(src / "mine" / run.name / "artifacts", entries(3))
    lake.ingest(src)
    assert lake.column("select path from runs where format <> 'mlflow'") == [
        f"{src}/mine/{run.name}/artifacts"
    ]
    assert lake.ingest(run / "artifacts").runs_new == 1


def test_a_run_is_the_same_from_any_ancestor(src, lake):
    run = run_folder(place("mlruns", src), "good")
    assert lake.ingest(run / "meta.yaml").runs_new == 1
    assert lake.ingest(run).files_read == 0
    assert lake.rows("select name, experiment from runs") == [("good", "sweep")]


def test_lines_of_every_length_and_damaged_ones(src, lake):
    run = run_folder(place("mlruns", src), "good")
    write_file(run / "metrics/old", f"{LATER} 0.5\r{LATER + 1} 0.4\r\n")
    write_file(run / "metrics/f1", f"{LATER} 0.1 7 my set 1a\n{LATER} 0.2 7 other 2b\n")
    write_file(run / "metrics/live", f"{LATER} 1.5 98\nnonsense\n{LATER} 2.5 99\n{LATER} 3.5 10")
    write_file(run / "metrics/.DS_Store", b"\0\1")
    (warning,) = lake.ingest(run).warnings
    assert "metrics/live line 2" in warning.reason
    assert curve(lake, "good", "old") == [(0, 0.5), (1, 0.4)]
    assert curve(lake, "good", "live") == [(98, 1.5), (99, 2.5)]
    sql = "select dataset, step, value from metrics where raw_key = 'f1' order by 1"
    assert lake.rows(sql) == [("my set", 7, 0.1), ("other", 7, 0.2)]


def test_databases_are_known_by_their_tables(src, lake):
    place("mlflow.db", src, "tracking.sqlite")
    with closing(sqlite3.connect(src / "other.db")) as database:
        database.execute("create table metrics (run_uuid, value)")
    write_file(src / "Thumbs.db", b"\xd0\xcf\x11")
    write_file(src / "a/mlflow.db", b"")
    write_file(src / "b/mlflow.db", (src / "tracking.sqlite").read_bytes()[:300_000])
    write_file(src / "c/mlflow.db", "version https://git-lfs.github.com/spec/v1\n")
    report = lake.ingest(src)
    assert report.runs_new == 4
    statuses = lake.column("select file_status from files order by file_path")
    assert statuses == ["ignored", "empty", "rejected", "rejected", "ignored", "loaded"]
    assert "damaged database" in report.rejected[0].reason
    assert "git lfs pull" in report.rejected[1].reason


def folder_state(folder):
    return {path.name: (path.stat().st_mtime_ns, path.stat().st_size) for path in [folder, *folder.iterdir()]}


def test_a_live_wal_is_seen_and_nothing_is_written_beside_it(src, lake):
    store = place("mlflow.db", src)
    with closing(sqlite3.connect(store)) as database:
        database.execute("pragma journal_mode = wal")
    before = folder_state(src)
    lake.ingest(src)
    assert folder_state(src) == before
    with closing(sqlite3.connect(store)) as writer:
        for step in (6, 7):
            insert(writer, "good", "train_loss", 0.1, step)
            writer.commit()
            insert(writer, "good", "train_loss", 0.1, 99)
            before = folder_state(src)
            assert lake.ingest(src).runs_updated == 1
            assert folder_state(src) == before
            assert curve(lake, "good", "train_loss")[-1] == (step, 0.1)
            writer.rollback()


def test_the_wal_of_a_linked_database_is_found(src, tmp_path):
    store = place("mlflow.db", tmp_path)
    (src / "mlflow.db").symlink_to(store)
    with closing(sqlite3.connect(store, isolation_level=None)) as writer:
        writer.execute("pragma journal_mode = wal")
        insert(writer, "silent", "x", 1.0, 1)
        assert "silent" in [log.name for log in read(src / "mlflow.db")]


def test_what_a_writer_has_not_committed_is_not_loaded(src):
    store = place("mlflow.db", src)
    committed = sum(len(log.points) for log in read(store))
    with closing(sqlite3.connect(store)) as writer:
        writer.execute("pragma cache_size = 1")  # so that it spills into the file
        for step in range(2000):
            insert(writer, "good", "x", 1.0, step)
        before = folder_state(src)
        assert sum(len(log.points) for log in read(store)) == committed
        assert folder_state(src) == before


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_database_that_changes_during_every_copy(src, monkeypatch, journal):
    store = place("mlflow.db", src)
    copy, steps = sqlite_copy._copy, []
    with closing(sqlite3.connect(store, isolation_level=None)) as writer:
        writer.execute(f"pragma journal_mode = {journal}")

        def copy_then_write(file, to):
            copy(file, to)
            steps.append(len(steps) + 1)
            insert(writer, "silent", "x", 1.0, steps[-1])
            writer.execute("pragma wal_checkpoint(passive)" if len(steps) == 1 else "select 1")

        monkeypatch.setattr(sqlite_copy, "_copy", copy_then_write)
        (log,) = (log for log in read(store) if log.name == "silent")
    assert log.points.rows["step"].to_list() in (steps, steps[:-1])


def test_both_stores_in_a_bucket(bucket, src, lake, tmp_path):
    place("mlruns", src)
    store = place("mlflow.db", src)
    with closing(sqlite3.connect(store, isolation_level=None)) as writer:
        writer.execute("pragma journal_mode = wal")
        bucket.upload(src, "src")
        assert lake.ingest(bucket.url).runs_new == 8
        insert(writer, "good", "train_loss", 0.1, 6)
        log_metric(src / "mlruns", "trainer", "loss", 0.1, 30)
        bucket.upload(src, "src")
        assert lake.ingest(bucket.url).runs_updated == 2
        local = Lake(tmp_path / "local")
        local.ingest(src)
    assert sorted(point[1:] for point in points(lake)) == sorted(point[1:] for point in points(local))
    assert lake.value("select count(*) from params") == local.value("select count(*) from params")


def test_reading_needs_neither_tracker_and_a_load_imports_no_parser_it_does_not_use():
    code = "import sys, runlake.pipeline.readers.registry; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"mlflow", "wandb", "google.protobuf", "fsspec"} & set(imported.split())


def damaged(data, seed, regions=None):
    rng, data = random.Random(seed), bytearray(data)
    if seed % 4 == 0:
        return bytes(data[: rng.randrange(len(data))])
    for _ in range(rng.choice((1, 3, 20))):
        data[rng.randrange(*rng.choice(regions or [(0, len(data))]))] = rng.randrange(256)
    return bytes(data)


def test_damaged_databases_are_read_or_refused(src):
    store = place("mlflow.db", src)
    whole, outcomes = store.read_bytes(), set()
    pages = [start for start in range(0, len(whole), 4096) if b"_loss" in whole[start : start + 4096]]
    regions = [(0, 4096), *((start + 2500, start + 4096) for start in pages), *((n, n + 40) for n in pages)]
    for seed in range(150):
        store.write_bytes(damaged(whole, seed, regions))
        try:
            outcomes.add(bool(read(store)))
        except (BadFile, NoLog):
            outcomes.add("refused")
    assert {True, "refused"} <= outcomes


def test_damaged_run_folders_never_end_the_load(src, lake, tmp_path):
    original = run_folder(place("mlruns", tmp_path), "good")
    for seed in range(60):
        run = shutil.copytree(original, src / "1" / f"{seed:032x}")
        file = run / ("meta.yaml", "metrics/train_loss", "params/lr")[seed % 3]
        file.write_bytes(damaged(file.read_bytes(), seed))
    report = lake.ingest(src)
    logs = lake.value("select count(distinct file_path) from logs")
    assert logs + report.files_rejected == 60
    assert logs >= 40
    assert not [problem for problem in report.rejected if "please report" in problem.reason]


def test_public_stores(shared_runs, lake):
    report = lake.ingest(*(shared_runs / "public").glob("mlflow-*"))
    assert report.rejected == []
    assert lake.value("select count(*) from runs") == 13
    assert lake.value("select count(distinct run_id) from logs where log_format = 'mlflow'") == 13


def test_a_database_with_no_room_for_its_copy_is_read_by_the_next_load(src, lake, monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    place("mlflow.db", src)
    write_state(src / "other", entries(5))
    with monkeypatch.context() as patch:
        patch.setattr(sqlite_copy.shutil, "copyfileobj", fill)
        (problem,) = lake.ingest(src).rejected
    assert "no room for its copy" in problem.reason and "TMPDIR" in problem.reason
    assert lake.ingest(src).rejected == []
    assert lake.column("select distinct format from runs order by all") == ["mlflow", "trainer_state"]
