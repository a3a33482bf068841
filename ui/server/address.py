"""The socket that the server listens on, and its address."""

import errno
import ipaddress
import socket

from ...warehouse.errors import RunlakeError

DEFAULT_PORT = 7525
_NEXT_PORTS_TRIED = 20


def listen(host: str, port: int | None) -> socket.socket:
    """Without a port, takes the default one, or else a free one."""
    ports = [*range(DEFAULT_PORT, DEFAULT_PORT + _NEXT_PORTS_TRIED), 0] if port is None else [port]
    for candidate in ports:
        try:
            return _listener(host, candidate)
        except (OSError, UnicodeError) as error:
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                raise RunlakeError(
                    f"Cannot listen on {host}, port {candidate}: {getattr(error, 'strerror', error)}. "
                    "Check --host and --port."
                ) from error
    raise RunlakeError(f"Port {ports[0]} is in use. Name another with --port, or 0 for any free one.")


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def address_of(listener: socket.socket, prefix: str, token: str) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}{prefix}/?token={token}"


def _listener(host: str, port: int) -> socket.socket:
    # IPv4 first. asyncio sends small answers without delay only if the socket names its protocol.
    family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    listener = socket.socket(family, kind, protocol)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except OSError:
        listener.close()
        raise
    return listener
