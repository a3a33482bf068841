"""The basic commands, and how rows are printed."""

import csv
import io
import json
import resource
import subprocess
import sys

import polars as pl
import pytest
from lakes import RUNLAKE, cli, shown_on_terminal
from trainer_logs import entries, write_state

from runlake.warehouse.version import VERSION


def heavy_imports(*arguments):
    script = (
        "import sys\nfrom runlake.cli import main\n"
        f"main({list(map(str, arguments))!r}, standalone_mode=False)\n"
        "heavy = {'prefect', 'polars', 'duckdb', 'pyarrow', 'pandas', 'pydantic'}\n"
        "print(*sorted(heavy & sys.modules.keys()))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    return output.splitlines()[-1].split()


def test_help_and_a_plain_query_import_little(examples_lake):
    assert heavy_imports("--help") == []
    assert heavy_imports("sql", "select 1", "-w", examples_lake.path) == ["duckdb"]


def test_the_help_cuts_no_summary_short():
    assert "..." not in cli("--help").stdout.partition("Commands:")[2]


def test_version_and_wrong_usage():
    assert cli("--version").stdout == f"runlake {VERSION}\n"
    assert (
        cli("ingets").exit_code,
        cli("ingest").exit_code,
        cli("ingest", ".", "--jobs", "0").exit_code,
    ) == (2, 2, 2)
    assert "ingest" in cli("ingets").stderr


@pytest.mark.parametrize("command", ["runs", "status", "schema", "verify", "sql x", "forget x", "backup x"])
def test_without_a_warehouse_nothing_is_created(lake, tmp_path, command):
    result = lake.cli(*command.split())
    assert (result.exit_code, "There is no warehouse" in result.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


def test_ingest_sums_up_in_words_or_json(src, lake):
    write_state(src / "a", entries(3))
    assert "1 new, 0 updated, 0 unchanged. Files: 1 read, 0 rejected" in lake.cli("ingest", src).stdout
    report = json.loads(lake.cli("ingest", src, "--json").stdout)
    assert (report["runs_unchanged"], report["snapshot"], report["rejected"]) == (1, None, [])


def test_the_progress_bar_shows_the_cursor_while_it_works(src, lake):
    write_state(src, entries(3))
    shown = shown_on_terminal("ingest", src, "-w", lake.path)
    assert shown.rfind(b"\x1b[?25l") < shown.index(b"\x1b[?25h") < shown.index(b"Reading logs")


def test_a_query_from_an_argument_a_file_or_standard_input(examples_lake, tmp_path):
    query = "-- how many?\nselect count(*) as n from runs;\n"
    (tmp_path / "count.sql").write_text(query, "utf-8-sig")
    for arguments, piped in (
        (["--", query], None),
        (["count.sql"], None),
        (["-f", "count.sql"], None),
        ([], query),
    ):
        result = cli("sql", "-w", examples_lake.path, "--format", "csv", *arguments, input=piped)
        assert result.stdout == "n\n8\n", result.stderr


def test_formats_keep_text_as_text(examples_lake):
    query = (
        "select '=1+1' as a, '[red]<b>|' || chr(27) as b, "
        "0.1::double + 0.2 as c, null as d, 'nan'::double as e"
    )

    def printed(output_format):
        return examples_lake.cli("sql", query, "--format", output_format).stdout

    assert json.loads(printed("json")) == [
        {"a": "=1+1", "b": "[red]<b>|\x1b", "c": 0.1 + 0.2, "d": None, "e": "nan"}
    ]
    assert list(csv.reader(io.StringIO(printed("csv"))))[1] == [
        "'=1+1",
        "[red]<b>|\\x1b",
        str(0.1 + 0.2),
        "",
        "nan",
    ]
    assert printed("table").splitlines()[2].split() == ["=1+1", "[red]<b>|\\x1b", "0.3", "nan"]
    assert printed("markdown").splitlines()[2] == r"| =1+1 | \[red\]\<b\>\|\\x1b | 0.3 |  | nan |"


def test_a_long_table_says_that_it_is_cut(examples_lake):
    result = examples_lake.cli("sql", "from range(1500)")
    assert (result.stdout.split()[-1], "--format csv" in result.stderr) == ("999", True)
    assert len(examples_lake.cli_rows("sql", "from range(1500)")) == 1500


@pytest.mark.parametrize(
    ("name", "read", "text"), [("o.parquet", pl.read_parquet, "@a"), ("o.csv", pl.read_csv, "'@a")]
)
def test_a_result_written_to_a_file(examples_lake, name, read, text):
    assert examples_lake.cli("sql", "select '@a' as text, -1.5::double as number", "-o", name).exit_code == 0
    assert examples_lake.cli("sql", "select error('no')", "-o", name).exit_code == 1
    assert read(name).rows() == [(text, -1.5)]


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (["sql", "from metrics", "-o", "out/o.csv"], "Cannot write out/o.csv"),
        (["sql", "from metrics", "-o", "out/o.parquet"], "Cannot write out/o.parquet"),
        (["export", "out"], "Cannot export to"),
    ],
)
def test_a_full_disk_is_named_and_leaves_the_earlier_file(examples_lake, tmp_path, arguments, start):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (tmp_path / "out").mkdir()
    (tmp_path / "out/o.csv").write_text("earlier")
    command = [*RUNLAKE, *arguments, "-w", examples_lake.path]
    result = subprocess.run(command, preexec_fn=no_room, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.startswith(f"Error: {start}")
    assert ": File too large. Check the folder, its permissions and its free space." in result.stderr
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {"o.csv": "earlier"}


def test_a_failed_read_is_not_blamed_on_the_output_file(examples_lake):
    result = examples_lake.cli("sql", "from 'missing.parquet'", "-o", "o.csv")
    assert "missing.parquet" in result.stderr and "Cannot write" not in result.stderr


@pytest.mark.parametrize(
    ("query", "hint"),
    [
        ("from metrcs", "metrics"),
        ("select stauts from runs", "status"),
        ('from runs where name = "baseline"', "single quotes"),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(examples_lake, query, hint):
    result = examples_lake.cli("sql", query)
    assert (result.exit_code, hint in result.stderr) == (1, True)


@pytest.mark.parametrize(
    "query",
    [
        "copy (select 1) to '{shard}'",
        "select 1; copy (select 1) to '{shard}'",
        "with x as (copy (select 1) to '{shard}') select 1",
        "explain analyze copy (select 1) to '{shard}'",
        "select 1) t; copy (select 1) to '{shard}'; from (select 1",
        "delete from runs",
        "drop view runs",
    ],
)
def test_a_query_cannot_change_the_warehouse(src, lake, query):
    write_state(src, entries(3))
    lake.ingest(src)
    (shard,) = (lake.path / "current" / "metrics").iterdir()
    before = shard.read_bytes()
    assert lake.cli("sql", query.format(shard=shard)).exit_code == 1
    assert lake.cli("sql", "select 1", "-o", shard).exit_code == 1
    assert shard.read_bytes() == before


@pytest.mark.parametrize(
    "query",
    [
        "pivot runs on trainer using count(*)",
        "describe metrics",
        "summarize runs",
        "show tables",
        "explain from runs",
    ],
)
def test_statements_that_only_read_work(examples_lake, query):
    assert examples_lake.cli_rows("sql", query)


def test_schema_and_status(examples_lake):
    listed = {row["name"]: row["kind"] for row in examples_lake.cli_rows("schema")}
    assert (listed["metrics"], listed["curves"]) == ("table", "view")
    assert not [name for name in listed if name.startswith("_")]
    assert {"column": "step", "type": "bigint"}.items() <= examples_lake.cli_rows("schema", "metrics")[
        4
    ].items()
    (status,) = examples_lake.cli_rows("status")
    assert (status["runs"], status["points"]) == (8, examples_lake.value("select count(*) from metrics"))
