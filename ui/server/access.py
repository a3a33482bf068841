"""Which requests get in. Cookies play no part, as a browser sends them to every port of a host."""

import hmac
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = {"localhost", "127.0.0.1", "::1"}
_HEADERS = {
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "content-security-policy": "frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


@dataclass(frozen=True, repr=False)
class Access:
    token: str
    read_only: bool
    # Empty, or with a slash in front and none behind.
    prefix: str
    # What this machine is called, where the server listens on more than loopback.
    own_hosts: frozenset[str]
    proxy_hosts: frozenset[str]


class Gate:
    """Refuses what may not come in, takes off the prefix, and gives every answer its protective headers."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        prefix, path = self._access.prefix, scope["path"]
        if path.startswith(f"{prefix}/"):
            scope = {**scope, "path": path.removeprefix(prefix)}
        answer: ASGIApp = self._app
        if reason := self._refusal(HTTPConnection(scope)):
            answer = PlainTextResponse(f"{reason}\n", 403)
        elif path == prefix:
            answer = _with_slash(path, scope["query_string"])
        await answer(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> str | None:
        access, scope = self._access, request.scope
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        # Any port will do, as a tunnel has its own.
        if host_name(host) not in {*_LOOPBACK, scope["server"][0], *access.own_hosts, *access.proxy_hosts}:
            return f"This server is not {host!r}. If that is your proxy, name it with --allow-host."
        if origin is not None:
            sender = origin.partition("://")[2]
            if sender.lower() != host.lower() and host_name(sender) not in access.proxy_hosts:
                return f"Pages of {origin!r} may not call this server. Name a proxy with --allow-host."
        if not self._has_token(request):
            return (
                "The token is missing or wrong. Open the whole address that `runlake ui` printed. "
                "Each start has a new token."
            )
        if access.read_only and scope["method"] != "GET" and f"{scope['path']}/".startswith("/api/edit/"):
            return "Nothing can be changed here, as `runlake ui` was started with --read-only."
        return None

    def _has_token(self, request: HTTPConnection) -> bool:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        offered = [request.query_params.get("token", ""), bearer if scheme.lower() == "bearer" else ""]
        return any(hmac.compare_digest(one.encode(), self._access.token.encode()) for one in offered)


def host_name(host: str) -> str | None:
    """In lower case and without the port. None if it is anything more than a host and a port."""
    try:
        parts = urlsplit(f"//{host}")
        _ = parts.port  # raises unless it is a number
    except ValueError:
        return None
    return parts.hostname if parts.netloc == host and "@" not in host else None


def _with_slash(path: str, query: bytes) -> Response:
    """The page's links are relative, and so is this one: a proxy may have taken off a prefix of its own."""
    location = f"./{quote(path.rpartition('/')[2])}/"
    return RedirectResponse(f"{location}?{query.decode('latin-1')}" if query else location)
