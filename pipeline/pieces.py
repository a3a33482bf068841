"""Going through stacked points a piece at a time, so that a long log is never copied whole."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

# Enough to hide the cost of each call into polars.
PIECE_POINTS = 500_000


class GroupedRows:
    """The row numbers of each group of keys, in the order in which the rows lie.

    The points of a key mostly lie side by side, so it sorts stretches of rows, and not the rows.
    """

    def __init__(self, key: pl.Series, group_of_key: pl.Series | None = None) -> None:
        """By default, each key is a group."""
        keys = key.to_numpy()
        starts = np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))
        groups = keys[starts] if group_of_key is None else group_of_key.to_numpy()[keys[starts]]
        order = np.argsort(groups, kind="stable")
        self._groups, self._starts = groups[order], starts[order]
        self._lengths = np.diff(starts, append=len(keys))[order]

    def of(self, is_wanted: NDArray[np.bool_]) -> pl.Series:
        """`is_wanted` has an element for each group."""
        return self._rows(is_wanted[self._groups])

    def pieces(self) -> Iterator[pl.Series]:
        """All rows, by group. No group is cut, and there is always a piece."""
        firsts = np.flatnonzero(np.diff(self._groups)) + 1
        before = self._lengths.cumsum()[firsts - 1]
        cuts = firsts[np.diff(before // PIECE_POINTS, prepend=0) > 0].tolist()
        return (self._rows(slice(*bounds)) for bounds in pairwise([0, *cuts, None]))

    def _rows(self, stretches: slice | NDArray[np.bool_]) -> pl.Series:
        starts, lengths = self._starts[stretches], self._lengths[stretches]
        rows = (starts - lengths.cumsum() + lengths).astype(np.int32).repeat(lengths)
        rows += np.arange(len(rows), dtype=np.int32)
        return pl.Series("row", rows.view(np.uint32))
