"""The SQL screen's routes, and the limits of its queries."""

import asyncio
import csv
import io
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pyarrow.parquet
import pytest
from lakes import PROJECT
from ui_server import eventually, ui_server

from runlake.ui.server.sql_limits import Limits
from runlake.ui.server.sql_runner import SqlRunner
from runlake.warehouse.errors import QueryError

ENDLESS = "select sum(hash(i)) from range(1000000000000000) as numbers (i)"


@pytest.fixture(scope="module")
def server(examples_lake, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("temporary")
    environment = {**os.environ, "TMPDIR": str(temporary), "HTTP_PROXY": "http://me:hush@127.0.0.1:1"}
    with ui_server("-w", examples_lake.path, env=environment, cwd=temporary) as address:
        address.temporary = temporary
        yield address
        assert "Traceback" not in address.stderr
    assert list(temporary.iterdir()) == []


def ask(server, query, name="q"):
    return server.client.post("api/sql", json={"query": query, "id": name})


def rows(server, query):
    answer = ask(server, query)
    assert answer.status_code == 200, answer.text
    return answer.json()["rows"]


def download(server, query, kind):
    return server.client.post("api/sql/download", json={"query": query, "id": "d", "format": kind})


def sql_process(server):
    rows(server, "select 1")
    (process,) = psutil.Process(server.process.pid).children()
    return process


def test_a_query_gives_typed_columns_and_rows(server, examples_lake):
    query = "select name, steps_done from run_summary order by name desc"
    answer = ask(server, query).json()
    assert answer.pop("seconds") >= 0
    assert answer == {
        "columns": [{"name": "name", "type": "varchar"}, {"name": "steps_done", "type": "bigint"}],
        "rows": list(map(list, examples_lake.rows(query))),
        "truncated": False,
    }


def test_values_that_json_or_javascript_would_spoil_become_text(server):
    query = """select 'nan'::double, ['-inf'::float], 9007199254740993, 1.50, null, true, 'é<b>', 'ab'::blob,
        timestamptz '2026-01-02 03:04:05+02', {'day': date '2026-01-02'}"""
    assert rows(server, query) == [
        [
            *("NaN", ["-Infinity"], "9007199254740993", 1.5, None, True, "é<b>", "6162"),
            *("2026-01-02T01:04:05+00:00", {"day": "2026-01-02"}),
        ]
    ]


def test_explain_and_pivot(server):
    assert rows(server, "explain from runs")[0][0] == "physical_plan"
    assert rows(server, "pivot (select trainer from runs) on trainer using count(*)") == [[1, 6, 1]]


@pytest.mark.parametrize(
    ("query", "why"),
    [
        ("from run", "Did you mean runs"),
        ("select 1,\n1 1 from runs", "LINE 2"),
        ("", "empty"),
        ("from glob('*')", "glob() is refused"),
        ("select error(repeat('x', 1000000))", "x…"),
    ],
)
def test_a_failed_query_says_why_and_keeps_the_process(server, query, why):
    before, answer = sql_process(server), ask(server, query)
    assert answer.status_code == 400
    assert why in answer.json()["error"]
    assert sql_process(server) == before


def test_the_environment_is_out_of_reach(server):
    assert rows(server, "select name from pg_settings where setting like '%hush%'") == []


@pytest.mark.parametrize(("count", "truncated"), [(10_000, False), (10_001, True), (10**12, True)])
def test_rows_are_limited(server, count, truncated):
    answer = ask(server, f"from range({count})").json()
    assert (answer["rows"], answer["truncated"]) == ([[number] for number in range(10_000)], truncated)


def test_huge_cells_are_cut_and_so_are_many_large_ones(server):
    [cells] = rows(server, "select repeat('é', 10000000), range(100000), {'a': repeat('x', 100000)}")
    assert [(len(cell), cell[-1]) for cell in cells] == [(20_001, "…")] * 3
    answer = ask(server, "select repeat('x', 19000) from range(5000)")
    assert (answer.json()["truncated"], answer.headers["content-encoding"]) == (True, "gzip")
    assert 15e6 < len(answer.content) < 16.1e6


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits all of a process's memory")
@pytest.mark.parametrize(
    "query",
    [
        "select length(repeat('x', 700000000 + i)) from range(1) as numbers (i)",
        "select len(list(i)) from range(200000000) as numbers (i)",
        "select {'in_python': range(15000000)}",
    ],
)
def test_memory_is_limited_also_where_duckdb_does_not_count_it(server, query):
    assert "512 MB of memory" in ask(server, query).json()["error"]
    assert rows(server, "select count(*) from runs") == [[8]]


def test_a_query_can_be_cancelled(server):
    process = sql_process(server)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(ask, server, ENDLESS, "endless")
        eventually(lambda: process.cpu_percent(0.1) > 10)
        assert server.state()["snapshot"] == 1
        assert server.client.post("api/sql/cancel", json={"id": "other"}).json() == {"cancelled": False}
        eventually(lambda: server.client.post("api/sql/cancel", json={"id": "endless"}).json()["cancelled"])
        assert answer.result().json() == {"error": "The query was cancelled."}
    assert not process.is_running()
    assert rows(server, "select 1") == [[1]]


def test_a_closed_connection_cancels(server):
    process = sql_process(server)
    with pytest.raises(httpx.ReadTimeout):
        server.client.post("api/sql", json={"query": ENDLESS}, timeout=httpx.Timeout(30, read=0.5))
    eventually(lambda: not process.is_running(), seconds=30)


@pytest.mark.slow
def test_a_process_that_died_is_replaced(server):
    sql_process(server).kill()
    assert rows(server, "select 1") == [[1]]


def test_queries_at_the_same_time_get_their_own_answers(server):
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda number: rows(server, f"select {number}"), range(12)))
    assert answers == [[[number]] for number in range(12)]


def test_a_csv_download_is_that_of_the_command(server, examples_lake, tmp_path):
    query = """select name, '=1+1' as "@text", '-1.5' as number from runs order by name desc"""
    examples_lake.run("sql", query, "-o", tmp_path / "out.csv")
    answer = download(server, query, "csv")
    assert answer.content == (tmp_path / "out.csv").read_bytes()
    assert list(csv.reader(io.StringIO(answer.text)))[:2] == [
        ["name", "'@text", "number"],
        ["sft", "'=1+1", "-1.5"],
    ]


def test_a_parquet_download_is_whole_and_leaves_no_file(server):
    answer = download(server, "select i from range(200000) as numbers (i) order by i desc", "parquet")
    table = pyarrow.parquet.read_table(io.BytesIO(answer.content))
    assert table["i"].to_pylist() == list(reversed(range(200_000)))
    assert answer.headers["content-disposition"] == 'attachment; filename="query.parquet"'
    assert list(server.temporary.rglob("download*")) == []


def test_downloads_are_confined_too(server):
    assert "is refused" in download(server, "from glob('*')", "csv").json()["error"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_download_beyond_a_limit_is_an_error(examples_lake, kind):
    async def attempts(runner):
        (await runner.download("from range(1000)", kind)).close()
        with pytest.raises(QueryError, match="up to 1,000 rows"):
            await runner.download("from range(1001)", kind)
        noise = "select string_agg(uuid()::varchar) from range(200000) group by range % 500"
        with pytest.raises(QueryError, match="up to 1 MB"):
            await runner.download(noise, kind)

    with SqlRunner(examples_lake.path, Limits(download_rows=1000, download_mb=1)) as runner:
        asyncio.run(attempts(runner))


def test_time_is_limited(examples_lake):
    before = psutil.Process().children()
    with SqlRunner(examples_lake.path, Limits(seconds=1)) as runner:
        with pytest.raises(QueryError, match="stopped after the 1 s"):
            asyncio.run(runner.rows(ENDLESS))
        assert psutil.Process().children() == before


@pytest.mark.slow
def test_the_schema_and_its_examples(server, examples_lake):
    schema = server.client.get("api/schema").json()
    listed = [
        {"name": one["call"], "kind": one["kind"], "description": one["description"]}
        for one in schema["relations"]
    ]
    assert listed == examples_lake.cli_rows("schema")
    (runs,) = (one for one in schema["relations"] if one["name"] == "runs")
    assert [list(column.values()) for column in runs["columns"]] == [
        list(column.values()) for column in examples_lake.cli_rows("schema", "runs")
    ]
    assert schema["limits"].items() >= {"seconds": 60, "memory_mb": 512, "rows": 10_000}.items()
    assert schema["examples"] == json.loads((PROJECT / "ui/assets/cookbook.json").read_bytes())
    assert len(schema["examples"]) == (PROJECT / "docs/cookbook.md").read_text().count("\n## ")
    for example in schema["examples"]:
        assert len(rows(server, example["sql"])) == len(examples_lake.rows(example["sql"]))
    for relation in schema["relations"]:
        if relation["kind"] != "macro":
            rows(server, f"from {relation['name']} limit 1")
    assert rows(server, "from param_effects('eval/reward')")
