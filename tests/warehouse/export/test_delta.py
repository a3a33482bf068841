# ruff: noqa: F811
import json
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import polars
import pytest
from deltalake import DeltaTable, write_deltalake
from exports import assert_same_tables, files_in, stamp_in, tables_in
from faulty_store import ANSWER_LOST, REFUSED, gateway_to
from lakes import RUNLAKE, Lake
from real_parts import missing
from s3_server import KEY, SECRET, bucket, s3_server  # noqa: F401
from trainer_logs import entries, write_file, write_state

from runlake.warehouse.export import delta, delta_files
from runlake.warehouse.export.delta_table import ExportedTable

pytestmark = [pytest.mark.many_loads, pytest.mark.slow]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "bi"


@pytest.fixture
def small(lake, src):
    write_file(Path("runlake.toml"), '[export]\nformat = "delta"')
    for name in "ab":
        write_state(src / name, entries(3, name))
    lake.ingest(src)
    return lake


def as_parquet(lake, tmp_path):
    lake.run("export", tmp_path / "parquet", "--format", "parquet")
    return tables_in(tmp_path / "parquet")


def data_files(table):
    return {Path(uri).name for uri in DeltaTable(table).file_uris()}


def size_of(folder):
    return sum((folder / name).stat().st_size for name in files_in(folder))


def on_s3(bucket, prefix, names):
    options = {"aws_allow_http": "true", "aws_region": "us-east-1"}
    return {
        name: polars.read_delta(f"{bucket.url}/{prefix}/{name}", storage_options=options) for name in names
    }


def test_it_has_the_rows_of_the_parquet_export_in_the_plainest_protocol(examples_lake, out, tmp_path):
    write_file(Path("runlake.toml"), '[export]\nall_points = true\nparams = ["seed"]\nmetrics = ["reward"]')
    examples_lake.run("export", out, "--format", "delta")
    tables = tables_in(out)
    assert_same_tables(tables, as_parquet(examples_lake, tmp_path))
    for name in tables:
        table = DeltaTable(out / name)
        assert tuple(table.protocol()) == (1, 2, None, None)
        assert table.metadata().description and all(one.metadata["comment"] for one in table.schema().fields)
        assert json.loads(next(iter(table.history(1)))["userMetadata"])["snapshot"] == 1
    assert len(data_files(out / "points")) > 1
    for run_id, points in tables["points"].group_by("run_id").len().rows():
        assert polars.scan_delta(out / "points").filter(run_id=run_id).collect().height == points


def test_the_stamp_names_the_versions_that_belong_together(small, src, out):
    small.run("export", out)
    first, versions = tables_in(out), stamp_in(out)["versions"]
    write_state(src / "a", entries(5, "a"))
    assert small.ingest(src, export=out).exported
    assert stamp_in(out)["versions"] == {name: DeltaTable(out / name).version() for name in first} != versions
    assert_same_tables({name: polars.read_delta(out / name, version=versions[name]) for name in first}, first)


@pytest.mark.slow
def test_one_growing_run_among_200_adds_under_a_twentieth(lake, src, out):
    def train(number, steps):
        values, keys = random.Random(number), ["loss", *(f"m{key}" for key in range(8))]
        history = [{key: values.random() for key in keys} | {"step": step + 1} for step in range(steps)]
        write_state(src / f"run{number}", history)

    write_file(Path("runlake.toml"), '[export]\nformat = "delta"')
    for number in range(200):
        train(number, 150)
    lake.ingest(src, export=out)
    whole = size_of(out)
    for steps in (160, 170):
        before = size_of(out)
        train(77, steps)
        assert lake.ingest(src, export=out).runs_updated == 1
        assert 0 < size_of(out) - before < whole / 20
    assert tables_in(out)["curves"].height == 9 * (199 * 150 + 170)


@pytest.mark.slow
def test_small_files_are_compacted(small, src, out, tmp_path):
    for number in range(9):
        write_state(src / f"new{number}", entries(3, number))
        small.ingest(src, export=out)
        assert len(data_files(out / "curves")) <= delta_files._SMALL_FILES + 2
    assert_same_tables(tables_in(out), as_parquet(small, tmp_path))


def test_files_are_vacuumed_once_no_reader_can_need_them(small, src, out):
    def age(*paths):
        for path in paths:
            os.utime(path, (time.time() - 2 * 86400,) * 2)

    small.run("export", out)
    (first,) = (out / "curves").glob("*.parquet")
    mine = write_file(out / "curves" / "notes.txt", "mine")
    abandoned = shutil.copy(first, out / "curves" / "runlake-abandoned.parquet")
    unfinished = shutil.copy(first, out / "curves" / "runlake-unfinished.parquet")
    age(first, mine, abandoned)
    small.warehouse.forget("a")
    small.run("export", out)
    assert first.name not in data_files(out / "curves")
    assert [path.exists() for path in (first, unfinished, mine, abandoned)] == [True, True, True, False]

    DeltaTable(out / "curves").alter.set_table_properties(
        {"delta.deletedFileRetentionDuration": "interval 0 seconds"}
    )
    small.run("export", out)
    assert set(os.listdir(out / "curves")) == {"_delta_log", "notes.txt", *data_files(out / "curves")}
    assert tables_in(out)["curves"].height == 6


def test_what_others_did_to_its_tables_is_made_good(small, src, out, tmp_path):
    small.run("export", out)
    write_state(src / "c", entries(3, "c"))
    small.ingest(src, export=out)
    DeltaTable(out / "curves").optimize.compact()
    DeltaTable(out / "leaderboard").delete("name = 'a'")
    next((out / "series").glob("*.parquet")).unlink()
    shutil.rmtree(out / "runs")
    assert small.ingest(src, export=out).exported
    assert_same_tables(tables_in(out), as_parquet(small, tmp_path))


def test_a_folder_or_table_of_the_users_own_is_never_replaced(small, src, tmp_path):
    shutil.copytree(src, tmp_path / "project" / "runs")
    write_deltalake(tmp_path / "lakehouse" / "tags", polars.DataFrame({"mine": [1]}))
    for folder, name in (("project", "runs"), ("lakehouse", "tags")):
        before = files_in(tmp_path / folder)
        result = small.cli("export", folder, "--force")
        assert (
            result.exit_code == 1 and f"{folder}/{name} is not a table that runlake exported" in result.stderr
        )
        assert files_in(tmp_path / folder) == before


def test_a_damaged_log_and_a_missing_package_are_explained(small, src, out, monkeypatch):
    small.run("export", out)
    next((out / "curves" / "_delta_log").glob("*.json")).write_text("{broken")
    small.warehouse.rename("a", "z")
    result = small.cli("export", out)
    assert result.exit_code == 1 and "bi/curves" in result.stderr and "delete its folder" in result.stderr
    monkeypatch.setattr(delta, "find_spec", lambda name: None)
    assert "pip install deltalake" in small.cli("ingest", src, "--export", out).stderr


def test_among_the_sources_and_under_an_odd_name_it_is_not_loaded_back(small, src):
    out = src / "it's [50%] a#b"
    assert small.ingest(src, export=out).exported
    report = small.ingest(src, export=out)
    assert (report.runs_new, report.files_read, report.exported, report.passed_over) == (0, 0, False, [])
    assert DeltaTable((out / "runs").as_uri()).count() == 2


def test_a_path_that_deltalake_would_decode_is_refused_untouched(small, tmp_path):
    result = small.cli("export", tmp_path / "my%20bi")
    assert (result.exit_code, "Use a path without %20" in result.stderr) == (1, True)
    assert not (tmp_path / "my%20bi").exists()


def test_on_s3_from_a_warehouse_on_s3(small, src, bucket, tmp_path, monkeypatch):
    lake = Lake(f"{bucket.url}/lake")
    assert lake.ingest(src, export=f"{bucket.url}/my bi").exported
    assert not lake.ingest(src, export=f"{bucket.url}/my bi/").exported
    write_state(src / "a", entries(5, "a"))
    assert lake.ingest(src, export=f"{bucket.url}/my bi").exported
    expected = as_parquet(lake, tmp_path)
    bucket.fs.get(f"{bucket.name}/my bi", str(tmp_path / "fetched"), recursive=True)
    assert_same_tables(tables_in(tmp_path / "fetched"), expected)
    assert "inside the warehouse" in lake.cli("export", f"{bucket.url}/lake/bi").stderr


@pytest.mark.parametrize("kept_in", ["url", "profile"])
def test_on_s3_it_takes_credentials_as_the_other_commands_do(small, bucket, tmp_path, monkeypatch, kept_in):
    write_file(tmp_path / "keys", f"[bi]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}")
    url = f"s3://{KEY}:{SECRET}@{bucket.name}/bi" if kept_in == "url" else f"{bucket.url}/bi?profile=bi"
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
        patch.setenv("AWS_SECRET_ACCESS_KEY", "another")
        assert SECRET not in small.run("export", url)
    expected = as_parquet(small, tmp_path)
    assert_same_tables(on_s3(bucket, "bi", expected), expected)
    assert not any(SECRET.encode() in data for data in bucket.fs.cat(bucket.fs.find(bucket.name)).values())


@pytest.mark.parametrize("fault", [REFUSED, ANSWER_LOST])
def test_on_s3_a_failed_commit_is_made_once(small, src, bucket, tmp_path, monkeypatch, fault):
    small.run("export", url := f"{bucket.url}/bi")
    write_state(src / "c", entries(3, "c"))
    small.ingest(src)
    with gateway_to(bucket.endpoint) as (gateway, endpoint), monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        gateway.fault = lambda one: fault if one.method == "PUT" and "series/_delta_log" in one.key else None
        failed = small.cli("export", url).exit_code
    assert bool(failed) == (fault == REFUSED)
    assert json.loads(bucket.fs.cat(f"{bucket.name}/bi/.runlake-export.json"))["whole"] == (not failed)
    small.run("export", url)
    expected = as_parquet(small, tmp_path)
    assert_same_tables(on_s3(bucket, "bi", expected), expected)


def test_on_s3_an_overtaken_export_starts_again(small, src, bucket, tmp_path, monkeypatch):
    small.run("export", url := f"{bucket.url}/bi")
    write_state(src / "c", entries(3, "c"))
    small.ingest(src)
    commit = ExportedTable.commit

    def after_another_export(self, table, *rest):
        if table.name == "series":
            monkeypatch.setattr(ExportedTable, "commit", commit)
            write_state(src / "d", entries(3, "d"))
            small.ingest(src, export=url)
        return commit(self, table, *rest)

    monkeypatch.setattr(ExportedTable, "commit", after_another_export)
    assert "4 runs" in small.run("export", url)
    expected = as_parquet(small, tmp_path)
    assert_same_tables(on_s3(bucket, "bi", expected), expected)


@pytest.mark.slow
def test_on_a_mount_without_hard_links(small, src, out, tmp_path):
    # deltalake makes its links outside Python, so the system call itself has to fail.
    if not (compiler := shutil.which("cc")):
        missing("no C compiler (cc) is on PATH")
    refusal = "() { errno = EOPNOTSUPP; return -1; }\n"
    source = write_file(tmp_path / "mount.c", f"#include <errno.h>\nint link{refusal}int linkat{refusal}")
    subprocess.run([compiler, "-shared", "-fPIC", source, "-o", tmp_path / "mount.so"], check=True)
    environment = os.environ | {"LD_PRELOAD": str(tmp_path / "mount.so")}
    subprocess.run([*RUNLAKE, "export", out, "-w", small.path], env=environment, check=True)
    assert tables_in(out)["runs"].height == 2
