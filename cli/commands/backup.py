import click

from ...warehouse.roots import root_at
from ..options import Target, target_options
from ..terminal import say


@click.command("backup")
@click.argument("destination", metavar="DEST")
@target_options
def command(target: Target, destination: str) -> None:
    """Copy the warehouse to a new directory or URL.

    It may run during a load. The copy is a working warehouse. Every file is checked against its checksum on
    the way.
    """
    from ...warehouse.storage.backup import back_up

    path = root_at(destination)
    copy = back_up(target.root, path)
    say(f"Copied snapshot {copy.number} ({sum(file.size for file in copy.files) / 1e6:,.1f} MB) to {path}.")
