"""A gateway in front of the S3 server that records requests, and mistreats those that a test chooses."""

import http.client
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

# The request never reaches the store.
REFUSED = "refused"
# The store carries it out, and the client is told that it failed.
ANSWER_LOST = "answer lost"
# The store carries it out twice, and the client gets the second answer.
REPEATED = "repeated"
# The client is told that it failed, and the store gets it when the test calls `Gateway.late`.
LATE = "late"
# Likewise, but the client's own retry has met the first try, which is still under way.
UNDER_WAY = "under way"


class Request(NamedTuple):
    method: str
    # The key, without the bucket. Empty in a listing.
    key: str
    # The Range header, which only queries send.
    span: str | None


@dataclass
class Gateway:
    requests: list[Request] = field(default_factory=list)
    bytes_sent: int = 0
    # Called with each request before it is passed on. It may return one of the faults above.
    fault: object = staticmethod(lambda request: None)
    # What a store does that accepts If-None-Match and writes anyway.
    ignores_conditions: bool = False
    # Held from the choice of a fault to the store's answer. A lock lets one request through at a time.
    turn: AbstractContextManager = field(default_factory=nullcontext)
    late: Callable[[], object] | None = None

    def keys(self, method, under):
        return {one.key for one in self.requests if one.method == method and one.key.startswith(under)}


@contextmanager
def gateway_to(endpoint):
    """Yields the gateway and its own endpoint."""
    gateway = Gateway()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            key = unquote(urlsplit(self.path).path[1:].partition("/")[2])
            request = Request(self.command, key, self.headers.get("Range"))
            gateway.requests.append(request)
            with gateway.turn:
                fault = gateway.fault(request)
                pass_on = partial(self.passed_on, self.command, self.path, body, dict(self.headers))
                if fault in (LATE, UNDER_WAY):
                    gateway.late = pass_on
                for _ in range({REFUSED: 0, LATE: 0, UNDER_WAY: 0, REPEATED: 2}.get(fault, 1)):
                    status, headers, answer = pass_on()
            if fault == UNDER_WAY:
                status, headers, answer = 409, [], b"<Error><Code>ConditionalRequestConflict</Code></Error>"
            if gateway.ignores_conditions and status == 412:
                status, headers, answer = 200, [], b""
            if fault in (REFUSED, ANSWER_LOST, LATE):
                # Not a status that clients retry by themselves, so that runlake meets it.
                status, headers, answer = 400, [], b"<Error><Code>Made</Code><Message>up</Message></Error>"
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("transfer-encoding", "content-length") or self.command == "HEAD":
                    self.send_header(name, value)
            if self.command != "HEAD" or not headers:
                self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            if self.command != "HEAD":
                gateway.bytes_sent += len(answer)
                self.wfile.write(answer)

        def passed_on(self, *request):
            with closing(http.client.HTTPConnection(urlsplit(endpoint).netloc)) as connection:
                connection.request(*request)
                answer = connection.getresponse()
                return answer.status, answer.getheaders(), answer.read()

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            """Killed clients hang up."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield gateway, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
