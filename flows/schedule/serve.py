"""Serving the flow on a schedule, with Prefect's `Runner`: the class behind `serve`.

It starts, cancels and watches each flow run. It is asked for one poll at a time, because its own loop runs
every missed tick, gives up when the API is down for three polls, and outlasts its deployment.
"""

import asyncio
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, cast
from uuid import UUID, uuid4

import httpx
from filelock import FileLock, Timeout
from prefect import get_client
from prefect.deployments.runner import DeploymentApplyError
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, get_current_settings, temporary_settings
from prefect.types.entrypoint import EntrypointType

from ...pipeline.children import GRACE_SECONDS
from ...pipeline.sources.threads import ANY_TIME
from ...warehouse.errors import RunlakeError
from ...warehouse.roots import Root
from ..direct import quiet_libraries
from ..stored import former_key, storable, warehouse_key
from .cadence import Cadence
from .deployment import DESCRIPTION, VERSION_PREFIX, Deployment
from .server import OwnServer, api_error, full_server, has_configured_api, state_folder
from .tick import Outcome, bound_flow, outcome_in

log = logging.getLogger("runlake")

_POLL_SECONDS = 2.0
_VERIFY_SECONDS = 30.0


@contextmanager
def serving(
    warehouse: Root, parameters: dict[str, Any], cadence: Cadence, name: str | None = None
) -> Iterator["Served"]:
    """Deploys the flow with one run due at once, and pauses the deployment on the way out."""
    quiet_libraries()
    # A load's process must import nothing from the working directory, which may be one that is crawled.
    os.environ["PYTHONSAFEPATH"] = "1"
    with ExitStack() as stack:
        folder = stack.enter_context(_own_folder(warehouse))
        server = None if has_configured_api() else stack.enter_context(full_server(folder))
        client = stack.enter_context(get_client(sync_client=True))
        runner = Runner(query_seconds=_POLL_SECONDS, prefetch_seconds=0, limit=1, pause_on_shutdown=False)
        answer, version = folder / "outcome.json", f"{VERSION_PREFIX}{uuid4().hex}"
        try:
            deployment_id = runner.add_flow(
                bound_flow(parameters, answer),
                name=name or warehouse_key(warehouse),
                schedule=cadence.schedule,
                paused=False,
                parameters=storable(parameters),
                description=f"{DESCRIPTION}, {cadence.description}.",
                version=version,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            deployment = Deployment(client, cast(UUID, deployment_id), version)
            client.create_flow_run_from_deployment(cast(UUID, deployment_id))
        except (httpx.HTTPError, DeploymentApplyError) as error:
            raise api_error(error) from error
        # From here the next poll tries again, and Ctrl-C should not wait a minute for a server that is gone.
        stack.enter_context(temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 2}))
        stack.callback(deployment.pause)
        yield Served(runner, deployment, answer, server)


@contextmanager
def _own_folder(warehouse: Root) -> Iterator[Path]:
    folder = state_folder() / warehouse_key(warehouse)
    former = folder.with_name(former_key(warehouse))
    with ExitStack() as stack:
        try:
            if former.is_dir():
                with FileLock(former / "schedule.lock", timeout=0), suppress(OSError):
                    former.rename(folder)  # it has the history and the automations of release 0.1's server
            stack.enter_context(FileLock(state_folder(folder.name) / "schedule.lock", timeout=0))
        except Timeout:
            raise RunlakeError(
                f"{warehouse} has a schedule already. Stop it, and give all the sources to one schedule."
            ) from None
        yield folder


class Served:
    def __init__(
        self, runner: Runner, deployment: Deployment, answer: Path, server: OwnServer | None
    ) -> None:
        self._runner = runner
        self._deployment = deployment
        self._answer = answer
        self._server = server
        self.deployment = deployment.name
        self.ui = server.address if server else storable(get_current_settings().ui_url)

    def outcomes(self) -> Iterator[Outcome]:
        """Runs one load at a time, without end."""
        reachable, verify_at = True, 0.0
        while True:
            if self._server:
                self._server.require_running()
            outcome = None
            try:
                if not reachable or time.monotonic() > verify_at:
                    self._deployment.require_ours()
                    self._deployment.close_abandoned_runs()
                    self._deployment.retire_predecessors()
                    verify_at = time.monotonic() + _VERIFY_SECONDS
                if run_id := self._deployment.latest_due_run():
                    outcome = self._execute(run_id)
                reachable = True
            except ObjectNotFound:
                pass
            except httpx.HTTPError as error:
                if reachable:
                    log.warning("%s Loads resume when it answers.", api_error(error))
                reachable = False
            if outcome:
                yield outcome
            time.sleep(_POLL_SECONDS)

    def _execute(self, run_id: UUID) -> Outcome | None:
        self._answer.unlink(missing_ok=True)
        try:
            _poll_once(self._runner)
        except KeyboardInterrupt:
            self._deployment.cancel(run_id)  # the runner's one poll may end before it has said so
            raise
        except RuntimeError as error:  # the runner could not start
            return outcome_in(self._answer) or api_error(error)
        if outcome := outcome_in(self._answer):
            return outcome
        state = self._deployment.state_of(run_id)
        if not state or state.is_scheduled():
            return None
        if state.name == "Skipped":
            log.warning("A load was skipped. %s", state.message)
            return None
        if state.is_cancelled() or state.is_cancelling():
            return RunlakeError("It was cancelled in Prefect.")
        if f"status code: {-signal.SIGKILL}" in (state.message or ""):
            return RunlakeError("Its process was killed, most likely for lack of memory. Try fewer --jobs.")
        return RunlakeError(state.message or "It was stopped in Prefect.")


def _poll_once(runner: Runner) -> None:
    """Until the run that is due has ended. On a thread, so that signals stay with the command."""

    def poll() -> None:
        resource_tracker.ensure_running()  # its start would undo the mask
        # The load inherits this. Ctrl-C then reaches only the schedule, which has Prefect cancel the load.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP})
        asyncio.run(runner.start(run_once=True))

    with ThreadPoolExecutor(1) as thread:
        polling = thread.submit(copy_context().run, poll)
        try:
            polling.result(ANY_TIME)
        except KeyboardInterrupt:
            while not runner.started and not polling.done():
                time.sleep(0.05)
            with suppress(RuntimeError):  # it has just ended
                runner.execute_in_background(runner.astop)
            if wait([polling], GRACE_SECONDS).not_done:
                for process in multiprocessing.active_children():
                    process.kill()
            raise
