"""Readers that can be given only the start and the end of a log, to find what was added to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from ..sources.files import SourceFile
from .base import Log, Reader
from .cells import Ints


class AppendOnlyReader(Reader):
    """Of files that grow at their end. Its logs state their `decisions`."""

    def spliced(self, first: bytes, last: bytes) -> bytes | None:
        """A file of the whole records in a file's first bytes, and of all from a record in its last ones on.

        None if it cannot be cut. By default, a record is a line of UTF-8.
        """
        end, start = first.rfind(b"\n") + 1, last.find(b"\n") + 1
        return first[:end] + last[start:] if end and start and b"\0" not in first[:4] else None


@dataclass
class TrackedRun:
    """A run in a tracker's database, before its rows are decoded."""

    tracker_id: str
    # All that its logs depend on, apart from its rows.
    described: object
    # The rowids with commas between them, and for each column a text that grows with the rows.
    listed: str
    texts: list[bytes]
    # The logs that some of its rows make, and whether nothing in them is to be warned of.
    decode: Callable[[str], tuple[list[Log], bool]]

    @property
    def rowids(self) -> Ints:
        return np.array(self.listed.split(","), np.int64)

    @property
    def count(self) -> int:
        return self.listed.count(",") + 1

    @property
    def lengths(self) -> list[int]:
        return list(map(len, self.texts))

    def checksum(self, lengths: Sequence[int]) -> int:
        """Of the rows that it had when its texts were so long."""
        checksum = 0
        for text, length in zip(self.texts, lengths, strict=False):
            checksum = crc32(memoryview(text)[:length], checksum)
        return checksum

    def digest(self, *more: object) -> int:
        described = repr((self.tracker_id, self.described, self.lengths, more)).encode(errors="replace")
        return crc32(described) << 30 ^ self.checksum(self.lengths)

    def logs(self, rowids: Ints | None = None) -> tuple[list[Log], bool]:
        return self.decode(f"[{self.listed}]" if rowids is None else str(rowids.tolist()))


# Gives the logs of a run. It may do without decoding its rows.
RunReader = Callable[[TrackedRun], Sequence[Log]]


class DatabaseReader(Reader):
    """Of stores that hold many runs in one file."""

    def read(self, file: SourceFile) -> Sequence[Log]:
        return self.read_runs(file, lambda run: run.logs()[0])

    def read_runs(self, file: SourceFile, logs_of: RunReader) -> Sequence[Log]:
        raise NotImplementedError
