"""Which cells of a CSV file are numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ....warehouse.errors import BadFile
from ..cells import Floats, Mask
from ..records import as_number
from .csv_rows import Rows
from .dialects import plain, position_keys

if TYPE_CHECKING:
    import polars as pl

SLICE_CELLS = 200_000

_NOT_LOGGED = r"(?i)^(na|n/a|#n/a|<na>|none|null|no log|[-\u2013\u2014])$"
_DECIMAL = r"(?i)^[+-]?(\d*|\d{{1,3}}(\{other}\d{{3}})+)\{mark}\d+(e[+-]?\d+)?$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d+)?$"
_SPACED = r"^[+-]?\d{1,3}([ '\u2019\u00a0\u202f]\d{3})+([.,]\d+)?$"
# What str() makes of a tensor or of a NumPy scalar.
_WRAPPED = r"^(?:tensor|np\.(?:float|int)\d+)\(\[?([\w.+-]+)\]?(?:, .*)?\)$"
_PERCENT = r"^([+-]?[\d.,]+) ?%$"
_PLAIN = re.compile(r"[+-]?\d*(?:[.,](\d*))?(e[+-]?\d*)?", re.IGNORECASE | re.ASCII)


class Grid(NamedTuple):
    """Each with one row for each column of the file."""

    value: Floats
    is_number: Mask
    is_text: Mask


def read_grid(table: Rows) -> Grid:
    rows, width = range(len(table)), len(table.header)
    grid = Grid(*(np.empty((width, len(rows)), kind) for kind in (np.float64, bool, bool)))
    for start in rows[:: (size := SLICE_CELLS // width + 1)]:
        cells, logged, has_commas = _respelled_cells(table.cells(rows[start : start + size]))
        if has_commas:  # all rows have a say in what those mean
            table.is_plain = False
            cells, logged, _ = _respelled_cells(table.cells(rows))
            return _grid_of(_with_decimal_points(cells, table), logged, width)
        for whole, part in zip(grid, _grid_of(cells, logged, width), strict=True):
            whole[:, start : start + size] = part
    return grid


def _respelled_cells(written: list[str]) -> tuple[pl.Series, pl.Series, bool]:
    """The cells, which of them hold a value, and whether any number has a comma."""
    import polars as pl  # slow to import, and many loads meet no CSV

    cells = pl.Series(written, dtype=pl.String).str.strip_chars()
    logged = cells != ""
    if not len(odd := (cells.cast(pl.Float64, strict=False).is_null() & logged).arg_true()):
        return cells, logged, False
    texts = _respelled(cells.gather(odd))
    logged.scatter(odd, ~texts.str.contains(_NOT_LOGGED))
    cells.scatter(odd, texts)
    return cells, logged, texts.str.contains(r"(?i)^[+-]?[\d.]*,[\d,.]+(e[+-]?\d+)?$").any()


def _grid_of(cells: pl.Series, logged: pl.Series, width: int) -> Grid:
    value = cells.cast(float, strict=False)
    columns = value, value.is_not_null(), value.is_null() & logged
    return Grid(*(column.to_numpy().reshape(-1, width).T for column in columns))


def loosely_read(text: str) -> float | str | None:
    """A cell's number, its text, or None. Of `1,234` only the order among its like is right."""
    if not text or re.match(_NOT_LOGGED, text):
        return None
    spelled = re.sub(_PERCENT, r"\1", re.sub(_WRAPPED, r"\1", text.replace("\u2212", "-")))
    if re.match(_SPACED, spelled) or re.match(_GROUPED.format(mark=",", other="."), spelled):
        spelled = re.sub(r"[^\d.+-]", "", spelled)
    number = as_number(spelled.replace(".", "").replace(",", ".") if "," in spelled else spelled)
    return text if number is None else number


def take_cut_number(table: Rows) -> str | None:
    """Blanks the number that a file ends in, if the column shows that it is half-written. Gives a warning."""
    if not table.open_ended:
        return None
    *earlier, last = (table.text(row, len(table.header) - 1) for row in range(len(table))[-11:])
    number, others = (
        _PLAIN.fullmatch(last),
        [match for one in earlier if one and (match := _PLAIN.fullmatch(one))],
    )
    if not last or not number or len(others) < 2:
        return None
    lacks_exponent = not number[2] and all(other[2] for other in others)
    # One digit less may be a zero that was not written.
    lacks_digits = not number[2] and len(number[1] or "") + 1 < min(len(other[1] or "") for other in others)
    if not (lacks_exponent or lacks_digits or (last.endswith(".") and not earlier[-1].endswith("."))):
        return None
    table.rows[-1] = [*table.row(-1)[:-1], ""]
    return (
        f"ends in {last} (line {table.lines[-1]}), which looks half-written and is left out. It is read when "
        "the file grows; if it is whole, add a line end."
    )


def _respelled(texts: pl.Series) -> pl.Series:
    texts = (
        texts.str.replace_all("\u2212", "-").str.replace("(?i)^true$", "1").str.replace("(?i)^false$", "0")
    )
    texts = texts.str.replace(_WRAPPED, "$1").str.replace(_PERCENT, "$1")
    return texts.str.replace_all(r"[^\d.,+-]", "").zip_with(texts.str.contains(_SPACED), texts)


def _with_decimal_points(cells: pl.Series, table: Rows) -> pl.Series:
    import polars as pl

    def like(pattern: str, mark: str) -> pl.Series:
        return cells.str.contains(pattern.format(mark=mark, other=",."[mark == ","]))

    def without(mark: str) -> pl.Series:
        return cells.str.replace_all(mark, "", literal=True)

    # 0,5 and 1.234,5 have a decimal comma, while 1,234 may have either.
    comma, point = ((like(_DECIMAL, mark) & ~like(_GROUPED, mark)).any() for mark in ",.")
    if not comma and (point or table.delimiter != ";"):
        grouped = like(_GROUPED, ",")
        if not point and grouped.any():
            row = grouped.arg_true()[0] // len(table.header)
            raise BadFile(
                f"has {cells.filter(grouped)[0]} in line {table.lines[row]}, where the comma may mark "
                "decimals or thousands. Save it with decimal points and no thousands separators."
            )
        return without(",").zip_with(grouped, cells)
    grouped = like(_GROUPED, ".")
    if point:  # the file has both marks, so each column must show for itself that its points group thousands

        def in_column(found: pl.Series) -> Mask:
            return np.asarray(found.to_numpy().reshape(-1, len(table.header)).any(axis=0))

        is_step = np.array(
            [plain(name) in position_keys() and "epoch" not in plain(name) for name in table.header]
        )
        groups = in_column(like(_DECIMAL, ",") | (grouped & ~like(_DECIMAL, ".")))
        groups |= is_step & in_column(cells.str.contains(r"^\d+$"))
        groups &= ~in_column(like(_DECIMAL, ".") & ~grouped)
        grouped &= pl.Series(np.tile(groups, len(table)))
    return without(".").str.replace(",", ".").zip_with(like(_DECIMAL, ",") | grouped, cells)
