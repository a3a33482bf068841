# ruff: noqa: F811
import csv
import os

import duckdb
import polars
import pyarrow.parquet as pq
import pytest
from lakes import PLAIN, Lake
from s3_server import KEY, SECRET, bucket, s3_server  # noqa: F401
from trainer_logs import entries, write_args, write_file, write_state

from runlake.warehouse.errors import RunlakeError
from runlake.warehouse.export import destination as export_destination
from runlake.warehouse.export.stamped_folder import EXPORT_FILES, STAMP, STATE

pytestmark = pytest.mark.slow

PINS = """
[export]
params = ["learning_rate", "warmup", "name"]
metrics = ["loss", "eval_accuracy", "eval/g0/loss"]
"""


def exported(lake, folder, *options):
    result = lake.cli("export", folder, *options)
    assert result.exit_code == 0, result.output
    return result


def read(folder, table):
    return polars.read_parquet(folder / f"{table}.parquet", glob=False)


def schemas(folder):
    return {path.name: pq.read_schema(path) for path in folder.glob("*.parquet")}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def losses(values):
    return [{"loss": value, "step": step} for step, value in values.items()]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "it's [a] folder" / "bi"


@pytest.fixture
def small(lake, src):
    write_state(src / "a", entries(3))
    write_args(src / "a", learning_rate=0.1, warmup=5)
    lake.ingest(src)
    return lake


@pytest.fixture(scope="module")
def star(examples_lake, tmp_path_factory):
    folder = tmp_path_factory.mktemp("star")
    exported(examples_lake, folder, "--all-points", "--buckets", 7)
    return folder


def test_one_file_a_table_with_plain_types(star):
    assert set(os.listdir(star)) == {
        STAMP,
        STATE,
        *(name for name in EXPORT_FILES if name.endswith(".parquet")),
    }
    for name, schema in schemas(star).items():
        assert set(schema.types) <= PLAIN, name
        assert all(field.nullable for field in schema), name


def test_tables_hold_the_warehouses_rows(star, examples_lake):
    for table, source in {
        "points": "metrics",
        **{name: name for name in ("runs", "params", "series", "leaderboard")},
    }.items():
        rows = read(star, table).drop("metric_id", strict=False).rows()
        assert sorted(map(repr, rows)) == sorted(map(repr, examples_lake.rows(f"from {source}"))), table


def test_facts_join_to_both_dimensions(star):
    metrics, names = read(star, "metric_dimension"), ["metric_id", "split", "dataset", "metric"]
    assert metrics["metric_id"].is_unique().all()
    for table in ("series", "leaderboard", "curves", "points"):
        facts = read(star, table)
        assert set(facts.select(names).rows()) <= set(metrics.select(names).rows())
        assert set(facts["run_id"]) == set(read(star, "runs")["run_id"])


def test_buckets_add_up_to_each_series(star, examples_lake):
    curves = read(star, "curves")
    assert not curves.select("run_id", "metric_id", "step").is_duplicated().any()
    assert curves.height < read(star, "points").height / 4
    differences = f"""
        select count(*), count(*) filter (points != total or low != min_value or high != max_value
            or abs(average - mean_value) > 1e-9 * abs(mean_value) + 1e-12)
        from series join (
            select run_id, split, dataset, metric, sum(n) as total, min(min) as low, max(max) as high,
                sum(mean * n) / sum(n) as average
            from '{star}/curves.parquet' group by all
        ) using (run_id, split, dataset, metric)"""
    assert examples_lake.rows(differences) == [(read(star, "series").height, 0)]


def test_the_dictionary_describes_every_column(star):
    dictionary = read(star, "data_dictionary")
    with duckdb.connect() as connection:
        for name in schemas(star):
            found = connection.sql(f"from '{star / name}'")
            entries = dictionary.filter(table_name=name.removesuffix(".parquet")).sort("column_position")
            assert list(entries["column_name"]) == found.columns
            assert [duckdb.sqltype(kind) for kind in entries["column_type"]] == found.types
    assert dictionary.filter(description="").select("table_name", "column_name").rows() == []
    assert all(dictionary["table_description"])


def test_runs_share_a_grid_that_widens_beyond_the_median_run(lake, src, out):
    nan = float("nan")
    write_state(src / "dense", losses({1: 1.0, 2: 3.0, 5: 8.0, 6: nan, 7: None, 11: 2.0, 12: nan, 18: 4.0}))
    write_state(src / "sparse", losses({5: 1.0, 10: 2.0}))
    write_state(src / "long", losses({4: 1.0, 20: 2.0, 21: 3.0, 30: 5.0, 1001: 1.7e308, 1500: 1.7e308}))
    lake.ingest(src)
    exported(lake, out, "--buckets", 4)
    curves = read(out, "curves").join(read(out, "runs"), on="run_id").sort("name", "step")
    columns = ("name", "step", "first_step", "last_step", "mean", "min", "max", "n", "non_finite_points")
    assert curves.select(columns).rows() == [
        ("dense", 5, 1, 5, 4.0, 1.0, 8.0, 3, 0),
        ("dense", 10, 6, 7, None, None, None, 0, 1),
        ("dense", 15, 11, 12, 2.0, 2.0, 2.0, 1, 1),
        ("dense", 20, 18, 18, 4.0, 4.0, 4.0, 1, 0),
        ("long", 5, 4, 4, 1.0, 1.0, 1.0, 1, 0),
        ("long", 20, 20, 20, 2.0, 2.0, 2.0, 1, 0),
        ("long", 30, 21, 30, 4.0, 3.0, 5.0, 2, 0),
        ("long", 1500, 1001, 1500, 1.7e308, 1.7e308, 1.7e308, 2, 0),
        ("sparse", 5, 5, 5, 1.0, 1.0, 1.0, 1, 0),
        ("sparse", 10, 10, 10, 2.0, 2.0, 2.0, 1, 0),
    ]


def test_columns_stay_the_same_as_runs_arrive(lake, src, out, tmp_path):
    write_file(tmp_path / "runlake.toml", PINS)
    write_file(src / "notes.txt", "no log yet")
    lake.ingest(src)
    assert "No run has the pinned param warmup" in exported(lake, out).stderr
    before = schemas(out)
    assert read(out, "runs").is_empty()

    write_state(src / "a", [*losses({1: 2.0, 2: 1.0, 3: float("nan")}), {"eval_accuracy": 0.5, "step": 3}])
    write_args(src / "a", learning_rate=0.1, warmup=5, name="mine")
    write_state(
        src / "b", [*losses({1: 3.0, 2: 4.0}), {"eval_g0_loss": 7.0, "eval_g0_runtime": 1, "step": 2}]
    )
    write_args(src / "b", learning_rate=0.2, warmup="auto", unheard_of=True)
    lake.ingest(src)
    assert lake.cli("tag", "b", "learning_rate=0.3").exit_code == 0
    assert exported(lake, out).stderr == ""
    assert schemas(out) == before
    wide = read(out, "runs_wide")
    assert wide.select("name", "param_name", "learning_rate_number", "warmup", "warmup_number").rows() == [
        ("a", "mine", 0.1, "5", 5.0),
        ("b", None, 0.3, "auto", None),
    ]
    assert wide.select("loss_last", "loss_best", "eval_accuracy_last", "eval_g0_loss_tail_mean").rows() == [
        (1.0, 1.0, 0.5, None),
        (4.0, 3.0, None, 7.0),
    ]
    findings = read(out, "findings")
    assert findings.drop("metric_id").rows() == lake.rows("from findings order by run_id, check_name") != []
    assert findings.filter(check_name="non_finite").join(read(out, "metric_dimension"), on="metric_id")[
        "key"
    ].to_list() == ["train/loss"]


def test_pins_that_make_one_column_are_refused(small, out, tmp_path):
    write_file(tmp_path / "runlake.toml", '[export]\nparams = ["adapter.r", "adapter_R"]')
    result = small.cli("export", out)
    assert result.exit_code == 1 and "`adapter_R` and `adapter.r`" in result.stderr
    assert os.listdir(out) == []


def test_in_csv_text_stays_text(lake, src, out):
    write_state(src / "=cmd()", [{"@sum(1)": -1.5, "loss": 1.0, "step": 1}])
    write_args(src / "=cmd()", note='+1,"two"\nlines', shift=-3)
    lake.ingest(src)
    exported(lake, out, "--format", "csv", "--all-points")
    tables = {}
    for path in out.glob("*.csv"):
        with path.open(newline="", encoding="utf-8") as file:
            tables[path.stem] = list(csv.DictReader(file))
    cells = {cell for rows in tables.values() for row in rows for cell in row.values()}
    assert {"'=cmd()", "'@sum(1)", '\'+1,"two"\nlines', "-3", "-1.5"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]
    assert tables["runs"][0]["started_at"].endswith("+00")


def test_where_picks_the_runs_of_every_table(examples_lake, out):
    exported(examples_lake, out, "--where", "trainer = 'grpo' and seed = 1")
    chosen = set(read(out, "runs")["run_id"])
    assert len(chosen) == 2
    for table in ("runs_wide", "params", "series", "leaderboard", "curves"):
        assert set(read(out, table)["run_id"]) == chosen
    assert read(out, "metric_dimension")["run_count"].max() == 2
    before = contents(out)
    result = examples_lake.cli("export", out, "--where", "sead = 1")
    assert result.exit_code == 1 and "Did you mean seed" in result.stderr
    assert contents(out) == before


def test_files_are_replaced_whole_and_others_left_alone(small, out):
    write_file(out / "mine.parquet", "mine")
    write_file(out / "points.parquet", "old")
    crashed = write_file(out / ".runlake-draft-x" / "curves.parquet", "half").parent
    os.utime(crashed, (0, 0))
    (shard,) = (small.path / "current" / "runs").iterdir()
    stored = shard.read_bytes()
    os.link(shard, out / "curves.parquet")
    (out / "runs.parquet").symlink_to(shard)
    umask = os.umask(0o002)
    try:
        assert "points.parquet" in exported(small, out).stderr
    finally:
        os.umask(umask)
    assert (out / "mine.parquet").read_text() == "mine" and (out / "points.parquet").read_text() == "old"
    assert shard.read_bytes() == stored and not crashed.exists()
    assert (out / "runs.parquet").stat().st_mode & 0o777 == 0o664


def test_a_wrong_destination_is_refused(small, src, tmp_path):
    (tmp_path / "link").symlink_to(small.path)
    before = sorted(small.path.rglob("*"))
    for inside in (small.path, small.path / "current", tmp_path / "link/bi", f"file://{small.path}/bi"):
        result = small.cli("export", inside)
        assert result.exit_code == 1 and "inside the warehouse" in result.stderr
    assert sorted(small.path.rglob("*")) == before
    assert "is a file" in small.cli("export", src / "a/args.json").stderr
    assert small.cli("export").exit_code == 2
    assert "no warehouse" in Lake(tmp_path / "none").cli("export", "bi").stderr
    assert not (tmp_path / "bi").exists()


def test_a_load_refreshes_it_only_when_it_is_behind(small, src, out, tmp_path):
    assert small.ingest(src, export=out).exported
    assert not small.ingest(src, export=out).exported
    write_state(src / "a", entries(4))
    assert small.ingest(src, export=out).exported
    assert read(out, "curves")["step"].max() == 4
    (out / "series.parquet").unlink()
    assert small.ingest(src, export=out).exported
    write_file(tmp_path / "runlake.toml", '[export]\nparams = ["warmup"]')
    assert small.ingest(src, export=out).exported
    assert read(out, "runs_wide")["warmup"].to_list() == ["5"]


def test_an_export_that_failed_midway_is_made_good_by_the_next_load(small, src, out, monkeypatch):
    publish = export_destination.FolderDestination.publish

    def until_the_disk_is_full(self, draft):
        if draft.name == "curves.parquet":
            raise OSError(28, "No space left on device")
        publish(self, draft)

    small.ingest(src, export=out)
    write_state(src / "a", entries(4))
    with monkeypatch.context() as patch, pytest.raises(RunlakeError, match=r"load was committed.*No space"):
        patch.setattr(export_destination.FolderDestination, "publish", until_the_disk_is_full)
        small.ingest(src, export=out)
    assert small.value("select max(step) from metrics") == 4
    assert small.ingest(src, export=out).exported
    assert read(out, "curves")["step"].max() == 4


def test_an_export_among_the_sources_is_not_loaded_back(small, src, tmp_path):
    write_file(tmp_path / "runlake.toml", '[export]\nformat = "csv"\nall_points = true')
    assert small.ingest(src, export=src / "bi").exported
    report = small.ingest(src, export=src / "bi")
    assert (report.runs_new, report.files_read, report.exported) == (0, 0, False)


def test_to_an_object_store(small, src, bucket):
    bucket.put({"bi/mine.txt": b"mine"})
    assert small.ingest(src, export=f"{bucket.url}/bi/").exported
    assert not small.ingest(src, export=f"{bucket.url}/bi").exported
    assert polars.read_parquet(bucket.fs.cat(f"{bucket.name}/bi/runs.parquet"))["name"].to_list() == ["a"]
    assert bucket.fs.cat(f"{bucket.name}/bi/mine.txt") == b"mine"

    result = exported(small, f"s3://{KEY}:{SECRET}@{bucket.name}/other")
    assert f"{bucket.url}/other" in result.stdout and SECRET not in result.output
    result = small.cli("export", f"s3://{KEY}:wrongsecret@{bucket.name}/bi")
    assert result.exit_code == 1 and "access was refused" in result.stderr
    assert "wrongsecret" not in result.output
