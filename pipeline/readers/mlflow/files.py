"""MLflow's file store: <experiment id>/<run id>/{meta.yaml,metrics/,params/,tags/}."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ....warehouse.errors import BadFile
from ...points import DEFAULT_DATASET
from ...sources.decoding import UNDECODED, decode, decode_marking
from ...sources.files import SourceFile, child_of, name_of, parent_of, read_together
from ..base import Log, NoLog, joined_warnings
from ..records import as_number
from .run import Logged, MlflowRun

META = "meta.yaml"
RUN_ID = re.compile(r"[0-9a-f]{32}")

_ENCODING = "utf-8-sig"
_NAME_TAG = "tags/mlflow.runName"
_SMALL_FILE = 1024**2
_STRAY = re.compile(r"\._.*|\.DS_Store|\.ipynb_checkpoints|\.gitkeep|Thumbs\.db|desktop\.ini")


def watched_with(meta: SourceFile) -> tuple[list[SourceFile], list[str]]:
    """The files of a run that may change, and the paths of those that are written once."""
    return _described(meta, _paths_under(meta, "metrics")), _paths_under(meta, "params")


def read_run(meta: SourceFile) -> Iterator[Log]:
    fields = _fields(meta)
    run_id = fields.get("run_id") or fields.get("run_uuid")
    if not run_id:
        raise BadFile("has no run_id, so it is half-written or damaged. Copy it again, or exclude it.")
    if fields.get("lifecycle_stage") == "deleted":
        raise NoLog("is a run that was deleted in MLflow.")
    texts = {
        name: decode_marking(data, _ENCODING)
        for name, data in (_contents(meta, "params") | _name_tag(meta, fields)).items()
    }
    skipped = [name for name, text in texts.items() if UNDECODED in text]
    texts = {name: text for name, text in texts.items() if name not in skipped}
    run = MlflowRun(
        run_id,
        fields.get("run_name") or texts.pop(_NAME_TAG, "").strip() or None,
        _experiment(meta),
        fields.get("status") in ("3", "FINISHED"),
        as_number(fields.get("start_time")),
        {name.removeprefix("params/"): text.rstrip("\r\n") for name, text in texts.items()},
    )
    damaged, cut = [], []
    files = {
        name: re.split(r"\r\n?|\n", decode_marking(data, _ENCODING, growing=True))
        for name, data in _contents(meta, "metrics").items()
    }
    # An interrupted write cuts one file. A tool that strips line ends takes them from all.
    is_stripped = len(files) > 1 and all(lines[-1].strip() for lines in files.values())
    for name, (*lines, unended) in files.items():
        curves, bad_lines = _parsed(lines)
        if row := _whole_row(unended, curves.get(DEFAULT_DATASET, []), is_stripped):
            curves.setdefault(DEFAULT_DATASET, []).append(row)
        elif unended.strip():
            cut.append(f"{name} line {len(lines) + 1}")
        # A data set's name is needed only to tell two curves of one key apart.
        for dataset, rows in curves.items():
            run.metrics[name.removeprefix("metrics/"), dataset if len(curves) > 1 else DEFAULT_DATASET] = rows
        damaged += [f"{name} line {line}" for line in bad_lines]
    if damaged and not run.metrics:
        raise BadFile(f"has no readable metric: {damaged[0]} is not '<time> <value> <step>'. Copy it again.")
    warnings = []
    if damaged:
        warnings.append(
            f"has damaged lines, which were skipped: {len(damaged)} in all, the first {damaged[0]}."
        )
    if cut:
        warnings.append(
            f"was loaded without {', '.join(cut[:3])}{' and more' * bool(cut[3:])}, which may be "
            "half-written. If such a line is whole, add a line end."
        )
    if skipped:
        warnings.append(
            f"was loaded without what is not UTF-8 text: {', '.join(skipped)}. Save that as UTF-8."
        )
    yield run.as_log(meta.folder, joined_warnings(*warnings))


def _parsed(lines: list[str]) -> tuple[dict[str, list[Logged]], list[int]]:
    """A metric file's rows by data set, and the numbers of the lines that are none."""
    curves: dict[str, list[Logged]] = {}
    bad_lines = []
    for number, line in enumerate(lines, 1):
        try:
            dataset, row = _row(line)
            curves.setdefault(dataset, []).append(row)
        except (ValueError, OverflowError):
            bad_lines += [number] if line.strip() else []
    return curves, bad_lines


def _whole_row(unended: str, above: list[Logged], is_stripped: bool) -> Logged | None:
    """That of a last line without a line end, unless its step may be the start of a longer number."""
    try:
        _, row = _row(unended)
    except (ValueError, OverflowError):
        return None
    if len(unended.split()) != 3 or (above and row.step < above[-1].step):
        return None
    keeps_pace = len(above) > 1 and row.step - above[-1].step == above[-1].step - above[-2].step
    return row if is_stripped or not row.step or keeps_pace else None


def _row(line: str) -> tuple[str, Logged]:
    """`<ms> <value>`, then the step, then a data set's name and digest."""
    time, value, *rest = line.split()
    step = (float if "." in rest[0] else int)(rest[0]) if rest else 0
    if len(rest) == 2 or abs(step) >= 2**63 or UNDECODED in line:
        raise ValueError(line)
    return " ".join(rest[1:-1]) or DEFAULT_DATASET, Logged(float(int(time)), float(value), step)


def _fields(file: SourceFile) -> dict[str, str]:
    import yaml  # most loads meet no YAML

    try:
        # Everything as text: a run may be called 1e-5.
        loaded: Any = yaml.load(decode(file.read()), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        raise BadFile("is half-written or not valid YAML. Copy it again, or exclude it.") from None
    pairs = loaded.items() if isinstance(loaded, dict) else ()
    return {key: value for key, value in pairs if isinstance(value, str) and value != "null"}


def _experiment(meta: SourceFile) -> str | None:
    with suppress(FileNotFoundError, PermissionError, BadFile):
        return _fields(meta.storage.describe(child_of(parent_of(meta.folder), META))).get("name")
    return None


def _name_tag(meta: SourceFile, fields: dict[str, str]) -> dict[str, bytes]:
    """The tag that names a run whose meta.yaml does not, if there is one."""
    paths = [] if fields.get("run_name") else [child_of(meta.folder, _NAME_TAG)]
    tags = _described(meta, paths)
    return {_NAME_TAG: tags[0].read(_SMALL_FILE)} if tags else {}


def _contents(meta: SourceFile, kind: str) -> dict[str, bytes]:
    """The bytes of a run's `params` or `metrics`, by path in the run. A slash in a key makes a folder."""
    files = _described(meta, _paths_under(meta, kind))
    names = (file.path.removeprefix(child_of(meta.folder, "")) for file in files)
    return dict(zip(names, read_together(files), strict=True))


def _paths_under(meta: SourceFile, kind: str) -> list[str]:
    paths, folders = [], [child_of(meta.folder, kind)]
    for folder in folders:
        with suppress(FileNotFoundError, NotADirectoryError):
            files, subfolders, _ = meta.storage.list(folder)
            paths += [child_of(folder, name) for name in files]
            folders += [child_of(folder, name) for name in subfolders if not _STRAY.fullmatch(name)]
    return sorted(path for path in paths if not _STRAY.fullmatch(name_of(path)))


def _described(meta: SourceFile, paths: list[str]) -> list[SourceFile]:
    files = []
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            files.append(meta.storage.describe(path))
    return files
