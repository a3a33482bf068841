import click

from ...warehouse.wording import counted
from ..arguments import as_local_file
from ..options import Target, target_options
from ..selection_options import group_by_option, where_option
from ..terminal import note, warn


@click.command("report")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    callback=as_local_file,
    default="report.html",
    help="The page to write. Default: report.html.",
)
@click.option(
    "--metric",
    "metrics",
    metavar="METRIC",
    multiple=True,
    help="Open on this metric, and keep it when not all fit. May be repeated.",
)
@group_by_option
@where_option
@target_options
def command(
    target: Target,
    runs: tuple[str, ...],
    output: str,
    metrics: tuple[str, ...],
    group_by: tuple[str, ...],
    where: str | None,
) -> None:
    """Write one HTML page of runs, curves and findings.

    The page works offline and stays under 15 MB; it says what it left out. RUN is a name, a glob or the
    start of an id; the default is all runs.
    """
    from ...ui.report.page import ReportRequest, build_report
    from ...warehouse.export.output_file import write_output

    # Or `-o trainer_state.json` would replace a log.
    if not output.lower().endswith((".html", ".htm")):
        raise click.UsageError(f"The report is a web page. End the name {output} in .html.")
    request = ReportRequest(runs, where, group_by, metrics, target.thresholds)
    report = target.read(lambda session: build_report(session, request))
    write_output(output, report.page, target.root)
    for message in report.warnings:
        warn(message)
    for message in report.omissions:
        note(message)
    note(f"Wrote {output}: {counted(report.runs, 'run')}, {len(report.page) / 1e6:.1f} MB.")
