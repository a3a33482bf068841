import click

from ..options import Target, format_option, target_options
from ..rows import print_rows


@click.command("runs")
@format_option
@target_options
def command(target: Target, output_format: str) -> None:
    """List the runs, with their headline figures."""
    print_rows(*target.read(lambda session: session.rows("from run_summary order by name")), output_format)
