import click

from ...warehouse.wording import listed
from ..options import Target, target_options
from ..terminal import say


@click.command("split")
@click.argument("run")
@target_options
def command(target: Target, run: str) -> None:
    """Part a run that holds more than one job.

    RUN is a name, a glob or the start of an id. A run that `runlake merge` made becomes those runs again.
    Any other is parted into its launches, or if it has only one, into its logs. No load joins them again,
    but `runlake merge` does.
    """
    name, parts = target.editor.split(run)
    say(f"Split {name} into {listed(list(parts.values()))}. `runlake merge` undoes that.")
