"""The command group, and how errors and warnings reach the user."""

import importlib
import logging
import os
import pkgutil
from itertools import pairwise, takewhile
from typing import Any

import click

from ..warehouse.errors import RunlakeError
from ..warehouse.markup import printable
from ..warehouse.version import VERSION
from . import commands
from .failure import Failure
from .rows import OWES_JSON, print_json
from .terminal import color_is_off, warn


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        known = self.list_commands(ctx)
        # With all of them loaded, click can suggest the nearest to a mistyped one.
        for name in [cmd_name] if cmd_name in known else known:
            self.add_command(importlib.import_module(f"{commands.__name__}.{name}").command, name)
        return super().get_command(ctx, cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        ctx.meta[OWES_JSON] = command and _asks_for_json(command, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            if ctx.meta.get(OWES_JSON):
                print_json({**(error.fields if isinstance(error, Failure) else {}), "error": _message(error)})
            if isinstance(error, RunlakeError):
                raise click.ClickException(printable(str(error), keep="\n")) from error
            raise


def _asks_for_json(command: click.Command, arguments: list[str]) -> bool:
    """Not from the parsed options, since parsing them may be what fails."""
    words, options = list(takewhile("--".__ne__, arguments)), {option.name for option in command.params}
    as_format = "--format=json" in words or ("--format", "json") in pairwise(words)
    return ("as_json" in options and "--json" in words) or ("output_format" in options and as_format)


def _message(error: BaseException) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, RunlakeError):
        return str(error)
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return "It was interrupted."
    return f"A fault in runlake ({type(error).__name__}). Standard error has the details."


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


_WARNINGS = _Warnings(logging.WARNING)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(VERSION, prog_name="runlake", message="%(prog)s %(version)s")
def main() -> None:
    """Load ML training logs into a Parquet warehouse, and query them with SQL.

    Start with `runlake ingest PATH`, then try `runlake runs`.
    """
    # numpy starts a spinning thread for each core when it is imported, for algebra that runlake never does.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if color_is_off():
        click.get_current_context().color = False
    logger = logging.getLogger("runlake")
    logger.addHandler(_WARNINGS)
    logger.propagate = False
