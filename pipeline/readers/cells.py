"""What a reader has decoded, in numpy arrays, until it builds the log's one PointFrame from them."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..points import PointFrame, Series

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

JSON_NULL = "null"
# From this many points in a series on average, a log's series share their axes.
LONG_SERIES = 20_000


class Axes(NamedTuple):
    """Where each record lies, apart from its step. NaN or None stands for not logged."""

    epoch: Floats | None = None
    wall_time: Floats | None = None  # seconds since 1970
    elapsed_seconds: Floats | None = None


class Column(NamedTuple):
    """What one key of some records gives to its series."""

    entry: Ints
    value: Floats
    # By position, the JSON of the values that are no numbers.
    json: dict[int, str]


class Cells(NamedTuple):
    """The logged values of a file. Those of one series are in the order logged."""

    series: Sequence[Series]
    # For each value, the position of its series and of its record.
    feeds: Ints
    entry: Ints
    value: Floats
    # The JSON of each value that is no number, and "" for a number. None if all are numbers.
    json: NDArray[np.object_] | None = None

    @classmethod
    def of(cls, columns: Mapping[Series, Sequence[Column]]) -> "Cells":
        """By series and record. Each series is sorted by itself, which takes no second copy of them all."""
        parts = list(chain.from_iterable(columns.values()))
        entry = np.concatenate([np.empty(0, np.int64), *(part.entry for part in parts)])
        value = np.concatenate([np.empty(0), *(part.value for part in parts)])
        json = np.full(len(value), "", object) if any(part.json for part in parts) else None
        lengths, end = [], 0
        for own in columns.values():
            start = end
            for part in own:
                if json is not None and part.json:
                    json[[end + at for at in part.json]] = list(part.json.values())
                end += len(part.entry)
            if len(own) > 1:
                order = np.argsort(entry[start:end], kind="stable")
                for array in (entry, value) if json is None else (entry, value, json):
                    array[start:end] = array[start:end][order]
            lengths.append(end - start)
        return cls(tuple(columns), np.arange(len(columns)).repeat(lengths), entry, value, json)

    @property
    def is_point(self) -> Mask:
        """True for a number or a null, and False for an annotation."""
        if self.json is None:
            return np.ones(len(self.value), bool)
        return (self.json == "") | (self.json == JSON_NULL)

    def where(self, test: Callable[[Series], object]) -> Mask:
        return np.array([bool(test(one)) for one in self.series], bool)[self.feeds]

    def last_entry(self, split: str) -> int:
        """The last record that has a point of this split, or -1."""
        if all(one.split != split for one in self.series):
            return -1
        return int(
            self.entry.max(initial=-1, where=self.where(lambda one: one.split == split) & self.is_point)
        )

    def take(self, which: Mask | Ints | slice) -> "Cells":
        json = None if self.json is None else self.json[which]
        return Cells(self.series, self.feeds[which], self.entry[which], self.value[which], json)

    def followed_by(self, later: "Cells") -> "Cells":
        """`later` has series of its own, and its entries are counted from the same start."""
        both, json = (self, later), None
        if self.json is not None or later.json is not None:
            json = np.concatenate(
                [np.full(len(one.value), "", object) if one.json is None else one.json for one in both]
            )
        return Cells(
            (*self.series, *later.series),
            np.concatenate([self.feeds, later.feeds + len(self.series)]),
            np.concatenate([self.entry, later.entry]),
            np.concatenate([self.value, later.value]),
            json,
        )

    def frame_by_record(self, step: Ints, axes: Axes) -> PointFrame:
        """`step` and `axes` have an element for each record.

        Long series of the same records refer to one copy of their axes, which leaves 12 bytes for a point.
        """
        if (
            len(self.value) < LONG_SERIES * max(len(self.series), 1)
            or (self.feeds[1:] < self.feeds[:-1]).any()
        ):
            return self.frame(step[self.entry], axes)
        parts: list[PointFrame] = []
        by_length: dict[int, PointFrame] = {}
        for start, stop in pairwise(self.feeds.searchsorted(np.arange(len(self.series) + 1)).tolist()):
            own = self.take(slice(start, stop))
            part = own._replace(entry=own.entry.copy()).frame(step[own.entry], axes)
            twin = by_length.setdefault(len(part), part)
            if twin.rows["entry"].equals(part.rows["entry"]):
                shared = twin.rows.select("step", "entry", *Axes._fields)
                part = PointFrame(part.series, part.rows.with_columns(shared))
            parts.append(part)
        return PointFrame.joined(parts)

    def frame(self, step: Ints, axes: Axes) -> PointFrame:
        """`step` has an element for each value, and `axes` one for each record."""
        import polars as pl

        columns: dict[str, Any] = {
            name: axis[self.entry] for name, axis in axes._asdict().items() if axis is not None
        }
        columns["value"] = self.value
        if self.json is not None and len(others := np.flatnonzero(self.json != "")):
            columns["value"] = pl.Series(self.value).scatter(others, None)
            if not (is_point := self.is_point).all():
                texts = self.json.copy()
                texts[is_point] = None
                columns["text"] = pl.Series(texts.tolist(), dtype=pl.String)
        return PointFrame.of(self.series, index=self.feeds, step=step, entry=self.entry, **columns)
