"""A long text or file, a slice at a time."""

import json
from collections.abc import Iterator
from typing import AnyStr, BinaryIO

from ...warehouse.errors import BadFile
from ..sources.files import MAX_FILE_BYTES, SourceFile

# What is parsed from a slice stays in the processor's cache.
SLICE_BYTES = 512 * 1024
# A larger file is not held in memory.
HELD_BYTES = 32 * 1024**2


def head_of_long(file: SourceFile) -> bytes:
    """The first bytes of a file that is too long to hold, and is in plain UTF-8. Otherwise none."""
    head = file.head() if HELD_BYTES < file.size <= MAX_FILE_BYTES else b""
    return head if json.detect_encoding(head) == "utf-8" else b""


def blocks_in(stream: BinaryIO) -> Iterator[bytes]:
    length = 0
    while block := stream.read(SLICE_BYTES):
        if (length := length + len(block)) > MAX_FILE_BYTES:
            raise BadFile(f"unpacks to over the limit of {MAX_FILE_BYTES:,} bytes. Split it or exclude it.")
        yield block


def line_slices(text: AnyStr, newline: AnyStr) -> Iterator[AnyStr]:
    """Each but the last ends with a line's end."""
    start = 0
    while start < len(text):
        end = text.find(newline, start + SLICE_BYTES) + 1 or len(text)
        yield text[start:end]
        start = end


def line_slices_in(file: SourceFile) -> Iterator[bytes]:
    """Likewise, as they are read."""
    begun: list[bytes] = []
    with file.open() as stream:
        for block in blocks_in(stream):
            lines, newline, rest = block.rpartition(b"\n")
            if newline:
                yield b"".join([*begun, lines, newline])
                begun.clear()
            begun.append(rest)
    yield b"".join(begun)
