"""Writes the pages that derive from the code: `make docs`."""

import json
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from inspect import cleandoc
from pathlib import Path

import click

from runlake.cli import main
from runlake.pipeline import ingest
from runlake.warehouse.checks.thresholds import DEFAULT_THRESHOLDS
from runlake.warehouse.query.dictionary import Relation, columns_of, relations_of
from runlake.warehouse.query.session import Session
from runlake.warehouse.storage.snapshot import current_snapshot
from runlake.warehouse.tables import TABLES

_NOTICE = "<!-- Written by `make docs`. Change the source that it comes from. -->"
_EVERY_COMMAND = ("warehouse", "config", "help")
_RUN = "RUN is a name, a glob or the start of an id."
# Most other relations repeat some of their columns.
_MAIN_TABLES = ("runs", "metrics", "series")


def _table(header: tuple[str, ...], rows: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)


def _cell(text: str) -> str:
    return text.replace("|", "\\|") if text.startswith("`") else text.replace("|", "\\|").replace("<", "\\<")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _options(context: click.Context) -> list[tuple[str, str]]:
    return [
        record
        for one in context.command.params
        if isinstance(one, click.Option) and one.name not in _EVERY_COMMAND
        if (record := one.get_help_record(context))
    ]


def _option_table(options: Iterable[tuple[str, str]]) -> str:
    return _table(("Option", "Meaning"), [(f"`{flags}`", text) for flags, text in options])


def commands_page() -> str:
    root = click.Context(main, info_name="runlake")
    contexts = {
        name: click.Context(main.get_command(root, name), parent=root, info_name=name)
        for name in main.list_commands(root)
    }
    uses = Counter(option for context in contexts.values() for option in _options(context))
    shared = [option for option, count in uses.items() if count > 2]
    parts = [
        f"# Commands\n\n{_NOTICE}",
        f"{_RUN} Results go to stdout, progress and warnings to stderr.\n"
        "The exit code is 0 for done, 1 for failed and 2 for wrong usage.",
        "All commands take `-w/--warehouse DIR` and [`--config FILE`](configuration.md). Some share these:",
        _option_table(shared),
    ]
    for name, context in contexts.items():
        command, options = context.command, _options(context)
        text = re.sub(_RUN.replace(" ", r"\s") + r"\s*", "", cleandoc(command.help)).strip()
        parts += [f"## {name}", f"    runlake {name} {' '.join(command.collect_usage_pieces(context))}"]
        parts.append(re.sub(r"\x08\n(.*?)(?=\n\n|\Z)", r"```text\n\1\n```", text, flags=re.S))
        if own := [option for option in options if option not in shared]:
            parts.append(_option_table(own))
        if common := [flags.split()[0] for flags, meaning in options if (flags, meaning) in shared]:
            parts.append(f"Shared options: {_listed(common)}.")
    return "\n\n".join(parts) + "\n"


def _columns(
    relation: Relation, columns: list[tuple[str, ...]], told: dict[tuple[str, str], str]
) -> list[str]:
    """A column that an earlier relation has told of, with the same meaning, is only named."""
    rows, repeated = [], defaultdict(list)
    for name, kind, text in columns:
        pointer = re.fullmatch(r"As in (\w+)\.", text)
        # A macro's "Upper end." makes sense only beside its other columns.
        first = relation.name if relation.kind == "macro" else told.setdefault((name, text), relation.name)
        origin = pointer[1] if pointer else first
        if origin != relation.name:
            repeated[origin].append(name)
        elif relation.kind == "macro":
            rows.append((f"`{name}`", text))
        else:
            rows.append((f"`{name}`", kind.replace("timestamp with time zone", "timestamptz"), text))
    header = ("Column", "Meaning") if relation.kind == "macro" else ("Column", "Type", "Meaning")
    named = " ".join(f"As in [{origin}](#{origin}): {_listed(names)}." for origin, names in repeated.items())
    return [part for part in (named, rows and _table(header, rows)) if part]


def dictionary_page(warehouse: Path) -> str:
    session = Session(current_snapshot(warehouse))
    parts = [
        f"# Data dictionary\n\n{_NOTICE}",
        "`runlake schema NAME` prints all of a relation's columns, in order. Times are UTC. No table shares "
        "a column with\n`runs` but `run_id`, so `join runs using (run_id)` is never ambiguous. Names that "
        "start with `_` are private.",
    ]
    by_name = {relation.name: relation for relation in relations_of(session)}
    relations = [by_name[name] for name in dict.fromkeys([*_MAIN_TABLES, *by_name])]
    told: dict[tuple[str, str], str] = {}
    for kind in ("table", "view", "macro"):
        parts.append(f"## {kind.capitalize()}s")
        for relation in (relation for relation in relations if relation.kind == kind):
            parts += [f"### {relation.name}", *[f"    from {relation.call}"] * (kind == "macro")]
            key = TABLES[relation.name].key if relation.name in TABLES else ()
            parts.append(_cell(relation.description) + (f" Key: `{', '.join(key)}`." if key else ""))
            parts += _columns(relation, columns_of(session, relation), told)
    return "\n\n".join(parts) + "\n"


def thresholds_page() -> str:
    rows = [(f"`{name}`", f"{one.default:g}", one.meaning) for name, one in DEFAULT_THRESHOLDS.items()]
    return (
        f"# Thresholds\n\n{_NOTICE}\n\nThese keys under [`[checks]`](configuration.md) tune the "
        f"[health checks](health-checks.md).\n\n{_table(('Name', 'Default', 'Meaning'), rows)}\n"
    )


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
            "thresholds.md": thresholds_page(),
            "../ui/assets/cookbook.json": cookbook_examples(),
        }


if __name__ == "__main__":
    for page, text in pages().items():
        (Path(__file__).parent / page).write_text(text, "utf-8")
