"""The web application: the page, its assets and the state, with the routes of the other modules."""

import logging
import traceback

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, Response
from starlette.exceptions import HTTPException as RoutingError
from starlette.middleware.gzip import GZipMiddleware
from starlette.types import ASGIApp

from ...warehouse.config import Config
from ...warehouse.errors import RunlakeError
from ...warehouse.query.reader import SnapshotReader
from ...warehouse.roots import Root
from ...warehouse.storage.attempts import last_good_check
from ...warehouse.storage.snapshot import find_snapshot
from ..page import ASSETS, live_page, plotly_path
from ..queries.loads import load_history
from .access import Access, Gate
from .figures import figure_routes
from .plain import as_json
from .sql_routes import sql_routes
from .sql_runner import SqlRunner
from .watch import Watch


def build_app(
    root: Root,
    config: Config,
    thresholds: dict[str, float] | None,
    access: Access,
    watch: Watch,
    sql: SqlRunner,
) -> ASGIApp:
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        # Traces would hold the token.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    reader = SnapshotReader(root)
    app.add_middleware(GZipMiddleware, minimum_size=10_000, compresslevel=1)
    for kind in (RunlakeError, RequestValidationError, RoutingError, Exception):
        app.add_exception_handler(kind, _failure)

    @app.get("/")
    def page() -> Response:
        return HTMLResponse(live_page(access.token))

    @app.get("/assets/plotly.js")
    def plotly() -> Response:
        return FileResponse(
            plotly_path(), media_type="text/javascript", headers={"cache-control": "private, max-age=86400"}
        )

    @app.get("/api/state")
    def state() -> Response:
        # Read first: a load that is shown as over has its snapshot shown too.
        loading, error = watch.loading, watch.error
        snapshot = find_snapshot(root)
        return _json(
            {
                "warehouse": str(root),
                "snapshot": snapshot.number if snapshot else None,
                "read_only": access.read_only,
                "watching": watch.paths,
                "loading": loading,
                "checked_at": last_good_check(root),
                "load_error": error,
            }
        )

    @app.get("/api/loads")
    def loads() -> Response:
        return _json({"checked_at": last_good_check(root), **reader.read(load_history)})

    app.include_router(sql_routes(reader, sql, ASSETS / "cookbook.json"))
    app.include_router(figure_routes(root, config, thresholds))
    return Gate(app, access)


def _json(value: object, status: int = 200) -> Response:
    return Response(as_json(value), status, media_type="application/json")


async def _failure(request: Request, error: Exception) -> Response:
    route = f"{request.method} {request.scope['path']}"
    if isinstance(error, RunlakeError):
        return _json({"error": str(error)}, 400)
    if isinstance(error, RequestValidationError):
        problems = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        return _json({"error": f"The request is malformed. {'; '.join(problems)}."}, 400)
    if isinstance(error, RoutingError):
        return _json({"error": f"{route}: {error.detail}."}, error.status_code)
    logging.getLogger("runlake").error("%s failed.\n%s", route, "".join(traceback.format_exception(error)))
    return _json({"error": f"A fault in runlake: {error!r}. The server's terminal has the details."}, 500)
