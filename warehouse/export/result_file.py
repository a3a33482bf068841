"""Writing a query's result to a file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from ..errors import RunlakeError
from ..query.session import Session
from ..roots import Root
from .csv_text import with_text_cells
from .output_file import replacing


def write_result(session: Session, query: str, output: str, warehouse: Root) -> None:
    kind = Path(output).suffix.lower()
    if kind not in (".parquet", ".csv"):
        raise RunlakeError(f"Cannot tell the format of {output}. End its name in .parquet or .csv.")

    def write(result: duckdb.DuckDBPyRelation) -> None:
        with writing_to(draft):
            if kind == ".csv":
                with_text_cells(result).to_csv(str(draft), header=True)
            else:
                result.to_parquet(str(draft), compression="zstd")

    with replacing(output, warehouse) as draft:
        session.run(query, None, write)


@contextmanager
def writing_to(draft: Path) -> Iterator[None]:
    """Turns DuckDB's failure to write the draft into an OSError. A failure to read stays the query's."""
    try:
        yield
    except duckdb.IOException as error:
        # The draft's folder has a random name, which DuckDB's quoting leaves as it is.
        if draft.parent.name not in str(error):
            raise
        if number := re.search(r'"errno":"(\d+)"', str(error)):
            raise OSError(int(number[1]), os.strerror(int(number[1]))) from error
        raise OSError(None, str(error).rpartition('": ')[2]) from error
