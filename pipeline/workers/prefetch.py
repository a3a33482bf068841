"""Downloading the next output directories' files while this one is read. In a store, waiting is the cost."""

import io
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from ..crawl.crawler import LOOSE, Candidate
from ..crawl.jobs import HomeJob
from ..sources.files import DOWNLOADS, HEAD_BYTES, LocalStorage, SourceFile, fields_of
from ..sources.packed import Unpacked
from ..sources.threads import ANY_TIME, ReadingThreads

_FILES_AHEAD = 8 * DOWNLOADS
_BYTES_AHEAD = 64 * 1024**2


@dataclass(frozen=True, slots=True)
class _Fetched(SourceFile):
    content: Future[bytes] = field(kw_only=True)

    def open(self) -> BinaryIO:
        return io.BytesIO(self.content.result(ANY_TIME))


def prefetched(jobs: Sequence[HomeJob]) -> Iterator[HomeJob]:
    """The same jobs. Each holds up to 64 MB of its remote files in memory, for as long as it is kept."""
    pool = ReadingThreads(DOWNLOADS)
    ahead: deque[tuple[HomeJob, list[int]]] = deque()
    try:
        for job in jobs:
            if all(isinstance(one.file.storage, LocalStorage) for one in job.changed) and not ahead:
                yield job
                continue
            sizes: list[int] = []
            # Of a file with a bookmark, little is needed.
            changed = [
                one if one.file.path in job.bookmarks else _started(one, sizes, pool) for one in job.changed
            ]
            ahead.append((replace(job, changed=changed), sizes))
            while (
                len(ahead) + sum(len(own) for _, own in ahead) > _FILES_AHEAD
                or sum(sum(own) for _, own in ahead) > _BYTES_AHEAD
            ):
                yield ahead.popleft()[0]
        while ahead:
            yield ahead.popleft()[0]
    finally:
        pool.shutdown(cancel_futures=True)


def _started(candidate: Candidate, sizes: list[int], pool: ReadingThreads) -> Candidate:
    file = candidate.file
    # A file that is judged by its head may be a data set, and is fetched no further than that.
    limit = HEAD_BYTES if candidate.role == LOOSE else _BYTES_AHEAD - sum(sizes)
    if isinstance(file.storage, LocalStorage) or file.size > limit:
        return candidate
    sizes.append(file.size)
    if isinstance(file, Unpacked):
        return candidate._replace(file=replace(file, packed=_fetching(file.packed, pool)))
    return candidate._replace(file=_fetching(file, pool))


def _fetching(file: SourceFile, pool: ReadingThreads) -> SourceFile:
    return _Fetched(**fields_of(file), content=pool.submit(_content, file))


def _content(file: SourceFile) -> bytes:
    with file.open() as opened:
        return opened.read()
