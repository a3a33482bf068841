import os
import re
import secrets
import signal
import socket
import threading
from contextlib import ExitStack, suppress

import click

from ...ui.server.address import DEFAULT_PORT, address_of, is_loopback, listen
from ...warehouse.storage.snapshot import find_snapshot
from ...warehouse.stores import Store
from ..options import Target, target_options
from ..terminal import note, say, warn


def _checked_prefix(context: click.Context, parameter: click.Parameter, prefix: str) -> str:
    parts = [part for part in prefix.split("/") if part]
    if not all(re.fullmatch(r"[\w.~@+=-]+", part) and part.strip(".") for part in parts):
        raise click.BadParameter("Give only the path, as in /user/me/runlake.")
    return "".join(f"/{part}" for part in parts)


def _checked_hosts(context: click.Context, parameter: click.Parameter, hosts: tuple[str, ...]) -> set[str]:
    matches = [re.fullmatch(r"(?:([\w.-]+)|\[([0-9a-f:]+)\])(?::\d+)?", host.lower()) for host in hosts]
    if not all(matches):
        raise click.BadParameter("Give only the host's name, as in hub.example.org.")
    return {match[1] or match[2] for match in matches if match}


@click.command("ui")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help=f"0 picks a free one. Default: {DEFAULT_PORT}, or the next that is free.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--read-only", is_flag=True, help="Allow no edits from the page. PATHs are still loaded.")
@click.option("--host", metavar="ADDRESS", default="127.0.0.1", help="Listen here. Default: 127.0.0.1.")
@click.option(
    "--prefix",
    metavar="PATH",
    default="",
    callback=_checked_prefix,
    help="The path that a proxy puts in front, and does not strip.",
)
@click.option(
    "--allow-host",
    "proxy_hosts",
    metavar="NAME",
    multiple=True,
    callback=_checked_hosts,
    help="Also answer under this host name, such as a proxy's. May be repeated.",
)
@target_options
def command(
    target: Target,
    paths: tuple[str, ...],
    port: int | None,
    no_browser: bool,
    read_only: bool,
    host: str,
    prefix: str,
    proxy_hosts: set[str],
) -> None:
    """Open live charts, findings and SQL in a browser.

    Each PATH is loaded at once, and then every few seconds. The printed address holds a token: whoever has
    it can use the page. Ctrl-C stops the server.
    """
    from ...ui.server.watch import Watch

    _end_on_signals()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        # The first load runs while the web framework is imported.
        watch = stack.enter_context(Watch(paths, target.root, target.config, note))
        if not find_snapshot(target.root) and not paths:
            if isinstance(target.root, Store):
                target.root.require_bucket()
            warn(f"There is no warehouse at {target.root} yet. Name a PATH to load, or a warehouse with -w.")

        from ...ui.server.access import Access
        from ...ui.server.app import build_app
        from ...ui.server.browser import has_browser, opened_in_browser
        from ...ui.server.serve import serve
        from ...ui.server.sql_runner import SqlRunner

        own_hosts = {host.lower()}
        if not is_loopback(listener):
            own_hosts.add(socket.gethostname().lower())
            warn(
                f"Other machines can reach {host}, and the token and the data travel unencrypted. "
                "An SSH tunnel to the default address is safer."
            )
        token = secrets.token_hex(24)
        access = Access(token, read_only, prefix, frozenset(own_hosts), frozenset(proxy_hosts))
        sql = stack.enter_context(SqlRunner(target.root))
        app = build_app(target.root, target.settings, target.thresholds, access, watch, sql)
        address = address_of(listener, prefix, token)
        note(f"Serving {target.root} until Ctrl-C, at:")
        say(address)
        if not no_browser and has_browser():
            stack.enter_context(opened_in_browser(address))
        serve(app, listener)
    # All is tidied up, but Python would wait for any request that is still at work, however long it takes.
    if sum(not thread.daemon for thread in threading.enumerate()) > 1:
        os._exit(0)


def _end_on_signals() -> None:
    # Ctrl-C gets the handler of `Stopping` also in the background, where other commands ignore it.
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGTERM))
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
