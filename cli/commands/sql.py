import os
import sys
from pathlib import Path

import click

from ...warehouse.errors import RunlakeError
from ..arguments import as_local_file, local_file
from ..options import Target, format_option, target_options
from ..rows import TABLE_ROWS, print_rows
from ..terminal import note


@click.command("sql")
@click.argument("query", required=False)
@click.option("-f", "--file", metavar="FILE", callback=as_local_file, help="Read the query from this file.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    callback=as_local_file,
    help="Write the result to a .parquet or .csv file.",
)
@format_option
@target_options
def command(
    target: Target, query: str | None, file: str | None, output: str | None, output_format: str
) -> None:
    """Run one SQL query over all runs.

    QUERY is DuckDB SQL, or the name of a .sql file. Without it, or as -, the query is read from standard
    input. It can only read. `runlake schema` lists the tables and views.
    """
    text = _query_text(query, file)
    if output:
        from ...warehouse.export.result_file import write_result

        target.read(lambda session: write_result(session, text, output, target.root))
        note(f"Wrote {output}.")
        return
    limit = TABLE_ROWS + 1 if output_format == "table" else None
    print_rows(*target.read(lambda session: session.rows(text, limit=limit)), output_format)


def _query_text(query: str | None, file: str | None) -> str:
    if query and file:
        raise click.UsageError("Give the query as an argument or with --file, not both.")
    if query and (os.path.isfile(query) or (query.lower().endswith(".sql") and len(query.split()) == 1)):
        file = local_file(query)
    elif query is not None and query != "-":
        return query
    if not file and query is None and sys.stdin.isatty():
        raise click.UsageError('Give a query, as in: runlake sql "select * from run_summary"')
    try:
        return (Path(file).read_bytes() if file and file != "-" else sys.stdin.buffer.read()).decode(
            "utf-8-sig"
        )
    except OSError as error:
        raise RunlakeError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise RunlakeError(
            f"{file or 'Standard input'} is not UTF-8 text. Save the query as UTF-8."
        ) from error
