"""Another program with a catalog open: DuckDB in a process of its own, of any version."""

import json
import os
import subprocess
import sys

_PROGRAM = """
import json, sys, duckdb
for line in sys.stdin:
    request = json.loads(line)
    try:
        if "open" in request:
            connection = duckdb.connect(request["open"], read_only=request["open"] != ":memory:")
            connection.execute("set enable_progress_bar = false")  # it would be printed among the answers
            answer = {"rows": duckdb.__version__}
        elif "close" in request:
            answer = {"rows": connection.close()}
        else:
            answer = {"rows": connection.execute(request["sql"]).fetchall()}
    except duckdb.Error as error:
        answer = {"error": str(error)}
    print(json.dumps(answer, default=str), flush=True)
"""

# Folders made with `pip install --target FOLDER 'duckdb<2'`.
OLD_DUCKDBS = [folder for folder in os.environ.get("OLD_DUCKDB_PATH", "").split(os.pathsep) if folder]


class ClientError(Exception):
    pass


class Client:
    def __init__(self, duckdb_folder, cwd):
        environment = os.environ | ({"PYTHONPATH": duckdb_folder} if duckdb_folder else {})
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=cwd,
            env=environment,
        )
        self.version = self._ask(open=":memory:")
        assert self.version.startswith("1.") == bool(duckdb_folder)

    def open(self, path):
        self._ask(close=True)
        self._ask(open=str(path))

    def rows(self, sql):
        return [tuple(row) for row in self._ask(sql=sql)]

    def value(self, sql):
        ((value,),) = self.rows(sql)
        return value

    def end(self):
        self._process.communicate()

    def _ask(self, **request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        if "error" in answer:
            raise ClientError(answer["error"])
        return answer["rows"]
