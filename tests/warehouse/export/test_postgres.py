# ruff: noqa: F811
"""The export to PostgreSQL: what arrives, and what a refresh writes."""

import math
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import Lake
from postgres_server import database, postgres_server  # noqa: F401
from trainer_logs import entries, write_args, write_file, write_state

from runlake.warehouse.errors import RunlakeError
from runlake.warehouse.export import postgres_names, postgres_update
from runlake.warehouse.export.postgres_database import Database
from runlake.warehouse.export.postgres_names import as_stored
from runlake.warehouse.export.postgres_rows import copy_rows, merge_rows
from runlake.warehouse.export.postgres_schema import Schema
from runlake.warehouse.tables import Column, Table

pytestmark = pytest.mark.many_loads


@pytest.fixture
def three(lake, src):
    for seed, name in enumerate("abc"):
        write_state(src / name, entries(20, seed))
        write_args(src / name, learning_rate=seed + 0.5, beta=0.1)
    lake.ingest(src)
    return lake


def pin(params=(), metrics=()):
    write_file(Path("runlake.toml"), f"[export]\nparams = {list(params)}\nmetrics = {list(metrics)}\n")


def assert_as_the_files(lake, database, *options):
    """Exports to both, and compares every cell and the numbers of rows that the export reports."""
    lake.run("export", database.url, *options)
    shutil.rmtree("files", ignore_errors=True)
    lake.run("export", "files", *options)
    counted = database.value("select value::json -> 'rows' from _runlake_state where name = 'stamp'")
    assert counted.keys() == {path.stem for path in Path("files").glob("*.parquet")}
    for table, count in counted.items():
        expected = pq.read_table(f"files/{table}.parquet")
        columns = ", ".join(f'"{name}"' for name in expected.column_names)
        stored = database.rows(f"select {columns} from {table}")
        assert len(stored) == count
        assert comparable(stored) == comparable(row.values() for row in expected.to_pylist()), table


def comparable(rows):
    """Sums of floats depend on the order in which threads finish."""
    return sorted([f"{cell:.12g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows)


def written_last(database, table):
    """The run of each row that the last export added or changed."""
    ours = "t.xmin::text::bigint >= (select min(xmin::text::bigint) from mark)"
    return [
        name
        for (name,) in database.rows(f"select r.name from {table} t join runs r using (run_id) where {ours}")
    ]


def mark(database):
    database.rows("drop table if exists public.mark; create table public.mark as select 1")


def test_it_holds_what_the_files_hold_with_keys_and_comments(examples_lake, database):
    pin(["learning_rate"], ["reward"])
    assert_as_the_files(examples_lake, database, "--all-points")
    assert database.rows("select snapshot, whole, runs from runlake_export") == [(1, True, 8)]
    keys = database.rows(
        "select conrelid::regclass::text, pg_get_constraintdef(oid) from pg_constraint "
        "where connamespace = 'runlake'::regnamespace and convalidated"
    )
    for table in ("series", "leaderboard", "findings", "curves", "points"):
        assert (table, "FOREIGN KEY (run_id) REFERENCES runs(run_id)") in keys
        assert (table, "FOREIGN KEY (metric_id) REFERENCES metric_dimension(metric_id)") in keys
    assert ("curves", "PRIMARY KEY (run_id, metric_id, step)") in keys
    described = database.rows(
        "select table_name, table_description, column_name, description from data_dictionary"
    )
    assert {table for table, key in keys if key.startswith("PRIMARY")} >= {row[0] for row in described}
    comments = database.rows(
        "select relname, obj_description(oid, 'pg_class'), attname, col_description(oid, attnum) "
        "from pg_class join pg_attribute on attrelid = oid where relnamespace = 'runlake'::regnamespace"
    )
    assert len(described) > 100 and set(described) <= set(comments)


def test_a_database_that_publishes_all_its_tables_takes_it(three, database):
    database.rows("create publication changes for all tables", user="postgres")
    three.run("export", database.url)
    three.warehouse.forget("a")
    three.warehouse.rename("b", "z")
    assert_as_the_files(three, database)
    assert database.rows("select snapshot, runs from runlake_export") == [(3, 2)]


def test_a_current_export_writes_nothing(three, database):
    assert "Exported 3 runs" in three.run("export", database.url)
    before = database.value("select txid_current()")
    assert f"{database.public_url} is current" in three.run("export", database.url)
    assert database.value("select txid_current()") == before + 1


def test_a_growing_run_adds_only_its_new_rows(three, database, src):
    three.run("export", database.url, "--all-points")
    mark(database)
    write_state(src / "b", entries(21, seed=1))
    three.ingest(src)
    assert_as_the_files(three, database, "--all-points")
    assert written_last(database, "points") == written_last(database, "curves") == ["b", "b"]
    assert written_last(database, "runs") == ["b"] and written_last(database, "params") == []


def test_edits_and_new_aliases_reach_it(three, database, src, monkeypatch):
    monkeypatch.setattr(postgres_update, "_PARTS_AT_ONCE", 2)
    write_state(src / "d", [{"step": step, "only_here": step / 7} for step in range(1, 9)])
    write_state(src / "e", entries(range(21, 30), seed=9))
    three.ingest(src)
    three.run("export", database.url, "--all-points")
    for edit in (
        ["rename", "a", "first"],
        ["tag", "b", "arm=x"],
        ["merge", "c", "e"],
        ["forget", "d", "--yes"],
    ):
        three.run(*edit)
    assert_as_the_files(three, database, "--all-points")
    assert database.rows("select name from runs order by 1") == [("b",), ("c",), ("first",)]
    write_file(Path("runlake.toml"), "[aliases]\ngrad_norm = 'size'\n")
    three.ingest(src)
    assert_as_the_files(three, database, "--all-points", "--buckets", "3")
    assert database.rows("select metric from metric_dimension order by 1") == [("loss",), ("size",)]
    assert_as_the_files(three, database, "--all-points", "--where", "false")
    assert_as_the_files(three, database, "--all-points")


def test_points_that_are_no_longer_exported_are_emptied(three, database, caplog):
    three.run("export", database.url, "--all-points")
    three.run("forget", "a", "--yes")
    assert "was emptied" in three.cli("export", database.url).output + caplog.text
    assert database.value("select count(*) from points") == 0
    assert_as_the_files(three, database, "--all-points")


def test_views_grants_and_references_of_users_survive(three, database, src):
    pin(["beta", "learning_rate"])
    three.run("export", database.url)
    reader = database.new_user()
    database.rows(
        f"grant usage on schema runlake to {reader}; grant select on runs_wide, curves to {reader};"
        "create view public.betas as select name, beta from runs_wide;"
        "alter table runs_wide add column loud text generated always as (upper(name)) stored;"
        "create table public.notes (run_id text references runs on delete cascade, note text);"
        "insert into notes select run_id, 'mine' from runs"
    )
    write_state(src / "a", entries(25))
    three.ingest(src)
    pin(["output_dir"], ["loss"])
    assert_as_the_files(three, database)
    assert database.value("select count(loss_last) from runs_wide", user=reader) == 3
    assert database.rows("select * from betas order by 1") == [("a", None), ("b", None), ("c", None)]
    assert database.value("select count(*) from notes") == 3
    columns = database.value("select row_to_json(runs_wide) from runs_wide limit 1").keys()
    assert {"beta", "loud"} <= columns and not {"beta_number", "learning_rate"} & columns
    pin(["beta"])
    three.run("export", database.url)
    assert database.rows("select distinct beta from betas") == [("0.1",)]


@pytest.mark.parametrize(
    "harm",
    [
        "drop table curves",
        "drop table runs cascade",
        "truncate runs cascade",
        "alter table series drop column last_value",
        "alter table params rename to mine",
        "drop table _runlake_state, _runlake_parts",
        "drop schema runlake cascade",
    ],
)
def test_the_next_export_mends_it(three, database, harm):
    three.run("export", database.url)
    database.rows(harm)
    assert_as_the_files(three, database)
    references = "select count(*) from pg_constraint where conrelid = 'curves'::regclass and contype = 'f'"
    assert database.value(references) == 2


def test_it_takes_over_no_table_and_touches_nothing_else(three, database):
    database.rows("create table public.runs as select 'mine' as whose")
    refused = three.cli("export", f"{database.url}?schema=public", "--force")
    assert refused.exit_code == 1 and "has runs, which runlake did not make" in refused.output
    assert database.rows("select tablename from pg_tables where schemaname = 'public'") == [("runs",)]
    three.run("export", database.url)
    database.rows("drop table runlake.tags; create table runlake.tags as select 'mine' as whose")
    assert "has tags, which runlake did not make" in three.cli("export", database.url).output
    assert database.rows("select * from public.runs, runlake.tags") == [("mine", "mine")]


def test_a_user_needs_rights_on_the_schema_alone(three, database):
    user, schema = database.new_user(), 'A "b"; 100%s'
    url = database.url.replace(database.name, user, 1) + "?schema=A%20%22b%22;%20100%25s"
    assert "permission denied for database" in three.cli("export", url).output
    with database.connect() as owner:
        name = '"' + schema.replace('"', '""') + '"'
        owner.execute(f"revoke temp on database {database.name} from public; create schema {name}")
        owner.execute(f"grant usage, create on schema {name} to {user}")
    three.run("export", url)
    three.run("rename", "a", "first")
    three.run("export", url)
    assert database.value(f"select min(name) from {name}.runs where name > 'c'", user=user) == "first"


def test_a_smaller_warehouse_replaces_it_only_by_force(three, database, src, tmp_path):
    three.run("export", database.url)
    fresh = Lake(tmp_path / "fresh")
    fresh.ingest(src / "a")
    refused = fresh.cli("export", database.url)
    assert refused.exit_code == 1 and "holds 3 runs from another warehouse" in refused.output
    assert database.value("select count(*) from runs") == 3
    fresh.run("export", database.url, "--force")
    assert_as_the_files(fresh, database)


def test_odd_text_and_numbers(lake, src, database):
    texts = {
        "nul": "a\0b",
        "empty": "",
        "csv": '",\r\n\\.\n\\N',
        "null": "NULL",
        "é😀": "'; drop table runs; --",
    }
    long = "".join(f"{entry['loss']:.15f}" for entry in entries(400))
    values = [5e-324, 1.7976931348623157e308, -1 / 3, math.nan, math.inf]
    write_state(src / "a", [{"step": step, "lo\0ss": value} for step, value in enumerate(values, 1)])
    write_args(src / "a", **texts, **{f"{long}1": 1, f"{long}2": 2})
    lake.ingest(src)
    pin(["nul"])
    lake.run("export", database.url, "--all-points")
    params = dict(database.rows("select param, value_text from params"))
    assert params.items() >= (texts | {"nul": "a␀b"}).items()
    assert sorted(value for param, value in params.items() if param.startswith(long[:1000])) == ["1", "2"]
    assert database.value("select nul from runs_wide") == "a␀b"
    assert database.rows("select value, non_finite from points order by step") == [
        *((value, None) for value in values[:3]),
        (None, "nan"),
        (None, "inf"),
    ]


def test_nan_and_infinity_in_a_column_of_numbers(database):
    table = Table("t", "", ("step",), (Column("step", "bigint", ""), Column("value", "double", "")))
    batch = pa.record_batch({"step": [1, 2, 3, 4], "value": [math.nan, math.inf, -math.inf, None]})
    place = Database(database.url)
    with place.transaction() as connection:
        schema = Schema(place, connection)
        schema.claim([table])
        schema.create(table)
        copy_rows(schema, table, [batch])
    assert database.value("select array_agg(value::text order by step) from t") == [
        "NaN",
        "Infinity",
        "-Infinity",
        None,
    ]


def test_the_widest_table_can_be_merged_unless_its_rows_are_too_long(database):
    columns = tuple(Column(f"c{number}", "bigint", "") for number in range(1600))
    table, place = as_stored(Table("t", "", ("c0",), columns)), Database(database.url)

    def merge(filled):
        row = {one.name: pa.array([1 if at < filled else None], pa.int64()) for at, one in enumerate(columns)}
        with place.transaction() as connection:
            schema = Schema(place, connection)
            schema.claim([table])
            if not schema.has("t"):
                schema.create(table)
            return merge_rows(schema, table, [""], [pa.record_batch(row)], delete=True)

    assert (merge(5), merge(950), database.value("select c949 from t")) == (1, 0, 1)
    with pytest.raises(RunlakeError, match=r"row is too big.* pin fewer"):
        merge(1050)
    with pytest.raises(RunlakeError, match="1,601 columns"):
        as_stored(Table("t", "", ("c0",), (*columns, columns[0])))


def test_names_that_postgres_would_cut_or_refuse(lake, src, database):
    first, second = (f"{'é' * 30}_{middle}_{'x' * 30}" for middle in "12")
    write_state(src / "a", entries(3))
    write_args(src / "a", **{first: 1, second: 2, "xmin": 3})
    lake.ingest(src)
    pin([first, second, "xmin"])
    lake.run("export", database.url)
    named = database.rows(
        "select column_name from data_dictionary where table_name = 'runs_wide' order by column_position"
    )
    row = database.value("select row_to_json(runs_wide) from runs_wide")
    assert list(row) == [name for (name,) in named]
    assert list(row.values())[-6:] == ["1", 1, "2", 2, "3", 3] and list(row)[-2] == "xmin_"
    assert "is current" in lake.run("export", database.url)


def test_too_many_columns_are_refused(three, database, monkeypatch):
    monkeypatch.setattr(postgres_names, "_MOST_COLUMNS", 1)  # DuckDB takes long to plan 800 pins
    refused = three.cli("export", database.url)
    assert refused.exit_code == 1 and "PostgreSQL allows 1. Pin fewer" in refused.output
    assert database.value("select to_regnamespace('runlake')") is None
