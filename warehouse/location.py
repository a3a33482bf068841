"""Which runlake.toml and which warehouse a call means."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from .roots import Root, root_at

if TYPE_CHECKING:
    from .config import Config

CONFIG_NAME = "runlake.toml"

PathLike = str | os.PathLike[str]


def find_config(path: PathLike | None = None) -> "Config | None":
    """The named file, else RUNLAKE_CONFIG, else runlake.toml in the working directory, if there is one."""
    path = path or os.environ.get("RUNLAKE_CONFIG")
    if not path and not os.path.exists(CONFIG_NAME):
        return None
    from .config import Config  # pydantic would double the start-up time of a plain query

    return Config.read(Path(path or CONFIG_NAME))


def settings_in(path: PathLike | None) -> "Config":
    """Those of `find_config`, else the defaults."""
    from .config import Config

    return find_config(path) or Config.of({})


def thresholds_in(path: PathLike | None) -> dict[str, float] | None:
    """Those of `find_config`. Without a runlake.toml, the warehouse's stored ones hold."""
    config = find_config(path)
    return config.checks if config else None


def warehouse_root(path: PathLike | None = None, config: PathLike | None = None) -> Root:
    """The named directory or URL, else RUNLAKE_WAREHOUSE, else runlake.toml's, else ./lake."""
    path = path or os.environ.get("RUNLAKE_WAREHOUSE")
    if not path and (settings := find_config(config)):
        path = settings.warehouse
    return root_at(os.fspath(path or "lake"))
