from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import click

from ...warehouse.query.run_filter import among, filter_columns
from ...warehouse.query.run_selection import run_aliases, select_runs
from ...warehouse.tables import RUNS
from ...warehouse.wording import counted
from ..arguments import as_local_file
from ..options import Target, format_option, target_options
from ..rows import print_rows
from ..selection_options import where_option
from ..terminal import note, say

if TYPE_CHECKING:
    from ...warehouse.storage.labels import TagChanges


@click.command("tag")
@click.argument("words", nargs=-1, metavar="[RUN]... [TAG=VALUE]...")
@click.option(
    "--from",
    "file",
    metavar="FILE",
    callback=as_local_file,
    help="Read tags from a CSV file with a column called run, name or run_id, and one for each tag.",
)
@where_option
@format_option
@target_options
def command(
    target: Target, words: tuple[str, ...], file: str | None, where: str | None, output_format: str
) -> None:
    """Label runs with what their logs lack, or list their tags.

    RUN is a name, a glob or the start of an id. Each tag becomes a column of run_params, for --where and
    --group-by. TAG= takes a tag off, and excluded=true keeps a run out of rankings and groups. Tags survive
    every load.
    """
    from ...warehouse.storage.labels import checked_tag
    from ..label_file import read_labels

    names, aliases = target.read(lambda session: (select_runs(session), run_aliases(session)))
    if file is not None:
        if words or where is not None:
            raise click.UsageError("With --from, the file names the runs and the tags. Give nothing else.")
        _apply(target, read_labels(file, names, aliases))
        return

    patterns, assignments = _runs_and_tags(words, [*names.values(), *(name for *_, name in aliases)])
    if assignments and not patterns and where is None:
        raise click.UsageError("Name the runs to tag, or give --where. For all of them, use '*'.")
    chosen = target.read(lambda session: select_runs(session, patterns, where))
    if assignments:
        tags = dict(checked_tag(*word.split("=", 1)) for word in assignments)
        _apply(target, {(run_id, tag): value for run_id in chosen for tag, value in tags.items()})
    else:
        query = f"select name, tag, tag_value from tags join runs using (run_id) where {among(chosen)}"
        print_rows(*target.read(lambda session: session.rows(f"{query} order by all")), output_format)


def _runs_and_tags(words: tuple[str, ...], names: Collection[str]) -> tuple[list[str], list[str]]:
    """Splits the arguments into runs and TAG=VALUE assignments.

    Runs often have names such as lr=1e-5. A word that names a run is one, unless it ends a longer list.
    """
    patterns, assignments = [], []
    for place, word in enumerate(words):
        if "=" not in word:
            if assignments:
                raise click.UsageError(
                    f"{word} has no value. Give the runs first, then each tag as TAG=VALUE."
                )
            patterns.append(word)
        elif (
            not assignments
            and (place == 0 or place < len(words) - 1)
            and any(name == word or fnmatchcase(name, word) for name in names)
        ):
            patterns.append(word)
        else:
            assignments.append(word)
    return patterns, assignments


def _apply(target: Target, changes: "TagChanges") -> None:
    asked, changed = target.editor.tag(changes)
    same = f" {counted(len(asked - changed), 'run')} needed no change." if asked - changed else ""
    say(f"Changed the tags of {counted(len(changed), 'run')}.{same}")
    for tag in sorted({tag for (_, tag), value in changes.items() if value and tag in RUNS.column_names}):
        column = f"tag_{tag}" if f"tag_{tag}" in target.read(filter_columns) else f"param_{tag}"
        note(f"runs has a column called {tag}, so in --where and --group-by this tag is {column}.")
