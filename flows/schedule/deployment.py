"""A schedule's deployment in Prefect: whose it is, and which of its runs is to load."""

import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Crashed

from ...warehouse.errors import RunlakeError
from ..ingest import ingest_flow
from ..stored import former_key

log = logging.getLogger("runlake")

DESCRIPTION = "Served by `runlake schedule`"
# Each start of a schedule gives the deployment a version of its own, which begins with this.
VERSION_PREFIX = "schedule-"
# A schedule does not poll while it loads.
_ORPHANED_AFTER = timedelta(hours=1)


class Deployment:
    def __init__(self, client: SyncPrefectClient, deployment_id: UUID, version: str) -> None:
        self._client = client
        self._version = version
        self._stored = client.read_deployment(deployment_id)
        self._id = deployment_id
        self.name = f"{ingest_flow.name}/{self._stored.name}"

    def require_ours(self) -> None:
        """Of two schedules with one name, such as a pod and its replacement, the later one goes on."""
        try:
            version = self._client.read_deployment(self._id).version
        except ObjectNotFound:
            raise RunlakeError(f"{self.name} was deleted in Prefect, so the schedule ends.") from None
        if version != self._version:
            raise RunlakeError(
                f"Another schedule has taken over {self.name}, so this one ends. "
                "If they load different warehouses, give each a --name of its own."
            )

    def pause(self) -> None:
        with suppress(httpx.HTTPError, ObjectNotFound, RunlakeError):
            self.require_ours()
            self._client.pause_deployment(self._id)

    def close_abandoned_runs(self) -> None:
        """Only this process runs the deployment, so whatever seems to be running is not."""
        self._close_runs_of(self._id)

    def retire_predecessors(self) -> None:
        """Release 0.1 named a deployment after its host. One that another host still serves is left alone."""
        warehouse = self._stored.parameters["warehouse"]
        of_flow = FlowFilter.model_validate({"name": {"any_": [ingest_flow.name]}})
        for other in self._client.read_deployments(flow_filter=of_flow):
            seen = other.last_polled or other.updated or datetime.now(UTC)
            if (
                not other.paused
                and other.parameters.get("warehouse") == warehouse
                and (other.description or "").startswith(DESCRIPTION)
                and not (other.version or "").startswith(VERSION_PREFIX)
                and (other.name == former_key(warehouse) or datetime.now(UTC) - seen > _ORPHANED_AFTER)
            ):
                self._client.pause_deployment(other.id)  # which also deletes its late runs
                self._close_runs_of(other.id)
                log.warning(
                    "Paused %s/%s, an earlier schedule of this warehouse.", ingest_flow.name, other.name
                )

    def latest_due_run(self) -> UUID | None:
        """Skips the others that are due. One load does the work of all of them."""
        due = self._client.get_scheduled_flow_runs_for_deployments([self._id], datetime.now(UTC))
        if due:
            self.require_ours()
        ours = []
        for run in sorted(due, key=lambda run: run.expected_start_time or datetime.now(UTC)):
            if _given(run.parameters) == _given(self._stored.parameters):
                ours.append(run.id)
            else:
                # Otherwise whoever reaches the server could have this account read and write any path.
                self._skip(
                    run.id, "`runlake schedule` runs only with the arguments that it was started with."
                )
        for run_id in ours[:-1]:
            self._skip(run_id, "A later run was due as well, and loads for both.")
        return ours[-1] if ours else None

    def state_of(self, run_id: UUID) -> State | None:
        return self._client.read_flow_run(run_id).state

    def cancel(self, run_id: UUID) -> None:
        with suppress(httpx.HTTPError, ObjectNotFound):
            if (state := self.state_of(run_id)) and (state.is_crashed() or not state.is_final()):
                stopped = Cancelled(message="The schedule was stopped.")
                self._client.set_flow_run_state(run_id, stopped, force=True)

    def _skip(self, run_id: UUID, reason: str) -> None:
        self._client.set_flow_run_state(run_id, Cancelled(name="Skipped", message=reason), force=True)

    def _close_runs_of(self, deployment_id: UUID) -> None:
        runs = self._client.read_flow_runs(
            deployment_filter=DeploymentFilter.model_validate({"id": {"any_": [deployment_id]}}),
            flow_run_filter=FlowRunFilter.model_validate(
                {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
            ),
        )
        for run in runs:
            self._client.set_flow_run_state(
                run.id, Crashed(message="Its schedule was killed, or lost the API."), force=True
            )


def _given(parameters: dict[str, Any]) -> dict[str, Any]:
    """The UI's form fills in defaults, all of which are empty or false."""
    return {name: value for name, value in parameters.items() if value}
