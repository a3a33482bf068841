"""Options that commands share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..warehouse.location import settings_in, thresholds_in, warehouse_root
from ..warehouse.query.reader import SnapshotReader
from ..warehouse.roots import Root
from .arguments import as_local_file

if TYPE_CHECKING:
    from ..pipeline.edits.editor import Editor
    from ..warehouse.config import Config
    from ..warehouse.query.session import Session

Result = TypeVar("Result")
Command = Callable[..., Any]

FORMATS = ("table", "csv", "json", "markdown")


@dataclass(frozen=True)
class Target:
    """The warehouse and the runlake.toml that a command was pointed at, as the user gave them."""

    warehouse: str | None
    config: str | None

    @functools.cached_property
    def root(self) -> Root:
        return warehouse_root(self.warehouse, self.config)

    @functools.cached_property
    def settings(self) -> "Config":
        return settings_in(self.config)

    def read(self, work: "Callable[[Session], Result]") -> Result:
        """Runs `work` on one snapshot. It may be run again, so it should print nothing."""
        return SnapshotReader(self.root).read(work)

    @property
    def thresholds(self) -> dict[str, float] | None:
        return thresholds_in(self.config)

    @property
    def editor(self) -> "Editor":
        from ..pipeline.edits.editor import Editor

        return Editor(self.root, self.settings)


def target_options(command: Command) -> Command:
    """Adds -w and --config, and passes them to the command as `target`."""

    @click.option(
        "-w", "--warehouse", metavar="DIR", help="Default: RUNLAKE_WAREHOUSE, runlake.toml's, or ./lake."
    )
    @click.option(
        "--config",
        metavar="FILE",
        callback=as_local_file,
        help="Default: RUNLAKE_CONFIG, or ./runlake.toml if there is one.",
    )
    @functools.wraps(command)
    def with_target(*args: Any, warehouse: str | None, config: str | None, **kwargs: Any) -> Any:
        return command(*args, target=Target(warehouse, config), **kwargs)

    return with_target


format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(FORMATS),
    default="table",
    help="How to print rows. Default: table.",
)
include_option = click.option(
    "--include",
    metavar="GLOB",
    multiple=True,
    help="Also read these files or folders, which would be passed over.",
)
exclude_option = click.option(
    "--exclude", metavar="GLOB", multiple=True, help="Leave these files or folders out."
)
jobs_option = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    help="Worker processes. Default: the cores that runlake may use.",
)
