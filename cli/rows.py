"""Printing rows as a table, CSV, JSON or Markdown."""

import csv
import json
import math
import os
import shutil
import stat
import sys
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import click

from ..warehouse.export.csv_text import as_cell
from ..warehouse.markup import markdown_text, printable
from ..warehouse.wording import counted
from .terminal import note

# A table is for reading, and laying one out takes about a millisecond a row.
TABLE_ROWS = 1000
_PROSE_WIDTH = 36
# In the context's `meta`: JSON was asked for, and none has been printed yet.
OWES_JSON = "runlake.owes_json"


def print_rows(columns: Sequence[str], rows: Sequence[Sequence[Any]], output_format: str) -> None:
    {"table": _table, "csv": _csv, "json": _json, "markdown": _markdown}[output_format](columns, rows)


def shown(value: Any) -> str:
    """A value for people: six significant digits, and times to the second."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%d %H:%M:%S")
    return printable(_text(value))


def print_json(value: Any) -> None:
    sys.stdout.write(json.dumps(_plain(value), indent=2) + "\n")


def _text(value: Any) -> str:
    plain = _plain(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)  # JSON has no NaN
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)


def _csv(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Exact in a file. What goes into a pipe often ends on a terminal, so it is made as safe as for one."""
    is_exact, escaped = _prints_to_file(), 0

    def cell(value: Any) -> Any:
        nonlocal escaped
        if value is None or type(value) in (int, float):
            return value
        text = as_cell(_text(value))
        safe = text if is_exact else printable(text, keep="\n\t")
        escaped += safe != text
        return safe

    writer = csv.writer(_WithNewlines(), lineterminator="\r\n")
    writer.writerow(map(cell, columns))
    writer.writerows(map(cell, row) for row in rows)
    if escaped:
        note(
            f"Control characters in {counted(escaped, 'cell')} are shown as escapes, such as \\x1b. "
            "For the exact text, redirect to a file or use --format json."
        )


class _WithNewlines:
    """Before Python 3.13, `csv` quotes a carriage return only if rows end in one. A bare one starts a row."""

    def write(self, row: str) -> None:
        sys.stdout.write(row.removesuffix("\r\n") + "\n")


def _prints_to_file() -> bool:
    try:
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    except OSError:  # it is no stream of the system's
        return False


def _json(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    lines = (json.dumps(dict(zip(columns, map(_plain, row), strict=True))) for row in rows)
    sys.stdout.write("[" + ",\n ".join(lines) + "]\n")
    if context := click.get_current_context(silent=True):
        context.meta[OWES_JSON] = False


def _markdown(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    def line(cells: Sequence[Any]) -> str:
        return "| " + " | ".join(markdown_text(shown(cell)) for cell in cells) + " |\n"

    rule = "|" + "|".join(" ---: " if numeric else " --- " for numeric in _numeric(columns, rows)) + "|\n"
    sys.stdout.writelines([line(columns), rule, *map(line, rows)])


def _numeric(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[bool]:
    return [
        any(type(row[index]) in (int, float, Decimal) for row in rows[:TABLE_ROWS])
        for index in range(len(columns))
    ]


def _table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [list(map(shown, row)) for row in (columns, *rows[:TABLE_ROWS])]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sum(widths) + 3 * len(widths)
    widths = _fitted(
        widths, [any(" " in cell for cell in column) for column in zip(*cells, strict=True)], room
    )
    headers = (
        Column(Text(name), justify="right" if numeric else "left", width=width, overflow="fold")
        for name, width, numeric in zip(cells[0], widths, _numeric(columns, rows), strict=False)
    )
    table = Table(*headers, box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in cells[1:]:
        table.add_row(*map(Text, row[: len(widths)]))
    Console(width=room, height=TABLE_ROWS).print(table)
    if len(widths) < len(columns):
        note(f"No room for {', '.join(columns[len(widths) :])}. Widen the window, or pipe to `less -S`.")
    if len(rows) > TABLE_ROWS:
        note(f"Showing the first {counted(TABLE_ROWS, 'row')}. For all of them, use --format csv.")


def _fitted(widths: list[int], is_prose: list[bool], room: int) -> list[int]:
    """Widths for as many columns as fit. Prose wraps before a column is left out."""
    least = [
        min(width, _PROSE_WIDTH if prose else room) for width, prose in zip(widths, is_prose, strict=True)
    ]
    while len(least) > 1 and sum(least) + 3 * (len(least) - 1) > room:
        least.pop()
    spare = max(room - sum(least) - 3 * (len(least) - 1), 0)
    wrapped = [index for index, width in enumerate(least) if width < widths[index]]
    for left, index in enumerate(sorted(wrapped, key=widths.__getitem__)):
        extra = min(widths[index] - least[index], spare // (len(wrapped) - left))
        least[index], spare = least[index] + extra, spare - extra
    return least
