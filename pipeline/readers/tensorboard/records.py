"""The framing of a TensorBoard event file: length, checksum, payload, checksum."""

import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..cells import Ints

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
        # How many bytes may be searched again, in records whose payload fails its checksum.
        self._bytes_to_search = size + 4 * BLOCK_BYTES
        self.records = 0
        # Where the first damage is, and whether the file ends within a record.
        self.damaged_at: int | None = None
        self.is_cut = False

    def __iter__(self) -> Iterator[Block]:
        offset = 0
        while offset < self._size:
            self._stream.seek(offset)
            data = self._stream.read(min(BLOCK_BYTES, self._size - offset))
            block, end = self._frame(data, offset, checking=False)
            if len(block.starts) and not self._is_intact(block):
                block, end = self._frame(data, offset, checking=True)
            if len(block.starts):
                self.records += len(block.starts)
                yield block
            if not end:
                end = self._record_bytes.get(data[: _HEADER.size], 0)
                if not len(data) < end <= self._size - offset:
                    self.is_cut = True
                    return
                self.records += 1  # a video or a graph
            offset += end

    def _frame(self, data: bytes, offset: int, checking: bool) -> tuple[Block, int]:
        """The whole records, and where the first one that is not whole starts."""
        headers: list[int] = []
        known, position, size, header = self._record_bytes.get, 0, len(data), _HEADER.size
        while position + header <= size:
            end = position + (known(data[position : position + header]) or self._length(data, position))
            if end > size:
                break
            if end > position and (not checking or self._checks(data, position + header, end - 4)):
                headers.append(position)
                position = end
                continue
            self.damaged_at = (
                offset + position if self.damaged_at is None else min(self.damaged_at, offset + position)
            )
            # Another writer may have begun inside a record that was cut. Only a made-up file has many such.
            self._bytes_to_search -= end - position
            if self._bytes_to_search < 0 and end > position:
                position = end
                continue
            found = (match.start() for match in _MAY_BE_HEADER.finditer(data, position + 1))
            position = next((at for at in found if self._length(data, at)), size - header + 1)
        starts = np.array(headers, np.int64) + header
        return Block(data, starts, starts + at_every_byte(data, "<i8")[starts - header]), position

    def _length(self, data: bytes, position: int) -> int:
        """Of the record that starts here, with its frame; 0 if none does."""
        if not self._checks(data, position, position + 8):
            return 0
        length = _HEADER.unpack_from(data, position)[0] + _FRAME_BYTES
        self._record_bytes[data[position : position + _HEADER.size]] = length
        return length

    def _checks(self, data: bytes, start: int, stop: int) -> bool:
        """Whether these bytes are followed by their checksum."""
        return self._crc(data[start:stop]) == _unmasked(int.from_bytes(data[stop : stop + 4], "little"))

    def _is_intact(self, block: Block) -> bool:
        # Bytes followed by their CRC xor the neutral word leave the CRC as it began. So with every
        # checksum rewritten that way, one call checks the whole block.
        copy = bytearray(block.data)
        words, checksums = at_every_byte(copy, "<u4"), np.concatenate([block.starts - 4, block.stops])
        words[checksums] = _unmasked(words[checksums]) ^ _NEUTRAL_WORD
        return self._crc(bytes(memoryview(copy)[: block.stops[-1] + 4])) == 0


def at_every_byte(data: bytes | bytearray, dtype: Any) -> NDArray[Any]:
    """A view whose element i is the number that starts at byte i."""
    return np.ndarray((max(len(data) - np.dtype(dtype).itemsize + 1, 0),), dtype, data, strides=(1,))


def _unmasked(checksum: Any) -> Any:
    rotated = (checksum - _MASK_DELTA) & 0xFFFF_FFFF
    return (rotated >> 17 | rotated << 15) & 0xFFFF_FFFF
