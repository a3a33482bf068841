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
    heading = headings(param_columns(session, names), set(taken).difference(RUNS.column_names))
    selected = [f"{quote_name(c)} as {quote_name(heading[c])}" for c in heading if c != "run_id"]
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
    heading = headings([param for param, _, _ in rows], taken)
    columns = [
        typed_column(heading[param], map(dict(zip(ids, texts, strict=True)).get, run_ids))
        for param, ids, texts in rows
        if param not in repeated
    ]
    return polars.DataFrame([polars.Series("run_id", list(run_ids), polars.String), *columns])


def joined(frame: polars.DataFrame, added: polars.DataFrame) -> polars.DataFrame:
    """The frame, in its order, with those columns of `added` that it lacks."""
    new = [column for column in added if column.name == "run_id" or column.name not in frame.columns]
    return frame.join(polars.DataFrame(new), "run_id", "left", maintain_order="left")


def typed_column(name: str, values: Iterable[str | None]) -> polars.Series:
    """A param's values, which are stored as text, as booleans or numbers where all of them are."""
    # It is named last, as polars takes * and ^…$ for patterns.
    return _typed(polars.Series(list(values), dtype=polars.String)).alias(name)


def _typed(texts: polars.Series) -> polars.Series:
    if texts.drop_nulls().is_in(["true", "false"]).all():
        return texts == "true"
    # Whole numbers beyond 64 bits stay text, as floats would make different seeds equal.
    are_whole = texts.str.contains(r"^-?\d+$").all()
    for kind in [polars.Int64] if are_whole else [polars.Float64]:
        if (numbers := texts.cast(kind, strict=False)).null_count() == texts.null_count():
            return numbers
    return texts


def headings(names: Collection[str], taken: Collection[str], kind: str = "param") -> dict[str, str]:
    """A column name for each: its own, or if that is taken, one with the prefix `kind` that is free."""
    used, found = {*taken, *names}, {}
    for name in names:
        heading = name
        while name in taken and heading in used:
            heading = f"{kind}_{heading}"
        found[name] = heading
        used.add(heading)
    return found
