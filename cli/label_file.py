"""Reading the file of `runlake tag --from`, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..warehouse.errors import BadFile, RunlakeError
from ..warehouse.export.csv_text import as_cell
from ..warehouse.query.run_lookup import Alias, is_glob, match_runs
from ..warehouse.storage.labels import TagChanges, checked_tag
from .terminal import warn

_RUN_COLUMNS = ("run_id", "run", "name", "run_name")
# A spreadsheet turns the name 007 into 7, which would pass for the start of some other run's id.
_SHORTEST_ID = 8


def read_labels(path: str, names: Mapping[str, str], aliases: Sequence[Alias] = ()) -> TagChanges:
    """The tags that a CSV file sets. `names` maps each run_id to its name. An empty cell changes nothing."""
    header, rows, delimiter = _table(path)
    lowered = [column.lower() for column in header]
    run_column = next(lowered.index(column) for column in _RUN_COLUMNS if column in lowered)
    ids = {former: run_id for run_id, *formers in aliases for former in formers}
    ids |= {run_id: run_id for run_id in names} | {name: run_id for run_id, name in names.items()}
    changes: dict[tuple[str, str], str | None] = {}
    for number, row in rows:
        try:
            if any(cell for cell, column in zip(row, header, strict=False) if not column) or any(
                row[len(header) :]
            ):
                raise RunlakeError(
                    "A cell lies under no heading. Name its column, or quote the text that spills."
                )
            run = row[run_column] if run_column < len(row) else ""
            run_ids = [ids[run]] if run in ids else _matching(run, names, aliases)
            for column, cell in zip(header, row, strict=False):
                if cell and column.lower() not in _RUN_COLUMNS:
                    tag, value = checked_tag(column, cell)
                    if any(changes.setdefault((run_id, tag), value) != value for run_id in run_ids):
                        raise RunlakeError(f"An earlier row gives {run} another {tag}. Keep one of them.")
        except RunlakeError as error:
            raise RunlakeError(f"{path}, line {number}: {error} Nothing was tagged.") from error
    if not changes:
        raise RunlakeError(f"{path} has no tags. Give each tag a column beside {header[run_column]}.")
    decimal = next(
        (value for value in changes.values() if re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", value or "")), None
    )
    if decimal and delimiter != ",":
        warn(f"{path} has values such as {decimal}, which stay text. Numbers need a decimal point.")
    return changes


def _matching(run: str, names: Mapping[str, str], aliases: Sequence[Alias]) -> list[str]:
    if not run:
        raise RunlakeError("It names no run.")
    if len(run) < _SHORTEST_ID and not is_glob(run):
        raise RunlakeError(
            f"No run is called {run}. Give a name, a glob or {_SHORTEST_ID} characters of an id."
        )
    return match_runs([run], names, aliases)


def _table(path: str) -> tuple[list[str], list[tuple[int, list[str]]], str]:
    """The header, the other rows with their line numbers, and the delimiter."""
    from ..pipeline.sources.decoding import decode  # the pipeline is slow to import

    try:
        text = decode(Path(path).read_bytes())
    except OSError as error:
        raise RunlakeError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except BadFile as error:
        raise RunlakeError(f'{path} {error} Spreadsheets call that "CSV UTF-8".') from error
    text = re.sub(r"\Asep=.(?=[\r\n])", "", text)
    problem = (
        f"has no column called {', '.join(_RUN_COLUMNS[1:-1])} or run_id. Put the headings in its first row."
    )
    for delimiter in ",;\t":
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        header: list[str] = []
        try:
            cleaned = ([_unguarded(cell) for cell in row] for row in reader)
            rows = ((reader.line_num, cells) for cells in cleaned if any(cells))
            header = next(rows, (0, []))[1]
            named = [column.lower() for column in header if column]
            if set(named).isdisjoint(_RUN_COLUMNS):
                continue
            if twice := [column for column in named if named.count(column) > 1]:
                raise RunlakeError(f"{path} has two columns called {twice[0]}. Keep one of them.")
            return header, list(rows), delimiter
        except csv.Error as error:
            if header:
                problem = f"is not valid CSV at line {reader.line_num}: {error}. Check its quotes."
    raise RunlakeError(f"{path} {problem}")


def _unguarded(cell: str) -> str:
    """The cell without the apostrophe that runlake's own CSV puts before text that looks like a formula."""
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and as_cell(cell[1:]) == cell else cell
