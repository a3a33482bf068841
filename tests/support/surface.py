"""Everything that a program can rely on, as lines of text.

`python tests/support/surface.py > tests/fixtures/release-X/surface.txt` pins a release.
"""

import dataclasses
import inspect
import json
import math
import os
import tempfile
from importlib import import_module
from pathlib import Path

import click
import polars as pl
from lakes import EXAMPLES, Lake
from logged_samples import rewarded, samples, write_trl
from pydantic import BaseModel
from trainer_logs import write_state

from runlake.cli import main
from runlake.warehouse.config import Config

MODULES = ("runlake.pipeline", "runlake.pipeline.readers", "runlake.warehouse", "runlake.flows")
# The members that docs/adding-a-reader.md names. These classes have private ones too.
DOCUMENTED = {
    "Reader": {"rank", "patterns", "suffixes", "recognises", "read", "version"},
    "SourceFile": {"name", "path", "folder", "size", "modified", "read", "open", "text"},
}
# For the built-in readers alone.
PRIVATE = {"Log": {"open_ended", "purge_step", "ended_because", "last_line", "machine_gpus", "decisions"}}
JSON_COMMANDS = (
    ("runs",),
    ("status",),
    ("status", "--attempts"),
    ("explain", "eval/reward"),
    ("completions", "sampled"),
    ("schema",),
    ("schema", "runs"),
    ("doctor",),
    ("top", "eval/reward"),
    ("show", "sft"),
    ("compare", "lr3e-4-seed1", "lr5e-5-seed1"),
    ("compare", "--by-group", "lr*"),
)


def surface(folder):
    """Positions are part of a line where a program may depend on them."""
    lake = Lake(Path(folder) / "lake")
    sick = Path(folder) / "sick.jsonl"  # so that there is a finding to print
    sick.write_text("".join(json.dumps({"step": n, "loss": math.nan}) + "\n" for n in range(1, 40)))
    write_state(sampled := Path(folder) / "sampled", rewarded(6))
    write_trl(sampled, 6, samples(6))
    lake.ingest(EXAMPLES, sick, sampled)
    parts = (_python(), _commands(), _settings(Config), _relations(lake), _json(lake), _files(lake))
    parts += (_frames(lake.warehouse), _checks(lake))
    return [line for part in parts for line in part]


def _python():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            found, label = getattr(module, name), f"python {module.__name__}.{name}"
            yield label
            if not isinstance(found, type):
                yield from _arguments(label, getattr(found, "fn", found))
            elif issubclass(found, BaseModel):
                yield from _fields(label, found)
            elif not issubclass(found, Exception):
                yield from _members(label, found)


def _members(label, kind):
    names = {name for name in dir(kind) if not name.startswith("_") or name in ("__enter__", "__exit__")}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    private = PRIVATE.get(kind.__name__, set())
    if kind.__name__ not in DOCUMENTED:
        yield from _arguments(label, kind, private)
    for name in sorted((names & DOCUMENTED.get(kind.__name__, names)) - private):
        yield f"{label}.{name}"
        if inspect.isfunction(member := getattr(kind, name, None)):
            yield from _arguments(f"{label}.{name}", member)


def _arguments(label, function, private=()):
    for position, one in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if one.kind is one.KEYWORD_ONLY else position
        default = "required" if one.default is one.empty else f"default {one.default!r}"
        if one.name not in private:
            yield f"{label}({one.name}) {place} {default}"


def _fields(label, model):
    for name, field in model.model_fields.items():
        yield f"{label}.{name}"
        for inner in getattr(field.annotation, "__args__", ()):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                yield from _fields(f"{label}.{name}", inner)


def _commands():
    context = click.Context(main)
    for name in main.list_commands(context):
        yield f"command {name}"
        parameters = main.get_command(context, name).params
        for position, one in enumerate(one for one in parameters if isinstance(one, click.Argument)):
            yield f"command {name} argument {position} takes {one.nargs}"
        for one in (one for one in parameters if isinstance(one, click.Option)):
            for flag in (*one.opts, *one.secondary_opts):
                yield f"command {name} {flag} {'flag' if one.is_flag else 'value'}"
                yield from (f"command {name} {flag} {choice}" for choice in getattr(one.type, "choices", ()))


def _settings(section, prefix="setting "):
    for name, field in section.model_fields.items():
        yield prefix + name
        for inner in (field.annotation, *getattr(field.annotation, "__args__", ())):
            if type(inner) is type(BaseModel):
                yield from _settings(inner, f"{prefix}{name}.")
    if section is Config:
        from runlake.warehouse.config import DEFAULT_THRESHOLDS

        yield from (f"setting checks.{name}" for name in DEFAULT_THRESHOLDS)


def _relations(lake):
    for relation in lake.cli_rows("schema"):
        name, _, parameters = relation["name"].partition("(")
        yield f"relation {name}"
        for position, parameter in enumerate(filter(None, parameters.removesuffix(")").split(", "))):
            yield f"relation {name} parameter {position} {parameter}"
        for position, column in enumerate(lake.cli_rows("schema", name)):
            # The columns of run_params are the params, in the order of their names.
            place = "" if name == "run_params" else position
            if name != "run_params" or column["column"] in ("run_id", "effective_batch_size"):
                yield f"relation {name} column {place} {column['column']} {column['type']}".strip()


def _frames(warehouse):
    """The columns that no command prints."""
    for wide in (False, True):
        columns = warehouse.history("loss", "sft", wide=wide).columns
        yield from (f"frame history(wide={wide}) {column}" for column in columns)


def _checks(lake):
    names = lake.column("select distinct check_name from run_checks order by all")
    yield from (f"check {name}" for name in names)


def _json(lake):
    yield from _keys("json ingest", json.loads(lake.cli("ingest", EXAMPLES, "--json").stdout))
    for command in JSON_COMMANDS:
        printed = json.loads(lake.cli(*command, "--format", "json").stdout)
        yield from dict.fromkeys(_keys(f"json {' '.join(command)}:", printed))


def _keys(label, value):
    if isinstance(value, list):
        for one in value:
            yield from _keys(label, one)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{label} {key}"
            yield from _keys(f"{label} {key}", inner)


def _files(lake):
    yield from (f"file {name}" for name in ("catalog.duckdb", "current") if (lake.path / name).exists())
    for table in sorted(os.listdir(lake.path / "current")):
        if not table.startswith("_") and any((lake.path / "current" / table).glob("*.parquet")):
            yield f"file current/{table}/*.parquet"
    export = lake.path.parent / "bi"
    assert lake.cli("export", export).exit_code == 0
    for file in sorted(export.glob("*.parquet")):
        yield from (
            f"export {file.name} {name} {kind}" for name, kind in pl.read_parquet_schema(file).items()
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*surface(scratch), sep="\n")
