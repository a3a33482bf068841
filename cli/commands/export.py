import click

from ...warehouse.wording import counted
from ..options import Target, target_options
from ..terminal import say


@click.command("export")
@click.argument("destination", metavar="[DEST]", required=False)
@click.option(
    "--format", "file_format", type=click.Choice(["parquet", "csv", "delta"]), help="Default: parquet."
)
@click.option(
    "--all-points/--no-all-points", default=None, help="Also write every logged point, as `points`."
)
@click.option(
    "--buckets", type=click.IntRange(min=1), help="Most buckets in the curve of a typical run. Default: 200."
)
@click.option("--where", metavar="SQL", help="Only runs that meet this condition, as in `runlake runs`.")
@click.option("--force", is_flag=True, help="Replace the export of another warehouse, even with fewer runs.")
@target_options
def command(
    target: Target,
    destination: str | None,
    file_format: str | None,
    all_points: bool | None,
    buckets: int | None,
    where: str | None,
    force: bool,
) -> None:
    """Write a star schema for BI tools, or bring it up to date.

    DEST is a folder, a URL or postgresql://…. It gets one file or table each: runs, runs_wide, params, tags,
    metric_dimension, series, leaderboard, findings, curves and data_dictionary. Only what changed is
    written. Other files in DEST are left alone.

    [export] in runlake.toml gives the defaults, and pins the params and metrics of runs_wide.
    """
    from ...warehouse.export.refresh import write_export
    from ...warehouse.stores import public_url

    given = {"format": file_format, "all_points": all_points, "buckets": buckets, "where": where}
    settings = target.settings.export.overridden(given | {"to": destination})
    if not settings.to:
        raise click.UsageError("Name a folder or URL, or set `to` under [export] in runlake.toml.")
    place, stamp, written = write_export(target.root, settings, force)
    runs, units = counted(stamp.runs, "run"), counted(len(stamp.rows), place.unit)
    shown = public_url(settings.to)
    if written:
        say(f"Exported {runs} to {shown}, in {units}. It holds snapshot {stamp.snapshot}.")
    else:
        say(f"{shown} is current: it holds snapshot {stamp.snapshot}, with {runs} in {units}.")
