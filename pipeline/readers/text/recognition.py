"""Tells a log from other tables, such as a data set, a dump of completions or a table of results."""

import re
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from ...params import redact_text
from ..base import NoLog
from ..records import as_number, flatten
from .dialects import Dialect, plain
from .metric_words import names_a_metric, shows_training, split_of
from .placement import Placement, Table, place_records

# A file is judged by this many of its first records.
SAMPLE_RECORDS = 50
INCLUDE_ADVICE = "If it is a log, name it or use --include."

_SAMPLE_TEXT_KEY = re.compile(
    r"(?:.*_)?(?:prompt|completion|conversation|response|question|answer|instruction|input|output|generation"
    r"|prediction|observation|action|solution|content|text|role|thought)s?|messages|chosen|rejected"
)
_SAMPLE_KEY = re.compile(
    r"(?:(?:sample|example|image|img|patient|subject|user|item)_?)?ids?|(?:sample|example)(?:_i(?:dx|ndex))?"
    r"|(?:true_|pred(?:icted)?_)?(?:label|target|class)(?:e?s)?|y_(?:true|pred|hat)|pred(?:icted|ictions?|s)?"
    r"|actual|image|file_?name|thresholds?"
)
_METRIC_WORD = re.compile(r"loss|acc|reward|lr|learning_rate|score|error|return|ppl|perplexity|f1|auc|value")
# Words that any table may have name a metric beside a count that only training has.
_PLAIN_METRIC = re.compile(r"(?:(?:mean|avg|average|total|test)_)?(?:error|cost|score|return)")
_TRAINING_UNITS = ("epoch", "episode", "env_steps")
# A table of results has these too, as the setting that was tried.
_MAY_BE_SETTINGS = ("epochs", "batch")


def is_log(table: Table, dialect: Dialect, requested: bool, strict: bool = False) -> bool:
    """Whether a file's first records are those of a log. Raises NoLog if they only look like it.

    `strict` is for the forms that data sets have more often than logs: CSV tables and JSON arrays.
    """
    placed = place_records(table, dialect)
    if placed is None:
        sample = _Sample(table, list(range(len(table))), frozenset())
        if len(table) > 1 and sample.metrics and not sample.has_sample_texts:
            raise without_steps(sample.metrics[0])
        return False
    if (dialect.name and (requested or not dialect.logs_every_epoch)) or placed.has_no_step.all():
        return True
    sample = _Sample(table, np.flatnonzero(~placed.has_no_step).tolist(), placed.placing_keys)
    can_load = bool(dialect.name) or _can_load(sample, placed)
    if not can_load and requested and sample.has_sample_texts:
        raise NoLog("holds prompts, completions or other text, and no metrics by step.")
    if requested or not can_load:
        return can_load
    is_strict = strict or plain(placed.step_key) in dialect.counters
    doubt = _doubt_of_table(sample, placed, dialect) if is_strict else _doubt_of_records(sample, placed)
    if doubt:
        raise NoLog(f"{doubt} {INCLUDE_ADVICE}")
    return True


def without_steps(metric: str) -> NoLog:
    return NoLog(f"has {quoted(metric)}, but no step or epoch. If it is a log, add a `step` or an `epoch`.")


def is_sample_key(key: str) -> bool:
    """Whether it names an example, or what a model made of one."""
    return _SAMPLE_KEY.fullmatch(plain(key)) is not None


class _Sample:
    """Some records of a table, without the keys that place them."""

    def __init__(self, table: Table, rows: list[int], placing_keys: frozenset[str]) -> None:
        self.rows = rows
        self.columns = {key: table.column(key) for key in table.keys if key and key not in placing_keys}
        kinds = {key: Counter(_kind(key, one[row]) for row in rows) for key, one in self.columns.items()}
        self.number_keys = [key for key, kind in kinds.items() if kind["number"]]
        self.text_keys = [key for key, kind in kinds.items() if 2 * kind["text"] > len(rows)]
        self.has_sample_texts = any(_SAMPLE_TEXT_KEY.fullmatch(plain(key)) for key in self.text_keys)
        self.metrics = [key for key in self.columns if any(map(names_a_metric, self._names(key)))]

    def _names(self, key: str) -> list[str]:
        """The key if it holds numbers, or the keys of the numbers in its objects."""
        first = next((one for row in self.rows if (one := self.columns[key][row]) is not None), None)
        if type(first) is dict:
            return [name for name, one in flatten({key: first}).items() if type(one) in (int, float)]
        return [key] if key in self.number_keys else []


def _can_load(sample: _Sample, placed: Placement) -> bool:
    """Whether it is read if the user asks for it."""
    if sample.has_sample_texts:
        # A log may show a sample at each step. A dump has several, or no loss.
        measured = any(_METRIC_WORD.search(plain(key)) for key in sample.number_keys)
        return measured and bool((np.diff(placed.step[sample.rows]) > 0).all())
    return bool(sample.number_keys) or any(
        _METRIC_WORD.search(plain(key)) and key not in sample.text_keys for key in sample.columns
    )


def _doubt_of_records(sample: _Sample, placed: Placement) -> str | None:
    """Why lines of JSON with a step are taken for something else."""
    rows, numbers = sample.rows, list(map(plain, sample.number_keys))
    has_loss = any("loss" in key for key in numbers)
    if sample.has_sample_texts and not (has_loss and len(rows) > 1):
        return "holds prompts or completions."
    if len(rows) > 1 and placed.runs and len({placed.runs[row] for row in rows}) == len(rows):
        return "has one record for each model or run, as a table of results does."
    is_training = has_loss or any(split_of(key) == "train" for key in sample.metrics)
    if len(rows) > 2 and not np.ptp(placed.step[rows]) and not is_training:
        has_labels = len({placed.labels[row] for row in rows}) > 1
        return None if has_labels else f"has the same {quoted(placed.step_key)} in its first records."
    if numbers and (len(numbers) > len(sample.text_keys) or any(map(_METRIC_WORD.search, numbers))):
        return None
    return _no_metric(placed)


def _doubt_of_table(sample: _Sample, placed: Placement, dialect: Dialect) -> str | None:
    """Why a table is taken for a data set or for results. A log has a metric whose steps rise."""
    steps = placed.step[sample.rows]
    counts_on = steps[0] <= 1 and (np.diff(steps) == 1).all()
    may_have_remarks = counts_on and any(split_of(key) == "train" for key in sample.metrics)
    if doubt := _doubt_of_examples(sample) or (None if may_have_remarks else _doubt_of_names(sample)):
        return doubt
    if dialect.logs_every_epoch and 2 * ((np.diff(steps) == 1) | (steps[1:] <= 1)).sum() >= len(steps) - 1:
        return None
    curves = _curves(sample, placed)
    if not curves:
        return _no_metric(placed)
    if len(sample.rows) == 1:
        is_first = steps[0] <= 1 or placed.step_unit != "epoch"
        begins = is_first and any(map(shows_training, curves))
        return None if begins else "has one row, as a result does. It is judged again when it grows."
    is_setting = plain(placed.step_key) in _MAY_BE_SETTINGS and not (
        placed.step_key != placed.epoch_key != ""
    )
    if is_setting and steps[0] > 1 and not any(split_of(name) == "train" for name in curves):
        return f"has {quoted(placed.step_key)}, but it may be a setting, as in a table of results."
    if any(map(_rise, curves.values())):
        return None
    return f"has {quoted(placed.step_key)}, but it does not rise from row to row."


def _doubt_of_examples(sample: _Sample) -> str | None:
    """Why each row seems to be about an example, and not about a step."""
    if sample.has_sample_texts and not any("loss" in plain(key) for key in sample.number_keys):
        return "holds prompts or completions."
    if not any(split_of(key) for key in sample.metrics):
        for key in filter(is_sample_key, sample.columns):
            if len({str(sample.columns[key][row]) for row in sample.rows}) > 1:
                return f"has {quoted(key)}, as data sets and predictions do."
    return None


def _doubt_of_names(sample: _Sample) -> str | None:
    """Why each row seems to be about another model."""
    for key in sample.text_keys if len(sample.rows) > 1 and not sample.has_sample_texts else ():
        # Times and the paths of checkpoints differ only in their digits.
        texts = [sample.columns[key][row] for row in sample.rows]
        names = {re.sub(r"[\d.]+", "", text) for text in texts if type(text) is str and ":" not in text}
        if len(names) == len(texts):
            return f"has another {quoted(key)} in each row, as a table of results does."
    return None


def _curves(sample: _Sample, placed: Placement) -> dict[str, list[list[int]]]:
    """For each metric, its steps in each run and split."""
    found: dict[str, dict[tuple, list[int]]] = defaultdict(lambda: defaultdict(list))
    metrics = sample.metrics
    if not metrics and placed.step_unit in _TRAINING_UNITS:
        metrics = [key for key in sample.number_keys if _PLAIN_METRIC.fullmatch(plain(key))]
    for row in sample.rows:
        label, run = placed.labels[row], placed.runs and placed.runs[row]
        names = [key for key in metrics if sample.columns[key][row] is not None]
        for name in [*names, *filter(names_a_metric, filter(None, [label.metric]))]:
            found[name][run, label].append(int(placed.step[row]))
    return {name: list(parts.values()) for name, parts in found.items()}


def _rise(parts: list[list[int]]) -> bool:
    """Steps may start again for another fit, and now and then go back for a resumed one."""
    moves = [(np.diff(steps), np.array(steps[1:]) == steps[0]) for steps in parts]
    total = sum(len(change) for change, _ in moves)
    rises = sum(int((change > 0).sum()) for change, _ in moves)
    restarts = sum(int(((change < 0) & is_first).sum()) for change, is_first in moves)
    return 2 * rises > total and 4 * (total - rises - restarts) <= total


def _no_metric(placed: Placement) -> str:
    return f"has {quoted(placed.step_key)}, but nothing that is named like a metric."


def quoted(key: str) -> str:
    return f"`{redact_text(key)[:60]}`"


def _kind(key: str, value: Any) -> str | None:
    """Whether a value counts as a "number", as "text" or as neither."""
    if type(value) is dict:
        return "number" if any(type(inner) in (int, float) for inner in value.values()) else "text"
    if value is None or type(value) is bool:
        return None
    if type(value) is str and _SAMPLE_TEXT_KEY.fullmatch(plain(key)):  # the answer to a sum is text too
        return "text"
    return "text" if as_number(value) is None else "number"
