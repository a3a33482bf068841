"""A Prefect server on a socket that the parent has bound: `python -m … DESCRIPTOR full|temporary`."""

import socket
import sys
from contextlib import suppress

from ...pipeline.children import follow_parent


def main(descriptor: str, kind: str) -> None:
    follow_parent()
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(final=True, ephemeral=kind == "temporary")
    config = uvicorn.Config(app, log_level="warning", lifespan="on", timeout_graceful_shutdown=3)
    uvicorn.Server(config).run([socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main(*sys.argv[1:])
