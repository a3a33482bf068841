"""Lays out the lists of a saved history as records, each with its step or epoch."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from ...names.rules import key_parts
from ..records import as_number
from .dialects import plain, position_keys, unknown_dialect
from .histories import History, is_curve, is_position
from .metric_words import split_of, words_of
from .recognition import quoted
from .record_list import Record


@dataclass
class Layout:
    """A history as one list of records."""

    records: list[Record]
    # What was counted, if the document has no steps or epochs.
    counted: str | None = None
    warnings: list[str] = field(default_factory=list)


def lay_out(history: History) -> Layout:
    """The lists become records. Those that are no curves move to the history's settings."""
    axes = {key: kind for key, values in history.lists.items() if (kind := _axis_kind(key, values))}
    lengths = {len(values) for key, values in history.lists.items() if key in axes or is_curve(key, values)}
    lists, warnings = {}, []
    for key, values in history.lists.items():
        has_fractions = any(type(one) is float for one in values)
        is_by_class = "class" in words_of(key)
        if key in axes:
            continue
        if (len(values) in lengths or (has_fractions and len(values) > 4)) and not (
            is_by_class and "/" not in key
        ):
            lists[key] = values
        else:
            history.rest[key] = values
            if has_fractions:
                warnings.append(
                    f"has the list {quoted(key)}, which fits no curve and is kept as a parameter."
                )
    if not axes and not history.record_lists:
        return _counted(lists, warnings)
    tracks, unplaced = _along_axes(lists, axes, history.lists)
    if unplaced:
        warnings.append(
            f"does not say at which steps {_listed(unplaced)} were logged, so their values lie at the "
            "first ones."
        )
    return _merged([*history.record_lists, *tracks], warnings)


def _counted(lists: dict[str, list[Any]], warnings: list[str]) -> Layout:
    """Only a validation for each value shows that the values are those of epochs."""
    longest = max(map(len, lists.values()), default=0)
    shorter = [key for key, values in lists.items() if len(values) < longest]
    is_validated = any(split_of(key) in ("eval", "test") for key in lists if key not in shorter)
    if shorter:
        warnings.append(
            f"has lists of unequal length and no steps: less was logged of {_listed(shorter)}. "
            "Each list is counted from 0, so they may not line up."
        )
    axis = "epoch" if is_validated else "step"
    return Layout(_rows({axis: list(range(longest))}, lists), "epoch" if is_validated else "record", warnings)


def _along_axes(
    lists: dict[str, list[Any]], axes: dict[str, str], by_key: dict[str, list[Any]]
) -> tuple[list[list[Record]], list[str]]:
    """The records along each list of steps or epochs, and the keys for which there is none as long."""
    sharing: dict[tuple[tuple[str, str], ...], dict[str, list[Any]]] = defaultdict(dict)
    unplaced = []
    for key, values in lists.items():
        fitting = [axis for axis in axes if len(by_key[axis]) == len(values)]
        if not fitting:
            unplaced.append(key)
            longer = (axis for axis in axes if len(by_key[axis]) > len(values))
            fitting = sorted(longer, key=lambda axis: len(by_key[axis]))[:1]
        # Of two axes of a kind, that of the key's own split comes last, and stands.
        fitting.sort(key=lambda axis: (split_of(axis) == split_of(key), split_of(axis) is None))
        sharing[tuple({axes[axis]: axis for axis in fitting}.items())][key] = values
    tracks = []
    for chosen, own in sharing.items():
        counted = {next(iter(axes.values()), "step"): list(range(max(map(len, own.values()))))}
        tracks.append(_rows({kind: by_key[axis] for kind, axis in chosen} or counted, own))
    return tracks, unplaced


def _rows(axes: dict[str, list[Any]], lists: dict[str, list[Any]]) -> list[Record]:
    """A null in a list only holds a place."""
    length = max(map(len, lists.values()), default=0)
    rows = [{name: axis[index] for name, axis in axes.items()} for index in range(length)]
    for key, values in lists.items():
        for row, value in zip(rows, values, strict=False):
            if value is not None:
                row[key] = value
    return rows


def _merged(tracks: list[list[Record]], warnings: list[str]) -> Layout:
    """In the order of an axis that all have. Each keeps its own order, in which steps may go back."""
    tracks = list(filter(None, tracks))
    if len(tracks) < 2:
        return Layout(tracks[0] if tracks else [], None, warnings)
    own = [[key for key in track[0] if is_position(key, track[0][key])] for track in tracks]
    shared = [key for key in own[0] if all(key in keys for keys in own)]
    axis = min(shared, key=lambda key: "epoch" in plain(key), default="step")
    if not shared:
        warnings.append("has some curves by step and others by epoch. Each keeps its own count as its step.")
        for track, keys in zip(tracks, own, strict=True):
            for record in track if keys else ():
                record.setdefault(axis, record.get(keys[0]))
    positioned = ([(as_number(record.get(axis)) or 0, record) for record in track] for track in tracks)
    return Layout([record for _, record in heapq.merge(*positioned, key=itemgetter(0))], None, warnings)


def _axis_kind(key: str, values: list[Any]) -> str | None:
    """The key that a list such as `epochs` or `val_steps` gives its records."""
    name = plain(key_parts(key).name).removesuffix("_list")
    singular = name.removesuffix("s")
    if not {name, singular} & position_keys() or not set(map(type, values)) <= {int, float}:
        return None
    if "epoch" in name:
        return "epoch"
    if sorted(values) != values:  # the steps that each episode took
        return None
    return singular if singular in unknown_dialect().counters else "step"


def _listed(keys: list[str]) -> str:
    return ", ".join(map(quoted, keys[:3])) + " and others" * (len(keys) > 3)
