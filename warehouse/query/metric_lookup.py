"""Finding the metric that a user named."""

import logging
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..errors import RunlakeError
from ..wording import listed, nearest
from .definitions import quote_text
from .run_filter import among

if TYPE_CHECKING:
    from .session import Session


log = logging.getLogger("runlake")


class Metric(NamedTuple):
    """One curve of each run: a metric in one split and dataset."""

    key: str
    split: str
    dataset: str
    metric: str

    @property
    def condition(self) -> str:
        """SQL for a relation with the columns split, dataset and metric."""
        return " and ".join(f"{name} = {quote_text(getattr(self, name))}" for name in self._fields[1:])


def one_of(metrics: Sequence[Metric]) -> str:
    """SQL for the rows of these curves. The test on metric lets the scan skip the others."""
    names, keys = (", ".join(quote_text(getattr(m, part)) for m in metrics) for part in ("metric", "key"))
    return f"metric in ({names}) and key in ({keys})" if metrics else "false"


def resolve_metric(
    session: "Session", wanted: str, run_ids: Collection[str], closing_figures: bool = False
) -> Metric:
    """The curve that a key, a name or a logged key means among these runs.

    A bare name means its training curve, else its evaluation curve. With `closing_figures`, runs that have
    only a closing figure for it count too.
    """
    relation = "_figure_candidates" if closing_figures else "series"
    logged = session.rows(
        f"select _curve_key(split, dataset, metric), *, {_was_logged_as(wanted)} from "
        f"(select distinct split, dataset, metric, raw_keys from {relation} where {among(run_ids)})"
    ).rows
    curves = [(Metric(*row[:4]), (row[4] or "").split(", ")) for row in logged]
    renamed = {Metric(*row[:4]) for row in logged if row[5]}
    proper = [(curve, keys) for curve, keys in curves if curve.split != "summary"]
    for found in (
        {curve for curve, _ in curves if curve.key == wanted},
        {curve for curve, _ in proper if curve.metric == wanted},
        {curve for curve, keys in proper if wanted in keys or wanted == f"{curve.split}_{curve.metric}"},
        {curve for curve, _ in curves if curve.metric == wanted},
        renamed,
    ):
        for split in ("train", "eval", "test", "summary"):
            in_split = sorted(curve for curve in found if curve.split == split)
            unnamed = [curve for curve in in_split if curve.dataset == "default"]
            if unnamed or len(in_split) == 1:
                curve = (unnamed or in_split)[0]
                for other in sorted(one for one in renamed if one[1:3] == curve[1:3] and one != curve):
                    _warn_of_other_name(session, wanted, curve, other, run_ids)
                return curve
            if in_split:
                keys = listed([curve.key for curve in in_split])
                raise RunlakeError(f"{wanted} is logged for several datasets. Give one of: {keys}.")
    if not closing_figures:
        closing = resolve_metric(session, wanted, run_ids, closing_figures=True)
        raise RunlakeError(
            f"These runs have only a closing figure for {wanted}, not a curve. "
            f"`runlake top {closing.key}` ranks by it."
        )
    near = nearest(wanted, {c.key if "/" in wanted else c.metric for c, _ in proper or curves})
    hint = f"Did you mean {', '.join(near)}? " if near else ""
    raise RunlakeError(
        f'None of these runs logs {wanted}. {hint}`runlake sql "from metric_coverage"` lists the metrics.'
    )


def _was_logged_as(wanted: str) -> str:
    return f"_was_logged_as({quote_text(wanted)}, split, dataset, metric, raw_keys)"


def _warn_of_other_name(
    session: "Session", wanted: str, curve: Metric, other: Metric, run_ids: Collection[str]
) -> None:
    """A key such as reward_mean keeps its name beside `reward`, and is `reward` in other runs."""
    rows = session.rows(
        f"select distinct name from _figure_candidates join runs using (run_id) where {among(run_ids)} "
        f"and {other.condition} and {_was_logged_as(wanted)} "
        f"and run_id not in (select run_id from _figure_candidates where {curve.condition}) order by name"
    ).rows
    if rows:
        names = listed([name for (name,) in rows], 3)
        log.warning("%s leaves out %s, where %s is called %s.", curve.key, names, wanted, other.key)
