"""A JSON list of flat, all-number objects as matrices, without a Python object for each value.

Such text alternates between numbers and the glue that leads to them, such as `}, {"loss": `. There are
few distinct pieces of glue, so Arrow hashes those and parses the numbers, in a third of a JSON parser's time.
"""

import json
import re
from functools import lru_cache

import numpy as np
import pyarrow as pa

from ..points import Floats, Ints, mix
from ..records import Matrix

_SPACE = rb"[ \t\r\n]*"
_GLUE = re.compile(rb'(?:(%s\}%s,|)%s(\{)|,)%s("[^"\\\x00-\x1f]*")%s:%s' % ((_SPACE,) * 6))
_CHUNK_BYTES = 1 << 18


def flat_matrices(data: bytes, start: int, stop: int) -> tuple[list[Matrix], int] | None:
    """The objects from `start` to the brace that ends at `stop`, and their number.

    None unless every byte is accounted for, which leaves anything else to a real parser.
    """
    text = np.frombuffer(data, np.uint8, stop - start, start)
    colons, commas = _positions(text)
    first_brace = data.find(b"}", start, stop)
    if len(colons) != len(commas) + 1 or first_brace < 0:
        return None
    before_brace = data[max(start, first_brace - 64) : first_brace]
    closing = 1 + len(before_brace) - len(before_brace.rstrip())

    bounds = np.zeros(2 * len(colons) + 1, np.int32)
    bounds[1::2] = colons + (2 if text[min(colons[0] + 1, len(text) - 1)] == ord(" ") else 1)
    bounds[2:-1:2] = commas - closing * (text[commas - 1] == ord("}"))
    bounds[-1] = len(text) - closing
    if (bounds[1:] <= bounds[:-1]).any() or text[bounds[-1] :].tobytes().strip() != b"}":
        return None
    try:
        numbers = _every_other(pa.string(), text, bounds, 0b10101010).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    glue = _every_other(pa.binary(), text, bounds, 0b01010101).dictionary_encode()
    codes = np.frombuffer(glue.indices.buffers()[1], np.int32, len(glue))[::2]
    pieces = [_piece(piece, index == 0) for index, piece in enumerate(glue.dictionary.to_pylist())]
    if None in pieces or not codes[1:].all():
        return None
    values = np.frombuffer(numbers.buffers()[1], np.float64, len(numbers))[1::2]
    return _grouped([piece for piece in pieces if piece], codes, values)


def _positions(text: np.ndarray) -> tuple[Ints, Ints]:
    """Of colons and of commas. In chunks, so that the comparisons stay in the processor's cache."""
    starts = range(0, len(text), _CHUNK_BYTES)
    found = [
        [np.flatnonzero(text[start : start + _CHUNK_BYTES] == mark) + start for mark in b":,"]
        for start in starts
    ]
    colons, commas = map(np.concatenate, zip(*found, strict=True))
    return colons, commas


def _every_other(kind: pa.DataType, text: np.ndarray, bounds: np.ndarray, mask: int) -> pa.Array:
    """The pieces between `bounds`, uncopied. Those that are not wanted are NULL."""
    wanted = bytes([mask]) * (len(bounds) // 8 + 1)
    return pa.Array.from_buffers(kind, len(bounds) - 1, list(map(pa.py_buffer, (wanted, bounds, text))))


@lru_cache(maxsize=65536)
def _piece(glue: bytes, is_first: bool) -> tuple[str, bool] | None:
    """The key that the glue ends with, and whether it opens an object."""
    found = _GLUE.fullmatch(glue)
    if not found or is_first != (found[1] == b""):
        return None
    try:
        return json.loads(found[3].decode()), found[2] is not None
    except UnicodeDecodeError:
        return None


def _grouped(
    pieces: list[tuple[str, bool]], codes: np.ndarray, values: Floats
) -> tuple[list[Matrix], int] | None:
    number_of = {key: number for number, key in enumerate(dict.fromkeys(key for key, _ in pieces))}
    keys, key = list(number_of), np.array([number_of[key] for key, _ in pieces], np.int32)[codes]
    starts = np.flatnonzero(np.array([opens for _, opens in pieces])[codes])
    widths = np.diff(starts, append=len(codes))
    layouts = np.add.reduceat(mix(np.arange(1, len(keys) + 1, dtype=np.uint64))[key], starts)
    order = np.argsort(layouts, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(layouts[order])) + 1)
    matrices = []
    for members in sorted(groups, key=lambda members: members[0]):
        width = widths[members[0]]
        if (widths[members] != width).any():
            return None
        cells = starts[members] + np.arange(width)[:, None]
        own = key[cells[:, 0]].tolist()
        if len(set(own)) < width or (key[cells] != key[cells[:, :1]]).any():
            return None  # a key twice in one object, or the same keys in another order
        matrices.append(Matrix(tuple(map(keys.__getitem__, own)), members, values[cells].T, []))
    return matrices, len(starts)
