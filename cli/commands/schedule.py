import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from ...warehouse.errors import RunlakeError
from ..load_summary import print_summary, warn_of_problems
from ..options import Target, exclude_option, include_option, jobs_option, target_options
from ..terminal import note, say, warn

if TYPE_CHECKING:
    from ...flows.schedule.cadence import Cadence
    from ...flows.schedule.tick import Outcome


@click.command("schedule")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--every", metavar="INTERVAL", help="Time between loads, such as 30s, 10m or 1h30m.")
@click.option("--cron", metavar="EXPRESSION", help="When to load, such as '0 6 * * *'.")
@click.option("--timezone", metavar="ZONE", help="The zone of --cron, such as Europe/Paris. Default: UTC.")
@include_option
@exclude_option
@jobs_option
@click.option("--export", metavar="DEST", help="Refresh the BI export in DEST when a load changes something.")
@click.option("--dask", metavar="ADDRESS", help="Read on the Dask cluster with this scheduler.")
@click.option("--strict", is_flag=True, help="Fail a flow run if a file is rejected. The others still load.")
@click.option(
    "--name", metavar="NAME", help="The deployment's name. Default: from the warehouse's path or URL."
)
@click.option(
    "--credentials", metavar="BLOCK", help="Take keys from this Prefect block, such as secret/lake."
)
@target_options
def command(
    target: Target,
    paths: tuple[str, ...],
    every: str | None,
    cron: str | None,
    timezone: str | None,
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    jobs: int | None,
    export: str | None,
    dask: str | None,
    strict: bool,
    name: str | None,
    credentials: str | None,
) -> None:
    """Load now, and again on a schedule until stopped.

    Uses the Prefect API that is configured. Without one, starts a Prefect server on this machine and stops it
    on exit. PATH and the schedule default to those in runlake.toml.
    """
    from ...flows.cluster import require_dask
    from ...pipeline.request import Request
    from ...warehouse.roots import address_of
    from ...warehouse.storage.layouts import require_warehouse_or_empty

    if not paths and not target.settings.sources:
        raise click.UsageError("Name a directory to load, or list `sources` in runlake.toml.")
    options = {
        "config": target.config,
        "include": list(include),
        "exclude": list(exclude),
        "jobs": jobs,
        "export": export,
    }
    with _until_stopped():
        cadence = _cadence(target, every, cron, timezone)
        name, root = _name(target, name), target.root
        # A mistake ends the command now. What goes wrong later costs only one load.
        if credentials:
            from ...flows.credentials import check_block_name

            check_block_name(credentials)  # the stores can be tried only once Prefect gives the keys
        else:
            Request.of(paths, target.warehouse, **options)
        if isinstance(root, Path) or not credentials:
            require_warehouse_or_empty(root)
        if dask:
            require_dask()
        from ...flows.schedule.serve import serving

        note("Starting Prefect...")
        parameters = {"sources": list(paths), "warehouse": address_of(root), **options}
        parameters |= {"strict": strict, "dask": dask, "credentials": credentials}
        with serving(root, parameters, cadence, name) as served:
            say(f"Prefect UI: {served.ui}")
            say(f"Loading {root} now and {cadence.description}, as {served.deployment}. Stop with Ctrl-C.")
            _show(served.outcomes())
    note("Stopped.")


def _cadence(target: Target, every: str | None, cron: str | None, timezone: str | None) -> "Cadence":
    saved = target.settings.schedule
    if every is not None and cron is not None:
        raise click.UsageError("Give either --every or --cron, not both.")
    from_file = every is None and cron is None
    if from_file:
        every, cron = saved.every, saved.cron
    if every is None and cron is None:
        raise click.UsageError("Say when to load: --every 10m, --cron, or [schedule] in runlake.toml.")
    from ...flows.schedule.cadence import Cadence

    try:
        return Cadence.of(every, cron, timezone or saved.timezone)
    except RunlakeError as error:
        if from_file and not timezone:
            raise RunlakeError(f"[schedule] in runlake.toml: {error}") from error
        raise click.UsageError(str(error)) from error


def _name(target: Target, given: str | None) -> str | None:
    name = target.settings.schedule.name if given is None else given
    if name is not None and not re.fullmatch(r"\w[\w-]{0,99}", name):
        raise click.UsageError(f"`{name}` cannot name a schedule. Use up to 100 letters, digits, - and _.")
    return name


def _show(outcomes: "Iterator[Outcome]") -> None:
    from ...pipeline.report import LoadFailed

    known: set[str] = set()
    for outcome in outcomes:
        now = time.strftime("%Y-%m-%d %H:%M:%S")
        report = outcome.report if isinstance(outcome, LoadFailed) else outcome
        if report and not isinstance(report, RunlakeError):
            # The same broken file would otherwise fill the log, tick after tick.
            fresh = {
                "rejected": [problem for problem in report.rejected if repr(problem) not in known],
                "warnings": [problem for problem in report.warnings if repr(problem) not in known],
            }
            known = set(map(repr, [*report.rejected, *report.warnings]))
            warn_of_problems(report.model_copy(update=fresh))
            click.echo(f"{now} ", nl=False)
            print_summary(report)
        if isinstance(outcome, RunlakeError):
            warn(f"The flow run at {now} failed, and the schedule goes on. {outcome}")


@contextmanager
def _until_stopped() -> Iterator[None]:
    """The first signal starts an orderly stop, and a second one ends the process at once."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup it stays ignored
        numbers.append(signal.SIGHUP)

    def stop(received: int, frame: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        stop_when_safe(received, frame)

    # The handler that `Stopping` gives every command.
    stop_when_safe = cast("Callable[[int, object], None]", signal.getsignal(signal.SIGTERM))
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    except KeyboardInterrupt:
        pass
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
