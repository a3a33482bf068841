"""Writing a query's result to a file."""

from pathlib import Path

import duckdb

from .csv_text import with_text_cells
from .errors import RunlakeError
from .output_file import replacing
from .session import Session


def write_result(session: Session, query: str, output: str, warehouse: Path) -> None:
    kind = Path(output).suffix.lower()
    if kind not in (".parquet", ".csv"):
        raise RunlakeError(f"Cannot tell the format of {output}. End its name in .parquet or .csv.")

    def write(result: duckdb.DuckDBPyRelation) -> None:
        if kind == ".csv":
            with_text_cells(result).to_csv(str(draft), header=True)
        else:
            result.to_parquet(str(draft), compression="zstd")

    with replacing(output, warehouse) as draft:
        session.run(query, None, write)
