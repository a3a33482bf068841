"""Logs that are CSV tables."""

import re
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from ....warehouse.errors import BadFile
from ...points import PointFrame, Series
from ...sources.decoding import UNDECODED, decode_marking, preview, undecodable
from ...sources.files import HEAD_BYTES, Folder, SourceFile, name_of
from ..base import Log, NoLog, joined_warnings
from ..cells import Cells, Column, Ints, Mask
from ..growing import AppendOnlyReader
from ..records import as_json, as_number
from .csv_numbers import loosely_read, read_grid, take_cut_number
from .csv_rows import Rows, leading_rows, split_rows
from .dialects import Dialect, dialect_known_as, dialect_of, plain
from .downloads import Part, parts_of
from .logs import damaged_lines_warning, logs_of
from .metric_words import names_a_metric
from .placement import Placement, place_records
from .recognition import INCLUDE_ADVICE, SAMPLE_RECORDS, is_log, without_steps
from .series import series_for

FORMAT = "csv"

# Names that are a log in the company that their writer gives them.
_NAMES = {
    "metrics.csv": lambda folder: "hparams.yaml" in folder.files or re.fullmatch(r"version_\d+", folder.name),
    "results.csv": lambda folder: not {"args.yaml", "opt.yaml"}.isdisjoint(folder.files),
}
_LONG_HEAD_BYTES = 1024**2
_NO_NAME = re.compile(r"(?:unnamed:_\d+)?")


class CsvReader(AppendOnlyReader):
    format = FORMAT
    rank = 20
    version = 2
    suffixes = (".csv", ".tsv", ".txt", ".log")

    def claim(self, folder: Folder) -> dict[str, str]:
        homes = {}
        for name in (name for name in folder.files if name.endswith((".csv", ".tsv"))):
            if dialect := _known_by_name(name, folder.name):
                homes[name] = dialect.job_folder(folder.path)
            elif name in _NAMES and _NAMES[name](folder):
                homes[name] = folder.path
        return homes

    def recognises(self, file: SourceFile, head: bytes, requested: bool) -> bool:
        text, is_whole = preview(head), len(head) < HEAD_BYTES
        is_table = file.name.lower().endswith((".csv", ".tsv"))
        if not text.strip():
            return is_whole and file.name.lower().endswith(".csv")
        if text.lstrip().startswith(("{", "[")):
            return False
        if text.count("\n") < 4 and not is_whole:
            with file.open() as opened:
                text = preview(opened.read(_LONG_HEAD_BYTES))
        rows = split_rows(text)
        if rows is None:
            if is_table and (metric := _metric_among(leading_rows(text))):
                raise without_steps(metric)
            return False
        # A job's console output may have a table in it.
        if not is_table and not requested and len(rows.damaged) >= max(len(rows) / 4, 2):
            return False
        dialect = dialect_of(rows.header, FORMAT, file.name)
        if requested or dialect.is_download:
            return True
        if not len(rows):
            return is_table and (dialect.name is not None or any(map(names_a_metric, rows.header)))
        return is_log(_Texts(rows), dialect, requested=False, strict=True)

    def read(self, file: SourceFile) -> Iterable[Log]:
        if (rows := _rows_in(file)) is None:
            return ()
        dialect = dialect_of(rows.header, FORMAT, file.name)
        if not len(rows) and rows.damaged:
            raise BadFile(f"has no row that fits its header (see line {rows.damaged[0]}). Correct it.")
        known = _known_by_name(file.name, name_of(file.folder))
        if known and known.name != dialect.name and len(rows):
            _require_log(rows, dialect)
        cut = take_cut_number(rows)
        return [log for part in parts_of(rows, dialect, file) for log in _logs(part, dialect, file, cut)]


def _rows_in(file: SourceFile) -> Rows | None:
    """None if at most a part of the header is written."""
    data = file.read()
    text, data = decode_marking(data, growing=True), data[:HEAD_BYTES]
    rows = split_rows(text)
    # Titles, comments and damaged lines are not stored, so their bytes do not matter.
    if UNDECODED in text and (rows is None or rows.holds(UNDECODED)):
        raise undecodable(data, text.count("\n", 0, text.index(UNDECODED)) + 1)
    if rows is None and "\0" in text:
        raise BadFile("is damaged: it holds zero bytes, and no header. Restore it or exclude it.")
    if rows is None and "\n" in text.strip():
        raise NoLog("has no step or epoch column.")
    return rows


def _known_by_name(name: str, folder_name: str) -> Dialect | None:
    dialect = dialect_known_as(name, FORMAT)
    return dialect if dialect and dialect.lies_in in (None, folder_name) else None


def _require_log(rows: Rows, dialect: Dialect) -> None:
    """Judges a table that was taken for its name, such as W&B's list of runs, which is named like a chart."""
    try:
        is_log(_Texts(rows), dialect, requested=False, strict=True)
    except NoLog as doubt:
        raise NoLog(
            str(doubt).replace(INCLUDE_ADVICE, "If it is a log, rename it and use --include.")
        ) from None


def _logs(part: Part, dialect: Dialect, file: SourceFile, warning: str | None) -> Iterable[Log]:
    rows = part.rows
    if not len(rows) or not len(table := _Columns(rows)):
        return ()
    placed = place_records(table, dialect, default=part.label)
    if placed is None:
        raise NoLog("has no row with a step or an epoch.")
    if not dialect.name and not is_log(table.head(), dialect, requested=True):
        raise NoLog("has no numbers beside its steps.")
    cells, damaged = table.cells(placed, dialect)
    report = damaged_lines_warning(
        sorted({*rows.damaged, *damaged}), "cut, too long, or text in place of a number"
    )
    report = joined_warnings(report, warning, part.warning, table.nameless_warning())
    declared = Log(PointFrame.empty(), path=part.path, warning=report, open_ended=rows.open_ended)
    if rows.damaged or damaged or not rows.is_plain or table.has_mixed_column():
        placed = replace(placed, decisions=None)
    return logs_of(cells, table, placed, dialect, file, declared)


def _metric_among(rows: list[list[str]]) -> str | None:
    """The name of a metric that heads a column of numbers."""
    columns = zip(*rows, strict=False) if len(rows) > 2 else ()
    return next(
        (name for name, *cells in columns if names_a_metric(name) and None not in map(as_number, cells)), None
    )


class _Texts:
    """The first rows, read loosely and without polars, which is enough to tell whether they are a log."""

    def __init__(self, rows: Rows) -> None:
        self.keys: Sequence[str] = rows.header
        self._rows = rows

    def __len__(self) -> int:
        return min(len(self._rows), SAMPLE_RECORDS)

    def column(self, key: str) -> Sequence[Any]:
        index = self.keys.index(key)
        return [loosely_read(self._rows.text(row, index)) for row in range(len(self))]


class _Columns:
    def __init__(self, rows: Rows) -> None:
        cells = read_grid(rows)
        mostly_numbers = cells.is_number.sum(axis=1) > cells.is_text.sum(axis=1)
        if (
            rows.open_ended and cells.is_text[-1, -1] and mostly_numbers[-1]
        ):  # cut within a number, as in `1e-`
            rows.drop_last()
            rows.open_ended = False
            cells = read_grid(rows)
        self.keys: Sequence[str] = rows.header
        self._rows, self._grid, self._mostly_numbers = rows, cells, mostly_numbers

    def __len__(self) -> int:
        return self._grid.value.shape[1]

    def head(self) -> "_Columns":
        first = copy(self)
        first._grid = self._grid._make(part[:, :SAMPLE_RECORDS] for part in self._grid)
        return first

    def column(self, key: str) -> Sequence[Any]:
        index = self.keys.index(key)
        logged = self._grid.value[index].astype(object)
        logged[~self._grid.is_number[index]] = None
        values = logged.tolist()
        for row in np.flatnonzero(self._grid.is_text[index]).tolist():
            values[row] = self._rows.text(row, index)
        return values

    def has_mixed_column(self) -> bool:
        return bool((self._grid.is_number.any(axis=1) & self._grid.is_text.any(axis=1)).any())

    def nameless_warning(self) -> str | None:
        """A first column with no name is the index that pandas writes."""
        for index, key in enumerate(self.keys):
            numbers = self._grid.value[index][self._grid.is_number[index]]
            is_index = index == 0 or (key and (numbers == np.floor(numbers)).all())
            if _NO_NAME.fullmatch(plain(key)) and len(numbers) and not is_index:
                return f"has numbers in column {index + 1}, which has no name and is left out. Give it one."
        return None

    def cells(self, placed: Placement, dialect: Dialect) -> tuple[Cells, list[int]]:
        """Also gives the lines with text where a number belongs."""
        value, is_number, is_text = self._grid
        # Such as a row of totals, or a remark.
        misplaced: Mask = placed.has_no_step & (is_text | is_number)[self.keys.index(placed.step_key)]
        misplaced |= placed.has_no_step & ~is_number.any(axis=0) & is_text.any(axis=0)
        misplaced &= ~placed.left_out
        series, feeds, kind_of_row = self._series(placed, dialect)
        columns: dict[Series, list[Column]] = {one: [] for one in series}
        damaged, every_row = misplaced.copy(), np.arange(len(self))
        for column, feed_of_kind in enumerate(feeds.T):
            feed = np.where(misplaced, -1, feed_of_kind[kind_of_row])
            damaged |= is_text[column] & (feed >= 0) & self._mostly_numbers[column]
            order = np.argsort(feed, kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(feed[order])) + 1):
                if feed[rows[0]] >= 0:
                    own = series[feed[rows[0]]]
                    texts = np.flatnonzero(is_text[column, rows]).tolist()
                    json = {at: as_json(own.raw_key, self._rows.text(rows[at], column)) for at in texts}
                    # A full column is not copied.
                    which = slice(None) if len(rows) == len(self) else rows
                    columns[own].append(Column(every_row[which], value[column, which], json))
        return Cells.of(columns), [self._rows.lines[entry] for entry in np.flatnonzero(damaged).tolist()]

    def _series(self, placed: Placement, dialect: Dialect) -> tuple[list[Series], Ints, Ints]:
        """The series, what each kind of row feeds from each column, and the kind of each row.

        A cell that feeds no series has -1.
        """
        named = [not _NO_NAME.fullmatch(plain(key)) for key in self.keys]
        filled = (self._grid.is_number | self._grid.is_text).T & named
        shapes = np.ascontiguousarray(np.packbits(filled, axis=1))
        kinds: dict[tuple[Any, ...], int] = {}
        alike = zip(shapes.view(f"V{shapes.shape[1]}").ravel().tolist(), placed.labels, strict=True)
        kind_of_row = np.array([kinds.setdefault(kind, len(kinds)) for kind in alike])
        position: dict[Series, int] = {}
        feeds = np.full((len(kinds), len(self.keys)), -1)
        for kind, row in enumerate(np.unique(kind_of_row, return_index=True)[1].tolist()):
            columns = np.flatnonzero(filled[row]).tolist()
            keys = tuple(self.keys[column] for column in columns)
            found = series_for(keys, placed.labels[row], placed.placing_keys, dialect, FORMAT)
            feeds[kind, columns] = [position.setdefault(one, len(position)) if one else -1 for one in found]
        return list(position), feeds, kind_of_row
