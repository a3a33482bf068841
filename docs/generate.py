"""Writes the pages that derive from the code: `make docs`."""

import json
import re
import tempfile
from collections.abc import Iterable
from inspect import cleandoc
from pathlib import Path

import click

from runlake.cli import main
from runlake.pipeline import ingest
from runlake.warehouse.query.dictionary import columns_of, relations_of
from runlake.warehouse.query.session import Session
from runlake.warehouse.storage.snapshot import current_snapshot
from runlake.warehouse.tables import TABLES

_NOTICE = "<!-- Written by `make docs`. Change the source that it comes from. -->"
_SHARED_OPTIONS = ("warehouse", "config", "help")


def _table(header: tuple[str, ...], rows: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)


def _cell(text: str) -> str:
    return text.replace("|", "\\|") if text.startswith("`") else text.replace("|", "\\|").replace("<", "\\<")


def commands_page() -> str:
    parts = [
        f"# Commands\n\n{_NOTICE}",
        "Every command takes `-w/--warehouse DIR` and `--config FILE`; [Configuration](configuration.md) has "
        "their defaults.\nA RUN is a name, a glob or the start of an id. Results go to stdout, progress and "
        "warnings to stderr.\nThe exit code is 0 for done, 1 for failed and 2 for wrong usage.",
    ]
    root = click.Context(main, info_name="runlake")
    for name in main.list_commands(root):
        command = main.get_command(root, name)
        context = click.Context(command, parent=root, info_name=name)
        parts += [f"## {name}", f"    runlake {name} {' '.join(command.collect_usage_pieces(context))}"]
        parts.append(
            re.sub(r"\x08\n(.*?)(?=\n\n|\Z)", r"```text\n\1\n```", cleandoc(command.help), flags=re.S)
        )
        options = [
            one for one in command.params if isinstance(one, click.Option) and one.name not in _SHARED_OPTIONS
        ]
        if records := [record for option in options if (record := option.get_help_record(context))]:
            parts.append(_table(("Option", "Meaning"), [(f"`{flags}`", text) for flags, text in records]))
    return "\n\n".join(parts) + "\n"


def dictionary_page(warehouse: Path) -> str:
    session = Session(current_snapshot(warehouse))
    parts = [
        f"# Data dictionary\n\n{_NOTICE}",
        "`runlake schema [NAME]` prints the same. Times are UTC. No table shares a column with `runs` but "
        "`run_id`, so\n`join runs using (run_id)` is never ambiguous. Names that start with `_` are private "
        "and may change.",
    ]
    relations = relations_of(session)
    for kind in ("table", "view", "macro"):
        parts.append(f"## {kind.capitalize()}s")
        for relation in (relation for relation in relations if relation.kind == kind):
            parts += [f"### {relation.name}", *[f"    from {relation.call}"] * (kind == "macro")]
            key = TABLES[relation.name].key if relation.name in TABLES else ()
            parts.append(_cell(relation.description) + (f" Key: `{', '.join(key)}`." if key else ""))
            columns = [(f"`{name}`", *rest) for name, *rest in columns_of(session, relation)]
            if kind == "macro":
                parts.append(_table(("Column", "Meaning"), [(name, text) for name, _, text in columns]))
            else:
                rows = [
                    (name, own.replace("timestamp with time zone", "timestamptz"), text)
                    for name, own, text in columns
                ]
                parts.append(_table(("Column", "Type", "Meaning"), rows))
    return "\n\n".join(parts) + "\n"


def cookbook_examples() -> str:
    """The recipes for the page's SQL editor, since the wheel has no docs."""
    examples = []
    for section in Path(__file__).with_name("cookbook.md").read_text("utf-8").split("\n## ")[1:]:
        if recipe := re.match(r"([^\n]+)\n(.*?)```sql\n(.*?)\n```", section, re.S):
            title, text, sql = recipe.groups()
            text = re.sub(r"\[([^\]]+)\]\([^)]+\)", r"\1", " ".join(text.split()))
            examples.append({"title": title, "text": text, "sql": sql})
    return json.dumps(examples, indent=2, ensure_ascii=False) + "\n"


def pages() -> dict[str, str]:
    """By their paths from docs/."""
    with tempfile.TemporaryDirectory() as folder:
        (empty := Path(folder) / "nothing").mkdir()
        ingest(empty, Path(folder) / "lake")
        return {
            "commands.md": commands_page(),
            "data-dictionary.md": dictionary_page(Path(folder) / "lake"),
            "../ui/assets/cookbook.json": cookbook_examples(),
        }


if __name__ == "__main__":
    for page, text in pages().items():
        (Path(__file__).parent / page).write_text(text, "utf-8")
