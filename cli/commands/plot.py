import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...ui.chart_style import PALETTE
from ...warehouse.errors import RunlakeError
from ...warehouse.query.choices import AXIS_LABELS
from ..arguments import as_local_file
from ..charts.legend import POSITIONS
from ..options import Target, target_options
from ..selection_options import group_by_option, where_option
from ..terminal import color_is_off, note, warn

if TYPE_CHECKING:
    from ...warehouse.query.lines import Lines, LinesRequest
    from ...warehouse.query.session import Session
    from ..charts.chart import Chart


class _AxisOrMetric(click.Choice):
    """Offers the axes, and takes any other text for a metric."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return value


def _inches(
    _context: click.Context, _option: click.Parameter, given: str | None
) -> tuple[float, float] | None:
    if given is None:
        return None
    sides = re.fullmatch(r"(\d+(?:\.\d+)?)[xX,](\d+(?:\.\d+)?)", given)
    if not sides or not all(1 <= float(side) <= 30 for side in sides.groups()):
        raise click.BadParameter("Give a width and a height of 1 to 30 inches, such as 6.5x2.5.")
    return float(sides[1]), float(sides[2])


@click.command("plot")
@click.argument("metric", required=False)
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option(
    "-m", "--metric", "metrics", metavar="METRIC", multiple=True, help="Add a panel. May be repeated."
)
@click.option(
    "-o", "--output", metavar="FILE", callback=as_local_file, help="Write a .png, .svg or .pdf file."
)
@click.option(
    "-x",
    "--axis",
    type=_AxisOrMetric(AXIS_LABELS),
    metavar="AXIS",
    default="step",
    help="The x axis: step, epoch, tokens, time, progress or a metric. Default: step.",
)
@click.option(
    "--smoothing",
    metavar="POINTS",
    type=click.IntRange(1, 10**9),
    default=1,
    help="Draw the mean of the last so many points. Default: 1, as logged.",
)
@click.option("--log", is_flag=True, help="Use a logarithmic y axis.")
@click.option("--bands", is_flag=True, help="Draw each seed group's mean, with one standard deviation.")
@click.option("--ci", is_flag=True, help="Draw bands that show the 95% interval of the mean.")
@group_by_option
@where_option
@click.option(
    "-n",
    "--limit",
    metavar="N",
    type=click.IntRange(min=1),
    help=f"Draw at most N runs or groups, the best first. Default: {len(PALETTE)}, or as many as you name.",
)
@click.option("--title", metavar="TEXT", help="The title. Default: how the lines are smoothed and averaged.")
@click.option("--xlabel", metavar="TEXT", help="The label of the x axis.")
@click.option(
    "--ylabel",
    "ylabels",
    metavar="TEXT",
    multiple=True,
    help="The label of the y axis. Repeat it for each panel.",
)
@click.option(
    "--label",
    "labels",
    metavar="RUN_OR_GROUP=TEXT",
    multiple=True,
    help="What the legend calls a run or group. May be repeated.",
)
@click.option(
    "--legend",
    metavar="POSITION",
    type=click.Choice(POSITIONS),
    help=f"One of {', '.join(POSITIONS)}. Default: right, or below with panels or --size.",
)
@click.option("--size", metavar="WxH", callback=_inches, help="The file's size in inches, such as 6.5x2.5.")
@target_options
def command(
    target: Target,
    metric: str | None,
    runs: tuple[str, ...],
    metrics: tuple[str, ...],
    output: str | None,
    axis: str,
    smoothing: int,
    log: bool,
    bands: bool,
    ci: bool,
    group_by: tuple[str, ...],
    where: str | None,
    limit: int | None,
    title: str | None,
    xlabel: str | None,
    ylabels: tuple[str, ...],
    labels: tuple[str, ...],
    legend: str | None,
    size: tuple[float, float] | None,
) -> None:
    """Draw curves in the terminal, or to PNG, SVG or PDF.

    METRIC is a name such as reward, or a key such as eval/reward; reward,kl gives two panels. With -m it can
    be left out. RUN is a name, a glob or the start of an id; the default is all runs. --ci and --group-by
    imply --bands.
    """
    from ...warehouse.export.output_file import write_output
    from ...warehouse.query.lines import LinesRequest, read_lines
    from ..charts.chart import Look, chart_of

    if metric is None and not metrics:
        raise click.UsageError("Name a metric, as in `runlake plot loss`.")
    kind = Path(output or "").suffix.lower().removeprefix(".")
    if output is not None and kind not in ("png", "svg", "pdf"):
        raise click.UsageError(f"Cannot tell the format of {output}. End its name in .pdf, .png or .svg.")
    if size and not output:
        raise click.UsageError("--size is the size of a file. Add -o FILE.")
    spread = "ci" if ci else "std" if bands or group_by else None
    request = LinesRequest(metrics, runs, where, group_by, axis, smoothing, spread)

    def read(session: "Session") -> "Lines":
        whole = request if metric is None else _with_first_argument(session, request, metric)
        return read_lines(session, whole._replace(limit=limit or max(len(PALETTE), len(whole.patterns))))

    found = target.read(read)
    chart, notes = chart_of(found, request, Look(log, title, xlabel, ylabels, labels, legend, size))
    if output:
        from ..charts.image import image

        write_output(output, image(chart, kind), target.root)
        notes.append(f"Wrote {output}.")
    else:
        _show(chart)
    for message in found.warnings:
        warn(message)
    for message in found.notes + notes:
        note(message)


def _with_first_argument(session: "Session", request: "LinesRequest", first: str) -> "LinesRequest":
    """The first argument is a metric. Beside -m, it is a run if no metric is called so."""
    from ...warehouse.query.line_choice import find_curves
    from ...warehouse.query.run_selection import select_runs

    if request.metrics:
        try:
            find_curves(session, first, select_runs(session))
        except RunlakeError as no_metric:
            try:
                select_runs(session, [first])
            except RunlakeError as no_run:
                raise RunlakeError(f"{no_run} {no_metric}") from no_run
            return request._replace(patterns=(first, *request.patterns))
    return request._replace(metrics=(first, *request.metrics))


def _show(chart: "Chart") -> None:
    from ..charts.terminal import text

    try:
        click.echo(text(chart, colored=sys.stdout.isatty() and not color_is_off()))
    except UnicodeEncodeError as error:
        raise RunlakeError(
            f"A plot cannot be drawn in {sys.stdout.encoding}. Use a UTF-8 locale, or -o FILE."
        ) from error
