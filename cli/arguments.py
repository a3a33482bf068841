"""Arguments that are URLs where none belongs: refusing them, and not repeating their credentials."""

import re
from collections.abc import Sequence

import click

from ..warehouse.errors import RunlakeError
from ..warehouse.stores import is_url, local_path, public_url

_OPTION = re.compile(r"^(?:--[\w-]+=|-\w)")
_URL = re.compile(r"\s*([\w+]+://(.*[@?].*))", re.DOTALL)
# libpq's keyword, or a login whose postgresql:// is missing or mistyped.
_PASSWORD = re.compile(r"\bpassword=(.+)|^(?:\w+:?/+)?[\w-]+:(?!/)(.+)@", re.DOTALL)


def local_file(name: str) -> str:
    if is_url(name):
        raise RunlakeError(
            f"{public_url(name)} is a URL, which only a source, a warehouse, a backup or an export can be. "
            "Name a file on this machine."
        )
    return local_path(name)


def as_local_file(context: click.Context, option: click.Parameter, name: str | None) -> str | None:
    """The callback of each option that names a file."""
    return name and local_file(name)


def without_credentials(message: str, arguments: Sequence[str]) -> str:
    """Any message may quote an argument, as it was typed or as `repr` spells it."""
    for argument in sorted((_OPTION.sub("", one) for one in arguments), key=len, reverse=True):
        if url := _URL.match(argument):
            typed, shown = url[2], public_url(url[1]).partition("://")[2]
        elif password := _PASSWORD.search(argument):
            typed = password[0]
            shown = typed[: password.start(password.lastindex or 0) - password.start()] + "<redacted>"
            shown += "@" * bool(password[2])
        else:
            continue
        message = message.replace(typed, shown).replace(repr(typed)[1:-1], shown)
    return message
