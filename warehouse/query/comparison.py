"""Setting runs side by side: what differs, and their figures."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import polars

from ..checks.findings import critical_findings
from ..errors import RunlakeError
from ..wording import listed
from .added_columns import headings, typed_column
from .answer import Answer
from .caveats import broken_curves, critical_warning
from .choices import FIGURES, require_choice
from .comparability import comparison_warnings
from .metric_lookup import Metric, one_of, resolve_metric
from .run_filter import among, id_list
from .run_selection import take_runs

if TYPE_CHECKING:
    from .session import Session

# By kind (run, tag, param, or a figure) and item, the value of each run that has one.
Cells = dict[tuple[str, str], dict[str, Any]]

_FACTS = ("trainer", "model", "status", "steps_done")
UNSET = "unset"


class Comparison(NamedTuple):
    """What is to be compared."""

    patterns: Sequence[str] = ()
    where: str | None = None
    # The main ones, if there are none.
    metrics: Sequence[str] = ()
    figure: str = "tail_mean"
    # Whether to give every metric, and params that only some runs record or that are bookkeeping.
    everything: bool = False


class SideBySide(NamedTuple):
    names: dict[str, str]
    cells: Cells
    notes: list[str]
    warnings: list[str]

    def answer(self) -> Answer:
        """A row for each run, so that each column has one type."""
        columns = {
            "run_id": polars.Series(list(self.names)),
            "name": polars.Series(list(self.names.values())),
        }
        labels: dict[str, dict[str, str]] = {"tag": {}, "param": {}}
        taken = {*columns, *_FACTS, *(item for kind, item in self.cells if kind not in labels)}
        for label in labels:
            labels[label] = headings([item for kind, item in self.cells if kind == label], taken, label)
            taken.update(labels[label].values())
        for (kind, item), by_run in self.cells.items():
            values = list(map(by_run.get, self.names))
            if kind in labels:
                heading = labels[kind][item]
                columns[heading] = typed_column(heading, (None if v == UNSET else v for v in values))
            else:
                columns[item] = polars.Series(values, dtype=None if kind == "run" else polars.Float64)
        return Answer(polars.DataFrame(columns), self.notes, self.warnings)


def compare_runs(session: "Session", asked: Comparison) -> SideBySide:
    require_choice("by", asked.figure, FIGURES)
    runs, left_out = take_runs(session, asked.patterns, asked.where, singly=True)
    if len(runs) < 2:
        too_few = "Comparing takes two runs or more. For one, use `runlake show RUN`."
        raise RunlakeError("\n".join([too_few, *left_out]))
    metrics = named_metrics(session, asked.metrics, runs) or logged_metrics(session, runs, asked.everything)
    cells, notes = differences(session, runs, asked.everything)
    if not any(kind == "param" for kind, _ in cells):
        notes.insert(
            0, "No param that they share differs. What sets them apart may be unrecorded, such as the data."
        )
    figure = asked.figure
    figures = session.rows(
        f"select key, run_id, {figure}, from_summary from _figures where {among(runs)} and {one_of(metrics)}"
    ).rows
    cells |= {(figure, metric.key): {} for metric in metrics}
    for key, run_id, value, _ in figures:
        cells[figure, key][run_id] = value
    if closing := sorted(f"{key} of {runs[run_id]}" for key, run_id, _, stands_in in figures if stands_in):
        notes.append(f"A closing figure stands in for {listed(closing, 3)}.")
    return SideBySide(runs, cells, left_out + notes, misleading(session, metrics, runs))


def misleading(session: "Session", metrics: Sequence[Metric], runs: Mapping[str, str]) -> list[str]:
    """Every warning that these runs' figures call for."""
    return [
        *comparison_warnings(session, metrics, runs),
        *broken_curves(session, metrics, runs),
        *critical_warning(critical_findings(session, runs), runs),
    ]


def differences(session: "Session", runs: Collection[str], everything: bool) -> tuple[Cells, list[str]]:
    """The facts, tags and params that differ among these runs, and a note of those not given."""
    cells: Cells = defaultdict(dict)
    for run_id, *facts in session.rows(
        f"select run_id, {', '.join(_FACTS)} from runs where {among(runs)}"
    ).rows:
        for fact, value in zip(_FACTS, facts, strict=True):
            cells["run", fact][run_id] = value
    for run_id, tag, value in session.rows(f"from tags where {among(runs)} order by tag").rows:
        cells["tag", tag][run_id] = value
    cells = {item: values for item, values in cells.items() if len(set(map(values.get, runs))) > 1}
    hidden = []
    for param, kind, distinct, run_ids, values in session.rows(
        f"select param, kind, distinct_values, list(run_id), list(coalesce(value_text, '{UNSET}')) "
        f"from _param_differences({id_list(runs)}) group by param, kind, distinct_values "
        "order by kind != 'setting', contains(param, '.'), param"
    ).rows:
        if everything or (distinct > 1 and kind != "bookkeeping"):
            cells["param", param] = dict(zip(run_ids, values, strict=True))
        elif kind != "bookkeeping":
            hidden.append(param)
    more = f"Only some of the runs record {listed(sorted(hidden), 3)}. --all shows those params too."
    return cells, [more] if hidden else []


def named_metrics(session: "Session", names: Sequence[str], runs: Collection[str]) -> list[Metric]:
    return list(dict.fromkeys(resolve_metric(session, name, runs, closing_figures=True) for name in names))


def logged_metrics(
    session: "Session", runs: Collection[str], everything: bool, directed_only: bool = False
) -> list[Metric]:
    """The main metrics of these runs, or all of them if they have none."""
    main = "_is_main_metric(metric, better)" + (" and better is not null" if directed_only else "")
    rows = session.rows(
        "select distinct _curve_key(split, dataset, metric) as key, split, dataset, metric "
        f"from (select distinct split, dataset, metric, better from _figure_candidates where {among(runs)}) "
        f"where split != 'summary' and ({'true' if everything else main}) "
        "order by _metric_order(split, metric), key"
    ).rows
    if not rows and not everything:
        return logged_metrics(session, runs, everything=True)
    return [Metric(*row) for row in rows]
