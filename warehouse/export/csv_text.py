"""CSV in which text stays text: a spreadsheet would run a cell such as =cmd() as a formula."""

import re
from typing import TYPE_CHECKING

from ..query.definitions import quote_name, quote_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

# Both mean the same to Python and to DuckDB.
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@])"
_NUMBER = r"[+\-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+\-]?[0-9]+)?"


def as_cell(text: str) -> str:
    return f"'{text}" if re.match(_FORMULA, text) and not re.fullmatch(_NUMBER, text) else text


def with_text_cells(relation: "DuckDBPyRelation") -> "DuckDBPyRelation":
    """`as_cell` applied to a relation's text columns and to its column names."""
    selected = []
    for position, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True), 1):
        cell = f"#{position}"
        if kind.id in ("varchar", "enum"):
            cell = f"{cell}::varchar"
            is_number = f"regexp_full_match({cell}, {quote_text(_NUMBER)})"
            risky = f"regexp_matches({cell}, {quote_text(_FORMULA)}) and not {is_number}"
            cell = f"if({risky}, '''' || {cell}, {cell})"
        selected.append(f"{cell} as {quote_name(as_cell(name))}")
    return relation.project(", ".join(selected))
