"""Users' own views: one query in each .sql file of the warehouse's views/ folder."""

import fnmatch
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from ..errors import QueryError
from ..roots import Root
from ..storage.files import files_in
from ..storage.snapshot import explained_read_errors
from .definitions import Definition, built_in, quote_name

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FOLDER = "views"
_CREATE_VIEW = re.compile(
    r"""\A((?:\s|--[^\n]*\n)*+)create\s+(?:or\s+replace\s+)?(?:temp(?:orary)?\s+)?view\s+(?:if\s+not\s+exists\s+)?
    "?(\w+)"?\s+as\b""",
    re.IGNORECASE | re.VERBOSE,
)


class UserView(Definition):
    @property
    def is_macro(self) -> bool:
        return False

    @property
    def statement(self) -> str:
        """The CREATE VIEW. Raises QueryError or duckdb.Error unless the text is one query that only reads."""
        from .statement import as_subquery  # imports DuckDB

        query = as_subquery(self.text)
        if not query.startswith("from"):
            raise QueryError("EXPLAIN cannot be a view.")
        return f"create view {quote_name(self.name)} as\n{query}"


class UserViews(NamedTuple):
    definitions: dict[str, Definition]
    # By name: why a file cannot be used, as far as that shows without running it.
    problems: dict[str, str]


def read_user_views(root: Root, table_names: Iterable[str]) -> UserViews:
    found = UserViews({}, {})
    taken, files = {*table_names, *built_in()}, []
    # Views that this user may not list must not keep them from the tables.
    with explained_read_errors(root), suppress(PermissionError):
        files = fnmatch.filter(files_in(root).names(FOLDER), "[!.]*.[sS][qQ][lL]")
    for file in sorted(files):
        name = (stem := file[: -len(".sql")]).lower()
        try:
            if name in taken or name in found.definitions:
                raise QueryError(f"The name {name} is taken. Rename the file.")
            found.definitions[name] = UserView(name, _query_in(root, file, name))
        except QueryError as error:
            found.problems[name] = _skip_message(root, stem, error)
    return found


def create_user_views(
    connection: "DuckDBPyConnection", root: Root, views: list[Definition]
) -> dict[str, str]:
    """Creates the views, and returns by name why each of those that failed is skipped.

    Their order is a guess, as a word in one may be another view or only a column. So failures are tried again
    for as long as a round creates any.
    """
    import duckdb

    while True:
        problems = {}
        for view in views:
            try:
                connection.execute(view.statement)
            except (duckdb.Error, QueryError) as error:
                problems[view.name] = _skip_message(root, view.name, error)
        if len(problems) == len(views):
            return problems
        views = [view for view in views if view.name in problems]


def _skip_message(root: Root, name: str, error: Exception) -> str:
    """Names the file of a view that cannot be created, and the cause."""
    cause = str(error).partition("\n")[0]
    return f"{root}/{FOLDER}/{name}.sql is skipped. {cause}"


def _query_in(root: Root, file: str, name: str) -> str:
    if not re.fullmatch(r"[^\W\d]\w*", name):
        raise QueryError(
            "The file's name is the view's: use letters, digits and underscores, a letter first."
        )
    try:
        text = files_in(root).read(f"{FOLDER}/{file}").decode("utf-8-sig")
    except OSError as error:
        raise QueryError(f"It cannot be read: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise QueryError("It is not UTF-8 text. Save it as UTF-8.") from error
    if created := _CREATE_VIEW.match(text):
        if created[2].lower() != name:
            raise QueryError(f"It creates {created[2]}, so call the file {created[2]}.sql.")
        return created[1] + text[created.end() :]
    return text
