"""The values of a W&B record, by key, without images, tables and histograms."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from ....warehouse.errors import BadFile
from ...sources.decoding import decode_field
from ..records import MAX_NESTING, flatten
from ..tracker_facts import MEDIA_TYPE, is_media

_MOST_NAMESAKES = 100


def values_of(items: Sequence[Any]) -> dict[str, Any]:
    """Sorted by key, since newer versions shuffle them. These also have an item for each nested leaf."""
    leaves = sorted(
        [(tuple(item.nested_key) or (item.key,), item.value_json or _typed(item)) for item in items]
    )
    if not leaves:
        return {}
    paths, texts = zip(*leaves, strict=True)
    keys, of_media = _keys(paths)
    joined = b"[%b]" % b",".join(texts)
    values = value_of(joined)
    if not isinstance(values, list) or len(values) != len(keys):
        values = list(map(value_of, texts))
    row = dict(zip(keys, values, strict=True))
    if of_media or len(row) < len(keys):
        row = {}
        for position in sorted(set(range(len(keys))) - of_media):
            row[_free_key(keys[position], row)] = values[position]
    return without_media(row) if b"{" in joined else row


def without_media(row: Mapping[str, Any]) -> dict[str, Any]:
    """Nested keys are joined with `/`."""
    return flatten(_pruned(row, 0))


def value_of(text: bytes) -> Any:
    try:
        return from_json(text)
    except ValueError:
        return decode_field(text)


def _free_key(key: str, row: Mapping[str, Any]) -> str:
    """{"a/b": 1, "a": {"b": 2}} must keep both."""
    for _ in range(_MOST_NAMESAKES):
        if key not in row:
            return key
        key += "/"
    raise BadFile(f"has a record with one key over {_MOST_NAMESAKES} times. Copy it again, or exclude it.")


def _pruned(row: Mapping[str, Any], depth: int) -> dict[str, Any]:
    return {
        key: _pruned(value, depth + 1) if isinstance(value, dict) and depth <= MAX_NESTING else value
        for key, value in row.items()
        if not is_media(value)
    }


@lru_cache(maxsize=256)
def _keys(paths: tuple[tuple[bytes, ...], ...]) -> tuple[list[str], frozenset[int]]:
    """And the positions of the leaves of media. A key such as `completions/mean_length` is no leaf."""
    media = {path[:-1] for path in paths if path[1:] and path[-1] == MEDIA_TYPE.encode()}
    depths = set(map(len, media))
    leaves = (at for at, path in enumerate(paths) if any(path[:depth] in media for depth in depths))
    return [decode_field(b"/".join(path)) for path in paths], frozenset(leaves)


def _typed(item: Any) -> bytes:
    """Version 1 of the file format has a field for each type in place of the JSON."""
    for field, value in item.ListFields():
        match field.name:
            case "none":
                return b"null"
            case "json":
                return value
            case "boolean" | "integer" | "number" | "text":
                return json.dumps(decode_field(value) if field.name == "text" else value).encode()
    raise BadFile("holds values in a form that is newer than this runlake. Upgrade runlake.")
