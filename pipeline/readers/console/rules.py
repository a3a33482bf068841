"""The shapes of the lines that a capture is searched for. The built-in ones are in rules.toml."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_NUMBER = r"[-+]?(?:(?:\d++\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf)\b)"
# One that is followed by a quote or a backslash is part of a string, as in a notebook or a data set.
# Before a comma or a bracket it is part of a list, such as a printed log_history.
_DICT = r"""\{(?P<pairs>['"](?:[^{}]++|\{[^{}]*+\})*+)\}(?![\\"'\]]|, \{)"""


@dataclass(frozen=True, eq=False)
class Writer:
    """A program that prints metrics. What its lines hold is one log."""

    name: str
    step_unit: str
    # Keys among a line's pairs that give the step, and a pattern for keys that are only bookkeeping.
    step_keys: Sequence[str] = ()
    drop: str | None = None
    # Printed keys, and what to store them as.
    names: Mapping[str, str] = field(default_factory=dict)
    # Its lines are a Trainer's entries: their keys tell the split, and a progress bar the step.
    trainer_entries: bool = False
    # Its values are the suffix of a bar that starts again each epoch.
    on_bar: bool = False
    # It repeats what other writers print, or has a shape so plain that it may be any script's.
    is_fallback: bool = False
    # How many lines make a file its log. With more than one, their steps must rise.
    least_lines: int = 1


@dataclass(frozen=True, eq=False)
class LineRule:
    """The groups `step`, `epoch`, `steps_planned`, `split` and `dataset` place a line.

    The group `pairs` holds keys and values, and any other group is a metric.
    """

    writer: Writer
    # The pattern is tried only on lines with one of these texts, which is far faster than trying all.
    contains: Sequence[str]
    pattern: re.Pattern[str]
    # Finds a key and its value in `pairs`. Without it they are the items of a dict.
    pair: re.Pattern[str] | None = None
    # For keys that name no split.
    split: str = "train"
    key_prefix: str = ""
    # Whether such lines make a file a log. Evaluation scripts print evaluations too.
    proves: bool = True


class SettingRule(NamedTuple):
    contains: str
    pattern: re.Pattern[str]
    name: str | None = None


class EndingRule(NamedTuple):
    contains: Sequence[str]
    pattern: re.Pattern[str]
    rank: int


class Rules(NamedTuple):
    lines: Sequence[LineRule]
    settings: Sequence[SettingRule]
    endings: Sequence[EndingRule]


def rules_with(own: Iterable[Mapping[str, Any]]) -> Rules:
    """The built-in rules, after the user's `[[console]]` tables. Those describe one writer together."""
    own = list(own)
    writer = Writer("runlake.toml", next(filter(None, (rule.get("step_unit") for rule in own)), "step"))
    lines = [
        LineRule(
            writer,
            [rule.get("contains") or ""],
            re.compile(rule["pattern"]),
            re.compile(
                rule.get("pair") or rf"([A-Za-z_][\w/@.-]{{0,200}}+)['\"]?\s*[:=]\s*['\"]?({_NUMBER})"
            ),
            rule.get("split") or "train",
        )
        for rule in own
    ]
    built_in = _built_in()
    return built_in._replace(lines=[*lines, *built_in.lines])


@cache
def _built_in() -> Rules:
    rules = tomllib.loads(Path(__file__).with_name("rules.toml").read_text("utf-8"))
    lines = []
    for described in rules["writer"]:
        own = described.pop("line")
        writer = Writer(**described)
        lines += [LineRule(writer, **_compiled(line)) for line in own]
    return Rules(
        lines,
        [SettingRule(**_compiled(rule)) for rule in rules["setting"]],
        [EndingRule(**_compiled(rule)) for rule in rules["ending"]],
    )


def _compiled(rule: dict[str, Any]) -> dict[str, Any]:
    return rule | {
        key: re.compile(rule[key].replace("NUMBER", _NUMBER).replace("DICT", _DICT))
        for key in ("pattern", "pair")
        if key in rule
    }
