"""Makes the logs of a JSON or CSV file from its points: one for each run in it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....warehouse.errors import BadFile
from ...names.rules import key_parts
from ...params import redact_text
from ...points import Series
from ...sources.files import SourceFile, child_of
from ..base import Log, joined_warnings
from ..cells import Cells
from . import axes
from .dialects import Dialect
from .placement import Placement, Table
from .steps import LARGEST_STEP

# Not `test`, which as often names a trial run.
_EVALUATION_FILE = re.compile(
    r"(?:(?:log|metrics)[_-])?(?P<split>val|valid|validation|eval|evaluation)"
    r"(?:[_.-](?:logs?|metrics|history|stats|loss|losses))?\.\w+",
    re.IGNORECASE,
)
_TRAINING = ("train", "training")


def logs_of(
    cells: Cells, table: Table, placed: Placement, dialect: Dialect, file: SourceFile, template: Log
) -> Iterator[Log]:
    """Yields a log for each run in the table. The entries of `cells` are its records.

    `template` holds what the reader has found already, such as parameters, a path and a warning.
    """
    warnings = [template.warning, *placed.warnings]
    if placed.left_out.any():
        problem = f"a `{placed.step_key}` of 2^53 or more, which is no count of steps"
        if placed.has_no_step.all():
            raise BadFile(
                f"has only records with {problem}. If it is a time, call it `timestamp` and add a step."
            )
        warnings.append(
            f"has {placed.left_out.sum():,} of its records left out, for {problem}. Correct them."
        )
        cells = cells.take(~placed.left_out[cells.entry])
    if not cells.is_point.any():
        return
    evaluation = _EVALUATION_FILE.fullmatch(file.name)
    if evaluation and (not dialect.name or dialect.logs_every_epoch) and not placed.labels[0].split:
        cells = cells._replace(series=_as_evaluation(cells.series))
        if not template.path and any(one.split == "eval" for one in cells.series):
            template = replace(template, path=_training_twin(file, evaluation))
    is_own_file = file.name in dialect.files or (
        not dialect.is_download and dialect.name_parts(file.name) is not None
    )
    log = replace(
        template,
        path=template.path or (dialect.job_folder(file.folder) if is_own_file else None),
        step_unit=template.step_unit or placed.step_unit,
        warning=joined_warnings(*warnings),
        one_record_per_step=dialect.one_record_per_step,
    )
    _declare_progress(log, cells, table, placed, dialect)
    if len(placed.rows_of_runs) > 1 or (dialect.is_download and placed.runs):
        yield from _each_run(
            log, cells, placed, file.folder if dialect.is_download else template.path or file.path
        )
    else:
        yield replace(log, points=cells.frame_by_record(placed.step, placed.axes), decisions=placed.decisions)


def path_of_run(within: str, run: str) -> str:
    """The path of a run that a file names. `within` is the file, or a download's folder."""
    return f"{within}/{redact_text(run).replace('/', '_')}" if run.strip(".") else within


def _training_twin(file: SourceFile, name: re.Match[str]) -> str | None:
    """The path of train_log.csv for val_log.csv, if it is there. The two are one run."""
    twins = [file.name[: name.start("split")] + word + file.name[name.end("split") :] for word in _TRAINING]
    beside = file.storage.list(file.folder)[0]
    return next((child_of(file.folder, twin) for twin in twins if twin in beside), None)


def _as_evaluation(series: Sequence[Series]) -> Sequence[Series]:
    """Moves the series of a file such as val.jsonl to the `eval` split, unless a key names a split."""
    if any(one.split != "train" or key_parts(one.raw_key).split for one in series):
        return series
    return tuple(one._replace(split="eval") for one in series)


def _declare_progress(log: Log, cells: Cells, table: Table, placed: Placement, dialect: Dialect) -> None:
    """Sets the log's status and its steps done and planned, as far as the table tells them."""
    last_step = int(placed.step[-1])
    if dialect.planned and dialect.planned in table.keys:
        planned = axes.numbers(table.column(dialect.planned), part=1)
        for last in planned[(planned > 0) & (planned < LARGEST_STEP)][-1:]:
            log.steps_planned, log.steps_done = int(last), last_step
            log.status = "finished" if last_step >= last else "unfinished"
    if dialect.done and dialect.done in table.keys:
        log.status = "finished" if table.column(dialect.done)[-1] == 1 else "unfinished"
    if (closing := cells.last_entry("summary")) > cells.last_entry("train"):
        log.status, log.steps_done = "finished", int(placed.step[closing])


def _each_run(log: Log, cells: Cells, placed: Placement, within: str) -> Iterator[Log]:
    """Splits a log by the run that each record names."""
    owner = np.zeros(len(placed.step), np.int64)
    for index, rows in enumerate(placed.rows_of_runs.values()):
        owner[rows] = index
    order = np.argsort(owner[cells.entry], kind="stable")
    parts = np.split(
        order, np.searchsorted(owner[cells.entry[order]], np.arange(1, len(placed.rows_of_runs)))
    )
    for index, (run, part) in enumerate(zip(placed.rows_of_runs, parts, strict=True)):
        own = cells.take(part)
        yield replace(
            log,
            points=own.frame_by_record(placed.step, placed.axes),
            path=path_of_run(within, run),
            name=placed.names_of_runs.get(run),
            params={},
            status=None,
            steps_done=None,
            open_ended=log.open_ended and bool(owner[-1] == index),
        )


def damaged_lines_warning(lines: Sequence[int], what: str) -> str | None:
    """The warning that names the damaged lines and `what` is wrong with them, if there are any."""
    if not lines:
        return None
    shown = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
    count = "1 damaged line" if len(lines) == 1 else f"{len(lines):,} damaged lines"
    return f"has {count} ({shown}): {what}. The rest is loaded; correct the file to load all of it."
