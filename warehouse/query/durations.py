"""A user's result as a polars frame, which has no type for DuckDB's intervals."""

from typing import TYPE_CHECKING

import polars

from ..errors import QueryError
from .definitions import quote_name

if TYPE_CHECKING:
    import duckdb


def frame_with_durations(result: "duckdb.DuckDBPyRelation") -> polars.DataFrame:
    """Intervals become durations, in which a month has 30 days."""
    try:
        return _frame(result)
    except polars.exceptions.ComputeError as error:
        raise QueryError(
            "The result has a type that polars lacks, such as a list of intervals. "
            "Cast it to varchar, or take Arrow batches with batch_size."
        ) from error


def _frame(result: "duckdb.DuckDBPyRelation") -> polars.DataFrame:
    intervals = [name for name, kind in zip(result.columns, result.types, strict=True) if kind == "INTERVAL"]
    if not intervals:
        return result.pl()
    counts = ", ".join(f"epoch_us({name}) as {name}" for name in map(quote_name, intervals))
    return polars.DataFrame(
        [
            column.alias("").cast(polars.Duration("us")).alias(column.name)
            if column.name in intervals
            else column
            for column in result.project(f"* replace ({counts})").pl()
        ]
    )
