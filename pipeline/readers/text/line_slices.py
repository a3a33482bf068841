"""A long text, some whole lines at a time."""

from collections.abc import Iterator
from typing import AnyStr

from .. import json_slices


def line_slices(text: AnyStr, newline: AnyStr) -> Iterator[tuple[AnyStr, bool]]:
    """Each slice, and whether it is the last."""
    start = 0
    while start < len(text):
        end = text.find(newline, start + json_slices.SLICE_BYTES) + 1 or len(text)
        yield text[start:end], end == len(text)
        start = end
