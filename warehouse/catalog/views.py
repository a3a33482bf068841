"""The statements that make catalog.duckdb's tables: views over current/, in SQL that DuckDB 1.1 knows."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from ..query.definitions import escape_glob, quote_name, quote_text

CATALOG = "catalog.duckdb"
# Says what the catalog beside it was built from, and holds the name of its marker schema.
STAMP = "catalog.stamp"

# Column names and their types.
Columns = Mapping[str, str]


def marker_schema(root: Path) -> str:
    """An empty schema, by which a view tells which of the open databases it belongs to."""
    return "_lake_" + hashlib.sha256(bytes(root)).hexdigest()[:12]


def stand_in(columns: Columns) -> str:
    """A query with these columns that costs next to nothing to bind."""
    return "select " + ", ".join(f"null::{kind} as {quote_name(name)}" for name, kind in columns.items())


def declared_table(root: Path, table: str) -> str:
    return f"select * {_from_files(root, table)}"


def changing_table(root: Path, table: str, columns: Columns) -> str:
    """The query for a table whose columns come and go while a tool holds the catalog open.

    Before 1.5, DuckDB refuses a view whose columns differ from those it was made with, so it gets those.
    """
    current = declared_table(root, table)
    listed = ", ".join(
        f"try_cast({quote_name(name)} as {kind}) as {quote_name(name)}" for name, kind in columns.items()
    )
    original = f"select {listed} from ({current} union all by name {stand_in(columns)} where false)"
    choice = f"case when version() < 'v1.5' then {quote_text(original)} else {quote_text(current)} end"
    return f"select * from query({choice})"


def _from_files(root: Path, table: str) -> str:
    """Reads the tables beside the catalog, wherever that now is, or fails. It never reads another lake's."""
    folder = _folder(root)
    files = _in_folder(folder, f"current/{escape_glob(table)}/*.parquet")
    # With Hive partitioning, a parent folder named metric=loss would overwrite that column.
    return f"from read_parquet({files}, hive_partitioning = false) where ({_guard(root, folder)})"


# A path must be known before the query runs, which rules out asking duckdb_databases() for it. But the
# temporary directory defaults to the opened database's path plus .tmp. Under ATTACH it does not.
_TEMPORARY = "current_setting('temp_directory')"
_OPENED_DIRECTLY = f"current_database() = 'catalog' and suffix('/' || {_TEMPORARY}, '/{CATALOG}.tmp')"


def _folder(root: Path) -> str:
    """SQL for what goes before a file's name: the folder that was opened, or else the one it was built in."""
    opened = f"left({_TEMPORARY}, -{len(f'{CATALOG}.tmp')})"
    return f"case when {_OPENED_DIRECTLY} then {opened} else {quote_text(f'{root}/')} end"


def _in_folder(folder: str, pattern: str) -> str:
    return rf"regexp_replace({folder}, '[*?\[]', '[\0]', 'g') || {quote_text(pattern)}"


def _guard(root: Path, folder: str) -> str:
    """A query that fails unless the folder is that of the database which the view belongs to.

    DuckDB's command line leaves the folder as it was typed, and SQL cannot resolve a path. After `.cd`, or
    once a link is changed, it may lead to another warehouse, so there the stamp must name this one.
    """
    marker = marker_schema(root)
    stamp = f"read_text({_in_folder(folder, STAMP)})"
    stamped = f"select count(*) > 0 from {stamp} where contains(content, '{marker}')"
    as_typed = f"database_name = 'catalog' and {_OPENED_DIRECTLY} and ({stamped})"
    refusal = quote_text(
        f" cannot find its tables: it was built as {root / CATALOG}. Attach it by that absolute path, "
        "or open it directly, leave temp_directory unset, and open it again after a change of directory. "
        "In a copied or moved warehouse, the next load rebuilds it."
    )
    found = f"path = {folder} || '{CATALOG}' or ({as_typed})"
    return (
        f"select bool_and(case when {found} then true else error(path || {refusal}) end) "
        "from duckdb_databases() where database_name in "
        f"(select database_name from duckdb_schemas() where schema_name = '{marker}')"
    )
