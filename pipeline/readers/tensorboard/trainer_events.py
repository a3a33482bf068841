"""The entries of a Hugging Face Trainer, put together again from the scalars that its callback wrote."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby, pairwise

import numpy as np

from ....warehouse.errors import BadFile
from ...params import Scalar, flatten_params
from ...points import Series
from ..cells import Ints
from ..keys import series_of_keys
from ..trainer.callbacks import is_trainer_config, key_of_tag
from ..trainer.state import classify_entry
from ..trainer.tracked_settings import without_masks
from .scalars import Scalars

EPOCH = "train/epoch"
# The text summaries that hold parameters, each with the prefix of its names.
PARAM_TEXTS = {"args/text_summary": "", "model_config/text_summary": "model."}

_TOKENS_SEEN = "train/num_input_tokens_seen"
_RUNNING_FIGURES = ("train/train_runtime", "train/train_tokens_per_second")
_TAG = re.compile(r"(train|eval|test)/.+", re.DOTALL)


def params_of(texts: Mapping[str, bytes]) -> dict[str, Scalar]:
    params: dict[str, Scalar] = {}
    for tag, text in texts.items():
        # Other programs put a table or a repr under these tags.
        with suppress(ValueError, RecursionError, BadFile):
            if isinstance(settings := json.loads(text), dict):
                params |= flatten_params(without_masks(settings), PARAM_TEXTS[tag])
    return params


def is_trainer(tags: list[str], params: Mapping[str, Scalar]) -> bool:
    if is_trainer_config(params):
        return True
    return EPOCH in tags and (
        {"train/loss", "train/learning_rate"} <= set(tags) or any(tag.endswith("runtime") for tag in tags)
    )


def trainer_entries(scalars: Scalars, source_format: str) -> tuple[list[Series], Ints, Ints]:
    """The series, and for each scalar the index of its series and its entry. The entry decides the split."""
    tags, opens = scalars.tags, _entry_starts(scalars)
    bounds = [*np.flatnonzero(opens).tolist(), len(opens)]
    alike: dict[bytes, list[int]] = {}
    for start, stop in pairwise(bounds):
        alike.setdefault(scalars.tag[start:stop].tobytes(), []).append(start)

    position: dict[Series, int] = {}
    series_index = np.zeros(len(opens), np.int64)
    for key, starts in alike.items():
        # The last entry may be cut short, and is then read like the whole ones that begin as it does.
        whole = (
            next((other for other in alike if other.startswith(key)), key) if starts == bounds[-2:-1] else key
        )
        own = [tags[index] for index in np.frombuffer(whole, np.int64)]
        series, parts = _layout(own, len(alike[whole]) > 1, source_format)
        width, at = len(key) // 8, np.array(starts)[:, None]
        series_index[at + np.arange(width)] = [
            position.setdefault(one, len(position)) for one in series[:width]
        ]
        opens[at + np.array([part for part in parts if part < width])] = True
    return list(position), series_index, np.cumsum(opens) - 1


def _entry_starts(scalars: Scalars) -> np.ndarray:
    """An entry ends with its epoch, or with the counters that the Trainer adds after that."""

    def has(tag: str, back: int) -> np.ndarray:
        """Whether the scalar so many places back has this tag."""
        found = scalars.tag == (scalars.tags.index(tag) if tag in scalars.tags else -1)
        return np.pad(found, 3)[3 - back : 3 - back + len(found)]

    runtime, rate = _RUNNING_FIGURES
    counted = has(EPOCH, 2) & has(_TOKENS_SEEN, 1)
    timed = has(runtime, 0) & ~has("train/train_samples_per_second", -1)
    opens = (has(EPOCH, 1) & ~has(_TOKENS_SEEN, 0)) | (counted & ~timed)
    opens |= has(_TOKENS_SEEN, 3) & has(runtime, 2) & has(rate, 1) & ~has(EPOCH, 0)
    if scalars.tags[:1] == [EPOCH]:  # a history that was replayed from a state, whose keys are sorted
        opens = has(EPOCH, 0)
    opens[1:] |= scalars.step[1:] != scalars.step[:-1]
    opens[:1] = True
    return opens


def _layout(tags: list[str], repeated: bool, source_format: str) -> tuple[list[Series], list[int]]:
    """The series of each tag that was written in one go, and where among them an entry starts."""
    if EPOCH not in tags:
        series = series_of_keys(tags, source_format)
        runs = [len(list(same)) for _, same in groupby(series, lambda one: one[:2])]
        return series, np.cumsum([0, *runs[:-1]]).tolist()
    # What the user's own code wrote to the same file, or a callback added to the entry before, stands apart.
    first = 0
    if any(tag.endswith("runtime") and not tag.startswith("train/") for tag in tags):
        first = next(
            index for index, tag in enumerate(tags) if tag.startswith(("eval/", "test/")) or tag == EPOCH
        )
    own = [tag for tag in tags[first:] if _TAG.fullmatch(tag)]
    split, dataset = classify_entry([key_of_tag(tag) for tag in own if tag != EPOCH], repeated)
    series = [
        Series(split, dataset, tag, source_format) if index >= first and _TAG.fullmatch(tag) else apart
        for index, (tag, apart) in enumerate(zip(tags, series_of_keys(tags, source_format), strict=True))
    ]
    return series, [0, first]
