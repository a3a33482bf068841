"""One flow run on behalf of a command."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import httpx
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings

from ..pipeline.report import IngestReport
from .cluster import require_dask
from .events import ON_TEMPORARY_SERVER
from .ingest import ingest_flow
from .schedule.server import api_error, has_configured_api, temporary_server

_DELIVERY_SECONDS = 30


def run_flow(**parameters: Any) -> IngestReport:
    """Uses the configured Prefect API, or a server that lasts as long as the run."""
    if parameters.get("dask"):
        require_dask()
    quiet_libraries()
    with ExitStack() as stack:
        if not has_configured_api():
            stack.enter_context(temporary_server())
            stack.callback(ON_TEMPORARY_SERVER.reset, ON_TEMPORARY_SERVER.set(True))
        stack.enter_context(_talking_to_api())
        return ingest_flow(**parameters)


def quiet_libraries() -> None:
    """The command reports the outcome. Prefect's log still goes to its API, with any traceback."""
    if get_current_settings().logging.level != "DEBUG":
        for handler in logging.getLogger().handlers:
            handler.addFilter(logging.Filter("runlake"))
        os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"  # for a schedule's loads
        logging.getLogger("distributed").addHandler(logging.NullHandler())


@contextmanager
def _talking_to_api() -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        raise api_error(error) from error
    finally:
        # Both are sent in the background, and must arrive before a server of our own stops.
        EventsWorker.drain_all(timeout=_DELIVERY_SECONDS)
        APILogWorker.drain_all(timeout=_DELIVERY_SECONDS)
