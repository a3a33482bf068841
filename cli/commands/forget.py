import sys
from typing import TYPE_CHECKING

import click

from ...warehouse.errors import RunlakeError
from ...warehouse.query.run_selection import select_runs
from ...warehouse.wording import counted
from ..options import Target, target_options
from ..terminal import note, say

if TYPE_CHECKING:
    from ...warehouse.query.session import Session

_NAMES_SHOWN = 20


@click.command("forget")
@click.argument("runs", nargs=-1, metavar="RUN...")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@click.option(
    "--undo", is_flag=True, help="Bring back runs forgotten in the last week. Without RUN, list them."
)
@target_options
def command(target: Target, runs: tuple[str, ...], yes: bool, undo: bool) -> None:
    """Remove runs, and keep loads from bringing them back.

    RUN is a name, a glob or the start of an id. Source files are not touched.
    """
    if undo:
        _undo(target, runs)
    elif not runs:
        raise click.UsageError("Name the runs to forget.")
    else:
        _forget(target, runs, yes)


def _forget(target: Target, patterns: tuple[str, ...], yes: bool) -> None:
    def look_up(session: "Session") -> dict[str, tuple[str, bool]]:
        known = {
            run_id: rest
            for run_id, *rest in session.rows("select run_id, name, source_present from runs").rows
        }
        chosen = select_runs(session, patterns)
        return {run_id: (known[run_id][0], known[run_id][1]) for run_id in chosen}

    # Asked before the lock is taken, so that an unanswered question holds up no load.
    chosen = target.read(look_up)
    if not yes:
        for name, present in list(chosen.values())[:_NAMES_SHOWN]:
            note(f"  {name}" + ("" if present else "  (its source is gone: this is the only copy)"))
        if len(chosen) > _NAMES_SHOWN:
            note(f"  ...and {len(chosen) - _NAMES_SHOWN:,} more")
        try:
            click.confirm(f"Forget {counted(len(chosen), 'run')}?", abort=True, err=True)
        except click.Abort:
            hint = "" if sys.stdin.isatty() else " To go ahead without being asked, add --yes."
            raise RunlakeError(f"Nothing was forgotten.{hint}") from None
    target.editor.forget(chosen.keys())
    say(f"Forgot {counted(len(chosen), 'run')}. For a week, `runlake forget --undo RUN` brings one back.")


def _undo(target: Target, patterns: tuple[str, ...]) -> None:
    if patterns:
        say(f"Restored {counted(len(target.editor.restore(patterns)), 'run')}.")
        return
    for name in sorted(target.editor.restorable().values()):
        say(name)
    note("To bring these back, name them: runlake forget --undo RUN...")
