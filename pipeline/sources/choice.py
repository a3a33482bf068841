"""Choosing the storage that a source's path or URL needs."""

from collections.abc import Iterable
from importlib.util import find_spec

from ...warehouse.stores import Store, StoreError, is_url
from ..report import FileProblem
from .files import LocalStorage, Storage, is_within
from .hub_limits import ADVICE, LIMIT_LASTS


def storage_for(source: str) -> Storage:
    if not is_url(source):
        return LocalStorage()
    store = Store(source)
    if store.protocol != "hf":
        from .remote import RemoteStorage

        return RemoteStorage(store)
    if not find_spec("huggingface_hub"):
        raise StoreError(f"{store.url} needs a package that is not installed: pip install huggingface-hub")
    from .hub import HubStorage

    return HubStorage(store)


def unfinished(source: str, rejected: Iterable[FileProblem]) -> str | None:
    """Why a source that was listed has failed all the same: its store stopped serving files."""
    missed = sum(LIMIT_LASTS in one.reason and is_within(one.path, source) for one in rejected)
    if not missed:
        return None
    return f"Could not read {missed:,} of the files in {source}: {LIMIT_LASTS}. {ADVICE}"
