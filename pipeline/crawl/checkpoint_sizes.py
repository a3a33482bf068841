"""The sizes of checkpoints, from listings. No file is opened, and one that was measured is left alone."""

import json
import time
import zlib
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import suppress
from typing import NamedTuple

from ..sources.files import Folder, SourceFile, Storage, child_of, parent_of

# A file that changed this recently may still be growing. Of those, the newest few are watched.
_QUIET_SECONDS = 120
_WATCHED_FILES = 4


class CheckpointSize(NamedTuple):
    """A row of `_checkpoint_sizes`."""

    checkpoint_path: str
    listing: int
    checkpoint_bytes: int | None
    growing: str | None


def size_of(folder: Folder, state: SourceFile, known: CheckpointSize | None) -> CheckpointSize:
    """It is measured again if its state, the names in its folder or a watched file have changed."""
    names = "/".join([state.signature, *sorted(folder.files), *sorted(folder.subfolders)])
    listing, storage = zlib.crc32(names.encode(errors="replace")), state.storage
    if known and known.listing == listing:
        if not known.growing:
            return known
        with suppress(OSError):
            watched = [storage.describe(path) for path in json.loads(known.growing)]
            if _signatures(watched) == known.growing:
                return known if any(map(_is_recent, watched)) else known._replace(growing=None)
    try:
        files = list(_files_below(storage, folder.path, folder.files, folder.subfolders))
    except OSError:
        return CheckpointSize(folder.path, listing, None, None)
    recent = sorted(
        (file for file in files if _is_recent(file) and file.path != state.path),
        key=lambda file: (file.modified, file.size, file.path),
    )
    size = sum(file.size for file in files)
    return CheckpointSize(folder.path, listing, size, _signatures(recent[-_WATCHED_FILES:]))


def note_sizes(known: MutableMapping[str, CheckpointSize], found: Mapping[str, CheckpointSize]) -> bool:
    """Brings `known` up to date, and says whether that is worth a snapshot."""
    # A job writes one checkpoint at a time, and checkpoint-1000 comes after checkpoint-900.
    growing = sorted((path for path, one in found.items() if one.growing), key=lambda path: (len(path), path))
    latest = set({parent_of(path): path for path in growing}.values())
    has_news = False
    for path, size in found.items():
        if size is not (old := known.get(path)) or size.growing:
            known[path] = size = size if path in latest else size._replace(growing=None)
            has_news |= old is None or old[:-1] != size[:-1]
    return has_news


def _files_below(
    storage: Storage, path: str, files: list[str], subfolders: list[str]
) -> Iterator[SourceFile]:
    """Links to folders are not followed. What is rotated away meanwhile is not counted."""
    for name in files:
        with suppress(FileNotFoundError):
            yield storage.describe(child_of(path, name))
    for child in (child_of(path, name) for name in subfolders):
        with suppress(FileNotFoundError):
            yield from _files_below(storage, child, *storage.list(child)[:2])


def _is_recent(file: SourceFile) -> bool:
    return abs(time.time() - file.modified) < _QUIET_SECONDS


def _signatures(files: list[SourceFile]) -> str | None:
    return json.dumps({file.path: file.signature for file in files}) if files else None
