"""Which settings go with a metric's final figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..checks.findings import critical_findings
from ..errors import RunlakeError
from ..wording import counted, listed
from .answer import Answer
from .caveats import broken_curves, critical_warning
from .choices import FIGURES, require_choice
from .definitions import quote_text
from .metric_lookup import resolve_metric
from .run_filter import id_list
from .run_selection import short_warning, take_runs, unfinished_warning

if TYPE_CHECKING:
    from .session import Session

Row = dict[str, Any]

_RUN_COLUMNS = ("run_id", "name", "steps_done", "left_out", "is_short")


def explain(
    session: "Session",
    metric: str,
    patterns: Sequence[str] = (),
    where: str | None = None,
    figure: str = "tail_mean",
    pooled: bool = False,
) -> Answer:
    """The rows of `param_effects` for the chosen runs, and what was left out of them."""
    require_choice("by", figure, FIGURES)
    taken = take_runs(session, patterns, where)
    if not taken.names:
        raise RunlakeError(" ".join(["No run is left to explain.", *taken.notes]))
    curve = resolve_metric(session, metric, taken.names, closing_figures=True)
    # One query gives both the effects and the runs, so that the params are read once.
    both = session.frame(
        f"""
        with chosen_results as (
            from _run_results({quote_text(curve.key)}, '{figure}', {id_list(taken.names)}, {bool(pooled)})
        )
        from _explained('chosen_results')
        order by sweep, abs(effect)::float desc nulls last, param, name
        """
    )
    is_run = both["name"].is_not_null()
    frame = both.filter(~is_run).drop(_RUN_COLUMNS)
    runs = both.filter(is_run).select("sweep", *_RUN_COLUMNS).to_dicts()
    used = [run for run in runs if run["left_out"] is None]
    notes = [*taken.notes, *_left_out(runs, curve.key, figure), *_sweep_notes(used, set(frame["sweep"]))]
    names = {run["run_id"]: run["name"] for run in used}
    sick = broken_curves(session, [curve], names) + critical_warning(critical_findings(session, names), names)
    short = _names([run for run in used if run["is_short"]], with_steps=True)
    return Answer(frame, notes, short_warning(short) + unfinished_warning(session, names) + sick)


def _left_out(runs: Sequence[Row], key: str, figure: str) -> list[str]:
    causes = {
        "stopped early": "they stop well before the others",
        "no figure": f"their {key} has no {figure}",
        "no settings": "they record no settings",
    }
    named = {cause: [run for run in runs if run["left_out"] == cause] for cause in causes}
    return [
        f"Left out, as {causes[cause]}: {_names(own, with_steps=cause == 'stopped early')}."
        for cause, own in named.items()
        if own
    ]


def _sweep_notes(used: Sequence[Row], explained: set[int]) -> list[str]:
    notes = []
    if idle := [run for run in used if run["sweep"] not in explained]:
        notes.append(f"Too few runs to compare, as no setting varies among those of a kind: {_names(idle)}.")
    if (sweeps := len({run["sweep"] for run in used})) > 1:
        notes.append(
            f"These runs are taken as {counted(sweeps, 'sweep')}, as they differ in variant, trainer, step "
            "unit or, unless pooled, in which settings their experiments vary."
        )
    return notes


def _names(runs: Sequence[Row], with_steps: bool = False) -> str:
    steps = " (step {steps_done:,})" if with_steps else ""
    return listed(sorted(run["name"] + steps.format_map(run) for run in runs))
