"""One table of configurations by metrics, as a paper prints it."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..checks.findings import critical_findings
from ..markup import latex_text, markdown_text
from .choices import require_choice
from .comparison import Comparison
from .group_comparison import GroupComparison, compare_groups, group_settings

if TYPE_CHECKING:
    from .session import Session

# With more, the settings would crowd out the results.
_MOST_SETTINGS = 3
_MOST_DIGITS = 6
_FIGURE_WORDS = {
    "tail_mean": "the mean of the last tenth of each curve",
    "last_value": "the last value of each curve",
    "best_value": "the best value of each curve",
    "gain": "the gain from the first to the last tenth of each curve",
}


class _Markup(NamedTuple):
    text: Callable[[str], str]
    number: Callable[[str], str]
    bold: str
    plus_minus: str
    power: str
    arrows: dict[str | None, str]
    missing: str
    no_spread: str
    critical: str
    # Lays out the escaped rows, given how many columns are labels, and the caption.
    table: Callable[[list[list[str]], int, str], str]


def _markdown(rows: list[list[str]], labels: int, caption: str) -> str:
    rule = ["---"] * labels + ["---:"] * (len(rows[0]) - labels)
    lines = (f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))
    return "\n".join([*lines, "", caption, ""])


def _latex(rows: list[list[str]], labels: int, caption: str) -> str:
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    columns = "l" * labels + "r" * (len(rows[0]) - labels)
    return "\n".join(
        [
            *(r"% Needs \usepackage{booktabs}", r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"),
            *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            *(r"\end{tabular}", r"\end{table}", ""),
        ]
    )


MARKUPS = {
    "markdown": _Markup(
        text=markdown_text,
        number=str,
        bold="**{}**",
        plus_minus="±",
        power=" (in 1e{})",
        arrows={"max": " ↑", "min": " ↓", None: ""},
        missing="",
        no_spread="†",
        critical="‡",
        table=_markdown,
    ),
    "latex": _Markup(
        text=latex_text,
        number=lambda digits: digits.replace("-", "$-$"),
        bold=r"\textbf{{{}}}",
        plus_minus=r"$\pm$",
        power=r" ($\times 10^{{{}}}$)",
        arrows={"max": r" $\uparrow$", "min": r" $\downarrow$", None: ""},
        missing="--",
        no_spread=r"$^\dagger$",
        critical=r"$^\ddagger$",
        table=_latex,
    ),
}


def paper_table(
    session: "Session", asked: Comparison, group_by: Sequence[str], markup_name: str
) -> tuple[str, GroupComparison]:
    """The table's text, and the comparison that it shows."""
    require_choice("format", markup_name, MARKUPS)
    markup, compared = MARKUPS[markup_name], compare_groups(session, asked, group_by)
    members, stats = compared.members, compared.answer.frame
    if not asked.metrics and not asked.everything:
        # The main metrics are too many for a page, so it has the first: in training and in evaluation.
        stats = stats.filter(metric=stats["metric"][0])
    settings = [] if group_by else group_settings(session, members, everything=False)
    labels = [["configuration", *members]]
    if len(settings) <= _MOST_SETTINGS:
        labels += [[name, *(value or "" for value in values)] for name, values in settings]
    columns = [list(map(markup.text, column)) for column in labels]
    critical = critical_findings(session, [run_id for own in members.values() for run_id in own])
    for row, own in enumerate(members.values(), 1):
        columns[0][row] += markup.critical * any(run_id in critical for run_id in own)
    columns.append(["n", *(str(len(own)) for own in members.values())])

    # Variants of a metric do not compare, so each has a column and a best of its own.
    by_column = stats.partition_by("key", "variant", as_dict=True)
    for (key, variant), own in by_column.items():
        has_namesake = sum(key == other for other, _ in by_column) > 1
        heading = f"{key} ({variant or 'variant not known'})" if has_namesake else key
        columns.append(_column(heading, own.to_dicts(), members, markup))

    caption = markup.text(
        f"Mean and 95% interval over n runs, of {_FIGURE_WORDS[asked.figure]}. "
        "Bold is the best mean, whether or not it is beyond noise."
    )
    if "no spread" in stats["caveat"].drop_nulls():
        caption += f" {markup.no_spread} The runs agree exactly, so there is no interval."
    if critical:
        caption += f" {markup.critical} A run has a critical finding."
    return markup.table(list(map(list, zip(*columns, strict=True))), len(labels), caption), compared


def _column(
    heading: str, stats: list[dict[str, Any]], members: dict[str, list[str]], markup: _Markup
) -> list[str]:
    """A heading, and a cell for each group."""
    margins = {row["group_name"]: row["ci_high"] - row["mean"] for row in stats if row["ci_high"] is not None}
    power, decimals = _even_digits([row["mean"] for row in stats], list(margins.values()))

    def digits(value: float) -> str:
        return markup.number(f"{value / 10.0**power:z.{decimals}f}")

    better = stats[0]["better"]
    pick = {"max": max, "min": min}.get(better) if len(stats) > 1 else None
    best = digits(pick(row["mean"] for row in stats)) if pick else None
    cells = {}
    for row in stats:
        group, mean = row["group_name"], digits(row["mean"])
        cell = markup.bold.format(mean) if mean == best else mean
        if group in margins:
            # An interval below the last digit is rounded up, as zero would claim certainty.
            cell += f" {markup.plus_minus} {digits(max(margins[group], 10.0 ** (power - decimals)))}"
        elif row["caveat"] == "no spread":
            cell += markup.no_spread
        cells[group] = cell if row["n"] == len(members[group]) else f"{cell} (n={row['n']})"
    title = markup.text(heading) + (markup.power.format(power) if power else "") + markup.arrows[better]
    return [title, *(cells.get(group, markup.missing) for group in members)]


def _even_digits(means: Sequence[float], margins: Sequence[float]) -> tuple[int, int]:
    """The power of ten that a column counts in, and its decimals.

    The narrowest interval gets two digits, and the middle mean at least three.
    """
    sizes = sorted(abs(mean) for mean in means if mean and math.isfinite(mean)) or [1]
    size = math.floor(math.log10(sizes[(len(sizes) - 1) // 2]))
    last = min([size - 2, *(math.floor(math.log10(m)) - 1 for m in margins if 0 < m < math.inf)])
    power = 0 if -4 < size < 6 else size
    return power, max(power - max(last, size + 1 - _MOST_DIGITS), 0)
