import shutil
import textwrap
from collections.abc import Sequence
from typing import Any

import click

from ...warehouse.wording import counted, listed
from ..comparing.figures import clipped
from ..options import Target, format_option, target_options
from ..rows import print_rows
from ..selection_options import figure_option, where_option
from ..terminal import note, say, tell

Row = dict[str, Any]

_MOST_SWEEPS = 3
_MOST_SETTINGS = 15
_CLAIMS = ("better", "worse", "higher", "lower")
_LEGEND = (
    "An effect is the change in the figure between those two values, with the other settings held. "
    "A sweep's intervals hold together at 95%, over all its settings."
)


@click.command("explain")
@click.argument("metric")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@figure_option
@where_option
@click.option("--pooled", is_flag=True, help="Take experiments that vary different settings as one sweep.")
@format_option
@target_options
def command(
    target: Target,
    metric: str,
    runs: tuple[str, ...],
    figure: str,
    where: str | None,
    pooled: bool,
    output_format: str,
) -> None:
    """Say which settings go with a metric's result.

    Each setting that varies in a sweep gets its effect, adjusted for the others, with an interval. Seeds are
    replicates. Settings that changed together, and so cannot be told apart, are named.
    """
    from ...warehouse.query.effects import explain

    answer = target.read(lambda session: explain(session, metric, runs, where, figure, pooled))
    if output_format != "table":
        print_rows(answer.frame.columns, answer.frame.rows(), output_format)
    elif answer.frame.is_empty():
        say("There is nothing to explain: that takes runs with different settings.")
    else:
        sweeps = answer.frame.partition_by("sweep")
        for sweep in sweeps[:_MOST_SWEEPS]:
            _print_sweep(sweep.to_dicts(), figure)
        if more := len(sweeps[_MOST_SWEEPS:]):
            note(f"{counted(more, 'smaller sweep')} not shown. Name their runs, or use --format csv.")
        if answer.frame["ci_low"].count():
            _say(_LEGEND)
    tell(answer.notes, answer.warnings)


def _print_sweep(rows: Sequence[Row], figure: str) -> None:
    first = rows[0]
    variant = f" ({clipped(first['variant'], 40)})" if first["variant"] else ""
    experiments = listed(first["experiments"].split(", "), 3)
    _say(f"{first['key']}{variant} by {figure}: {counted(first['runs'], 'run')} in {experiments}")
    free = sorted(
        (row for row in rows if row["verdict"] != "derived"), key=lambda row: row["verdict"] not in _CLAIMS
    )
    estimated = [row for row in free if row["ci_low"] is not None or row["verdict"] == "no spread"]
    shown = estimated[:_MOST_SETTINGS]
    if shown:
        print_rows(["setting", "change", "effect", "verdict"], list(map(_cells, shown)), "table")
    if more := len(estimated) - len(shown):
        _say(f"{counted(more, 'more setting')} not shown. For all of them, use --format csv.")
    for remark in _remarks(rows):
        _say(remark)
    say("")


def _cells(row: Row) -> list[str | None]:
    margin = "" if row["ci_low"] is None else f" ± {row['ci_high'] - row['effect']:.3g}"
    return [
        clipped(row["param"], 27),
        f"{_value(row['from_value'])} → {_value(row['to_value'])}",
        "" if row["effect"] is None else f"{row['effect']:+.4g}{margin}",
        row["verdict"],
    ]


def _remarks(rows: Sequence[Row]) -> list[str]:
    def having(verdict: str) -> str:
        return listed([row["param"] for row in rows if row["verdict"] == verdict])

    remarks = [
        f"{row['param']} does best at about {_value(row['best_at'])}."
        for row in rows
        if row["best_at"] is not None and row["distinct_values"] > 2
    ]
    together = dict.fromkeys(
        tuple(sorted([row["param"], *row["confounded_with"].split(", ")]))
        for row in rows
        if row["confounded_with"] and row["verdict"] in ("confounded", "too few runs")
    )
    widest = [names for names in together if not any(set(names) < set(other) for other in together)]
    remarks += [f"Changed together, so cannot be told apart: {listed(names)}." for names in widest[:5]]
    if more := len(widest[5:]):
        remarks.append(f"{counted(more, 'more such set')} not shown. For all of them, use --format csv.")
    if names := having("too few runs"):
        remarks.append(f"Too few runs to judge {names}. Add seeds, or change fewer settings at once.")
    if names := having("too many values"):
        remarks.append(f"Not judged, as there are too many values to fit: {names}.")
    if names := having("no spread"):
        remarks.append(f"These runs show no noise against which to judge {names}. Does the seed take effect?")
    if names := having("derived"):
        remarks.append(f"Not judged, as they follow from other settings: {names}.")
    return remarks


def _value(text: str) -> str | None:
    """A setting's value, with a long fraction cut to four digits."""
    try:
        return f"{float(text):.4g}" if "." in text or "e-" in text else clipped(text, 20)
    except ValueError:
        return clipped(text, 20)


def _say(text: str) -> None:
    width = min(shutil.get_terminal_size((100, 24)).columns, 100)
    for line in textwrap.wrap(text, width, subsequent_indent="  ", break_on_hyphens=False):
        say(line)
