"""The one form that points have between a reader and Parquet: a polars frame, and the series that it names.

polars is imported on first use, since a load that finds no change reads no file.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import polars as pl

DEFAULT_DATASET = "default"
# The year 9999, beyond which Python and most BI tools cannot show a time.
LATEST_TIME = 253_402_300_799
# A column in one block is quicker to work on. More points than this come from a long log, and stay in place.
_MOST_POINTS_COPIED = 4_000_000


class Series(NamedTuple):
    split: str
    dataset: str
    raw_key: str
    source_format: str


@cache
def point_schema() -> pl.Schema:
    import polars as pl

    return pl.Schema(
        {
            # Position in `PointFrame.series`.
            "series": pl.UInt32,
            "step": pl.Int64,
            # Order of the record in its log.
            "entry": pl.Int64,
            "epoch": pl.Float64,
            # Microseconds since 1970.
            "wall_time": pl.Int64,
            "elapsed_seconds": pl.Float64,
            # As logged: NaN is NaN, and null is null.
            "value": pl.Float64,
            # The JSON of a logged value that is no number. Its row is an annotation.
            "text": pl.String,
        }
    )


@dataclass(frozen=True, eq=False)
class PointFrame:
    """What one log holds. Each of `series` has rows, and a series's rows are in the order logged."""

    series: tuple[Series, ...]
    rows: pl.DataFrame

    @classmethod
    def of(cls, series: Sequence[Series], **columns: Any) -> PointFrame:
        """From a numpy array or a polars Series for each column, with `index` for the column `series`.

        A column that is left out is null, and so is an axis that is not finite. `wall_time` is in seconds.
        """
        import polars as pl

        index = np.asarray(columns.pop("index"), np.uint32)
        used = np.bincount(index, minlength=len(series)) > 0
        if not used.all():
            series = [one for one, is_used in zip(series, used, strict=True) if is_used]
            index = (np.cumsum(used, dtype=np.uint32) - 1)[index]
        columns["series"] = index
        return cls(
            tuple(series), pl.DataFrame([_column(name, columns.get(name), len(index)) for name in _nulls()])
        )

    @classmethod
    @cache
    def empty(cls) -> PointFrame:
        return cls.of((), index=())

    @classmethod
    def joined(cls, parts: Iterable[PointFrame]) -> PointFrame:
        """The rows of all parts, one part after the other."""
        import polars as pl

        filled = [part for part in parts if len(part)]
        if len(filled) < 2:
            return filled[0] if filled else cls.empty()
        series = tuple(dict.fromkeys(one for part in filled for one in part.series))
        return cls(series, pl.concat(part.rows_among(series) for part in filled))

    def __len__(self) -> int:
        return self.rows.height

    def __reduce__(self) -> tuple:
        """polars's own pickle is not compressed and spells out empty columns: five times this size."""
        self.rows[list(_filled(self.rows))].write_ipc(data := io.BytesIO(), compression="lz4")
        return _unpickled, (self.series, data.getvalue())

    def began(self) -> float | None:
        """The earliest time, in seconds."""
        earliest = self.rows["wall_time"].min()
        return earliest / 1e6 if isinstance(earliest, int) else None

    def rows_among(self, series: Sequence[Series]) -> pl.DataFrame:
        """The rows, with `series` as a position in a longer list."""
        import polars as pl

        if tuple(series[: len(self.series)]) == self.series:
            return self.rows
        position = {one: index for index, one in enumerate(series)}
        moved = pl.Series("series", [position[one] for one in self.series], pl.UInt32)
        return self.rows.with_columns(moved[self.rows["series"]])

    def where(self, test: Callable[[Series], object]) -> pl.Expr:
        """True for the rows whose series passes the test."""
        import polars as pl

        return pl.col("series").is_in([index for index, one in enumerate(self.series) if test(one)])

    def in_split(self, *splits: str) -> pl.Expr:
        return self.where(lambda one: one.split in splits)

    def filter(self, keep: pl.Expr | pl.Series) -> PointFrame:
        return self.with_rows(self.rows.filter(keep))

    def with_rows(self, rows: pl.DataFrame) -> PointFrame:
        """Other rows of the same series. A series that has none among them is left out."""
        import polars as pl

        used = np.flatnonzero(np.bincount(rows["series"].to_numpy(), minlength=len(self.series)))
        if len(used) == len(self.series):
            return PointFrame(self.series, rows)
        moved = np.zeros(len(self.series), np.uint32)
        moved[used] = np.arange(len(used))
        rows = rows.with_columns(pl.Series("series", moved)[rows["series"]])
        return PointFrame(tuple(self.series[index] for index in used.tolist()), rows)


def _unpickled(series: tuple[Series, ...], data: bytes) -> PointFrame:
    import polars as pl

    return PointFrame(series, as_points(pl.read_ipc(data)))


def as_points(rows: pl.DataFrame) -> pl.DataFrame:
    """In the schema of points. A column that is missing or all null becomes one that takes no memory."""
    import polars as pl

    filled = _filled(rows)
    return pl.DataFrame([_column(name, filled.get(name), len(rows)) for name in _nulls()])


def _filled(rows: pl.DataFrame) -> dict[str, pl.Series]:
    return {column.name: column for column in rows if column.null_count() < len(column)}


def stacked(frames: Sequence[PointFrame], *columns: str) -> pl.DataFrame:
    """These columns of all rows, and a `key` that numbers their series, frame after frame."""
    import polars as pl

    first_keys = np.cumsum([0, *(len(frame.series) for frame in frames)], dtype=np.uint32)[:-1]
    rows = pl.concat([frame.rows for frame in frames], rechunk=False)
    key = rows["series"].rechunk() + pl.Series(first_keys.repeat(list(map(len, frames))))
    return pl.DataFrame({"key": key.set_sorted() if key.is_sorted() else key}).with_columns(
        map(_compact, map(rows.get_column, columns))
    )


def _compact(column: pl.Series) -> pl.Series | pl.Expr:
    import polars as pl

    # Most logs lack most axes. As a literal, such a column takes no memory and no time to gather.
    if column.null_count() == len(column):
        return pl.lit(None, column.dtype).alias(column.name)
    return column.rechunk() if len(column) <= _MOST_POINTS_COPIED else column


def of_key(column: pl.Series) -> pl.Expr:
    """For each point, its key's element of a column that has one for each key."""
    import polars as pl

    return pl.lit(column).gather(pl.col("key")).alias(column.name)


@cache
def _nulls() -> dict[str, pl.Series]:
    import polars as pl

    return {name: pl.Series(name, [None], kind) for name, kind in point_schema().items()}


def _column(name: str, values: Any, length: int) -> pl.Series:
    """Each call into polars costs as much as a hundred points, so a column takes as few as it can."""
    import polars as pl

    null = _nulls()[name]
    if isinstance(values, pl.Series):
        return values.alias(name)
    if values is None or not length:
        return null.new_from_index(0, length)
    if name in ("series", "step", "entry", "value"):
        return pl.Series(
            name, np.asarray(values, {"series": np.uint32, "value": np.float64}.get(name, np.int64))
        )
    known = np.abs(values) < (LATEST_TIME if name == "wall_time" else np.inf)
    if not known.any():
        return null.new_from_index(0, length)
    if name == "wall_time":
        values = np.rint(np.where(known, values, 0) * 1e6).astype(np.int64)
    column = pl.Series(name, values)
    return column if known.all() else column.scatter(np.flatnonzero(~known), None)
