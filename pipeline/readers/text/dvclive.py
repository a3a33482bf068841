"""DVCLive's folder, in which each metric has a table of its own under plots/metrics."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from ....warehouse.errors import BadFile
from ...params import redact_text
from ...points import PointFrame
from ...sources.decoding import as_utf8, decode
from ...sources.files import Folder, SourceFile, child_of, read_together
from ...sources.packed import plain_name, unpacked
from ..base import Log, Reader, joined_warnings
from ..json_text import parse_json
from ..records import as_number, flatten
from .csv_numbers import read_grid, take_cut_number
from .csv_rows import split_rows
from .dialects import plain
from .json_records import Records
from .logs import damaged_lines_warning
from .record_list import Record

FORMAT = "dvclive"

# It has the latest values, so it changes with each step.
_SUMMARY = "metrics.json"
_PLOTS = "plots"
_TABLES = "plots/metrics"
_MOST_LEVELS = 8

# Lists a folder's files and subfolders.
Lister = Callable[[str], tuple[list[str], list[str]]]


class DvcLiveReader(Reader):
    format = FORMAT
    rank = 24

    def claim(self, folder: Folder) -> dict[str, str]:
        """The summary stands for all the tables. Where there is none yet, each table is a log."""
        if _has_summary(folder):
            return {_SUMMARY: folder.path}
        root, found, _ = f"{folder.path}/".rpartition(f"/{_TABLES}/")
        return dict.fromkeys(filter(_is_table, folder.files), root) if found else {}

    def skip(self, folder: Folder) -> Iterable[str]:
        return [_PLOTS] if _has_summary(folder) else []

    def read(self, file: SourceFile) -> Iterable[Log]:
        root = file.folder if file.name == _SUMMARY else file.path.rpartition(f"/{_TABLES}/")[0]
        folder = child_of(root, _TABLES)
        all_names = list(_tables(folder, lambda path: file.storage.list(path)[:2]))
        if file.name == _SUMMARY:
            names = all_names
            contents = read_together(
                [unpacked(file.storage.describe(child_of(folder, name))) for name in names]
            )
        else:
            names, contents = [file.path.removeprefix(f"{folder}/")], [file.read()]
        is_trainers = _is_a_trainers(all_names)
        records: dict[tuple[int, float, int], Record] = {}
        warnings = []
        for name, data in zip(names, contents, strict=True):
            key = _key(name)
            if is_trainers:  # its own keys, so that the closing `train_loss` is not taken for the curve
                key = re.sub(r"^(train|eval)/", r"\1_", key)
            try:
                warning = _add_table(records, key, data)
            except BadFile as error:
                warning = f"{error} Its metric is left out."
            whose = f"stands for {_TABLES}/{name}, which " if file.name == _SUMMARY else ""
            warnings.append(warning and whose + warning)
        figures, warning = _unplotted(file, names)
        warnings = [*filter(None, [*warnings, warning])]
        if not records:
            if warnings:
                raise BadFile(warnings[0])
            return ()
        declared = Log(
            PointFrame.empty(),
            path=root,
            # The Trainer's callback counts its calls.
            step_unit="record" if is_trainers else None,
            warning=joined_warnings(*warnings[:3]),
            open_ended=bool(figures),
        )
        table = Records.of([records[place] for place in sorted(records)], file.name)
        return table.logs(file, FORMAT, declared, figures)


def _has_summary(folder: Folder) -> bool:
    """Whether it is DVCLive's folder, with its summary."""

    def listed(path: str) -> tuple[list[str], list[str]]:
        return (inner := folder.look_at(path)).files, inner.subfolders

    is_likely = _PLOTS in folder.subfolders and _SUMMARY in folder.files
    return is_likely and any(_tables(child_of(folder.path, _TABLES), listed))


def _key(table: str) -> str:
    return redact_text(plain_name(table).removesuffix(".tsv"))


def _is_table(name: str) -> bool:
    return plain_name(name).endswith(".tsv") and not name.startswith("._")


def _unplotted(file: SourceFile, tables: list[str]) -> tuple[Record, str | None]:
    """The numbers that only the summary has, and a warning if it cannot be read."""
    try:
        summary = parse_json(as_utf8(file.read())) if file.name == _SUMMARY else {}
    except BadFile as error:
        return {}, f"{error} Its tables are loaded."
    plotted = {"step", *(_key(name) for name in tables)}
    numbers = {key: as_number(one) for key, one in flatten(summary).items()} if type(summary) is dict else {}
    return {key: number for key, number in numbers.items() if key not in plotted and number is not None}, None


def _tables(folder: str, listed: Lister, level: int = 0) -> Iterator[str]:
    """The path of each table within a folder."""
    files, subfolders = listed(folder)
    yield from sorted(filter(_is_table, files))
    for name in sorted(subfolders) if level < _MOST_LEVELS else ():
        yield from (f"{name}/{inner}" for inner in _tables(child_of(folder, name), listed, level + 1))


def _is_a_trainers(tables: list[str]) -> bool:
    names = {_key(name) for name in tables}
    is_timed = not names.isdisjoint(["eval/steps_per_second", "train/steps_per_second"])
    return "epoch" in names and (is_timed or {"loss", "learning_rate"} <= names)


def _add_table(records: dict[tuple[int, float, int], Record], key: str, data: bytes) -> str | None:
    """Adds a metric to the records, which are by launch, step and repeat of that step. Gives any warning."""
    text = decode(data, growing=True)
    rows = split_rows(text)
    names = list(map(plain, rows.header)) if rows else []
    own = next((index for index, name in enumerate(names) if name not in ("", "step", "timestamp")), None)
    if rows is not None and not len(rows) and not rows.damaged:
        return None
    if not rows or "step" not in names or own is None:
        problem = "lacks its `step` or its values, and is left out. Restore it or exclude it."
        return problem if "\n" in text.strip() else None
    cut = take_cut_number(rows)
    value, is_number, is_text = read_grid(rows)
    steps, values = value[names.index("step")].tolist(), value[own].tolist()
    holds_numbers = is_number[own].sum() > is_text[own].sum()
    launch, before, repeats, damaged = 0, -1.0, Counter(), list(rows.damaged)
    for row, (line, step) in enumerate(zip(rows.lines, steps, strict=True)):
        if not step >= 0 or (holds_numbers and is_text[own, row]):
            damaged.append(line)
        elif is_number[own, row] or is_text[own, row]:
            launch, before = launch + (step < before), step
            repeats[launch, step] += 1
            record = records.setdefault((launch, step, repeats[launch, step]), {"step": step})
            record[key] = values[row] if is_number[own, row] else rows.text(row, own)
            if "timestamp" in names:
                record.setdefault("timestamp", rows.text(row, names.index("timestamp")))
    return joined_warnings(damaged_lines_warning(sorted(damaged), "cut, or text in place of a number"), cut)
