import subprocess
import sys

AT_EXIT = """
import atexit, sys
from runlake.warehouse import Warehouse

lake = Warehouse(sys.argv[1])
count = lambda: print(lake.sql("select count(*) from runs").item())
count()
atexit.register(count)
"""


def test_a_script_can_query_as_it_exits(examples_lake):
    done = subprocess.run([sys.executable, "-c", AT_EXIT, examples_lake.path], capture_output=True, text=True)
    runs = examples_lake.value("select count(*) from runs")
    assert (done.stdout, done.stderr) == (f"{runs}\n" * 2, "")
