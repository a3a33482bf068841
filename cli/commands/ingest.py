import gc
import os

import click

from ..failure import Failure
from ..load_summary import print_report, print_summary, progress_bar, warn_of_problems
from ..options import Target, exclude_option, include_option, jobs_option, target_options


@click.command("ingest")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@include_option
@exclude_option
@jobs_option
@click.option("--dry-run", is_flag=True, help="Read and report, but write nothing.")
@click.option("--strict", is_flag=True, help="Exit with 1 if a file is rejected. The others still load.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON, also on failure.")
@click.option("--restore-forgotten", is_flag=True, help="Bring back the forgotten runs under these paths.")
@click.option("--reread", is_flag=True, help="Read unchanged files too, and correct their runs in place.")
@click.option("--export", metavar="DEST", help="Refresh the BI export in DEST if the load changes something.")
@click.option(
    "--prefect/--no-prefect", default=None, help="Run as a Prefect flow. Default: if PREFECT_API_URL is set."
)
@click.option(
    "--dask", metavar="ADDRESS", help="Read on the Dask cluster with this scheduler, as a Prefect flow."
)
@target_options
def command(
    target: Target,
    paths: tuple[str, ...],
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    jobs: int | None,
    dry_run: bool,
    strict: bool,
    as_json: bool,
    restore_forgotten: bool,
    reread: bool,
    export: str | None,
    prefect: bool | None,
    dask: str | None,
) -> None:
    """Load training logs from directories, files or URLs.

    Only new and changed files are read. Without PATH, loads the sources in runlake.toml.
    """
    gc.set_threshold(100_000)  # the imports leave no garbage, and looking for it takes a tenth of their time
    from ...pipeline.attempts import recorded_failure, root_to_record_in, why_nothing_was_found
    from ...pipeline.load import run_load
    from ...pipeline.report import LoadFailed
    from ...pipeline.request import Request
    from ...pipeline.workers.pool import tune_process

    if dask and prefect is False:
        raise click.UsageError("--dask works through Prefect, so it cannot go with --no-prefect.")
    as_flow = bool(dask or (os.environ.get("PREFECT_API_URL") if prefect is None else prefect))
    options = {
        "config": target.config,
        "include": list(include),
        "exclude": list(exclude),
        "jobs": jobs,
        "dry_run": dry_run,
        "restore_forgotten": restore_forgotten,
        "reread": reread,
        "export": export,
        "strict": strict,
    }
    try:
        with recorded_failure(root_to_record_in(target.warehouse, target.config, dry_run)):
            if not paths and not target.settings.sources:
                raise click.UsageError("Name a directory to load, or list `sources` in runlake.toml.")
            # A mistake in the arguments is reported before Prefect spends seconds on starting.
            request = Request.of(paths, target.warehouse, will_retry=as_flow, **options)
            if as_flow:
                from ...flows.direct import run_flow

                report = run_flow(sources=list(paths), warehouse=target.warehouse, dask=dask, **options)
            else:
                tune_process()
                with progress_bar() as progress:
                    report = run_load(request, progress)
        if problem := why_nothing_was_found(report, request.sources.paths):
            raise LoadFailed(problem, report)
    except LoadFailed as error:
        if error.report is None:
            raise
        warn_of_problems(error.report)
        if not as_json:
            print_summary(error.report)
        raise Failure(str(error), error.report.model_dump()) from error
    print_report(report, as_json)
