"""Running the application until a signal ends it."""

import logging
import socket

import uvicorn
from starlette.types import ASGIApp


def serve(app: ASGIApp, listener: socket.socket) -> None:
    # Its access log would hold the token, and the application reports its own faults.
    logger = logging.getLogger("uvicorn")
    logger.addHandler(logging.NullHandler())
    logger.propagate = False
    config = uvicorn.Config(
        app,
        interface="asgi3",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(config).run([listener])
