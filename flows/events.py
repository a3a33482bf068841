"""The warehouse's notices as Prefect events. A notice stays pending until the API has stored its event."""

import logging
import time
from contextvars import ContextVar
from datetime import timedelta
from uuid import UUID

import httpx
from prefect import get_client, get_run_logger
from prefect.events import emit_event
from prefect.events.filters import EventFilter
from prefect.settings import get_current_settings

from ..pipeline.alerts.notices import Notice, mark_delivered, pending_notices
from ..warehouse.errors import RunlakeError
from ..warehouse.roots import Root
from ..warehouse.wording import counted
from .stored import storable, warehouse_key

log = logging.getLogger("runlake")

ON_TEMPORARY_SERVER = ContextVar("on_temporary_server", default=False)

_EVENTS = {
    "finding": "runlake.finding.critical",
    "changed": "runlake.warehouse.changed",
    "rejected": "runlake.files.rejected",
}
_STORING_SECONDS = 60.0
_POLL_SECONDS = 0.5
_PAGE = 50


def deliver_notices(root: Root | None) -> None:
    """Never fails the flow run: the next one sends what this one could not."""
    if root is None:
        return
    try:
        notices = pending_notices(root)
        wanted = [one for one in notices if one.kind != "finding" or one.payload["severity"] == "critical"]
        # A run that was killed may have sent some already.
        missing = _not_stored(wanted)
        for notice in missing:
            _emit(notice, root)
        # Emitting only queues an event, and a server too holds it in memory for some seconds.
        deadline = time.monotonic() + _STORING_SECONDS
        while missing and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            missing = _not_stored(missing)
        # A server that lasts for one load has not the automations of a schedule, which must hear of them too.
        if get_current_settings().api.url and not ON_TEMPORARY_SERVER.get():
            mark_delivered(root, [one for one in notices if one not in missing])
    except (RunlakeError, httpx.HTTPError) as error:
        _warn(f"Could not deliver the events of {root}, so the next flow run tries again. {error}")
    else:
        if missing:
            _warn(
                f"The Prefect API did not take {counted(len(missing), 'event')}, so the next flow run tries "
                "again. Check that websockets reach it."
            )


def _warn(message: str) -> None:
    log.warning("%s", message)
    get_run_logger().warning("%s", message)


def _emit(notice: Notice, root: Root) -> None:
    payload, warehouse = notice.payload, storable(str(root))
    if notice.kind == "finding":
        resource = {
            "prefect.resource.id": f"runlake.run.{payload['run_id']}",
            "prefect.resource.name": payload["name"],
            "runlake.check": payload["check_name"],
        }
    else:
        resource = {
            "prefect.resource.id": f"runlake.warehouse.{warehouse_key(root)}",
            "prefect.resource.name": warehouse,
        }
    emit_event(
        _EVENTS[notice.kind], resource | {"runlake.warehouse": warehouse}, payload=payload, id=notice.id
    )


def _not_stored(notices: list[Notice]) -> list[Notice]:
    stored: set[UUID] = set()
    with get_client(sync_client=True) as client:
        for start in range(0, len(notices), _PAGE):
            page = notices[start : start + _PAGE]
            since = min(one.time for one in page) - timedelta(days=1)  # clocks differ
            asked = {"id": {"id": [one.id for one in page]}, "occurred": {"since": since}}
            stored.update(
                one.id for one in client.read_events(EventFilter.model_validate(asked), _PAGE).events
            )
    return [one for one in notices if one.id not in stored]
