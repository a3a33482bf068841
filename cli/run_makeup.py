"""What a run is made of, for `runlake show`: its launches, logs, former names and near matches."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .rows import print_rows
from .terminal import say

if TYPE_CHECKING:
    from ..warehouse.query.profile import Makeup

_ROWS_SHOWN = 20


def makeup_rows(makeup: "Makeup") -> Iterator[tuple[str, str, Any]]:
    """Section, item and value. Each launch and each log is a section."""
    for section, items in makeup.sections.items():
        yield from ((section, item, value) for item, value in items.items())
    for word, key, rows in (("launch", "launch", makeup.launches), ("log", "log_id", makeup.logs)):
        for row in rows:
            yield from ((f"{word} {row[key]}", item, value) for item, value in row.items() if item != key)


def print_launches_and_logs(makeup: "Makeup", run_path: str, everything: bool) -> None:
    """Unless `everything` is wanted, a list of one is left out, and a long one cut."""
    logs = [
        log | {"file_path": log["file_path"].removeprefix(f"{run_path}/")}
        for log in makeup.logs
        if everything or log["log_format"] != "results"
    ]
    for title, rows in (("Launches", makeup.launches), ("Logs", logs)):
        if len(rows) > (0 if everything else 1):
            columns = [column for column in rows[0] if everything or column != "log_id"]
            columns = [column for column in columns if column != "ended_because"]  # too long for a cell
            shown = rows if everything else rows[:_ROWS_SHOWN]
            say(title)
            print_rows(columns, [[row[column] for column in columns] for row in shown], "table")
            if len(shown) < len(rows):
                say(f"...and {len(rows) - len(shown):,} more, which --all shows.")
            say("")
    causes = [launch for launch in makeup.launches if launch["ended_because"]]
    for launch in causes if everything else causes[-_ROWS_SHOWN:]:
        say(f"Launch {launch['launch']} ended because: {launch['ended_because']}")
    if causes:
        say("")
