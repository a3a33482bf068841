"""Params as columns beside a result's own: those that the user names, or those that differ."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import polars

from ..tables import RUNS
from .definitions import quote_name
from .run_filter import id_list
from .run_selection import param_columns

if TYPE_CHECKING:
    from .session import Session


def named_params(session: "Session", names: Sequence[str], taken: Collection[str]) -> polars.DataFrame:
    """run_id, and the named params, tags and columns of runs.

    One that is called like a column in `taken`, such as rank, becomes param_rank.
    """
    selected = [
        f"{quote_name(c)} as {quote_name(c if c in RUNS.column_names else heading_of(c, taken))}"
        for c in param_columns(session, names)
        if c != "run_id"
    ]
    source = "runs join run_params using (run_id)" if selected else "runs"
    return session.frame(f"select {', '.join(['run_id', *selected])} from {source}")


def differing_params(
    session: "Session", run_ids: Collection[str], taken: Collection[str]
) -> polars.DataFrame:
    """run_id, and the settings and seeds that differ among these runs, the most telling first."""
    rows = session.rows(
        f"select param, list(run_id), list(value_text) from _param_differences({id_list(run_ids)}) "
        "where distinct_values > 1 and kind in ('setting', 'seed') "
        "group by param, kind, runs_recording, distinct_values "
        "order by kind = 'seed', contains(param, '.'), runs_recording desc, distinct_values desc, param"
    ).rows
    # The trainer's state repeats some of its arguments.
    repeated = {f"state.{param}" for param, _, _ in rows}
    columns = [
        typed_column(heading_of(param, taken), map(dict(zip(ids, texts, strict=True)).get, run_ids))
        for param, ids, texts in rows
        if param not in repeated
    ]
    return polars.DataFrame([polars.Series("run_id", list(run_ids), polars.String), *columns])


def joined(frame: polars.DataFrame, added: polars.DataFrame) -> polars.DataFrame:
    """The frame, in its order, with those columns of `added` that it lacks."""
    new = [column for column in added.columns if column not in frame.columns]
    return frame.join(
        added.select("run_id", *map(added.get_column, new)), "run_id", "left", maintain_order="left"
    )


def typed_column(name: str, values: Iterable[str | None]) -> polars.Series:
    """A param's values, which are stored as text, as booleans or numbers where all of them are."""
    texts = polars.Series(name, list(values), polars.String)
    if texts.drop_nulls().is_in(["true", "false"]).all():
        return texts == "true"
    for kind in (polars.Int64, polars.Float64):
        if (numbers := texts.cast(kind, strict=False)).null_count() == texts.null_count():
            return numbers
    return texts


def heading_of(param: str, taken: Collection[str]) -> str:
    return f"param_{param}" if param in taken else param
