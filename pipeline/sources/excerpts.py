"""The few parts of a large file that show whether it has only grown, and a file that is made of some."""

import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from .files import DOWNLOADS, MAX_FILE_BYTES, LocalStorage, SourceFile, fields_of
from .packed import Unpacked
from .threads import ANY_TIME, ReadingThreads

# A smaller file is soon read whole.
LEAST_BYTES = 1024**2
# The first part ends and the last begins at a multiple of this, as the blocks of a W&B file do.
BLOCK_BYTES = 32 * 1024

_FIRST_BYTES, _LAST_BYTES = 4 * BLOCK_BYTES, 8 * BLOCK_BYTES
_WINDOW_BYTES, _MOST_WINDOWS = 4096, 32


def is_sampled(file: SourceFile) -> bool:
    return file.size >= LEAST_BYTES and not isinstance(file, Unpacked)


class Sample:
    """Of a file's first `size` bytes: the first part, evenly spaced windows, and the last part."""

    def __init__(self, size: int) -> None:
        self.size = size
        last = (size - _LAST_BYTES) // BLOCK_BYTES * BLOCK_BYTES
        # A power of two, so that a longer sample needs no window that a shorter one has passed over.
        stride = 1 << (size // _MOST_WINDOWS).bit_length()
        windows = ((at, at + _WINDOW_BYTES) for at in range(0, last, stride) if at >= _FIRST_BYTES)
        self.spans = [(0, _FIRST_BYTES), *windows, (last, size)]
        self._parts = [b""] * len(self.spans)

    @property
    def first(self) -> bytes:
        return self._parts[0]

    @property
    def last(self) -> bytes:
        return self._parts[-1]

    def take(self, position: int, data: bytes) -> None:
        """Keeps what it needs of bytes that were read at this position."""
        for index, (start, stop) in enumerate(self.spans):
            if position <= (reached := start + len(self._parts[index])) < stop:
                self._parts[index] += data[reached - position : stop - position]

    def checksum(self) -> int | None:
        """None unless it is complete."""
        if list(map(len, self._parts)) != [stop - start for start, stop in self.spans]:
            return None
        return int.from_bytes(hashlib.sha256(b"".join(self._parts)).digest()[:8])


def read_from(file: SourceFile, size: int) -> tuple[Sample, bytes, Sample]:
    """The sample of the file as it was with `size` bytes, the bytes after those, and its sample now."""
    before, now = Sample(size), Sample(file.size)
    spans = [*before.spans[:-1], (before.spans[-1][0], file.size)]
    data = b""
    for (start, _), data in zip(spans, _contents(file, spans), strict=True):
        before.take(start, data)
        now.take(start, data)
    return before, data[len(before.last) :], now


def _contents(file: SourceFile, spans: list[tuple[int, int]]) -> Iterator[bytes]:
    if isinstance(file.storage, LocalStorage):
        yield from (file.read_span(*span) for span in spans)
    else:
        with ReadingThreads(DOWNLOADS) as pool:
            yield from pool.map(file.read_span, *zip(*spans, strict=True), timeout=ANY_TIME)


@dataclass(frozen=True, slots=True)
class Sampled(SourceFile):
    """Fills its sample from what is read. It ends where it did when it was listed, whatever came since."""

    source: SourceFile = field(kw_only=True)
    sample: Sample = field(kw_only=True)

    @classmethod
    def of(cls, file: SourceFile) -> "Sampled":
        return cls(**fields_of(file), source=file, sample=Sample(file.size))

    def open(self) -> BinaryIO:
        return _Sampling(self.source.open(), self.sample)  # pyright: ignore[reportReturnType]


class _Sampling(io.BufferedIOBase):
    def __init__(self, stream: BinaryIO, sample: Sample) -> None:
        self._stream, self._sample, self._position = stream, sample, 0

    def read(self, size: int | None = -1) -> bytes:
        data = self._stream.read(-1 if size is None else size)[: max(self._sample.size - self._position, 0)]
        self._sample.take(self._position, data)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = self._stream.seek(offset, whence)
        return self._position

    def close(self) -> None:
        self._stream.close()
        super().close()


@dataclass(frozen=True, slots=True)
class Excerpt(SourceFile):
    """A file without its middle."""

    source: SourceFile = field(kw_only=True)
    content: bytes = field(kw_only=True)

    @classmethod
    def of(cls, file: SourceFile, content: bytes) -> "Excerpt":
        return replace(cls(**fields_of(file), source=file, content=content), size=len(content))

    def open(self) -> BinaryIO:
        return io.BytesIO(self.content)

    def read(self, limit: int = MAX_FILE_BYTES) -> bytes:
        """Is refused if the whole file would be."""
        return self.source.read(limit) if self.source.size > limit else self.content
