"""From logged records (dicts) to their values, a matrix at a time."""

import json
import math
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, starmap
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from ...warehouse.errors import BadFile
from ..params import redact
from ..points import DEFAULT_DATASET, PointFrame, Series
from .cells import JSON_NULL, Axes, Cells, Column, Floats, Ints

MAX_NESTING = 64

Axis = Literal["step", "epoch", "wall_time", "elapsed_seconds"]
# For each key of a record: the series that it feeds, the axis that it gives, or None to leave it out.
Layout = Sequence[Series | Axis | None]
# Called with a record's keys and the number of records that have just these keys.
LayoutOf = Callable[[tuple[str, ...], int], Layout]

_NUMBER = re.compile(
    r"\s*[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf|infinity)\s*", re.I | re.ASCII
)
_LARGEST_STEP = 2.0**63


class Matrix(NamedTuple):
    """The records that have one set of keys."""

    keys: tuple[str, ...]
    # The position of each among all records.
    members: Ints
    # A row for each, and a column for each key.
    numbers: Floats
    # Row, column and value of the cells that are no numbers.
    others: list[tuple[int, int, Any]]


class Decoded(NamedTuple):
    """The values of some records, and where each record lies."""

    cells: Cells
    # NaN for a record that has none.
    step: Floats
    axes: Axes

    def steps(self) -> Ints:
        """The step of each value. A point whose record has none takes its position in its series."""
        cells, stepless = self.cells, np.isnan(self.step)
        of_record = np.where(stepless, 0, self.step).astype(np.int64)
        if not stepless.any():
            return of_record[cells.entry]
        is_point = cells.is_point
        before = np.cumsum(is_point) - is_point
        _, starts, inverse = np.unique(cells.feeds, return_index=True, return_inverse=True)
        position = before - before[starts[inverse]]
        numbered = stepless[cells.entry] & is_point
        of_record[cells.entry[numbered]] = position[numbered]
        return np.where(numbered, position, of_record[cells.entry])

    def frame(self) -> PointFrame:
        return self.cells.frame(self.steps(), self.axes)


def decode_records(records: Sequence[dict[str, Any]], layout_of: LayoutOf, source_format: str) -> Decoded:
    packed = PackedRecords()
    packed.add(records)
    return packed.decode(layout_of, source_format)


@dataclass
class _GrowingMatrix:
    members: bytearray = field(default_factory=bytearray)
    numbers: bytearray = field(default_factory=bytearray)
    others: list[tuple[int, int, Any]] = field(default_factory=list)

    def extend(self, more: Matrix, first_member: int) -> None:
        rows = len(self.members) // 8
        self.others += [(rows + row, column, value) for row, column, value in more.others]
        self.members += (more.members + first_member).tobytes()
        self.numbers += more.numbers.tobytes()

    def whole(self, keys: tuple[str, ...]) -> Matrix:
        members = np.frombuffer(self.members, np.int64)
        numbers = np.frombuffer(self.numbers).reshape(len(members), len(keys))
        return Matrix(keys, members, numbers, sorted(self.others, key=itemgetter(1)))


class PackedRecords:
    """Records as 8 bytes for each number. They may be added a slice at a time, and are decoded once."""

    def __init__(self) -> None:
        self._matrices: dict[tuple[str, ...], _GrowingMatrix] = defaultdict(_GrowingMatrix)
        self._count = 0

    def add(self, records: Sequence[dict[str, Any]]) -> None:
        for matrix in _matrices(records):
            self._matrices[matrix.keys].extend(matrix, self._count)
        self._count += len(records)

    def decode(self, layout_of: LayoutOf, source_format: str) -> Decoded:
        """Nested objects are flattened with `/`. Text and lists become annotations. Entries are positions.

        The values of a series lie side by side.
        """
        axes: dict[Axis, Floats] = {"step": np.full(self._count, np.nan)}
        columns: dict[Series, list[Column]] = defaultdict(list)
        for keys in list(self._matrices):
            _, rows, matrix, others = self._matrices.pop(keys).whole(keys)
            layout = layout_of(keys, len(rows))
            odd: dict[int, dict[int, Any]] = defaultdict(dict)
            for row, column, value in others:
                odd[column][row] = value
            for column, (role, values) in enumerate(zip(layout, matrix.T, strict=False)):
                if isinstance(role, str):
                    axes.setdefault(role, np.full(self._count, np.nan))[rows] = values
                elif role is not None:
                    columns[role].append(_with_others(role, rows, values, odd.get(column)))
            for column, logged in odd.items():
                texts = {row: value for row, value in logged.items() if value is not None}
                if isinstance(layout[column], str) and texts:
                    series = _series_of_axis(keys[column], layout, source_format)
                    alone = rows[list(texts)], np.full(len(texts), np.nan), dict(enumerate(texts.values()))
                    columns[series].append(_with_others(series, *alone))

        step = axes.pop("step")
        step[~(np.abs(step) < _LARGEST_STEP)] = np.nan
        placed = Axes(axes.get("epoch"), axes.get("wall_time"), axes.get("elapsed_seconds"))
        return Decoded(Cells.of(columns), step, placed)


def as_json(key: str, value: Any) -> str:
    """A value that is no number, as it is stored."""
    return JSON_NULL if value is None else json.dumps(redact(key, value), ensure_ascii=False, default=str)


def _series_of_axis(key: str, layout: Layout, source_format: str) -> Series:
    """Text in place of a step or an epoch is kept, in the split of the values beside it."""
    beside = (role._replace(raw_key=key) for role in layout if isinstance(role, Series))
    return next(beside, Series("train", DEFAULT_DATASET, key, source_format))


def _with_others(series: Series, entry: Ints, value: Floats, others: dict[int, Any] | None) -> Column:
    return Column(
        entry, value, {at: as_json(series.raw_key, one) for at, one in others.items()} if others else {}
    )


def by_keys(records: Sequence[dict[str, Any]]) -> dict[tuple[str, ...], list[int]]:
    """The positions of the records that have each set of keys."""
    groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
    end = 0
    # Neighbours mostly have the same keys, and comparing those is quicker than hashing them.
    for keys, neighbours in groupby(records, list):
        start, end = end, end + len(list(neighbours))
        groups[tuple(keys)] += range(start, end)
    return groups


def _matrices(records: Sequence[dict[str, Any]]) -> list[Matrix]:
    found = []
    for keys, members in by_keys(records).items():
        rows = [records[index].values() for index in members]
        if (numbers := _packed(rows, len(keys))) is not None:
            found.append(Matrix(keys, np.array(members), numbers, []))
        elif dict in set(map(type, cells := list(chain.from_iterable(rows)))):
            return _matrices([flatten(record) for record in records])
        else:
            found.append(Matrix(keys, np.array(members), *_mixed_matrix(cells, len(keys))))
    return found


def _packed(rows: Sequence[Iterable[Any]], width: int) -> Floats | None:
    # Unlike numpy, struct refuses None and text, which tells in one pass that every cell is a number.
    try:
        packed = b"".join(starmap(struct.Struct(f"{width}d").pack, rows))
    except (struct.error, OverflowError):
        return None
    return np.frombuffer(packed).reshape(len(rows), width)


def _mixed_matrix(cells: list[Any], width: int) -> tuple[Floats, list[tuple[int, int, Any]]]:
    matrix, others = np.empty((len(cells) // width, width)), []
    for column in range(width):
        logged = cells[column::width]
        numbers = _packed([logged], len(logged))
        if numbers is None:
            parsed = list(map(as_number, logged))
            others += [
                (row, column, logged[row])
                for row, number in enumerate(parsed)
                if number is None or logged[row] is None
            ]
            numbers = np.array(parsed, np.float64)
        matrix[:, column] = numbers
    return matrix, others


def as_number(value: Any) -> float | None:
    """The number that a logged value stands for: NaN for a null, None for text and lists."""
    if value is None:
        return math.nan
    if isinstance(value, int | float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        try:
            return float(value)
        except OverflowError:
            return None
    return None


def flatten(record: dict[str, Any], prefix: str = "", depth: int = 0) -> dict[str, Any]:
    if depth > MAX_NESTING:
        raise BadFile(f"nests objects more than {MAX_NESTING} deep, which no training log does. Exclude it.")
    flat: dict[str, Any] = {}
    for key, value in record.items():
        inner = (
            flatten(value, f"{prefix}{key}/", depth + 1) if isinstance(value, dict) else {prefix + key: value}
        )
        for name, leaf in inner.items():
            # {"a/b": 1, "a": {"b": 2}} must keep both.
            while name in flat:
                name += "/"
            flat[name] = leaf
    return flat
