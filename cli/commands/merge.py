import click

from ...warehouse.wording import listed
from ..options import Target, target_options
from ..terminal import say


@click.command("merge")
@click.argument("runs", nargs=-1, required=True, metavar="RUN RUN...")
@target_options
def command(target: Target, runs: tuple[str, ...]) -> None:
    """Make one run of several that are one job.

    RUN is a name, a glob or the start of an id. The run seen first keeps its id, and the others' ids and
    names lead to it. No load parts them again, but `runlake split` does.
    """
    parts, merged = (list(names.values()) for names in target.editor.merge(runs))
    say(f"Merged {listed(parts)} into {listed(merged)}. `runlake split` undoes that.")
