"""The command group, and how errors and warnings reach the user."""

import importlib
import logging
import os
import pkgutil
import signal
from contextlib import suppress
from itertools import pairwise, takewhile
from typing import Any

import click

from ..warehouse.errors import RunlakeError
from ..warehouse.markup import printable
from ..warehouse.storage.races import OutcomeUnknown
from ..warehouse.version import VERSION
from . import commands
from .arguments import without_credentials
from .failure import Failure
from .rows import OWES_JSON, print_json
from .stopping import Stopping
from .terminal import color_is_off, warn

_ARGUMENTS = "runlake.arguments"
# What a command that writes says when it is interrupted before any commit.
_UNLESS_COMMITTED = dict.fromkeys(
    ("acknowledge", "forget", "ingest", "merge", "rename", "split", "tag"),
    "Nothing was committed to the warehouse.",
) | {
    "backup": "The backup is not finished. Run it again.",
    "export": "Some or all of the export may be updated. Run it again to finish it.",
}


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_ARGUMENTS] = list(args)
        return super().parse_args(ctx, args)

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
        arguments, stopping = ctx.meta[_ARGUMENTS], Stopping()
        try:
            with stopping.watching():
                return super().invoke(ctx)
        except (click.exceptions.Exit, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            is_stopped = bool(stopping.signal) or isinstance(error, KeyboardInterrupt | click.Abort)
            if is_stopped:
                outcome = stopping.committed or _UNLESS_COMMITTED.get(ctx.invoked_subcommand or "")
                message = " ".join(filter(None, ("It was interrupted.", outcome)))
            else:
                message = without_credentials(_message(error, stopping.committed), arguments)
            if ctx.meta.get(OWES_JSON):
                print_json({**(error.fields if isinstance(error, Failure) else {}), "error": message})
            if isinstance(error, click.UsageError) and not is_stopped:
                raise click.UsageError(printable(message, keep="\n"), error.ctx) from None
            if not (is_stopped or isinstance(error, RunlakeError | click.ClickException)):
                raise
            failure = click.ClickException(printable(message, keep="\n"))
            if stopping.signal and stopping.signal != signal.SIGINT:
                with suppress(OSError):  # the terminal may be gone
                    failure.show()
                ctx.exit(128 + stopping.signal)  # as a shell reports a process that the signal ended
            raise failure from None


def _asks_for_json(command: click.Command, arguments: list[str]) -> bool:
    """Not from the parsed options, since parsing them may be what fails."""
    words, options = list(takewhile("--".__ne__, arguments)), {option.name for option in command.params}
    as_format = "--format=json" in words or ("--format", "json") in pairwise(words)
    return ("as_json" in options and "--json" in words) or ("output_format" in options and as_format)


def _message(error: BaseException, committed: str | None) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    if not isinstance(error, RunlakeError):
        return f"A fault in runlake ({type(error).__name__}). Standard error has the details."
    # A Failure follows a report that names its snapshot.
    is_known = not committed or isinstance(error, Failure | OutcomeUnknown)
    return str(error) if is_known else f"{error} {committed}"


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
