import click

from ...warehouse.storage.snapshot import current_snapshot, has_expired
from ...warehouse.wording import counted
from ..options import Target, format_option, target_options
from ..rows import print_rows
from ..terminal import say


@click.command("verify")
@format_option
@target_options
def command(target: Target, output_format: str) -> None:
    """Check that the warehouse is whole, and name what is damaged.

    Checks each file's checksum, the keys, the references between tables, and series against metrics.
    """
    from ...warehouse.storage.verify import Damage, find_damage

    while (damage := find_damage(snapshot := current_snapshot(target.root))) and has_expired(snapshot):
        pass  # a load removed the snapshot meanwhile
    if damage or output_format != "table":
        print_rows(Damage._fields, damage, output_format)
    else:
        say(f"Snapshot {snapshot.number} of {target.root} is whole: {len(snapshot.files)} files checked.")
    if damage:
        raise click.ClickException(
            f"Found {counted(len(damage), 'problem')}. Restore a backup; or, where the sources still exist, "
            "load them into a new warehouse and keep this one."
        )
