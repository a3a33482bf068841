"""Serving the flow on a schedule. Prefect's server creates the flow runs, and this process works them off.

Prefect's own `serve` is not used. It either queues every missed tick or needs a concurrency limit that a
hard kill leaves taken, and it runs the stored parameters, in which a URL has no credentials.
"""

import json
import logging
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, cast
from uuid import UUID

import httpx
from filelock import FileLock, Timeout
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.client.schemas.responses import SetStateStatus
from prefect.deployments.runner import DeploymentApplyError, RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, get_current_settings, temporary_settings
from prefect.states import Cancelled, Crashed, Pending
from prefect.types.entrypoint import EntrypointType

from ...pipeline.report import ExportFailed, IngestReport
from ...warehouse.errors import RunlakeError
from ...warehouse.location import Root
from ..direct import quiet_libraries
from ..ingest import ingest_flow
from ..stored import storable, warehouse_key
from .cadence import Cadence
from .children import child
from .server import OwnServer, api_error, full_server, has_configured_api, state_folder

log = logging.getLogger("runlake")

_POLL_SECONDS = 2.0
_VERIFY_SECONDS = 30.0

Outcome = IngestReport | RunlakeError


@contextmanager
def serving(warehouse: Root, parameters: dict[str, Any], cadence: Cadence) -> Iterator["Served"]:
    """Deploys the flow with one run due at once, and pauses the deployment on the way out."""
    quiet_libraries()
    name = warehouse_key(warehouse)
    folder = state_folder(name)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "schedule.lock", timeout=0))
        except Timeout:
            raise RunlakeError(
                f"{warehouse} has a schedule already. Stop it, and give all the sources to one schedule."
            ) from None
        server = None if has_configured_api() else stack.enter_context(full_server(folder))
        client = stack.enter_context(get_client(sync_client=True))
        try:
            deployment_id = _deploy(name, parameters, cadence)
            served = Served(client, deployment_id, name, parameters, server)
            served.begin()
        except (httpx.HTTPError, DeploymentApplyError) as error:
            raise api_error(error) from error
        # From here the next poll tries again, and Ctrl-C should not wait a minute for a server that is gone.
        stack.enter_context(temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 2}))
        stack.callback(_pause, client, deployment_id)
        yield served


def _deploy(name: str, parameters: dict[str, Any], cadence: Cadence) -> UUID:
    deployment = RunnerDeployment.from_flow(
        ingest_flow,
        name=name,
        schedule=cadence.schedule,
        paused=False,
        parameters=storable(parameters),
        description=f"Served by `runlake schedule`, {cadence.description}.",
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    return cast(UUID, deployment.apply())


def _pause(client: SyncPrefectClient, deployment_id: UUID) -> None:
    with suppress(httpx.HTTPError, ObjectNotFound):
        client.pause_deployment(deployment_id)


class Served:
    def __init__(
        self,
        client: SyncPrefectClient,
        deployment_id: UUID,
        name: str,
        parameters: dict[str, Any],
        server: OwnServer | None,
    ) -> None:
        self._client = client
        self._id = deployment_id
        self._parameters = parameters
        self._server = server
        self._verify_at = 0.0
        self.deployment = f"{ingest_flow.name}/{name}"
        self.ui = server.address if server else storable(get_current_settings().ui_url)

    def begin(self) -> None:
        self._close_abandoned_runs()
        self._client.create_flow_run_from_deployment(self._id)

    def outcomes(self) -> Iterator[Outcome]:
        """Runs one load at a time, without end."""
        reachable = True
        while True:
            if self._server:
                self._server.require_running()
            try:
                if not reachable:
                    self._close_abandoned_runs()
                run = self._claim_due_run()
            except ObjectNotFound:
                continue
            except httpx.HTTPError as error:
                if reachable:
                    log.warning("%s Loads resume when it answers.", api_error(error))
                reachable, run = False, None
            else:
                reachable = True
            if run:
                yield self._execute(run)
            else:
                time.sleep(_POLL_SECONDS)

    def _close_abandoned_runs(self) -> None:
        """Only this process runs the deployment, so whatever seems to be running is not."""
        runs = self._client.read_flow_runs(
            deployment_filter=DeploymentFilter.model_validate({"id": {"any_": [self._id]}}),
            flow_run_filter=FlowRunFilter.model_validate(
                {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
            ),
        )
        for run in runs:
            self._client.set_flow_run_state(
                run.id, Crashed(message="Its schedule was killed, or lost the API."), force=True
            )

    def _claim_due_run(self) -> FlowRun | None:
        """The latest of the runs that are due. One load does the work of all of them."""
        if time.monotonic() > self._verify_at:
            self._require_deployment()
        due = self._client.get_scheduled_flow_runs_for_deployments([self._id], datetime.now(UTC))
        ours = []
        for run in sorted(due, key=lambda run: run.expected_start_time or datetime.now(UTC)):
            if _given(run.parameters) == _given(storable(self._parameters)):
                ours.append(run)
            else:
                # Otherwise whoever reaches the server could have this account read and write any path.
                self._skip(
                    run.id, "`runlake schedule` runs only with the arguments that it was started with."
                )
        for run in ours[:-1]:
            self._skip(run.id, "A later run was due as well, and loads for both.")
        if ours and self._client.set_flow_run_state(ours[-1].id, Pending()).status == SetStateStatus.ACCEPT:
            return cast(FlowRun, ours[-1])
        return None

    def _require_deployment(self) -> None:
        try:
            self._client.read_deployment(self._id)
        except ObjectNotFound:
            raise RunlakeError(f"{self.deployment} was deleted in Prefect, so the schedule ends.") from None
        self._verify_at = time.monotonic() + _VERIFY_SECONDS

    def _skip(self, run_id: UUID, reason: str) -> None:
        self._client.set_flow_run_state(run_id, Cancelled(name="Skipped", message=reason), force=True)

    def _execute(self, run: FlowRun) -> Outcome:
        # Through a pipe, since credentials in an argument would show in `ps`.
        order = json.dumps({"flow_run_id": str(run.id), "parameters": self._parameters})
        environment = os.environ | (
            {"PREFECT_API_URL": f"{self._server.address}/api"} if self._server else {}
        )
        with tempfile.TemporaryFile() as answer:
            try:
                with child(f"{__package__}.tick", stdout=answer, env=environment) as process:
                    assert process.stdin
                    with suppress(BrokenPipeError):
                        process.stdin.write(f"{order}\n".encode())
                        process.stdin.flush()
                    cancelled = self._wait(process, run)
            except KeyboardInterrupt:
                self._settle(run, Cancelled(message="The schedule was stopped."), overrule_crash=True)
                raise
            answer.seek(0)
            result = json.loads(answer.read() or "{}") if process.returncode == 0 else {}
        if result.get("report"):
            report = IngestReport(**result["report"])
            return ExportFailed(result["error"], report) if "error" in result else report
        if cancelled:
            self._settle(run, Cancelled(), overrule_crash=True)
            return RunlakeError("It was cancelled in Prefect.")
        reason = result.get("error") or _explain_exit(process.returncode)
        self._settle(run, Crashed(message=reason))
        return RunlakeError(reason)

    def _wait(self, process: "subprocess.Popen[bytes]", run: FlowRun) -> bool:
        """Until the load ends, or somebody cancels it in Prefect, which is what it returns."""
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
                return False
            if (state := self._state_of(run)) and (state.is_cancelling() or state.is_cancelled()):
                return True

    def _state_of(self, run: FlowRun) -> State | None:
        with suppress(httpx.HTTPError, ObjectNotFound):
            return self._client.read_flow_run(run.id).state
        return None

    def _settle(self, run: FlowRun, final: State, overrule_crash: bool = False) -> None:
        """Ends a run that its process could not end. To Prefect an interrupted one looks crashed."""
        state = self._state_of(run)
        if state and (not state.is_final() or (overrule_crash and state.is_crashed())):
            with suppress(httpx.HTTPError, ObjectNotFound):
                self._client.set_flow_run_state(run.id, final, force=True)


def _given(parameters: dict[str, Any]) -> dict[str, Any]:
    """The UI's form fills in defaults, all of which are empty or false."""
    return {name: value for name, value in parameters.items() if value}


def _explain_exit(code: int) -> str:
    if code == -9:
        return "Its process was killed, most likely for lack of memory. Try fewer --jobs."
    return f"Its process ended with status {code}."
