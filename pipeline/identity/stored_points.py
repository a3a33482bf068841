"""The rows of a stored table of points as the frames that they were made from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from ...warehouse.storage.parquet import ROW_GROUP_ROWS
from ..points import PointFrame, Series, as_points

entry = pl.col("entry")


def in_pieces(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Joins small parts, since each call into polars has its cost."""
    piece: list[pa.Table] = []
    for part in filter(len, parts):
        piece.append(part)
        if sum(map(len, piece)) >= ROW_GROUP_ROWS:
            yield pa.concat_tables(piece)
            piece = []
    if piece:
        yield pa.concat_tables(piece)


def as_logged(data: pa.Table, *columns: str) -> pl.DataFrame:
    """A stored table of points, with NaN and infinities back in `value`."""
    frame: pl.DataFrame = pl.from_arrow(data)  # pyright: ignore[reportAssignmentType]
    return frame.select(
        pl.col(*columns, *Series._fields).cast(pl.Categorical),
        *("step", "entry", "epoch", "elapsed_seconds"),
        pl.col("wall_time").cast(pl.Int64),
        value=pl.coalesce("value", pl.col("non_finite").cast(pl.String).cast(pl.Float64)),
    )


def frames_by(parts: Iterable[pl.DataFrame], column: str) -> dict[str, PointFrame]:
    """The points of `as_logged` for each value of a column. Those of a series are in the order logged."""
    names = [column, *Series._fields]
    found = [(_stretches(part, names), as_points(part)) for part in parts if len(part)]
    if not found:
        return {}
    stretches, rows = (pl.concat(own, rechunk=False) for own in zip(*found, strict=True))
    del found
    series = stretches.select(names).unique(maintain_order=True)
    series = series.with_columns(
        series=pl.int_range(pl.len(), dtype=pl.UInt32).over(column),
        owner=pl.col(column).to_physical().rank("dense"),
    )
    stretches = stretches.join(series, on=names, maintain_order="left")
    listed: dict[tuple[int, str], list[Series]] = defaultdict(list)
    for name, *one, _, owner in series.iter_rows():
        listed[owner, name].append(Series(*one))

    def of_stretch(name: str) -> pl.Series:
        return pl.Series(name, stretches[name].to_numpy().repeat(stretches["length"].to_numpy()))

    rows = rows.with_columns(map(of_stretch, ["series"] if len(listed) == 1 else ["series", "owner"]))
    if stretches.select((entry < pl.col("last").shift().over(names)).any()).item():
        rows = rows.sort("entry", maintain_order=True)
    if len(listed) == 1:
        return {name: PointFrame(tuple(own), rows) for (_, name), own in listed.items()}
    owned = rows.partition_by("owner", as_dict=True, include_key=False)
    return {name: PointFrame(tuple(own), owned[owner,]) for (owner, name), own in listed.items()}


def _stretches(points: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """A series is stored in one stretch of rising entries or in few, so each is looked up only once."""
    codes = pl.col(names).to_physical()
    opens = pl.any_horizontal(codes.ne_missing(codes.shift()), entry < entry.shift())
    starts = points.select(opens.arg_true()).to_series().to_numpy().astype(np.int64)
    lengths = np.diff(starts, append=len(points))
    heads = points.select(*names, "entry")[starts]
    return heads.with_columns(last=points["entry"][starts + lengths - 1], length=lengths)
