"""The names and parameters that Prefect may keep."""

import hashlib
import os
import re
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..warehouse.postgres_url import is_mistyped_login
from ..warehouse.roots import Root
from ..warehouse.stores import public_url


def storable(value: Any) -> Any:
    """As plain JSON, with no credentials in any URL."""
    if isinstance(value, dict):
        return {key: storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [storable(item) for item in value]
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        shown = "<redacted>" if is_mistyped_login(text) else public_url(text)
        return shown.encode(errors="backslashreplace").decode()
    # Listing what `Path.glob` gives would leave nothing for the load.
    return f"<{type(value).__name__}>" if isinstance(value, Iterator) else value


def warehouse_key(root: Root | str) -> str:
    """Tells warehouses apart, and is the same on every host."""
    return _key(root, str(root))


def former_key(root: Root | str) -> str:
    """The key that release 0.1 gave the warehouse on this host."""
    return _key(root, f"{socket.gethostname()}:{root}")


def _key(root: Root | str, identity: str) -> str:
    """Prefect allows only [a-z0-9-]."""
    name = "-".join(re.findall("[a-z0-9]+", Path(str(root)).name.lower()))[:40] or "lake"
    return f"{name}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:8]}"
