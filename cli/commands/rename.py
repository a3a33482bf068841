import click

from ..options import Target, target_options
from ..terminal import say


@click.command("rename")
@click.argument("run")
@click.argument("name")
@target_options
def command(target: Target, run: str, name: str) -> None:
    """Give a run another name.

    RUN is a name, a glob or the start of an id. The run keeps its id, and no load changes the name back.
    """
    _, former_name = target.editor.rename(run, name)
    say(f"Renamed {former_name} to {name}.")
