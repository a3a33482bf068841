"""From the text of a CSV file, as loggers and spreadsheets save it, to a header and rows of equal width."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, count, repeat

from ..records import as_number
from ..slices import line_slices
from .dialects import plain, position_keys
from .metric_words import names_a_metric

_DELIMITERS = ",;\t|"
# Titles and comments above the header.
_MOST_LINES_ABOVE = 30
# A spreadsheet's last row, which may add up the steps too.
_TOTAL = re.compile(r"(?:grand )?total|sum|mean|average", re.IGNORECASE)
# A step, or an epoch, which may be a fraction.
_POSITION = re.compile(r"\s*\d+(?:\.\d*)?(?:e-\d+)?\s*", re.ASCII)
_REMARKS = ("# ", "```")


@dataclass
class Rows:
    header: list[str]
    delimiter: str
    # The cells of each. In a tidy table they stay a line, which takes a fifth of the memory.
    rows: list[list[str] | str] = field(default_factory=list)
    # The line of each row, and the lines that hold none.
    lines: list[int] = field(default_factory=list)
    damaged: list[int] = field(default_factory=list)
    # The last row has no line end, so its writer may be in the middle of it.
    open_ended: bool = False
    # No row is read by what another shows: its columns by a later header, or its numbers by their commas.
    is_plain: bool = True

    def __len__(self) -> int:
        return len(self.lines)

    def text(self, row: int, column: int) -> str:
        return self.row(row)[column].strip()

    def row(self, row: int) -> list[str]:
        cells = self.rows[row]
        return cells.split(self.delimiter) if isinstance(cells, str) else cells

    def cells(self, rows: range) -> list[str]:
        """Row after row."""
        return list(chain.from_iterable(map(self.row, rows)))

    def holds(self, text: str) -> bool:
        return any(
            text in (row if isinstance(row, str) else "".join(row)) for row in (self.header, *self.rows)
        )

    def drop_last(self) -> int:
        """Gives its line."""
        del self.rows[-1]
        return self.lines.pop()

    def part(self, columns: dict[str, int], rows: list[int]) -> "Rows":
        """These rows of some columns, each under a new name."""
        cells: list[list[str] | str] = [[row[at] for at in columns.values()] for row in map(self.row, rows)]
        lines = [self.lines[row] for row in rows]
        open_ended = self.open_ended and lines[-1:] == self.lines[-1:]
        return Rows(list(columns), self.delimiter, cells, lines, self.damaged, open_ended)


def split_rows(text: str) -> Rows | None:
    """None if there is no header with a step or epoch column."""
    source = chain.from_iterable(io.StringIO(some, newline="") for some in line_slices(text, "\n"))
    for number, line in zip(range(1, _MOST_LINES_ABOVE + 2), source, strict=False):
        for delimiter in filter(line.__contains__, _DELIMITERS):
            cells = _cells(line, delimiter)
            is_history = number == 1 and _is_keras_history(cells)
            if is_history or _is_header(cells):
                found = Rows(_names(cells), delimiter)
                lines = list(source)
                if not _fill_tidy(found, lines, number + 1):
                    _fill(found, lines, number + 1)
                if len(found) > 1 and _TOTAL.fullmatch(found.text(len(found) - 1, 0)):
                    found.damaged.append(found.drop_last())
                unended = not text.endswith(("\n", "\r"))
                found.open_ended = unended and found.lines[-1:] == [number + len(lines)]
                return _with_epochs(found) if is_history else found
    return None


def leading_rows(text: str) -> list[list[str]]:
    """The first lines as cells, for a table that has no step or epoch."""
    lines = text.splitlines()[:3]
    delimiter = max(_DELIMITERS, key="".join(lines[:1]).count)
    return [[cell.strip() for cell in _cells(line, delimiter)] for line in lines]


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def _is_header(cells: list[str]) -> bool:
    names = [plain(cell).lstrip("#\ufeff").removeprefix("_") for cell in cells if cell.strip()]
    # A line such as `epochs,50` above the table is a setting, though a column may be called after a class.
    # A chart that was downloaded may have any key on its x axis.
    has_position = not position_keys().isdisjoint(names) or any(name.endswith("__min") for name in names[2:3])
    return len(names) > 1 and bool(has_position) and 2 * _count_numbers(cells) < len(names)


def _is_keras_history(cells: list[str]) -> bool:
    """As pandas saves it: a row for each epoch, with nothing but metrics and perhaps the index."""
    names = [plain(cell) for cell in cells[not cells[0].strip() :]] if cells else []
    return {"loss", "val_loss"} <= set(names) and all(
        names_a_metric(name) or f"val_{name}" in names or name in ("lr", "learning_rate") for name in names
    )


def _with_epochs(found: Rows) -> Rows:
    """The index is the epoch. Without one, the rows are counted."""
    if not found.header[0]:
        return replace(found, header=["epoch", *found.header[1:]])
    rows = [[str(row), *found.row(row)] for row in range(len(found))]
    return replace(found, header=["epoch", *found.header], rows=rows)


def _count_numbers(cells: list[str]) -> int:
    return sum(as_number(cell.replace(",", ".")) is not None for cell in cells)


def _names(cells: list[str]) -> list[str]:
    """A repeated name is numbered. A column with no name, such as the index that pandas writes, has ''."""
    names: list[str] = []
    for cell in cells:
        name = cell.strip().lstrip("#\ufeff ") if not names else cell.strip()
        if name and name in names:
            name = next(numbered for n in count(2) if (numbered := f"{name} ({n})") not in names)
        names.append(name)
    return names


def _position_column(header: list[str]) -> int:
    return next((index for index, name in enumerate(header) if plain(name) in position_keys()), 0)


def _fill_tidy(found: Rows, lines: list[str], first: int) -> bool:
    """A table as a logger writes it has no quotes and no odd rows, and needs no parser."""
    delimiter, position = found.delimiter, _position_column(found.header)
    widths = set(map(str.count, lines, repeat(delimiter)))
    if widths != {len(found.header) - 1} or any(
        '"' in line or line.lstrip(" ").startswith(_REMARKS) for line in lines
    ):
        return False
    if not all(_POSITION.fullmatch(line.split(delimiter, position + 1)[position]) for line in lines):
        return False
    found.rows, found.lines = list(lines), list(range(first, first + len(lines)))
    return True


def _fill(found: Rows, lines: list[str], first: int) -> None:
    width, unended = len(found.header), bool(lines) and not lines[-1].endswith(("\n", "\r"))
    numbered = list(_rows(lines, found.delimiter, first, width))
    # Only in a table with gaps does a short row mean that its last cells are blank, and not that it was cut.
    has_gaps = any(len(row) == width and not row[-1].strip() and any(row) for _, row in numbered)
    position, rows = _position_column(found.header), []
    columns: list[int] | None = None
    for number, row in numbered:
        if len(row) == width and columns is None and row[position].strip().isdigit():
            rows.append(row)
            found.lines.append(number)
            continue
        if not "".join(row).strip("\x1a \t") or row[0].startswith(_REMARKS):
            continue
        if _is_header(row) and not _count_numbers(row):  # a later launch's, whose columns may differ
            names = _names(row)
            if found.lines[-1:] == [number - 1] and not _count_numbers(rows[-1]):  # its title
                del rows[-1], found.lines[-1]
            found.is_plain &= names == found.header
            found.header += [name for name in names if name not in found.header]
            columns, width = (
                (None if names == found.header else list(map(found.header.index, names))),
                len(row),
            )
            continue
        is_last = unended and number == first + len(lines) - 1
        if "".join(row[width:]).strip() or (len(row) < width and (is_last or not has_gaps)):
            found.damaged += [] if is_last else [number]
            continue
        if columns is not None:
            cells = dict(zip(columns, row, strict=False))
            row = [cells.get(index, "") for index in range(len(found.header))]
        rows.append(row[: len(found.header)])
        found.lines.append(number)
    for row in rows:
        row += [""] * (len(found.header) - len(row))
    found.rows = list(rows)


def _rows(lines: list[str], delimiter: str, first: int, width: int) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its last line. A stray quote spoils its own line and no other."""
    done = 0
    while done < len(lines):
        start = done
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                end = start + reader.line_num
                if end > done + 1 and (
                    len(row) != width or _holds_rows(lines[done + 1 : end], delimiter, width)
                ):
                    break
                done = end
                yield first + done - 1, row
            else:
                return
        except csv.Error:
            pass
        done += 1
        yield first + done - 1, ["?"] * (width + 1)


def _holds_rows(lines: list[str], delimiter: str, width: int) -> bool:
    return any(line.count(delimiter) == width - 1 for line in lines[:-1]) or lines[-1].count('"') % 2 == 0
