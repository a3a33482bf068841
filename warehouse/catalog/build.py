"""Writing a catalog: every table, view and macro, with its comments."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ..checks.thresholds import SETTINGS_TABLE
from ..query.definitions import Definition, built_in, in_dependency_order, quote_name, quote_text
from ..query.dictionary import Relation, describe_column, public_relations
from ..query.older_formats import as_declared, stored_columns
from ..query.user_views import UserViews, create_user_views
from ..storage.run_params import RUN_PARAMS
from ..storage.snapshot import Snapshot
from ..tables import ACKNOWLEDGEMENTS, ACTIVITY, PUBLIC_TABLES, SAMPLE_BATCHES, SAMPLE_TABLES, TABLES
from .views import Columns, changing_table, declared_table, marker_schema, stand_in

log = logging.getLogger("runlake")

# DuckDB 1.x refuses the file that 2.0 writes by default.
_SETTINGS = {"storage_compatibility_version": "v1.0.0", "threads": 1}
# Views are stored parsed, and 1.x has no function by this name: its parser makes a CASE of it.
_IF_FOR_OLD_DUCKDB = 'create macro "if"(test, yes, no) as case when test then yes else no end'
_DECLARED_TABLES = (*PUBLIC_TABLES, ACTIVITY, ACKNOWLEDGEMENTS, SAMPLE_BATCHES, *SAMPLE_TABLES)
_FIXED_TABLES: dict[str, Columns] = {
    **{table.name: {column.name: column.type for column in table.columns} for table in _DECLARED_TABLES},
    SETTINGS_TABLE: {"setting": "varchar", "value": "double"},
}


class CatalogDraft:
    """A catalog in the making.

    Making one does the bulk of the work, all that depends on no data, so it can run beside the first load.
    It lies in a temporary folder: DuckDB cannot write under every path, nor lock on every file system.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        with ExitStack() as stack:
            self._path = Path(stack.enter_context(TemporaryDirectory(prefix="runlake-"))) / "draft.duckdb"
            self._path.write_bytes(_common_catalog())
            self._connection = stack.enter_context(duckdb.connect(self._path, config=_SETTINGS))
            self.close = stack.pop_all().close

    def finish(self, snapshot: Snapshot, user_views: UserViews) -> bytes:
        """Adds the tables in place of their stand-ins, what rests on run_params, and the user's views."""
        queries = {name: declared_table(self._root, name) for name in _FIXED_TABLES}
        for table in _DECLARED_TABLES if snapshot.is_older else ():
            queries[table.name] = as_declared(self._connection, snapshot, table, queries[table.name])
        for name in {file.table for file in snapshot.files} - queries.keys() - TABLES.keys():
            queries[name] = changing_table(self._root, name, stored_columns(self._connection, snapshot, name))
        views = (f"create or replace view {quote_name(name)} as {queries[name]}" for name in queries)
        _run_in_transaction(self._connection, [f"create schema {marker_schema(self._root)}", *views])

        wanted = in_dependency_order(
            [*_public_names(), *user_views.definitions], built_in() | user_views.definitions
        )
        made = _common_definitions()
        missing = [definition for definition in wanted if definition.name not in made]
        for definition in missing:
            if definition.name in built_in():
                self._connection.execute(definition.statement)
        failed = create_user_views(
            self._connection, self._root, [view for view in missing if view.name not in built_in()]
        )
        added = {definition.name: definition for definition in missing if definition.name not in failed}
        _comment(self._connection, public_relations(list(queries), added))
        self._connection.execute("checkpoint")  # closing would keep quiet about a full disk
        self._connection.close()
        for problem in (*user_views.problems.values(), *failed.values()):
            log.warning(problem)
        return self._path.read_bytes()


@cache
def _common_catalog() -> bytes:
    """The file that every catalog starts from, with stand-ins for the tables. A process builds it once."""
    definitions = _common_definitions()
    stand_ins = (
        f"create view {quote_name(name)} as {stand_in(columns)}" for name, columns in _FIXED_TABLES.items()
    )
    with TemporaryDirectory(prefix="runlake-") as folder:
        path = Path(folder) / "common.duckdb"
        with duckdb.connect(path, config=_SETTINGS) as connection:
            _run(connection, ["begin", *stand_ins])
            _create_built_in(connection, list(definitions.values()))
            _run(connection, [_IF_FOR_OLD_DUCKDB, "commit"])
            _comment(connection, public_relations([], definitions))
            connection.execute("checkpoint")
        return path.read_bytes()


def _common_definitions() -> dict[str, Definition]:
    """The built-in definitions that don't rest on run_params, whose columns differ between warehouses."""
    definitions, waiting = {}, {RUN_PARAMS}
    for definition in in_dependency_order(_public_names(), built_in()):
        if definition.words & waiting:
            waiting.add(definition.name)
        else:
            definitions[definition.name] = definition
    return definitions


def _comment(connection: duckdb.DuckDBPyConnection, relations: list[Relation]) -> None:
    views = _view_columns(connection)
    _run_in_transaction(connection, (one for relation in relations for one in _comments(relation, views)))


def _public_names() -> list[str]:
    return [name for name, definition in built_in().items() if definition.public]


def _run(connection: duckdb.DuckDBPyConnection, statements: Iterable[str]) -> None:
    connection.execute("\n;".join(statements))


def _run_in_transaction(connection: duckdb.DuckDBPyConnection, statements: Iterable[str]) -> None:
    """Runs the statements with one commit, as each commit waits for the disk."""
    _run(connection, ["begin", *statements, "commit"])


def _create_built_in(connection: duckdb.DuckDBPyConnection, definitions: list[Definition]) -> None:
    """Creates the views and macros, layer by layer.

    To make a view, DuckDB binds all that lies under it, as often as it is mentioned. So each layer of views
    is put aside while the next is made over stand-ins, in a fraction of the time.
    """
    depths: dict[str, int] = {}
    layers: dict[int, list[Definition]] = defaultdict(list)
    for definition in definitions:
        depths[definition.name] = max((depths.get(word, -1) for word in definition.words), default=-1) + 1
        layers[depths[definition.name]].append(definition)

    undo = []
    for depth, layer in sorted(layers.items()):
        _run(connection, (definition.statement for definition in layer))
        later = {
            word for one in definitions if depths[one.name] > depth and not one.is_macro for word in one.words
        }
        if used := [one.name for one in layer if not one.is_macro and one.name in later]:
            views = _view_columns(connection)
            for name in used:
                view, aside = quote_name(name), quote_name(f"{name} aside")
                connection.execute(
                    f"alter view {view} rename to {aside}; create view {view} as {stand_in(views[name])}"
                )
                undo.append(f"drop view {view}; alter view {aside} rename to {view}")
    _run(connection, undo)


def _view_columns(connection: duckdb.DuckDBPyConnection) -> Mapping[str, Columns]:
    """The columns of every view, as the catalog lists them. DESCRIBE would bind each view again."""
    views: dict[str, dict[str, str]] = defaultdict(dict)
    for view, column, kind in connection.execute(
        "select table_name, column_name, data_type from duckdb_columns() "
        "where not internal order by column_index"
    ).fetchall():
        views[view][column] = kind
    return views


def _comments(relation: Relation, views: Mapping[str, Columns]) -> Iterator[str]:
    name = quote_name(relation.name)
    if relation.kind == "macro":
        columns = " ".join(f"{column}: {text}" for column, text in relation.column_descriptions.items())
        text = f"{relation.description} Columns: {columns}" if columns else relation.description
        yield f"comment on macro table {name} is {quote_text(text)}"
        return
    if relation.description:
        yield f"comment on view {name} is {quote_text(relation.description)}"
    for column in views[relation.name]:
        if text := describe_column(relation, column):
            yield f"comment on column {name}.{quote_name(column)} is {quote_text(text)}"
