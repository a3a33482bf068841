"""The framing of a TensorBoard event file: length, checksum, payload, checksum."""

import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..points import Ints, Mask

BLOCK_BYTES = 16 * 1024**2

_HEADER = struct.Struct("<QI")
_FRAME_BYTES = _HEADER.size + 4
_MAY_BE_HEADER = re.compile(rb"(?=(?!\0{4}).{4}\0{4}.{4})", re.DOTALL)
_MASK_DELTA = 0xA282_EAD8
# The four bytes whose CRC32C is that of no bytes.
_NEUTRAL_WORD = 0x9BE0_9BAB


class Block(NamedTuple):
    """Bytes of the file, and where in them the payloads with a good checksum are."""

    data: bytes
    starts: Ints
    stops: Ints


class RecordFile:
    """Yields a file's records a block at a time, stepping over damage and records larger than that."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        from google_crc32c import value

        self._crc = value
        self._stream, self._size = stream, size
        self._record_bytes: dict[bytes, int] = {}
        self.records = 0
        # Where the first damage is, and whether the file ends within a record.
        self.damaged_at: int | None = None
        self.is_cut = False

    def __iter__(self) -> Iterator[Block]:
        offset = 0
        while offset < self._size:
            self._stream.seek(offset)
            data = self._stream.read(min(BLOCK_BYTES, self._size - offset))
            starts, end = self._frame(data, offset)
            if len(starts):
                yield self._checked(data, starts, offset)
            if not end:
                end = self._record_bytes.get(data[: _HEADER.size], 0)
                if not len(data) < end <= self._size - offset:
                    self.is_cut = True
                    return
                self.records += 1  # a video or a graph
            offset += end

    def _frame(self, data: bytes, offset: int) -> tuple[Ints, int]:
        """Where the whole records start, and where the first one that is not whole does."""
        starts: list[int] = []
        known, position, size = self._record_bytes.get, 0, len(data)
        while position + _HEADER.size <= size:
            length = known(data[position : position + _HEADER.size]) or self._length(data, position)
            if not length:
                self._note_damage(offset + position)
                found = (match.start() for match in _MAY_BE_HEADER.finditer(data, position + 1))
                position = next((at for at in found if self._length(data, at)), size - _HEADER.size + 1)
            elif position + length <= size:
                starts.append(position)
                position += length
            else:
                break
        return np.array(starts, np.int64), position

    def _length(self, data: bytes, position: int) -> int:
        """Of the record that starts here, with its frame; 0 if none does."""
        length, checksum = _HEADER.unpack_from(data, position)
        if self._crc(data[position : position + 8]) != _unmasked(checksum):
            return 0
        self._record_bytes[data[position : position + _HEADER.size]] = length + _FRAME_BYTES
        return length + _FRAME_BYTES

    def _checked(self, data: bytes, headers: Ints, offset: int) -> Block:
        starts = headers + _HEADER.size
        stops = starts + at_every_byte(data, "<i8")[headers]
        good = self._intact(data, starts, stops)
        if not good.all():
            self._note_damage(offset + int(headers[~good][0]))
        self.records += int(good.sum())
        return Block(data, starts[good], stops[good])

    def _intact(self, data: bytes, starts: Ints, stops: Ints) -> Mask:
        # Bytes followed by their CRC xor the neutral word leave the CRC as it began. So with every
        # checksum rewritten that way, one call checks the whole block.
        copy = bytearray(data)
        words, checksums = at_every_byte(copy, "<u4"), np.concatenate([starts - 4, stops])
        words[checksums] = _unmasked(words[checksums]) ^ _NEUTRAL_WORD
        if self._crc(bytes(memoryview(copy)[: stops[-1] + 4])) == 0:
            return np.ones(len(starts), bool)
        actual = [
            self._crc(data[start:stop]) for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)
        ]
        return (words[stops] ^ _NEUTRAL_WORD) == actual

    def _note_damage(self, offset: int) -> None:
        self.damaged_at = offset if self.damaged_at is None else min(self.damaged_at, offset)


def at_every_byte(data: bytes | bytearray, dtype: Any) -> NDArray[Any]:
    """A view whose element i is the number that starts at byte i."""
    return np.ndarray((max(len(data) - np.dtype(dtype).itemsize + 1, 0),), dtype, data, strides=(1,))


def _unmasked(checksum: Any) -> Any:
    rotated = (checksum - _MASK_DELTA) & 0xFFFF_FFFF
    return (rotated >> 17 | rotated << 15) & 0xFFFF_FFFF
