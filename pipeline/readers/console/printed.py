"""The record that a line of metrics holds."""

import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from ...names.rules import split_words
from ...points import DEFAULT_DATASET
from ...sources.decoding import UNDECODED
from ..records import as_number
from .lines import Line
from .rules import LineRule

# A bracket that is never closed takes the rest, or its end would be searched for again from each later one.
_ITEM = re.compile(
    r"""['"]([^'"]+)['"]: (?:'([^']*)'|"([^"]*)"|(\{[^{}]*\}|\[[^\]]*\]?|[\w.]+\([^)]*\)?|[^,]+))"""
)
# np.float64(0.5), tensor(0.5, device='cuda:0'), tensor([0.5]), and 7,432
_WRAPPED = re.compile(r"(?:np\.\w+|tensor|array)\(\[?([^\s,\[\]()]+)\]?(?:, \w+=.*)?\)")
_GROUPED = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_CLOCK = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d")
_LARGEST_STEP = 2**53


class Shape(NamedTuple):
    """What many records have in common."""

    rule: LineRule
    keys: tuple[str, ...]
    split: str
    dataset: str


@dataclass(slots=True, eq=False)
class Record:
    shape: Shape
    # An array if all are numbers, which takes a quarter of the memory.
    values: Sequence[float | str | None]
    step: int | None
    epoch: float | None
    steps_planned: int | None
    rank: str | None
    # By a clock of unknown zero or time zone.
    seconds: float | None

    def value_of(self, key: str) -> float | str | None:
        return self.values[self.shape.keys.index(key)] if key in self.shape.keys else None


def record_of(line: Line, rule: LineRule, match: re.Match[str]) -> Record | None:
    """None if the line holds no number, or if bytes that do not decode are among what would be stored."""
    writer = rule.writer
    groups = {name: text for name, text in match.groupdict().items() if text is not None}
    if any(UNDECODED in text for text in groups.values()):
        return None
    pairs, step, planned = (groups.pop(name, "") for name in ("pairs", "step", "steps_planned"))
    split, dataset = groups.pop("split", "").lower(), groups.pop("dataset", "")
    printed = groups | dict(rule.pair.findall(pairs) if rule.pair else _items(pairs))
    if dataset:  # fairseq may put it before each key
        printed = {key.removeprefix(f"{dataset}_"): text for key, text in printed.items()}
    for key in filter(printed.__contains__, writer.step_keys):
        if not step and printed[key].partition("/")[0].isdecimal():
            step, _, planned = printed.pop(key).partition("/")
    epoch = _value(printed.get("epoch", ""))
    if isinstance(epoch, float):
        del printed["epoch"]
    if writer.drop:
        printed = {key: text for key, text in printed.items() if not re.fullmatch(writer.drop, key)}
    try:
        values = array("d", map(float, printed.values()))
    except ValueError:
        values = list(map(_value, printed.values()))
    if not any(isinstance(value, float) for value in values):
        return None
    return Record(
        _shape(rule, tuple(printed), split, dataset),
        values,
        whole_number(step),
        epoch if isinstance(epoch, float) and _is_countable(epoch) else None,
        whole_number(planned),
        line.rank,
        _seconds(line.text[: match.start() or 40]),
    )


def whole_number(text: str) -> int | None:
    digits = text.strip().replace(",", "")
    return int(digits) if digits.isdecimal() and len(digits) < 17 and int(digits) < _LARGEST_STEP else None


def _is_countable(epoch: float) -> bool:
    """Steps are worked out from epochs, and no count of them gives one beyond these limits."""
    return epoch == 0 or 1 / _LARGEST_STEP < abs(epoch) < _LARGEST_STEP


@lru_cache(maxsize=4096)
def _shape(rule: LineRule, printed: tuple[str, ...], split_word: str, dataset: str) -> Shape:
    keys = tuple(rule.key_prefix + rule.writer.names.get(key, key) for key in printed)
    split = "eval" if split_word == "validate" else split_words().get(split_word, rule.split)
    if dataset in split_words():
        split, dataset = split_words()[dataset], ""
    return Shape(rule, keys, split, dataset or DEFAULT_DATASET)


def _items(content: str) -> Iterator[tuple[str, str]]:
    for key, single, double, bare in _ITEM.findall(content):
        if bare.startswith("{"):
            yield from ((f"{key}/{inner}", text) for inner, text in _items(bare[1:-1]))
        else:
            yield key, single or double or bare


def _value(text: str) -> float | str | None:
    if text in ("None", "null"):
        return None
    wrapped = _WRAPPED.fullmatch(text)
    number = as_number(wrapped[1] if wrapped else text.replace(",", "") if _GROUPED.fullmatch(text) else text)
    return text if number is None else number


def _seconds(prefix: str) -> float | None:
    if clock := _CLOCK.search(prefix):
        with suppress(ValueError):
            return datetime.fromisoformat(clock[0]).replace(tzinfo=UTC).timestamp()
    return None
