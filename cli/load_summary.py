"""What a load shows while it works, and when it is done."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..warehouse.wording import counted
from .rows import print_json
from .terminal import note, say, warn

if TYPE_CHECKING:
    from ..pipeline import IngestReport
    from ..pipeline.load import Progress

_PROBLEMS_SHOWN = 10


@contextmanager
def progress_bar() -> "Iterator[Progress | None]":
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    # Without a thread to refresh it, which would keep the workers from being forked.
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, auto_refresh=False
    ) as bar:
        bar.console.show_cursor()  # or a load that is killed would leave the terminal without one
        task = bar.add_task("Starting", total=None)

        def show(stage: str, done: int, total: int | None) -> None:
            if total is None:
                bar.update(task, description=f"{stage} ({done:,})" if done else stage)
            else:
                bar.update(task, description=stage, completed=done, total=total)
            bar.refresh()

        yield show


def print_report(report: "IngestReport", as_json: bool = False) -> None:
    warn_of_problems(report)
    if as_json:
        print_json(report.model_dump())
    else:
        print_summary(report)


def warn_of_problems(report: "IngestReport") -> None:
    for problems, status in ((report.rejected, "rejected"), (report.warnings, "loaded")):
        for problem in problems[:_PROBLEMS_SHOWN]:
            warn(f"{problem.path} {problem.reason}".replace("\n", "\\n"))
        if len(problems) > _PROBLEMS_SHOWN:
            query = (
                f"select file_path, reason from files where file_status = '{status}' and reason is not null"
            )
            where = "--json" if report.dry_run else f'runlake sql "{query}"'
            note(f"...and {len(problems) - _PROBLEMS_SHOWN:,} more. All are listed by: {where}")


def print_summary(report: "IngestReport") -> None:
    if report.failed_sources and not (report.snapshot or report.files_read or report.runs_unchanged):
        return  # the error says it all
    forgotten = f", {report.runs_forgotten:,} forgotten" if report.runs_forgotten else ""
    say(
        f"Runs: {report.runs_new:,} new, {report.runs_updated:,} updated, {report.runs_unchanged:,} unchanged"
        f"{forgotten}. Files: {report.files_read:,} read, {report.files_rejected:,} rejected."
    )
    if report.passed_over:
        query = 'runlake sql "select file_path, reason from files where passed_over"'
        were = "a log and was" if len(report.passed_over) == 1 else "logs and were"
        say(
            f"{counted(len(report.passed_over), 'file')} looked like {were} passed over. "
            f"See why: {'--json' if report.dry_run else query}"
        )
    if report.dry_run:
        say("Dry run: nothing was written.")
    elif report.snapshot is None:
        say(f"Nothing changed in {report.warehouse} ({report.seconds:.1f} s).")
    else:
        say(f"Wrote snapshot {report.snapshot} of {report.warehouse} in {report.seconds:.1f} s.")
    if serious := [finding for finding in report.new_findings if finding.severity != "info"]:
        say(f"{counted(len(serious), 'new finding')}: see `runlake doctor`.")
