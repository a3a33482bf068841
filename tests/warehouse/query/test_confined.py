"""A confined session reads the warehouse, and nothing else."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from trainer_logs import write_file

from runlake.warehouse.errors import QueryError
from runlake.warehouse.query.confined import ConfinedSession
from runlake.warehouse.storage.snapshot import current_snapshot


@pytest.fixture(scope="module")
def folder(examples_lake, tmp_path_factory):
    folder = tmp_path_factory.mktemp("confined")
    lake = shutil.copytree(examples_lake.path, folder / "the [1]'s lake", symlinks=True)
    write_file(folder / "mine.csv", "word\nprivate\n")
    write_file(lake / "views" / "dpo_runs.sql", "select name from run_summary where trainer = 'dpo'")
    write_file(lake / "views" / "outside.sql", f"from read_csv('{folder}/mine.csv')")
    return folder


@pytest.fixture(scope="module")
def session(folder):
    (folder / "scratch").mkdir()
    return ConfinedSession(current_snapshot(folder / "the [1]'s lake"), folder / "scratch", {"threads": "1"})


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("from dpo_runs", [("dpo",)]),
        ("select max(n) from group_stats()", [(3,)]),
        ("select 'query(1)' glob ('q*') -- the best checkpoint (by loss)", [(True,)]),
        ("with query(a) as (from range(1)) from query", [(0,)]),
        ("pivot (select 'a' as checkpoint, 2 as b) on checkpoint using sum(b)", [(2,)]),
    ],
)
def test_views_macros_and_look_alikes_work(session, query, expected):
    assert session.rows(query).rows == expected


@pytest.mark.parametrize(
    "query",
    [
        "from '{}/mine.csv'",
        "from read_csv('{}/mine.csv')",
        "from read_text('{}/mine.csv')",
        "from glob('{}/*')",
        "from '{}/scratch/../mine.csv'",
        "describe from '{}/mine.csv'",
        "from histogram('{}/mine.csv', word)",
        "from outside",
        "attach '{}/new.duckdb'",
        "copy runs to '{}/scratch/new.csv'",
        "with x as (copy runs to '{}/scratch/new.csv') from x",
        "set enable_external_access = true",
        "load json",
        "select 1; drop view runs",
    ],
)
def test_other_files_and_writing_are_refused(session, folder, query):
    with pytest.raises(
        QueryError, match=r"refused|outside the warehouse|disabled|only queries|one statement"
    ):
        session.rows(query.format(folder))
    assert list(folder.rglob("new.*")) == []


@pytest.mark.parametrize("around", ["{}", "explain analyze {}", "pivot ({}) on a using count(*)"])
@pytest.mark.parametrize(
    "query",
    [
        "from query('select 1 as a')",
        "from system.main.\"Query\" /* ( */ -- \n ('select 1 as a')",
        "from\u00a0query\u3000('select 1 as a')",
        "from `query`('select 1 as a')",
        "select (from query('select 1')) as a",
        "select 'select 1'.json_serialize_plan() as a",
        "select 1 as a from enable_logging()",
        "select 1 as a from checkpoint()",
        "select 1 as a from duckdb_settings()",
        "select write_log('x') as a",
    ],
)
def test_functions_with_side_effects_are_refused_however_they_are_spelt(session, around, query):
    with pytest.raises(QueryError, match=r"\(\) is refused"):
        session.rows(around.format(query))


def test_python_variables_are_no_tables(session):
    with pytest.raises(QueryError, match="There is no table, view or macro named parameters"):
        session.rows("from parameters")


def test_no_url_is_fetched(session):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            asked.append(self.client_address)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with pytest.raises(QueryError, match="outside the warehouse"):
                session.rows(f"from 'http://127.0.0.1:{server.server_port}/a.csv'")
        finally:
            server.shutdown()
    assert asked == []
