"""A session for SQL that may read the warehouse, and nothing else."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from ..errors import QueryError
from ..storage.snapshot import Snapshot
from .definitions import escape_glob, quote_name, quote_text
from .session import Session

# DuckDB's own settings guard the files. But table functions can also run SQL from text, switch on logs or
# change the grammar, and each release adds some. So all are refused but these.
_HARMLESS_TABLE_FUNCTIONS = {
    *("range", "generate_series", "unnest", "repeat", "repeat_row", "json_each", "json_tree", "summary"),
    *("duckdb_tables", "duckdb_views", "duckdb_columns", "duckdb_functions", "duckdb_keywords"),
    *("duckdb_types", "pragma_table_info", "pg_timezone_names", "histogram", "histogram_values"),
}
_REFUSED_SCALAR_FUNCTIONS = {"json_serialize_plan", "write_log", "current_setting", "getenv"}
# For a PIVOT that finds its own columns. Quotes, spaces of any script and comments may follow a name.
_LIKE_A_CALL = re.compile(r"""\b(\w++)(?=(?:["'`]|[^!-~])*+(?:\(|/\*|--))""", re.ASCII)
_SHORTENED = {"varchar": "left(#{0}, {1})", "blob": "#{0}[:{1}]", "list": "#{0}[:{1}]"}
_ADVICE = "SQL from the page can read the warehouse and nothing else. For other files, use `runlake sql`."


class ConfinedSession(Session):
    def __init__(self, snapshot: Snapshot, scratch: Path, settings: Mapping[str, str]) -> None:
        """DuckDB spills to `scratch`, and the caller may have results written there."""
        super().__init__(snapshot, {**settings, "temp_directory": str(scratch / "spill")})
        listed = self._connection.execute(
            "select function_name from duckdb_functions() where function_type in ('table', 'table_macro')"
        ).fetchall()
        self._refused = {name for (name,) in listed} - _HARMLESS_TABLE_FUNCTIONS | _REFUSED_SCALAR_FUNCTIONS
        # A path is checked both as a pattern and as what that finds.
        tables = str(snapshot.scan_path(snapshot.folder))
        folders = {tables, escape_glob(tables), str(scratch)}
        values = {
            "allowed_directories": f"[{', '.join(map(quote_text, folders))}]",
            "autoinstall_known_extensions": "false",
            "autoload_known_extensions": "false",
            "allow_persistent_secrets": "false",
            "python_enable_replacements": "false",
            "enable_external_access": "false",
            "lock_configuration": "true",
        }
        for name, value in values.items():
            self._connection.execute(f"set global {name} = {value}")

    @contextmanager
    def preview(
        self, sql: str, most_rows: int, longest: int
    ) -> Iterator[tuple[list[tuple[str, str]], Iterator[tuple[Any, ...]]]]:
        """The columns with their types, and the first rows as they come, with texts and lists cut short."""
        with self._explained(sql), self._cursor(None) as cursor:
            query = self._prepared(sql)
            if not query.startswith("explain"):
                result = cursor.sql(query)
                cells = (
                    f"{_SHORTENED.get(kind.id, '#{0}').format(position, longest)} as {quote_name(name)}"
                    for position, (name, kind) in enumerate(zip(result.columns, result.types, strict=True), 1)
                )
                query = f"select {', '.join(cells)} from ({query} limit {most_rows})"
            cursor.execute(query)
            yield [(name, str(kind)) for name, kind, *_ in cursor.description], iter(cursor.fetchone, None)

    def _prepared(self, sql: str) -> str:
        query = super()._prepared(sql)
        if refused := self._called_in(query) & self._refused:
            raise QueryError(f"{min(refused)}() is refused. {_ADVICE}")
        return query

    def _called_in(self, query: str) -> set[str]:
        """The functions that DuckDB's parser finds. Where it gives no tree, all that look like a call."""
        names = set()

        def note(node: dict[str, Any]) -> dict[str, Any]:
            if "function_name" in node:
                names.add(node["function_name"].lower())
            return node

        with self._connection.cursor() as cursor, suppress(RecursionError):
            select = re.sub(r"\A(explain )?(analyze )?", "", query)
            [(tree,)] = cursor.sql(f"select json_serialize_sql({quote_text(select)})").fetchall()
            if not json.loads(tree, object_hook=note)["error"]:
                return names
        return set(_LIKE_A_CALL.findall(query.lower()))

    def _explain(self, error: duckdb.Error, query: str, frame_names: Iterable[str]) -> str:
        if isinstance(error, duckdb.PermissionException):
            return f"That file or address is outside the warehouse. {_ADVICE}"
        return super()._explain(error, query, frame_names)
