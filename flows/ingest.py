"""The stages of a load as Prefect tasks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, cast

from prefect import Flow, State, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, get_run_context
from prefect.futures import PrefectFuture, as_completed
from prefect.runtime import deployment, task_run
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.states import Completed
from prefect.task_runners import ProcessPoolTaskRunner, TaskRunner, ThreadPoolTaskRunner
from prefect.utilities.annotations import quote

from ..pipeline.attempts import recorded_attempt, recorded_failure, root_to_record_in
from ..pipeline.load import Load, open_load
from ..pipeline.report import IngestReport
from ..pipeline.request import Request
from ..pipeline.sources.named import Root
from ..pipeline.workers.batch import process_batch
from ..pipeline.workers.messages import Batch, BatchResult
from ..pipeline.workers.pool import worker_pool
from ..warehouse.errors import Locked, RunlakeError
from ..warehouse.roots import Root as WarehouseRoot
from ..warehouse.storage.races import Overtaken, until_committed
from . import outcome
from .cluster import Cluster, Read, cluster_for, portable
from .credentials import is_block_name, with_credentials
from .events import deliver_notices
from .stored import storable

_RETRY_DELAYS = [1.0, 4.0, 15.0]


class _TransientReadError(Exception):
    transient = True


def _is_transient(task: Any, run: Any, state: State) -> bool:
    """A bad file, a wrong path or a wrong key would only fail again."""
    return getattr(state.data, "transient", False)


def _will_retry() -> bool:
    return task_run.run_count <= len(_RETRY_DELAYS)


# The warehouse knows what has been loaded. A cached task would only hide that a file has changed.
_ONCE: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
_RETRIED = _ONCE | {
    "retries": len(_RETRY_DELAYS),
    "retry_delay_seconds": _RETRY_DELAYS,
    "retry_condition_fn": _is_transient,
}


@task(name="find-sources", **_RETRIED)
def _find_sources(request: Callable[[], Request]) -> Request:
    return request()


@task(name="crawl", **_RETRIED)
def _crawl(load: Load) -> None:
    load.crawl(will_retry=_will_retry())


@task(name="read-batch", **_RETRIED)
def _read_batch(read: Read) -> BatchResult:
    result = read()
    # The last attempt stands: what failed in it is rejected until the next load, and the rest is loaded.
    if (paths := result.transient_errors) and _will_retry():
        raise _TransientReadError(f"Could not read {len(paths):,} of the batch's files, such as {paths[0]}")
    return result


@task(name="commit", **_ONCE)
def _commit(load: Load) -> IngestReport | Overtaken:
    try:
        return load.commit()
    except Overtaken as lost:
        return lost  # a lost race is no failure of the task


@task(name="export", **_ONCE)
def _export(load: Load, report: IngestReport) -> None:
    load.export(report)


def _as_tasks(reads: Iterator[Read], in_flight: int) -> Iterator[BatchResult]:
    running: list[PrefectFuture[BatchResult]] = []
    while running := running + [_read_batch.submit(read) for read in islice(reads, in_flight - len(running))]:
        finished = next(as_completed(running))
        running.remove(finished)
        yield finished.result()


def _run_batches(
    batches: Iterable[Batch], count: int, roots: list[Root], workers: int, cluster: Cluster | None
) -> Iterator[BatchResult]:
    """By default a task is a thread that waits for a worker, so no worker needs a way to the Prefect API."""
    for_elsewhere = (portable(batch, roots) for batch in batches)
    if _chosen_task_runner():
        try:
            with cluster.explained_errors() if cluster else nullcontext():
                yield from _as_tasks(for_elsewhere, workers + 1)
        except BrokenExecutor as error:
            raise RunlakeError(
                "A process of the task runner died. Nothing was committed. Check that it has enough memory, "
                "and that the script calls the flow under `if __name__ == '__main__':`."
            ) from error
    elif cluster:
        yield from _as_tasks((partial(cluster.run, read) for read in for_elsewhere), workers + 1)
    elif min(count, workers) <= 1:
        yield from _as_tasks((partial(process_batch, batch) for batch in batches), 1)
    else:
        with worker_pool(min(count, workers)) as pool:

            def in_pool(batch: Batch) -> BatchResult:
                return pool.submit(process_batch, batch).result()

            yield from _as_tasks((partial(in_pool, batch) for batch in batches), workers + 1)


def _chosen_task_runner() -> TaskRunner[Any] | None:
    """The flow's own, if it runs tasks outside this process."""
    runner = cast(FlowRunContext, get_run_context()).task_runner
    return None if isinstance(runner, ThreadPoolTaskRunner) else runner


def _one_server() -> AbstractContextManager[Any]:
    """With no API configured, each process of a pool would start a server of its own, on one database."""
    if get_current_settings().api.url or not isinstance(_chosen_task_runner(), ProcessPoolTaskRunner):
        return nullcontext()
    return temporary_settings({PREFECT_API_URL: str(get_run_context().client.api_url)})


def _load(request: Request, cluster: Cluster | None) -> IngestReport:
    with open_load(request) as load:
        _crawl(load)
        workers = request.jobs or (cluster.count_threads() if cluster else load.workers)
        load.read(partial(_run_batches, roots=request.roots, workers=workers, cluster=cluster), workers)
        if isinstance(report := _commit(load), Overtaken):
            raise report
        if request.export:
            _export(load, cast(IngestReport, quote(report)))
        load.conclude(report)
        return report


def _attempt(
    resolve: Callable[[], Request], root: WarehouseRoot | None, dask: str | None
) -> IngestReport | State:
    request = None
    try:
        with recorded_attempt(root) as attempt:
            request = _find_sources(resolve)
            attempt.sources = request.sources.paths
            with cluster_for(dask, _chosen_task_runner()) as cluster, _one_server():
                load = partial(_load, request, cluster)
                attempt.report = until_committed(load, request.config.lock_wait_seconds)
            return attempt.report
    except (Locked, Overtaken) as error:
        if not deployment.id or not request or request.config.lock_wait_seconds:
            raise
        # The deployment's next run does the work. Of a cancelled state, Prefect would log a traceback.
        return Completed(name="Skipped", message=str(error))


class _IngestFlow(Flow[..., IngestReport]):
    """Stores its parameters without the credentials that a URL may hold."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        if parameters.get("credentials") and not is_block_name(parameters["credentials"]):
            parameters = parameters | {"credentials": "<redacted>"}
        return super().serialize_parameters(storable(parameters))

    def with_options(self, **options: Any) -> "_IngestFlow":
        copy = super().with_options(**options)
        copy.__class__ = _IngestFlow
        return cast(_IngestFlow, copy)


# `Request.of` checks the arguments, as it does for `ingest`. The annotations give the UI its form.
@partial(_IngestFlow, name="runlake-ingest", validate_parameters=False, persist_result=False)
def ingest_flow(
    sources: list[str | Path] | str | Path | None = None,
    warehouse: str | Path | None = None,
    *,
    config: str | Path | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    jobs: int | None = None,
    dry_run: bool = False,
    restore_forgotten: bool = False,
    reread: bool = False,
    export: str | Path | None = None,
    strict: bool = False,
    dask: str | None = None,
    credentials: str | None = None,
) -> IngestReport:
    """Loads the training logs under `sources` into the warehouse, reading only what has changed.

    The arguments and the report are those of `runlake.pipeline.ingest`. With `dask`, the address of a Dask
    scheduler, that cluster's workers read the logs. `credentials` names a Prefect block with keys for URLs.
    """
    root = None
    try:
        if credentials:
            # Without the block, a URL would be opened with whatever key and endpoint the machine has.
            keyless = root_to_record_in(warehouse, config, dry_run)
            root = keyless if isinstance(keyless, Path) else None
            with recorded_failure(root):
                sources, warehouse, export = with_credentials(credentials, sources, warehouse, export, config)
        root = root_to_record_in(warehouse, config, dry_run)
        resolve = partial(
            Request.of,
            sources,
            warehouse,
            config=config,
            include=include,
            exclude=exclude,
            jobs=jobs,
            dry_run=dry_run,
            restore_forgotten=restore_forgotten,
            reread=reread,
            export=export,
            strict=strict,
        )
        result = _attempt(resolve, root, dask)
    except Exception as error:
        # What was committed, by this run or by any other writer, is news all the same.
        deliver_notices(root)
        if isinstance(error, RunlakeError):
            outcome.publish_failure(error)
        raise
    if isinstance(result, IngestReport):
        deliver_notices(root)
        outcome.publish(result)
    return cast(IngestReport, result)
