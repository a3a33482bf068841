"""Choosing rows of Arrow tables without polars, which must stay out of a process that is about to fork."""

from array import array
from collections.abc import Collection
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

# For each row, whether it is chosen.
Mask: TypeAlias = pa.Array | pa.ChunkedArray


def among(column: pa.Array | pa.ChunkedArray, values: Collection[Any]) -> Mask:
    """For a column of text or of whole numbers. A null is among nothing."""
    # From buffers, as pa.array imports pandas.
    if pa.types.is_integer(column.type):
        wanted = _numbers(pa.int64(), array("q", values))
    else:
        texts = [text.encode() for text in values]
        offsets = array("i", accumulate(map(len, texts), initial=0))
        wanted = pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(texts)))
    return pc.call_function("is_in", [column], pc.SetLookupOptions(wanted))


def starting_with(column: pa.ChunkedArray, start: str) -> Mask:
    return pc.call_function("starts_with", [column], pc.MatchSubstringOptions(start))


def with_last_part(paths: pa.ChunkedArray, names: Collection[str], parts: int) -> Mask:
    """Whether one of a path's last few parts is among the names."""
    options = pc.SplitPatternOptions("/", max_splits=parts, reverse=True)
    return _with_member(pc.call_function("split_pattern", [paths.combine_chunks()], options), names)


def with_word(blobs: pa.ChunkedArray, words: Collection[bytes]) -> Mask:
    """For blobs that are made of words of four bytes."""
    whole = blobs.combine_chunks()
    _, offsets, data = whole.buffers()
    ends = array("i", offsets.to_pybytes())[whole.offset : whole.offset + len(whole) + 1]
    lists = pa.ListArray.from_arrays(
        _numbers(pa.int32(), array("i", [end // 4 for end in ends])),
        pa.Array.from_buffers(pa.int32(), ends[-1] // 4, [None, data]),
    )
    return _with_member(lists, array("i", b"".join(words)))


def inverse(mask: Mask) -> Mask:
    return pc.call_function("invert", [mask])


def any_of(*masks: Mask) -> Mask:
    return reduce(partial(_pairwise, "or"), masks)


def all_of(*masks: Mask) -> Mask:
    return reduce(partial(_pairwise, "and"), masks)


def _with_member(lists: pa.Array, values: Collection[Any]) -> Mask:
    rows = pc.call_function("list_parent_indices", [lists]).filter(among(lists.flatten(), values))
    return among(_numbers(pa.int64(), array("q", range(len(lists)))), set(rows.to_pylist()))


def _numbers(kind: pa.DataType, values: array) -> pa.Array:
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def _pairwise(function: str, one: Mask, other: Mask) -> Mask:
    return pc.call_function(function, [one, other])
