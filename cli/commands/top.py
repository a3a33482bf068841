import math
from typing import TYPE_CHECKING, Any

import click

from ...warehouse.wording import counted, listed
from ..comparing.figures import clipped, print_figures
from ..options import Target, format_option, target_options
from ..selection_options import figure_option, param_option, where_option
from ..terminal import note, tell

if TYPE_CHECKING:
    import polars

    from ...warehouse.query.ranking import Ranking

_TABLE_LIMIT = 20
_MOST_PARAMS = 4
_PARAM_WIDTH = 24
_VARIANT_WIDTH = 16
_AT_A_GLANCE = (
    "tail_mean",
    "last_value",
    "value",
    "best_value",
    "gain",
    "gain_se",
    "last_step",
    "step",
    "status",
)


def _amount(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    power = {"k": "e3", "m": "e6", "b": "e9", "t": "e12"}.get(text[-1:].lower())
    try:
        amount = float(text[:-1] + power if power else text)
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise click.BadParameter(f"{text} is not an amount such as 500, 2e6 or 1.5M.")
    return amount


@click.command("top")
@click.argument("metric")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option(
    "--at-step", metavar="N", callback=_amount, help="Rank as if every run had stopped at this step."
)
@click.option(
    "--at-tokens", metavar="N", callback=_amount, help="The same after this many tokens, such as 5M."
)
@figure_option
@click.option("--highest", "order", flag_value="highest", help="Rank the highest value first.")
@click.option("--lowest", "order", flag_value="lowest", help="Rank the lowest value first.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=1),
    help=f"Runs to list of each variant. Default: {_TABLE_LIMIT} in a table, else all.",
)
@where_option
@param_option
@format_option
@target_options
def command(
    target: Target,
    metric: str,
    runs: tuple[str, ...],
    at_step: float | None,
    at_tokens: float | None,
    figure: str,
    order: str | None,
    limit: int | None,
    where: str | None,
    params: tuple[str, ...],
    output_format: str,
) -> None:
    """Rank runs by a metric.

    METRIC is a name such as reward, which means the training curve if there is one, or a key such as
    eval/reward. Runs are ranked only against those in which the metric means the same, such as a reward from
    the same reward functions. A table shows the params that differ among its rows, unless you name some, and
    the column critical has the health checks that a run failed badly.
    """
    from ...warehouse.query.ranking import Ranking, rank_runs

    if at_step is not None and at_tokens is not None:
        raise click.UsageError("Give --at-step or --at-tokens, not both.")
    if (at_step, at_tokens) != (None, None) and figure not in ("tail_mean", "last_value"):
        raise click.UsageError("At a budget, runs are ranked --by tail_mean or --by last_value.")
    is_table = output_format == "table"
    ranking = Ranking(figure, order, at_step, at_tokens, limit or (_TABLE_LIMIT if is_table else None))
    wanted = None if is_table and not params else params
    (frame, notes, warnings), added, more = target.read(
        lambda session: rank_runs(session, metric, runs, where, ranking, wanted)
    )
    note(_heading(frame, ranking))
    if is_table:
        shown = added if params else added[:_MOST_PARAMS]
        _print_table(frame, shown, ranking.figure)
        if others := added[len(shown) :]:
            note(f"These differ too: {listed(others)}. Choose among them with --param.")
    else:
        print_figures(frame.columns, frame.rows(), output_format)
    if more:
        note(f"{counted(more, 'more run')} not listed. For more, use --limit.")
    tell(notes, warnings)


def _heading(ranked: "polars.DataFrame", ranking: "Ranking") -> str:
    at = ""
    if ranking.budget is not None:
        at = (
            f" at step {ranking.budget:,.0f}"
            if ranking.axis == "step"
            else f" at {ranking.budget:,.0f} tokens"
        )
    what = f"{ranked['key'][0]}{at}, by {ranking.figure}"
    directions = set(ranked["better"])
    if directions == {None}:
        return f"{what}. Neither direction is better, so there are no ranks: add --highest or --lowest."
    order = " or ".join(word for way, word in (("max", "highest"), ("min", "lowest")) if way in directions)
    unranked = " Runs in which neither direction is better have no rank." if None in directions else ""
    return f"{what}, {order} first.{unranked}"


def _print_table(ranked: "polars.DataFrame", params: list[str], figure: str) -> None:
    variant = ["variant"] if ranked["variant"].n_unique() > 1 else []
    # In a noisy curve the best single value is luck, so it is shown only when asked for.
    hidden = {"best_value", "last_value"} if params or variant else {"best_value"}
    others = [column for column in _AT_A_GLANCE if column in ranked.columns and column not in hidden]
    columns = list(dict.fromkeys(["rank", "name", figure, "critical", *variant, *params, *others]))

    def cell(column: str, value: Any) -> Any:
        if not isinstance(value, str) or column == "name":
            return value
        if column == "critical":
            first, *others = value.split(", ")
            return f"{first}+{len(others)}" if others else first
        return clipped(value, _VARIANT_WIDTH if column == "variant" else _PARAM_WIDTH)

    print_figures(columns, [[cell(c, run[c]) for c in columns] for run in ranked.to_dicts()], "table")
