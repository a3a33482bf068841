"""Joining the first blocks of a .wandb file to its last, without the halves of records where they meet."""

from collections.abc import Iterator

from .records import BLOCK, CHUNK, FIRST, FULL, HEADER, HEADERS, LAST


def spliced(first: bytes, last: bytes) -> bytes | None:
    """Both begin at a block. A block may end in zeros, so all later ones stay where a reader expects them."""
    ends = [end for _, end, kind in _chunks(first, len(HEADER)) if kind in (FULL, LAST)]
    start = next((start for start, _, kind in _chunks(last, 0) if kind in (FULL, FIRST)), len(last))
    following = start // BLOCK * BLOCK + BLOCK
    if not first.startswith(HEADERS) or not ends or following > len(last):
        return None
    return _padded(first[: ends[-1]]) + _padded(last[start:following]) + last[following:]


def _chunks(data: bytes, position: int) -> Iterator[tuple[int, int, int]]:
    """Start, end and kind. Their checksums are left to the reader."""
    while position + CHUNK.size <= len(data):
        _, length, kind = CHUNK.unpack_from(data, position)
        end, limit = position + CHUNK.size + length, position // BLOCK * BLOCK + BLOCK
        if kind and end <= limit:
            yield position, end, kind
        position = end if kind and end < limit else limit


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % BLOCK)
