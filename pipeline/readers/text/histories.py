"""Finds the curves in a JSON document that was saved whole."""

import re
from dataclasses import dataclass, field
from typing import Any

from ...names.rules import key_parts, split_words
from ..records import as_number, flatten
from .dialects import plain, position_keys, unknown_dialect
from .metric_words import names_a_metric, split_of, words_of
from .record_list import Record
from .settings import is_figure

_MOST_LEVELS = 6
_GROUP_ENDING = re.compile(r"[_ ](?:metrics|history|logs?|results|stats)$", re.IGNORECASE)
_NUMBER_KEY = re.compile(r"(?:(?:epoch|step|iter(?:ation)?)[-_ ]?)?\d{1,15}", re.IGNORECASE | re.ASCII)
_RUN_KEYS = ("run", "name", "model", "model_name", "fold", "seed")


@dataclass
class History:
    """What a document holds of one run."""

    # By key, a value for each epoch or step.
    lists: dict[str, list[Any]] = field(default_factory=dict)
    # Lists of records that say where they lie.
    record_lists: list[list[Record]] = field(default_factory=list)
    # What stands under a key such as `config`.
    declared: Record = field(default_factory=dict)
    # Everything else: more settings, and closing figures.
    rest: Record = field(default_factory=dict)

    def curves(self) -> set[str]:
        """The keys that are named like a metric and have numbers."""
        in_records = (flatten(record) for records in self.record_lists for record in records[:20])
        return {key for key, values in self.lists.items() if is_curve(key, values)} | {
            key for record in in_records for key, value in record.items() if is_curve(key, [value])
        }

    def figures(self) -> Record:
        return {key: value for key, value in flatten(self.rest).items() if is_figure(key, value)}

    def settings(self) -> Record:
        return _without_figures(self.rest) | self.declared

    def add(self, other: "History", group: str = "") -> None:
        """Takes in what stands in an object of its own. `group` is put before its keys."""
        self.lists |= _within(group, other.lists)
        self.record_lists += [[_placed_within(group, one) for one in some] for some in other.record_lists]
        self.rest |= {group: other.rest} if group and other.rest else other.rest
        self.declared |= other.declared


def histories_in(document: Any, file_stem: str) -> dict[str, History]:
    """By the name of its run, which is "" if there is one. A bare list of numbers is named after its file."""
    if type(document) is list and file_stem.lower() not in split_words() and is_curve(file_stem, document):
        return {"": History({file_stem: document})}
    if type(document) is dict and not _is_numbered(document):
        return _histories(document, 0)
    return _histories({"history": document}, 0)


def _histories(node: Record, level: int) -> dict[str, History]:
    own, groups = History(), {}
    for key, value in node.items():
        if plain(key) in unknown_dialect().settings and type(value) is dict:
            own.declared |= value
        elif inner := _inner_histories(value, level):
            only = inner.get("") if len(inner) == 1 else None
            if only and _names_a_group(key) and (only.lists or only.record_lists):
                own.add(only, _GROUP_ENDING.sub("", key))
            elif any(one.curves() for one in inner.values()):
                groups[key] = inner
            else:
                own.rest[key] = value
        else:
            _add_value(own, key, value)
    runs = {
        name if len(groups) == 1 and name else " ".join(filter(None, [key, name])): history
        for key, inner in groups.items()
        for name, history in inner.items()
    }
    curves = [history.curves() for history in runs.values()]
    if sum(map(len, curves)) > len(set().union(*curves)):  # the same curves again are another run's
        if own.curves():
            return {"": own} | runs
        for history in runs.values():
            history.rest = own.rest | own.lists | history.rest
            history.declared = own.declared | history.declared
        return runs
    for (name, history), keys in zip(runs.items(), curves, strict=True):
        own.add(history, "" if keys.isdisjoint(own.curves()) else name)
    return {"": own}


def _inner_histories(value: Any, level: int) -> dict[str, History] | None:
    """Those of an object, or of a list with an object for each run. None for a curve or a plain value."""
    if level >= _MOST_LEVELS or type(value) not in (dict, list) or not value:
        return None
    if type(value) is dict and not _is_numbered(value):
        return _histories(value, level + 1)
    members = value if type(value) is dict else {str(index): one for index, one in enumerate(value)}
    first = next(iter(members.values()))
    if type(first) is not dict or ("epoch" in first and type(first["epoch"]) is not list):
        return None
    if _has_position(first) and any(map(is_figure, first, first.values())) and "epochs" not in first:
        return None
    if not any(one.curves() for one in _histories(first, level + 1).values()):
        return None
    found: dict[str, History] = {}
    for index, member in members.items():
        for part, history in _histories(member if type(member) is dict else {}, level + 1).items():
            name = " ".join(filter(None, [_name_of_run(member) or index, part]))
            found[f"{name} {index}" if name in found else name] = history
    return found


def _name_of_run(member: Any) -> str | None:
    for key in _RUN_KEYS if type(member) is dict else ():
        if type(name := member.get(key)) in (str, int):
            return name if type(name) is str else f"{key}_{name}"
    return None


def _add_value(history: History, key: str, value: Any) -> None:
    positions = [int(re.sub(r"\D", "", name)) for name in value] if _is_numbered(value) else None
    values = list(value.values()) if positions else value
    if values == [] and names_a_metric(key):  # not logged yet
        return
    if type(values) is not list or not values:
        history.rest[key] = value
        return
    kinds = set(map(type, values)) - {type(None)}
    group = _GROUP_ENDING.sub("", key) if _names_a_group(key) else ""
    if kinds == {dict}:
        records = [_placed_within(group, one or {}) for one in values]
    elif kinds == {list} and names_a_metric(key) and _are_pairs(values):
        records = [{"step": step, key: number} for step, number in values]
    elif positions and positions != list(range(len(positions))):
        records = [{key: one} for one in values]
    else:
        history.lists[key] = values
        return
    if any(map(_has_position, records[:50])):
        history.record_lists.append(records)
    elif positions and positions != list(range(len(positions))):
        is_epoch = positions == list(range(1, len(positions) + 1)) or "epoch" in next(iter(value)).lower()
        axis = "epoch" if is_epoch else "step"
        placed = [{axis: at} | one for at, one in zip(positions, records, strict=True)]
        if History(record_lists=[placed]).curves():
            history.record_lists.append(placed)
        else:
            history.rest[key] = value
    else:
        rows = list(map(flatten, records))
        lists = {name: [row.get(name) for row in rows] for name in {name: 0 for row in rows for name in row}}
        history.lists |= _within(key, lists) if lists.keys() & history.lists.keys() else lists


def is_curve(key: str, values: list[Any]) -> bool:
    """Whole numbers under `train` or `val_labels` are examples."""
    first = [one for one in values[:200] if one is not None]
    if not names_a_metric(key) or 2 * list(map(as_number, first)).count(None) >= len(first):
        return False
    return not all(isinstance(one, int) for one in first) or bool(
        re.search("loss|reward|return", key, re.IGNORECASE)
    )


def _is_numbered(value: Any) -> bool:
    """An object by epoch, or a column as pandas saves it."""
    return type(value) is dict and bool(value) and all(map(_NUMBER_KEY.fullmatch, value))


def _are_pairs(values: list[Any]) -> bool:
    if not all(type(one) is list and len(one) == 2 and type(one[0]) is int for one in values):
        return False
    return len({step for step, _ in values}) == len(values)


def is_position(key: str, value: Any) -> bool:
    return type(value) in (int, float, str) and plain(key) in position_keys()


def _has_position(record: Record) -> bool:
    return any(map(is_position, record, record.values()))


def _names_a_group(key: str) -> bool:
    """Whether the key above a group of curves is a part of their names, as `train` or `loss` is."""
    group = _GROUP_ENDING.sub("", key)
    return split_of(group) is not None or names_a_metric(group)


def _within(group: str, values: Record) -> Record:
    """A key that names its split, as in {"val": {"val_loss": ...}}, needs no group that names it again."""
    if not group:
        return values
    is_split = split_of(group) is not None and len(words_of(group)) == 1
    return {
        group if key == "value" else key if is_split and key_parts(key).split else f"{group}/{key}": value
        for key, value in values.items()
    }


def _placed_within(group: str, record: Record) -> Record:
    if not group:
        return record
    placing = {*position_keys(), *unknown_dialect().wall_time, *unknown_dialect().elapsed} - {"time"}
    axes = {key: value for key, value in record.items() if plain(key) in placing}
    return axes | _within(group, {key: value for key, value in record.items() if key not in axes})


def _without_figures(values: Record, prefix: str = "") -> Record:
    kept = {}
    for key, value in values.items():
        if type(value) is dict and value:
            kept |= {key: inner} if (inner := _without_figures(value, f"{prefix}{key}/")) else {}
        elif not is_figure(prefix + key, value):
            kept[key] = value
    return kept
