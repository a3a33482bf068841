"""Writing a query's result to a file."""

import os
import tempfile
from pathlib import Path

import duckdb

from .csv_text import with_text_cells
from .errors import RunlakeError
from .session import Session


def write_result(session: Session, query: str, output: str, warehouse: Path) -> None:
    """The file is replaced whole, so a failed query leaves it alone, and so does a hard link to a shard."""
    path = Path(os.path.realpath(os.path.expanduser(output)))
    kind = Path(output).suffix.lower()
    if kind not in (".parquet", ".csv"):
        raise RunlakeError(f"Cannot tell the format of {output}. End its name in .parquet or .csv.")
    if path.is_relative_to(warehouse):
        raise RunlakeError(
            f"{output} is inside the warehouse, which only loads may change. Write it elsewhere."
        )

    def write(result: duckdb.DuckDBPyRelation, draft: str) -> None:
        if kind == ".csv":
            with_text_cells(result).to_csv(draft, header=True)
        else:
            result.to_parquet(draft, compression="zstd")

    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".runlake-") as folder:
            draft = os.path.join(folder, f"result{kind}")
            session.run(query, None, lambda result: write(result, draft))
            os.replace(draft, path)
    except OSError as error:
        raise RunlakeError(
            f"Cannot write {output}: {error.strerror}. Check the folder and its permissions."
        ) from error
