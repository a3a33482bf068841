"""The readers that a load uses."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path

from .base import Reader


@cache
def all_readers() -> dict[str, Reader]:
    """By format, best rank first. Where two claim a file, the first has it."""
    readers = _built_in()
    return {reader.format: reader for reader in sorted(readers, key=lambda reader: reader.rank)}


def rank_of(source_format: str) -> int:
    reader = all_readers().get(source_format)
    return reader.rank if reader else Reader.rank


def _built_in() -> list[Reader]:
    """Each module of this package lists its own as READERS."""
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = [importlib.import_module(f".{name}", __package__) for name in names]
    return [reader for module in modules for reader in getattr(module, "READERS", ())]
