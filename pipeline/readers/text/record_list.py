"""The records of a JSON log. As dicts, those of a long one would take several times the size of its file."""

import pickle
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from ..records import by_keys

Record = dict[str, Any]

SLICE_RECORDS = 1000
# The records that hold the first so many values stay dicts.
LOOSE_VALUES = 1_000_000


class _Alike(NamedTuple):
    """The records of a slice that have one set of keys."""

    rows: Sequence[int]
    # For each key, its values as a pickle, which this process wrote. A number takes 9 bytes there.
    columns: dict[str, bytes]


class _Folded(NamedTuple):
    length: int
    groups: list[_Alike]

    @classmethod
    def of(cls, records: list[Record]) -> "_Folded":
        groups = []
        for keys, rows in by_keys(records).items():
            columns = zip(*(records[row].values() for row in rows), strict=True)
            groups.append(_Alike(array("i", rows), dict(zip(keys, map(pickle.dumps, columns), strict=True))))
        return cls(len(records), groups)

    def column(self, key: str) -> list[Any]:
        values: list[Any] = [None] * self.length
        for rows, columns in self.groups:
            for row, value in zip(rows, pickle.loads(columns[key]) if key in columns else (), strict=False):
                values[row] = value
        return values

    def unfolded(self) -> list[Record]:
        records: list[Record] = [{} for _ in range(self.length)]
        for rows, columns in self.groups:
            for row, values in zip(
                rows, zip(*map(pickle.loads, columns.values()), strict=True), strict=False
            ):
                records[row].update(zip(columns, values, strict=True))
        return records


class RecordList(Sequence[Record]):
    """Most are folded into columns. One that is asked for is a dict from then on, so it can be changed."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._slices: list[list[Record] | _Folded] = []
        self._length, values, rest = 0, 0, iter(records)
        keys: dict[str, Any] = {}
        while some := list(islice(rest, SLICE_RECORDS)):
            self._slices.append(some if values < LOOSE_VALUES else _Folded.of(some))
            keys |= dict.fromkeys(chain.from_iterable(by_keys(some)))
            self._length, values = self._length + len(some), values + sum(map(len, some))
        # In the order first seen.
        self.keys: Sequence[str] = list(keys)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, row: Any) -> Any:
        number, within = divmod(range(self._length)[row], SLICE_RECORDS)
        return self._unfolded(number)[within]

    def __iter__(self) -> Iterator[Record]:
        return chain.from_iterable(map(self._unfolded, range(len(self._slices))))

    def column(self, key: str) -> list[Any]:
        values: list[Any] = []
        for some in self._slices:
            values += some.column(key) if isinstance(some, _Folded) else map(dict.get, some, repeat(key))
        return values

    def drain(self) -> Iterator[list[Record]]:
        """Hands all records over, a slice at a time."""
        for number in range(len(self._slices)):
            yield self._unfolded(number)
            self._slices[number] = []

    def _unfolded(self, number: int) -> list[Record]:
        if isinstance(some := self._slices[number], _Folded):
            some = self._slices[number] = some.unfolded()
        return some
