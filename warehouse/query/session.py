"""A DuckDB connection over one snapshot."""

import logging
import math
import os
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import duckdb

from ..errors import QueryError, WarehouseError
from ..storage.snapshot import RESTORE_ADVICE, Snapshot, has_expired
from ..stores import Store
from ..tables import TABLES
from ..wording import nearest
from .definitions import (
    Definition,
    built_in,
    in_dependency_order,
    parquet_scan,
    quote_name,
    words_in,
)
from .interruptible import interruptibly
from .making import create_all
from .older_formats import as_declared
from .statement import READ_ONLY_ADVICE, as_subquery
from .user_views import UserViews, create_user_views, read_user_views

if TYPE_CHECKING:
    import polars
    import pyarrow

Parameters = Sequence[Any] | Mapping[str, Any] | None
# A user's own data by name: frames of polars, pandas or Arrow.
Frames = Mapping[str, Any] | None
Result = TypeVar("Result")

_EXPIRED = (
    "Later loads removed the snapshot that these batches came from. Run the query again. "
    "For a long read, raise snapshot_grace_seconds in runlake.toml."
)
# One command makes dozens of queries, and should not ask a store for views/ before each.
_STORE_VIEWS_SECONDS = 5.0
# DuckDB passes on what store_scans raised as the text of a traceback.
_FAILED_SCAN = re.compile(r"Traceback .*?^(?:Store|Warehouse)Error: ([^\n]+)", re.DOTALL | re.MULTILINE)
_LISTS_THE_CATALOG = re.compile(
    r"\b(show|information_schema|duckdb_\w+|sqlite_\w+|pg_\w+|query|query_table)\b", re.I
)


class Rows(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


class Session:
    """Runs queries, all against the same snapshot. Views are made when a query first names them."""

    def __init__(self, snapshot: Snapshot, settings: Mapping[str, str] | None = None) -> None:
        self.snapshot = snapshot
        self.definitions = dict(built_in())
        self.table_names = sorted(snapshot.table_names)
        self._made: set[str] = set()
        self._remembered: dict[Hashable, Any] = {}
        self._working_out: dict[Hashable, threading.Lock] = {}
        self._making = threading.Lock()
        self._has_memory_limit = "memory_limit" in (settings or {})
        self._root = snapshot.root
        self._views_read_at = -math.inf
        self._user_views = UserViews({}, {})
        self._skipped: dict[str, str] = {}
        # DuckDB would otherwise spill into the working directory, which may be a source.
        try:
            spill = os.path.join(tempfile.gettempdir(), f"runlake-{uuid.uuid4().hex}")
        except FileNotFoundError:
            spill = ""  # with no temporary folder to write to, queries must fit in memory
        self._connection = duckdb.connect(config={"temp_directory": spill, **(settings or {})})
        self._connection.execute("set global timezone = 'UTC'; set global parquet_metadata_cache = true")
        if isinstance(self._root, Store):
            from .store_scans import SnapshotFileSystem

            self._connection.register_filesystem(SnapshotFileSystem(snapshot))

    def over(self, part: Snapshot) -> "Session":
        """A session on some of the same files, which need not ask a store for views/ again."""
        session = Session(part)
        with self._making:
            session.definitions, session._skipped = dict(self.definitions), dict(self._skipped)
            session._user_views, session._views_read_at = self._user_views, self._views_read_at
        return session

    def rows(self, sql: str, parameters: Parameters = None, limit: int | None = None) -> Rows:
        def fetch(result: duckdb.DuckDBPyRelation) -> Rows:
            return Rows(result.columns, (result if limit is None else result.limit(limit)).fetchall())

        return self.run(sql, parameters, fetch)

    def frame(self, sql: str, parameters: Parameters = None, frames: Frames = None) -> "polars.DataFrame":
        return self.run(sql, parameters, lambda result: result.pl(), frames)

    def batches(
        self, sql: str, parameters: Parameters, frames: Frames, batch_size: int
    ) -> "pyarrow.RecordBatchReader":
        """The result as it is computed. The reader has a connection of its own, so other queries can run."""
        import pyarrow

        if batch_size < 1:
            raise QueryError(f"batch_size must be 1 or more, not {batch_size}.")
        with self._explained(sql, frames):
            query = self._prepared(sql)
            cursor = self._cursor(frames)
            result = interruptibly(
                cursor, lambda: cursor.sql(query, params=parameters).to_arrow_reader(batch_size)
            )

        def stream() -> Iterator[pyarrow.RecordBatch]:
            with cursor:
                try:
                    yield from result
                except (OSError, pyarrow.ArrowException, duckdb.Error) as error:
                    cause = failure[1] if (failure := _FAILED_SCAN.search(str(error))) else str(error)
                    raise QueryError(_EXPIRED if has_expired(self.snapshot) else cause) from error

        return pyarrow.RecordBatchReader.from_batches(result.schema, stream())

    def run(
        self,
        sql: str,
        parameters: Parameters,
        consume: Callable[[duckdb.DuckDBPyRelation], Result],
        frames: Frames = None,
    ) -> Result:
        with self._explained(sql, frames):
            query = self._prepared(sql)
            with self._cursor(frames) as cursor:
                return interruptibly(cursor, lambda: consume(cursor.sql(query, params=parameters)))

    def _prepared(self, sql: str) -> str:
        """The statement as one that can only read, with all that it names made."""
        query = as_subquery(sql)
        if _LISTS_THE_CATALOG.search(re.sub(r"'[^']*'|--.*", "", sql)):
            self.check_user_views()
            self.make(self.names())
        else:
            self.make(words_in(sql))
        return query

    def _cursor(self, frames: Frames) -> duckdb.DuckDBPyConnection:
        """A connection to the same views, which alone sees these frames."""
        cursor = self._connection.cursor()
        for name, frame in (frames or {}).items():
            # The built-in views would read the frame in that table's place.
            if name.lower() in self.names():
                raise QueryError(f"{name} names a table or view of the warehouse. Call your frame my_{name}.")
            try:
                cursor.register(name, frame)
            except duckdb.InvalidInputException as error:
                kind = type(frame).__name__
                raise QueryError(f"{name} is a {kind}. Give a frame of polars, pandas or Arrow.") from error
        return cursor

    @contextmanager
    def _explained(self, sql: str = "", frames: Frames = None) -> Iterator[None]:
        try:
            yield
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except duckdb.Error as error:
            if failure := _FAILED_SCAN.search(str(error)):
                raise WarehouseError(failure[1]) from error  # no fault of the query
            raise QueryError(self._explain(error, sql, frames or {})) from error

    def remembered(self, key: Hashable, work_out: Callable[[], Result]) -> Result:
        """What is costly and depends on the snapshot alone is worked out once. Nobody may change it."""
        # A thread that wants the same waits for it, and others go on.
        with self._working_out.setdefault(key, threading.Lock()):
            if key not in self._remembered:
                self._remembered[key] = work_out()
        return self._remembered[key]

    def names(self) -> set[str]:
        return {*self.table_names, *self.definitions}

    def make(self, names: set[str]) -> None:
        """Creates the tables, views and macros among these words, and all that they read."""
        with self._making:
            self._reload_user_views()
            wanted = in_dependency_order(names - self._made, self.definitions)
            mentioned = names.union(*(definition.words for definition in wanted))
            for table in mentioned.intersection(self.table_names) - self._made:
                self._make_table(table)
                self._made.add(table)
            missing = [definition for definition in wanted if definition.name not in self._made]
            own = [definition for definition in missing if definition.name in built_in()]
            create_all(self._connection, own, self._made, in_turn=self._has_memory_limit)
            self._make_user_views([view for view in missing if view.name not in built_in()])

    def check_user_views(self) -> None:
        """Warns of each of the user's views that is broken, and takes it out of `definitions`."""
        self.make(set())
        with self._explained():
            self.make(set(self._user_views.definitions))
        for problem in self._skipped.values():
            logging.getLogger("runlake").warning(problem)

    def _make_user_views(self, views: list[Definition]) -> None:
        for name, problem in create_user_views(self._connection, self._root, views).items():
            self._skipped[name] = problem
            del self.definitions[name]
        self._made.update(view.name for view in views)

    def _reload_user_views(self) -> None:
        """Takes up changes to the files in views/, as a session can stay open for days."""
        if isinstance(self._root, Store) and time.monotonic() < self._views_read_at + _STORE_VIEWS_SECONDS:
            return
        found = read_user_views(self._root, self.table_names)
        self._views_read_at = time.monotonic()
        if found != self._user_views:
            for name in self._user_views.definitions:
                self._connection.execute(f"drop view if exists {quote_name(name)}")
                self._made.discard(name)
                self.definitions.pop(name, None)
            self.definitions.update(found.definitions)
            self._user_views, self._skipped = found, dict(found.problems)

    def _make_table(self, table: str) -> None:
        query = f"from {parquet_scan(map(self.snapshot.path_of, self.snapshot.files_of(table)))}"
        if self.snapshot.is_older and table in TABLES:
            query = as_declared(self._connection, self.snapshot, TABLES[table], query)
        self._connection.execute(f"create view {quote_name(table)} as {query}")

    def _explain(self, error: duckdb.Error, query: str, frame_names: Iterable[str]) -> str:
        # Syntax is checked on the user's own text. What runs has one more line in front.
        added = 0 if isinstance(error, duckdb.ParserException) else 1
        message = re.sub(r"LINE (\d+):", lambda line: f"LINE {max(int(line[1]) - added, 1)}:", str(error))
        if missing := re.search(
            r'(Table|Table Function) with name "?(?:\w+"?\."?)*(\w+)"? does not exist', message
        ):
            name = missing[2].lower()
            return self._skipped.get(name) or self._why_missing(name, missing[1] != "Table", frame_names)
        # From _key_of, in which a search for near names would slow every call.
        if unknown := re.search(r"No run logs (.+)\. (?=The view)", message):
            part = "key" if "/" in unknown[1] else "metric"
            logged = self.rows(f"select distinct {part} from _figures").rows
            if near := nearest(unknown[1], (name for (name,) in logged)):
                return message.replace(unknown[0], f"{unknown[0]}Did you mean {', '.join(near)}? ")
        column = re.search(r'Referenced column (".+?") (?:was )?not found', message)
        if column and re.search(rf"(=|<>|like|\bin\s*\()\s*{re.escape(column[1])}", query, re.I):
            return f"{message}\nDouble quotes name a column. Text goes in single quotes."
        if re.search(r"\b(COPY|DML|data-modifying)\b", message.partition("\n")[0], re.I):
            return f"{message}\n{READ_ONLY_ADVICE}"
        tables = str(self.snapshot.scan_path(self.snapshot.folder))
        if tables in message and any(table in message for table in TABLES):
            return f"{message}\n{RESTORE_ADVICE}"
        return message

    def _why_missing(self, name: str, was_called: bool, frame_names: Iterable[str]) -> str:
        calls = {known: known for known in (*self.table_names, *frame_names)}
        calls |= {known: definition.call for known, definition in self.definitions.items()}
        if name not in calls:
            public = [known for known in calls if not known.startswith("_")]
            near = [known + "()" * (calls[known] != known) for known in nearest(name, public)]
            hint = f"Did you mean {', '.join(near)}? " if near else ""
            return f"There is no table, view or macro named {name}. {hint}`runlake schema` lists them."
        if was_called == (calls[name] != name):
            return f"{name} is in no other schema or database. Write its name with nothing before it."
        if was_called:
            return f"{name} is a table or view, not a macro. Leave out the () after it."
        return f"{name} is a macro, so add () with its arguments: {calls[name]}."
