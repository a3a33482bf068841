from typing import TYPE_CHECKING, Any

import click

from ...warehouse.errors import RunlakeError
from ...warehouse.intervals import parse_interval
from ...warehouse.roots import Root
from ...warehouse.storage.snapshot import find_snapshot
from ..failure import Failure
from ..options import Target, format_option, target_options
from ..rows import print_json, print_rows, shown

if TYPE_CHECKING:
    from ...warehouse.storage.attempts import Attempt


@click.command("status")
@click.option("--max-age", metavar="INTERVAL", help="Exit with 1 if the last good check is older, as in 30m.")
@click.option("--attempts", is_flag=True, help="List the latest attempts to load, newest first.")
@format_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, also on failure.")
@target_options
def command(target: Target, max_age: str | None, attempts: bool, output_format: str, as_json: bool) -> None:
    """Show what the warehouse holds, and when it was last loaded.

    A good check is a load that ended well, also one that changed nothing.
    """
    from ...warehouse.query.status import status_of, why_stale
    from ...warehouse.storage.attempts import Attempt, read_attempts

    _check_interval(max_age)
    status: dict[str, Any]
    if find_snapshot(target.root) is None and (tried := read_attempts(target.root, latest_only=True)):
        status, problem = {"warehouse": str(target.root)}, _why_never_loaded(target.root, tried)
    else:
        status = status_of(target.root)
        problem = None if max_age is None else why_stale(status, max_age)
    if attempts:
        status["attempts"] = [attempt.model_dump() for attempt in read_attempts(target.root)]
    if as_json:
        if not problem:
            print_json(status)
    elif attempts:
        print_rows(list(Attempt.model_fields), [[*row.values()] for row in status["attempts"]], output_format)
    elif output_format == "table":
        print_rows(["item", "value"], [(item, shown(value)) for item, value in status.items()], output_format)
    else:
        print_rows(list(status), [list(status.values())], output_format)
    if problem:
        raise Failure(problem, status)


def _check_interval(max_age: str | None) -> None:
    """A monitor takes the exit code 1 for loads that have stopped."""
    try:
        if max_age is not None:
            parse_interval(max_age)
    except RunlakeError as error:
        raise click.UsageError(str(error)) from error


def _why_never_loaded(root: Root, latest: "list[Attempt]") -> str:
    failure = next((f"The last failure was: {one.error}" for one in latest if one.outcome == "failed"), None)
    return f"No load has committed to {root} yet. {failure or 'See `runlake status --attempts`.'}"
