import click

from ...warehouse.wording import counted
from ..options import Target, target_options
from ..selection_options import where_option
from ..terminal import say


@click.command("acknowledge")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option(
    "--check", "checks", metavar="NAME", multiple=True, help="Only this check's findings. Repeat it for more."
)
@click.option("--undo", is_flag=True, help="Take acknowledgements back.")
@where_option
@target_options
def command(
    target: Target, runs: tuple[str, ...], checks: tuple[str, ...], undo: bool, where: str | None
) -> None:
    """Mark findings as seen, until they get worse.

    RUN is a name, a glob or the start of an id. `doctor` still lists an acknowledged finding, but --fail-on
    and alerts pass over it.
    """
    from ...warehouse.checks.findings import findings_to_acknowledge

    if not runs and where is None:
        raise click.UsageError("Name the runs, or give --where. For all of them, use '*'.")
    findings = target.read(
        lambda session: findings_to_acknowledge(session, runs, where, checks, undo, target.thresholds)
    ).to_dicts()
    target.editor.acknowledge(findings, undo)
    for finding in findings:
        say(f"  {finding['name']}: {finding['check_name']} ({finding['severity']})")
    count = counted(len(findings), "finding")
    say(f"Took back the acknowledgement of {count}." if undo else f"Acknowledged {count}.")
