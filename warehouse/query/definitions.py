"""The views and macros in sql/, as statements that DuckDB can run.

A file opens with comment lines: its purpose, then `-- Grain: …`, then `-- column: description` for each
column under `-- Columns:`. A view's file holds one query and gives it its name. A macro's holds its
`create macro` statement.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from ... import sql

_SQL_FOLDER = Path(sql.__file__).parent


@dataclass(frozen=True)
class Definition:
    """A view or macro, and the text of its file."""

    name: str
    text: str

    @cached_property
    def _header(self) -> list[str]:
        opening = re.match(r"(?:\s*--.*\n)*", self.text)
        return [line.strip()[2:].strip() for line in (opening[0] if opening else "").splitlines()]

    @cached_property
    def _code(self) -> str:
        return re.sub(r"'[^']*'|--.*", "", self.text)

    @property
    def is_macro(self) -> bool:
        return self._code.lstrip().lower().startswith("create")

    @property
    def call(self) -> str:
        """The name, and for a macro its parameters."""
        signature = self.is_macro and re.search(
            rf"macro\s+({self.name}\s*\(.*?\))\s+as\b", self.text, re.DOTALL | re.IGNORECASE
        )
        return re.sub(r"(?<=\() | (?=\))", "", " ".join(signature[1].split())) if signature else self.name

    @property
    def public(self) -> bool:
        return not self.name.startswith("_")

    @property
    def description(self) -> str:
        return " ".join(" ".join(self._header).partition("Columns:")[0].split())

    @property
    def column_descriptions(self) -> dict[str, str]:
        listed = "\n".join(self._header).partition("Columns:")[2]
        parts = re.split(r"^(\w+): ", listed, flags=re.MULTILINE)
        return {name: " ".join(text.split()) for name, text in zip(parts[1::2], parts[2::2], strict=True)}

    @property
    def statement(self) -> str:
        return self.text if self.is_macro else f"create view {quote_name(self.name)} as\n{self.text}"

    @cached_property
    def words(self) -> set[str]:
        """The words of its code, among which are the names of all that it reads."""
        # A macro's default argument can name a view.
        return words_in(self._code) | set(re.findall(r":=\s*'(\w+)'", self.text) if self.is_macro else ())


class Materialized(Definition):
    """A view that is worked out once, as a table."""

    @property
    def statement(self) -> str:
        return f"create table {quote_name(self.name)} as\n{self.text}"


@cache
def built_in() -> dict[str, Definition]:
    return {
        path.stem: Definition(path.stem, path.read_text("utf-8"))
        for path in sorted(_SQL_FOLDER.rglob("*.sql"))
    }


def in_dependency_order(names: Iterable[str], definitions: Mapping[str, Definition]) -> list[Definition]:
    """The named definitions and those that they mention, each after what it mentions.

    A mention may be only a column of that name. So a built-in one is followed to other built-in ones alone.
    """
    ordered: list[Definition] = []
    seen: set[str] = set()

    def visit(name: str) -> None:
        if name in definitions and name not in seen:
            seen.add(name)
            mentioned = definitions[name].words
            for word in sorted(mentioned & built_in().keys() if name in built_in() else mentioned):
                visit(word)
            ordered.append(definitions[name])

    for name in sorted(names):
        visit(name)
    return ordered


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def escape_glob(path: str) -> str:
    """The path with its wildcards made literal, as DuckDB expands them in every path."""
    return re.sub(r"[*?\[]", r"[\g<0>]", path)


def parquet_scan(paths: Iterable[Path | str]) -> str:
    listed = ", ".join(quote_text(escape_glob(str(path))) for path in paths)
    # With Hive partitioning, a parent folder named metric=loss would overwrite that column.
    return f"read_parquet([{listed}], hive_partitioning = false)"
