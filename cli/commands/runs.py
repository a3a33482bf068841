from typing import TYPE_CHECKING

import click

from ...warehouse.definitions import quote_name
from ...warehouse.run_filter import among
from ..figures import print_figures
from ..options import Target, format_option, target_options
from ..selection import (
    Metric,
    comparison_warnings,
    param_columns,
    param_option,
    select_runs,
    where_option,
)
from ..terminal import counted, note, warn

if TYPE_CHECKING:
    from ...warehouse.session import Rows, Session

_REWARD = Metric("train/reward", "train", "default", "reward")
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

    def look_up(session: "Session") -> "tuple[Rows, list[str], list[str]]":
        chosen = select_runs(session, runs, where)
        added = param_columns(session, params)
        own = session.rows("from run_summary limit 0").columns
        more = "".join(f", {quote_name(column)}" for column in added if column not in own)
        joined = f"join (select run_id{more} from runs join run_params using (run_id)) using (run_id)"
        summary = session.rows(
            f"select name, * exclude (name) from run_summary {joined if more else ''} "
            f"where {among(chosen)} order by name"
        )
        return summary, added, comparison_warnings(session, [_REWARD], chosen)

    summary, added, warnings = target.read(look_up)
    found = summary.dicts()
    if output_format == "table":
        columns = list(dict.fromkeys(["name", *added, *_AT_A_GLANCE]))
        rows = [[{"steps": run["steps_done"], **run}[column] for column in columns] for run in found]
        print_figures(columns, rows, output_format)
        if closing := sum(bool(run["from_summary"]) for run in found):
            note(
                f"Closing figures stand in for curves in {counted(closing, 'run')}. --format csv says which."
            )
    else:
        print_figures(*summary, output_format)
    if not found:
        note("The warehouse has no runs. Load some with `runlake ingest PATH`.")
    for warning in warnings:
        warn(warning)
