import json
import textwrap
from typing import Any

import click

from ...warehouse import Warehouse
from ...warehouse.markup import printable
from ..options import Target, format_option, target_options
from ..rows import print_rows, shown
from ..terminal import note

_SHOWN_AS_TEXT = 10


@click.command("completions")
@click.argument("run")
@click.option("--step", type=int, help="Only this step. Default: the last, or all steps to rank or search.")
@click.option("--best", is_flag=True, help="Highest reward first.")
@click.option("--worst", is_flag=True, help="Lowest reward first.")
@click.option("--by", metavar="FUNCTION", help="Rank by this reward function. Default: the total reward.")
@click.option("--search", metavar="TEXT", help="Only samples with this text in their prompt or completion.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=1),
    help=f"How many samples. Default: {_SHOWN_AS_TEXT} as a table, and all in other formats.",
)
@format_option
@target_options
def command(
    target: Target,
    run: str,
    step: int | None,
    best: bool,
    worst: bool,
    by: str | None,
    search: str | None,
    limit: int | None,
    output_format: str,
) -> None:
    """Show what a run's model wrote, and the rewards for it."""
    if best and worst:
        raise click.UsageError("Give either --best or --worst.")
    limit = limit or (_SHOWN_AS_TEXT if output_format == "table" else None)
    order = "best" if best else "worst" if worst else None
    found = Warehouse(target.warehouse, config=target.config).completions(
        run, step=step, order=order, by=by, search=search, limit=limit and limit + 1
    )
    samples = found.head(limit or len(found))
    if output_format == "table":
        for sample in samples.iter_rows(named=True):
            _print_sample(sample)
    else:
        print_rows(samples.columns, samples.rows(), output_format)
    if found.is_empty():
        note(f"No sample has the text {search}.")
    elif len(found) > len(samples):
        note(f"Showing the first {limit:,}. For more, use --limit.")


def _print_sample(sample: dict[str, Any]) -> None:
    figures = {"reward": sample["reward"], "advantage": sample["advantage"]}
    heading = [f"Step {sample['step']}", f"sample {sample['sample']}"]
    heading += [f"{name} {shown(value)}" for name, value in figures.items() if value is not None]
    click.secho(", ".join(heading), bold=True)
    if rewards := json.loads(sample["rewards"] or "{}"):
        click.echo("  " + ", ".join(f"{shown(name)} {shown(value)}" for name, value in rewards.items()))
    for part in ("prompt", "completion"):
        if sample[part] is not None:
            click.secho(f"  {part.capitalize()}:", dim=True)
            # Indented, so that no line of a sample can pass for a heading.
            click.echo(textwrap.indent(printable(_readable(sample[part]), keep="\n\t"), "    "))
    click.echo()


def _readable(text: str) -> str:
    """A conversation becomes a line for each message."""
    try:
        messages = json.loads(text) if text.startswith("[{") else None
        if messages and all(message.keys() == {"role", "content"} for message in messages):
            return "\n".join(message["role"] + ": " + message["content"] for message in messages)
    except (ValueError, TypeError, AttributeError, RecursionError):
        pass
    return text
