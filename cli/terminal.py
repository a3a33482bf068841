"""Messages for people. Results go to stdout and everything else to stderr."""

import os
from collections.abc import Sequence

import click

from ..warehouse.markup import printable


def color_is_off() -> bool:
    """Whether the user wants no colour even in a terminal."""
    return bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"


def say(message: str) -> None:
    click.echo(printable(message))


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def warn(message: str) -> None:
    click.echo(click.style("Warning: ", fg="yellow") + printable(message, keep="\n"), err=True)


def tell(notes: Sequence[str], warnings: Sequence[str]) -> None:
    """Prints what the library says beside a result."""
    for line in notes:
        note(line)
    for warning in warnings:
        warn(warning)
