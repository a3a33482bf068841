"""Which runlake.toml and which warehouse a call means."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import WarehouseError
from .stores import Store, is_url, local_path

if TYPE_CHECKING:
    from .config import Config

CONFIG_NAME = "runlake.toml"
# Those whose clients can write a file only if it is absent.
_WAREHOUSE_PROTOCOLS = ("s3", "gs", "az", "abfs", "abfss")

PathLike = str | os.PathLike[str]
# Where a warehouse is. As text it holds no credentials.
Root = Path | Store


def find_config(path: PathLike | None = None) -> "Config | None":
    """The named file, else RUNLAKE_CONFIG, else runlake.toml in the working directory, if there is one."""
    path = path or os.environ.get("RUNLAKE_CONFIG")
    if not path and not os.path.exists(CONFIG_NAME):
        return None
    from .config import Config  # pydantic would double the start-up time of a plain query

    return Config.read(Path(path or CONFIG_NAME))


def warehouse_root(path: PathLike | None = None, config: PathLike | None = None) -> Root:
    """The named directory or URL, else RUNLAKE_WAREHOUSE, else runlake.toml's, else ./lake."""
    path = path or os.environ.get("RUNLAKE_WAREHOUSE")
    if not path and (settings := find_config(config)):
        path = settings.warehouse
    return root_at(os.fspath(path or "lake"))


def root_at(address: str) -> Root:
    if not is_url(address):
        return openable_path(local_path(address))
    store = Store(address)
    if store.protocol not in _WAREHOUSE_PROTOCOLS:
        raise WarehouseError(
            f"{store} cannot hold a warehouse. Name a directory, or an s3://, gs:// or az:// URL."
        )
    return store


def is_inside(place: Root, root: Root) -> bool:
    return f"{place}/".startswith(f"{root}/")


def address_of(root: Root) -> str:
    """What `root_at` takes, for another process. Unlike `str`, it keeps a URL's credentials."""
    return root.given if isinstance(root, Store) else str(root)


def openable_path(path: PathLike) -> Path:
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
