"""Comparing two readings of a log by what was logged. No guessed split, dataset or name takes part."""

from functools import lru_cache
from zlib import crc32

import polars as pl

from ..pieces import PIECE_POINTS
from ..points import PointFrame, Series


def fingerprints(points: PointFrame, *columns: str, keyed: bool = True) -> pl.Series:
    """A hash of each point's raw key, value and these columns. NaN equals null. They are never stored."""
    key = [pl.lit(_raw_keys(points.series)).gather(pl.col("series")).alias("key")] * keyed
    value = pl.col("value").fill_null(float("nan"))
    return points.rows.select(pl.struct(value, *key, *columns).hash()).to_series()


def sightings(points: PointFrame) -> pl.Series:
    """Without steps, which a reader may number otherwise once a file has grown."""
    return fingerprints(points, "wall_time")


def missing(ours: pl.Series, theirs: pl.Series) -> pl.Series:
    """Which of ours they lack. One that we have twice and they have once is missing once."""
    absent = ~ours.is_in(theirs.implode())
    if ours.n_unique() == len(ours):
        return absent
    theirs = theirs.sort()
    twins_there = theirs.search_sorted(ours, "right") - theirs.search_sorted(ours, "left")
    return ours.rank("ordinal") - ours.rank("min") >= twins_there


def lacking(ours: PointFrame, theirs: PointFrame, column: str) -> PointFrame:
    """Those of our points that they lack, told apart by this column."""
    if is_start_of(ours, theirs, column):
        return PointFrame.empty()
    return ours.filter(missing(fingerprints(ours, column), fingerprints(theirs, column)))


def is_start_of(ours: PointFrame, theirs: PointFrame, column: str) -> bool:
    """Whether they are our points and some later entries. Most logs only grow, and this takes no memory."""
    if not 0 < len(ours) <= len(theirs):
        return False
    is_early = pl.col("entry") <= ours.rows["entry"].max()
    return _checksum(ours, column) == _checksum(theirs, column, where=is_early)


def same_points(one: PointFrame, other: PointFrame) -> bool:
    if one is other or len(one) != len(other):
        return one is other
    ours, theirs = (_checksum(points, "step", "epoch", "wall_time") for points in (one, other))
    return ours == theirs


def _checksum(points: PointFrame, *columns: str, where: pl.Expr | None = None) -> int:
    """Of the points in any order."""
    total = 0
    for rows in points.rows.iter_slices(PIECE_POINTS):
        piece = PointFrame(points.series, rows if where is None else rows.filter(where))
        # Hashed again, as the hash of a struct is too regular in its fields to be added up.
        total += int(fingerprints(piece, *columns).hash().to_numpy().sum())
    return total % 2**64


@lru_cache(maxsize=1024)
def _raw_keys(series: tuple[Series, ...]) -> pl.Series:
    return pl.Series([crc32(one.raw_key.encode(errors="replace")) for one in series], dtype=pl.UInt32)
