"""The readers that a load uses."""

from functools import cache

from .base import Reader
from .trainer_state import TrainerStateReader


@cache
def all_readers() -> dict[str, Reader]:
    """By format, best rank first. Where two claim a file, the first has it."""
    readers: list[Reader] = [TrainerStateReader()]
    return {reader.format: reader for reader in sorted(readers, key=lambda reader: reader.rank)}


def rank_of(source_format: str) -> int:
    reader = all_readers().get(source_format)
    return reader.rank if reader else Reader.rank
