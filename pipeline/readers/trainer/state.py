"""The Hugging Face Trainer's trainer_state.json, and a bare log_history."""

import json
import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from ...params import Scalar, flatten_params
from ...points import DEFAULT_DATASET, PointFrame, Series
from ...sources.decoding import preview
from ...sources.files import Folder, SourceFile, name_of, parent_of
from ..base import Log, Reader
from ..records import Layout, as_number
from .state_text import StateText
from .steps import History, on_steps

FORMAT = "trainer_state"

_CHECKPOINT = re.compile(
    r"(?:tmp-)?checkpoint[-_](?:\d+\b.*|best|last|final|latest)|(?:last|best|final)[-_]checkpoint"
)
_STATE_HEAD = re.compile(r'(?:[\s|:-]*|```\w*\s*)\{(?=.*"log_history"\s*:\s*\[)', re.DOTALL)
_BARE_HISTORY_HEAD = re.compile(
    r'\s*\[\s*\{(?=[^{}]*"step"\s*:)(?=[^{}]*"(?:eval_)?loss"\s*:)(?=[^{}]*"epoch"\s*:)'
)
_STATE_PARAMS = (
    "logging_steps",
    "eval_steps",
    "save_steps",
    "max_steps",
    "num_train_epochs",
    "train_batch_size",
)
_SPLIT_WORDS = {
    "eval": "eval",
    "val": "eval",
    "valid": "eval",
    "validation": "eval",
    "test": "test",
    "predict": "test",
}


def is_checkpoint(folder: str) -> bool:
    return _CHECKPOINT.fullmatch(name_of(folder)) is not None


def output_directory(folder: str) -> str:
    return parent_of(folder) if is_checkpoint(folder) else folder


class TrainerStateReader(Reader):
    format = FORMAT
    rank = 0
    version = 2
    patterns = ("*trainer_state*", "log_history.json")
    suffixes = (".json", ".txt", ".jsonl")

    def claim(self, folder: Folder) -> dict[str, str]:
        # A script or a plot may be named after the state too.
        names = self.matching(folder.files)
        return {name: output_directory(folder.path) for name in names if _may_be_json(name)}

    def recognises(self, file: SourceFile, head: bytes, requested: bool) -> bool:
        text = preview(head)
        if _BARE_HISTORY_HEAD.match(text):
            return True
        # ms-swift's JSON lines end with a record that repeats the history, so the first record must hold it.
        return bool(_STATE_HEAD.match(text)) and not re.search(
            r"\}\s*\n\s*\{", text.partition('"log_history"')[0]
        )

    def read(self, file: SourceFile) -> Iterable[Log]:
        text = StateText.read(file)
        return [parse_state(text)] if text else []


def _may_be_json(name: str) -> bool:
    endings = name.lower().split(".")[1:]
    return (
        not name.startswith(".")
        and (not endings or endings[-1] == "txt" or "json" in endings)
        and (not endings or endings[-1] not in ("gz", "zip", "zst", "png", "py", "lock", "metadata", "tmp"))
    )


def parse_state(text: StateText) -> Log:
    state, entries = text.parse()
    return _describe(state, on_steps(entries, _layout, FORMAT))


def parse_as_start_of(text: StateText, longer: StateText) -> Log | None:
    """What the state declares, without points, if its history is byte for byte the start of another's."""
    state = text.as_start_of(longer)
    return _describe(state, None) if state else None


def _describe(state: dict[str, Any], history: History | None) -> Log:
    done, planned = _whole(state.get("global_step")), _whole(state.get("max_steps")) or None
    if history and (done is None or history.is_renumbered):
        done = history.last_step
    declared = {
        key: state[key]
        for key in (*_STATE_PARAMS, "trial_name", "trial_params")
        if state.get(key) is not None
    }
    best_value = as_number(state.get("best_metric"))
    saved_best = re.search(r"checkpoint-(\d+)\W*$", str(state.get("best_model_checkpoint")))
    is_over = (
        _stopped_early(state) or (planned and done and done >= planned) or (history and history.is_closed)
    )
    return Log(
        history.points if history else PointFrame.empty(),
        dict(_state_params(json.dumps(declared))),
        status="finished" if is_over else "unfinished" if planned else None,
        step_unit="optimizer_step",
        steps_done=done,
        steps_planned=planned,
        warning=history.warning if history else None,
        best_step=_whole(state.get("best_global_step")) or (_whole(saved_best[1]) if saved_best else None),
        best_value=best_value if best_value is not None and math.isfinite(best_value) else None,
    )


@lru_cache(maxsize=256)
def _state_params(declared: str) -> dict[str, Scalar]:
    """Every checkpoint of a run, and most runs of a sweep, declare the same."""
    return flatten_params(json.loads(declared), "state.")


def _whole(value: Any) -> int | None:
    number = value if type(value) is int else as_number(value)
    return int(number) if number is not None and 0 <= number < 2**63 else None


def _stopped_early(state: dict[str, Any]) -> bool:
    """Whether early stopping ran out of patience. The stop flag alone is set by a preemption too."""

    def saved(*path: str) -> Any:
        found: Any = state.get("stateful_callbacks")
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    patience = _whole(saved("EarlyStoppingCallback", "args", "early_stopping_patience"))
    waited = _whole(saved("EarlyStoppingCallback", "attributes", "early_stopping_patience_counter"))
    is_stopping = saved("TrainerControl", "args", "should_training_stop") is True
    return is_stopping and patience is not None and waited is not None and waited >= patience


def _layout(keys: tuple[str, ...], records: int) -> Layout:
    return _cached_layout(keys, records > 1)


@lru_cache(maxsize=4096)
def _cached_layout(keys: tuple[str, ...], repeated: bool) -> Layout:
    split, dataset = classify_entry([key for key in keys if key not in ("step", "epoch")], repeated)
    return [key if key == "step" or key == "epoch" else Series(split, dataset, key, FORMAT) for key in keys]


def classify_entry(keys: list[str], repeated: bool) -> tuple[str, str]:
    """The split and dataset of a whole Trainer entry. `repeated`: other entries have the same keys."""
    if "loss" in keys:
        return "train", DEFAULT_DATASET
    if "total_flos" in keys and ("train_runtime" in keys or "train_loss" in keys):
        return "summary", DEFAULT_DATASET
    if "train_loss" in keys and "train_runtime" in keys:
        # evaluate(metric_key_prefix="train") logs the summary's keys, but again and again.
        return ("eval", "train") if repeated else ("summary", DEFAULT_DATASET)
    prefixes = [
        key.removesuffix("_runtime") for key in keys if key.endswith("_runtime") and key != "train_runtime"
    ]
    for prefix in sorted(
        prefixes, key=lambda prefix: (f"{prefix}_samples_per_second" not in keys, len(prefix))
    ):
        word, _, dataset = prefix.partition("_")
        if word in _SPLIT_WORDS:
            return _SPLIT_WORDS[word], dataset or DEFAULT_DATASET
        if f"{prefix}_samples_per_second" in keys:
            return "eval", prefix
    splits = {_SPLIT_WORDS.get(re.split("[_/]", key)[0]) for key in keys if key != "num_input_tokens_seen"}
    if "eval_loss" in keys or splits == {"eval"}:
        return "eval", DEFAULT_DATASET
    return "test" if splits == {"test"} else "train", DEFAULT_DATASET
