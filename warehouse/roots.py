"""Where a warehouse is: a directory, or a place in an object store."""

import os
from pathlib import Path

from .errors import WarehouseError
from .stores import Store, is_url, local_path

# As text, it holds no credentials.
Root = Path | Store

# Those whose clients can write a file only if it is absent.
_WAREHOUSE_PROTOCOLS = ("s3", "gs", "az", "abfs", "abfss")


def root_at(address: str) -> Root:
    if not is_url(address):
        return openable_path(local_path(address))
    store = Store(address)
    if store.protocol not in _WAREHOUSE_PROTOCOLS:
        raise WarehouseError(
            f"{store} cannot hold a warehouse. Name a directory, or an s3://, gs:// or az:// URL."
        )
    store.require_plain_path()
    return store


def is_inside(place: Root, root: Root) -> bool:
    return f"{place}/".startswith(f"{root}/")


def address_of(root: Root) -> str:
    """What `root_at` takes, for another process. Unlike `str`, it keeps a URL's credentials."""
    return root.given if isinstance(root, Store) else str(root)


def openable_path(path: str) -> Path:
    """The absolute path with links resolved, for a directory that DuckDB is to read or write."""
    real = os.path.realpath(os.path.expanduser(path))
    try:
        real.encode()
    except UnicodeEncodeError:
        shown = os.fsencode(real).decode(errors="backslashreplace")
        raise WarehouseError(
            f"The path {shown} is not UTF-8, so DuckDB cannot open it. Rename that directory, or use another."
        ) from None
    return Path(real)
