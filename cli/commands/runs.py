from datetime import UTC, datetime
from typing import Any

import click

from ...warehouse.wording import counted
from ..comparing.figures import print_figures
from ..options import Target, format_option, target_options
from ..rows import TABLE_ROWS
from ..selection_options import param_option, where_option
from ..terminal import note, tell

_AT_A_GLANCE = (
    *("trainer", "status", "steps", "progress", "left", "age"),
    *("reward", "loss", "eval_loss", "eval_reward", "eval_accuracy"),
)
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60))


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
    curve, and evaluation figures are the last value. age is the time since it last logged, and left the time
    that it then still needed. Formats other than table have every column of the view
    run_summary.
    """
    from ...warehouse.query.listing import list_runs

    (frame, notes, warnings), added = target.read(lambda session: list_runs(session, runs, where, params))
    if output_format == "table":
        columns = list(dict.fromkeys(["name", *added, *_AT_A_GLANCE]))
        rows = [
            list(map(_for_people(run, added).get, columns)) for run in frame.head(TABLE_ROWS + 1).to_dicts()
        ]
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


def _for_people(run: dict[str, Any], params: list[str]) -> dict[str, Any]:
    active, share = run["last_activity_at"], None if run["status"] == "finished" else run["progress"]
    return run | {
        "steps": run["steps_done"],
        "progress": None if share is None else f"{int(share * 100)}%",
        "left": _duration(run["seconds_left"]),
        "age": _duration(active and (datetime.now(UTC) - active).total_seconds()),
        # A param that is called age or left takes that column's place.
        **{param: run[param] for param in params},
    }


def _duration(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("s", 1))
    return f"{max(seconds, 0) / size:.0f}{unit}"
