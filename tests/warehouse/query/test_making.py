import subprocess
import sys

import duckdb
import pytest

from runlake.warehouse.query.definitions import Definition, Materialized
from runlake.warehouse.query.making import create_all

SLOW = Materialized("slow", "select sum(range) as total from range(20000000)")
AT_EXIT = """
import atexit, sys
from runlake.warehouse import Warehouse

count = lambda: print(len(Warehouse(sys.argv[1]).findings()))
count()
atexit.register(count)
"""


@pytest.mark.parametrize("in_turn", [False, True])
def test_what_reads_a_table_waits_for_it(in_turn):
    definitions = [
        SLOW,
        Materialized("quick", "select 1 as one"),
        Definition("joined", "from slow, quick"),
        Materialized("result", "select total + one from joined"),
    ]
    create_all(connection := duckdb.connect(), definitions, made := set(), in_turn)
    assert connection.sql("from result").fetchall() == [(sum(range(20_000_000)) + 1,)]
    assert made == {"slow", "quick", "joined", "result"}


def test_after_a_failure_it_is_known_which_tables_exist():
    connection, made = duckdb.connect(), set()
    with pytest.raises(duckdb.Error, match="no luck"):
        create_all(connection, [Materialized("failing", "select error('no luck')"), SLOW], made, False)
    assert made == {name for (name,) in connection.sql("show tables").fetchall()}


def test_a_script_can_check_its_runs_as_it_exits(examples_lake):
    done = subprocess.run([sys.executable, "-c", AT_EXIT, examples_lake.path], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{len(examples_lake.warehouse.findings())}\n" * 2, "")
