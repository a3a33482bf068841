"""The options with which commands choose runs, groups, columns and a figure."""

from collections.abc import Sequence

import click

from ..warehouse.query.choices import FIGURES


def _split_at_commas(
    _context: click.Context, _option: click.Parameter, given: Sequence[str]
) -> tuple[str, ...]:
    return tuple(name.strip() for names in given for name in names.split(",") if name.strip())


where_option = click.option(
    "--where",
    metavar="SQL",
    help="Only runs that meet this condition on the columns of runs and run_params, such as "
    "\"learning_rate < 5e-6 and status = 'finished'\".",
)
group_by_option = click.option(
    "--group-by",
    metavar="NAME",
    multiple=True,
    callback=_split_at_commas,
    help="Group runs by these params, tags or columns of runs, in place of the seed groups.",
)
param_option = click.option(
    "-p",
    "--param",
    "params",
    metavar="NAME",
    multiple=True,
    callback=_split_at_commas,
    help="Add a column for this param, tag or column of runs. Repeat it, or use commas.",
)
figure_option = click.option(
    "--by",
    "figure",
    type=click.Choice(FIGURES),
    default="tail_mean",
    help="The figure that stands for a curve. Default: tail_mean, the mean of its last tenth.",
)
