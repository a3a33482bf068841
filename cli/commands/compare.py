import click

from ..comparing.tables import print_groups, print_side_by_side
from ..options import FORMATS, Target, target_options
from ..selection_options import figure_option, group_by_option, where_option
from ..terminal import note, tell


@click.command("compare")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option(
    "-m",
    "--metric",
    "metrics",
    metavar="METRIC",
    multiple=True,
    help="A name or key to compare. Repeat it for more. Default: the main ones.",
)
@click.option("--by-group", is_flag=True, help="Compare groups of runs that differ only in their seed.")
@group_by_option
@figure_option
@click.option("--all", "everything", is_flag=True, help="Show every metric, and every param that differs.")
@click.option(
    "--paper", is_flag=True, help="Print one Markdown table of groups by metrics, with the best in bold."
)
@where_option
@click.option(
    "--format",
    "output_format",
    type=click.Choice([*FORMATS, "latex"]),
    default="table",
    help="How to print rows. latex is the table of --paper. Default: table.",
)
@target_options
def command(
    target: Target,
    runs: tuple[str, ...],
    metrics: tuple[str, ...],
    by_group: bool,
    group_by: tuple[str, ...],
    figure: str,
    everything: bool,
    paper: bool,
    where: str | None,
    output_format: str,
) -> None:
    """Show how runs or groups differ in params and metrics.

    RUN is a name, a glob or the start of an id. With --by-group or --group-by, each group's difference from
    a baseline has a 95% interval, which tells whether it is more than seed noise. The baseline is the first
    group that has more than one run, and its main metrics are compared.
    """
    from ...warehouse.query.comparison import Comparison, compare_runs
    from ...warehouse.query.group_comparison import compare_groups, group_settings
    from ...warehouse.query.paper_table import paper_table

    asked = Comparison(runs, where, metrics, figure, everything)
    if paper or output_format == "latex":
        if output_format in ("csv", "json"):
            raise click.UsageError(f"--paper is Markdown or LaTeX. For {output_format}, use --by-group.")
        markup = "latex" if output_format == "latex" else "markdown"
        text, compared = target.read(lambda session: paper_table(session, asked, group_by, markup))
        click.echo(text, nl=False)
        tell(compared.answer.notes, compared.answer.warnings)
    elif by_group or group_by:
        (answer, members), settings = target.read(
            lambda session: (
                found := compare_groups(session, asked, group_by),
                group_settings(session, found.members, everything),
            )
        )
        print_groups(answer.frame, list(members), settings, output_format)
        baseline = next(iter(members))
        note(f"Means over runs of {figure}. Differences are from {baseline}. Each ± is a 95% interval.")
        tell(answer.notes, answer.warnings)
    elif runs or where is not None:
        side_by_side = target.read(lambda session: compare_runs(session, asked))
        print_side_by_side(side_by_side, output_format)
        tell(side_by_side.notes, side_by_side.warnings)
    else:
        raise click.UsageError("Name the runs to compare, or give --where, --by-group or --group-by.")
