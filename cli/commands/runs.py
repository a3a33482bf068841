import click

from ...warehouse.wording import counted
from ..comparing.figures import print_figures
from ..options import Target, format_option, target_options
from ..selection_options import param_option, where_option
from ..terminal import note, tell

_AT_A_GLANCE = ("trainer", "status", "steps", "reward", "loss", "eval_loss", "eval_reward", "eval_accuracy")


@click.command("runs")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@where_option
@param_option
@format_option
@target_options
def command(
    target: Target, runs: tuple[str, ...], where: str | None, params: tuple[str, ...], output_format: str
) -> None:
    """List the runs, with their headline figures.

    RUN is a name, a glob or the start of an id. Training figures are means over the last tenth of the
    curve, and evaluation figures are the last value. Formats other than table have every column of the view
    run_summary.
    """
    from ...warehouse.query.listing import list_runs

    (frame, notes, warnings), added = target.read(lambda session: list_runs(session, runs, where, params))
    if output_format == "table":
        columns = list(dict.fromkeys(["name", *added, *_AT_A_GLANCE]))
        rows = [[{"steps": run["steps_done"], **run}[c] for c in columns] for run in frame.to_dicts()]
        print_figures(columns, rows, output_format)
        if closing := frame["closing_figures"].count():
            note(
                f"Closing figures stand in for curves in {counted(closing, 'run')}. --format csv says which."
            )
    else:
        print_figures(frame.columns, frame.rows(), output_format)
    if frame.is_empty():
        note("The warehouse has no runs. Load some with `runlake ingest PATH`.")
    tell(notes, warnings)
