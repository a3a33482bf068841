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
    # For each key, where the pickle of its values lies.
    columns: dict[str, slice]


class _Folded:
    """Records as columns, which this process pickled. A number takes 9 bytes there."""

    def __init__(self, records: list[Record], pickles: bytearray) -> None:
        self._length, self._pickles = len(records), pickles
        self._groups: list[_Alike] = []
        for keys, rows in by_keys(records).items():
            columns = zip(*(records[row].values() for row in rows), strict=True)
            self._groups.append(
                _Alike(array("i", rows), dict(zip(keys, map(self._put, columns), strict=True)))
            )

    def column(self, key: str) -> list[Any]:
        values: list[Any] = [None] * self._length
        for rows, columns in (group for group in self._groups if key in group.columns):
            for row, value in zip(rows, self._get(columns[key]), strict=True):
                values[row] = value
        return values

    def unfolded(self) -> list[Record]:
        records: list[Record] = [{} for _ in range(self._length)]
        for rows, columns in self._groups:
            for row, *values in zip(rows, *map(self._get, columns.values()), strict=True):
                records[row].update(zip(columns, values, strict=True))
        return records

    def _put(self, values: Sequence[Any]) -> slice:
        start = len(self._pickles)
        self._pickles += pickle.dumps(values)
        return slice(start, len(self._pickles))

    def _get(self, place: slice) -> Sequence[Any]:
        return pickle.loads(self._pickles[place])


class RecordList(Sequence[Record]):
    """Most are folded into columns. One that is asked for is a dict from then on, so it can be changed."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._slices: list[list[Record] | _Folded] = []
        self._length, values, rest = 0, 0, iter(records)
        keys: dict[str, Any] = {}
        # One block goes back to the system when it is freed, and many small ones do not.
        pickles = bytearray()
        while some := list(islice(rest, SLICE_RECORDS)):
            self._slices.append(some if values < LOOSE_VALUES else _Folded(some, pickles))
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
