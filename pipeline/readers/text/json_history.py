"""Histories that a script saved as one JSON document: an object of lists, or a list of records."""

import re
from collections.abc import Iterable, Iterator

from pydantic_core import from_json

from ...params import flatten_params, redact_text
from ...points import PointFrame
from ...sources.decoding import as_utf8, preview
from ...sources.files import HEAD_BYTES, SourceFile
from ..base import Log, NoLog, Reader, joined_warnings
from ..json_text import parse_json, unwrapped
from .dialects import plain, position_keys
from .histories import History, histories_in
from .history_records import lay_out
from .json_records import Records
from .logs import path_of_run
from .metric_words import names_a_metric, shows_training, split_of
from .recognition import INCLUDE_ADVICE, SAMPLE_RECORDS, is_log

FORMAT = "json"

# One list of a long history is longer than a file's head.
_LONG_HEAD_BYTES = 4 * 1024**2
_KEY = re.compile(r'"([^"\\\n]{1,100})"\s*:\s*(?:[\[{NI]|"?[-\d])')
_PYTHON_DICT = re.compile(r"""\s*(?:\{'[^\n]*loss\w*'|"\{\\"[^\n]*loss\w*\\"): ?\[""")
_TENSORBOARD_DOWNLOAD = re.compile(r"\s*\[\s*\[\s*1\d{9}\.\d+,\s*\d+,\s*[^,\]]+\]")
# Beside these, a list has a value for each fold, model or setting that was tried.
_TRIAL_KEY = re.compile(
    r"(?:.*[_/])?(?:fit_time|folds?|cv|seeds?|sizes|params?|estimators|alphas|trials?|model(?:_name)?)(?:[_/].*)?"
    r"|batch_size|dropout|weight_decay|optimizer|hidden\w*|\w*layers|(?:n|num)_epochs"
)


class JsonHistoryReader(Reader):
    format = FORMAT
    # Below CSV, whose epochs are written out.
    rank = 22
    suffixes = (".json", ".txt")

    def recognises(self, file: SourceFile, head: bytes, requested: bool) -> bool:
        text = preview(head)
        if _PYTHON_DICT.match(text):
            raise NoLog("holds a history as Python prints it, or within a string. Save it with json.dump.")
        if _TENSORBOARD_DOWNLOAD.match(text):
            raise NoLog("looks like a JSON download from TensorBoard. Download it as CSV.")
        if not unwrapped(text.encode()).lstrip().startswith((b"{", b"[", b"//")):
            return False
        keys = {*_KEY.findall(text), _stem(file)}
        if not requested and not any(map(_may_open_a_history, keys)):
            return False
        if len(head) >= HEAD_BYTES:
            with file.open() as opened:
                text = preview(opened.read(_LONG_HEAD_BYTES))
        try:
            document = from_json(unwrapped(text.encode()), allow_partial=True, cache_strings="keys")
        except ValueError as error:
            if any(map(shows_training, keys)) and file.name.lower().endswith(".json"):
                raise NoLog(f"has metrics, but is not valid JSON ({error}). Correct it there.") from None
            return False
        history = next(filter(_has_points, histories_in(document, _stem(file)).values()), None)
        return history is not None and _is_log(history, file, requested)

    def read(self, file: SourceFile) -> Iterable[Log]:
        found = histories_in(parse_json(unwrapped(as_utf8(file.read()))), _stem(file))
        runs = {name: history for name, history in found.items() if _has_points(history)}
        return [log for name, history in runs.items() for log in _logs(history, name, file)]


def _stem(file: SourceFile) -> str:
    return redact_text(file.name.rpartition(".")[0])


def _may_open_a_history(key: str) -> bool:
    return names_a_metric(key) or plain(key).removesuffix("s") in (*position_keys(), "lr", "learning_rate")


def _has_points(history: History) -> bool:
    return bool(history.record_lists or history.curves())


def _is_log(history: History, file: SourceFile, requested: bool) -> bool:
    layout = lay_out(history)
    if layout.counted and not requested and not _shows_progress(history):
        raise NoLog(
            f"has scores with no steps, which may be by class, fold, model or trial. {INCLUDE_ADVICE}"
        )
    table = Records.of(layout.records[:SAMPLE_RECORDS], file.name)
    return is_log(table, table.dialect, requested, strict=True)


def _shows_progress(history: History) -> bool:
    """Whether lists with no steps follow a training: one is its objective, or has a validation twin."""
    lists = {key: values for key, values in history.lists.items() if key not in history.rest}
    if any(_TRIAL_KEY.fullmatch(plain(key)) and len(set(map(str, lists[key]))) > 1 for key in lists):
        return False
    curves = history.curves()
    is_training = any(shows_training(key) and split_of(key) not in ("eval", "test") for key in curves)
    is_evaluation = len(lists) == len(curves) and any(map(shows_training, curves))
    return is_training or is_evaluation or any(f"val_{key}" in curves for key in curves)


def _logs(history: History, name: str, file: SourceFile) -> Iterator[Log]:
    layout = lay_out(history)
    if not layout.records:
        return
    figures = history.figures()
    declared = Log(
        PointFrame.empty(),
        flatten_params(history.settings()),
        path=path_of_run(file.path, name) if name else None,
        step_unit=layout.counted,
        warning=joined_warnings(*layout.warnings),
        # Figures such as the best loss so far are written again with each epoch.
        open_ended=bool(figures),
    )
    yield from Records.of(layout.records, file.name).logs(file, FORMAT, declared, figures)
