"""A long JSON list of objects, parsed a slice at a time. Whole, it would take twice the size of its text."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from pydantic_core import from_json

from . import slices

_BETWEEN_OBJECTS = re.compile(rb"\}\s*,(?=\s*\{)")


class Rest(NamedTuple):
    """The text from the first object that was not taken, and how many bytes came before it."""

    text: bytearray
    offset: int


def take_slices(blocks: Iterable[bytes], take: Callable[[list[dict[str, Any]]], None]) -> Rest:
    """`blocks` are the text after the list's opening bracket. Its end, or its first fault, is in the rest.

    A cut is a guess, which the parser confirms: a slice that ends inside an object or a string is no list.
    """
    text, offset, wanted = bytearray(), 0, slices.SLICE_BYTES
    for block in blocks:
        text += block
        if len(text) < wanted or not (cut := _last_cut(text, len(block))):
            continue
        try:
            objects = from_json(b"[%b]" % memoryview(text)[: cut - 1], cache_strings="keys")
        except ValueError as error:
            if not str(error).startswith(("EOF", "trailing characters")):
                break  # no text that follows can mend it
            objects = []
        if set(map(type, objects)) == {dict}:
            take(objects)
            del text[:cut]
            offset, wanted = offset + cut, slices.SLICE_BYTES
        else:
            wanted = 2 * len(text)  # so that all wrong guesses together cost no more than one parse
    return Rest(text, offset)


def blanks_for(blocks: Iterable[bytes], length: int) -> bytes:
    """In place of the first `length` bytes, they keep the line and column in the parser's errors true."""
    lines = column = 0
    for block in blocks:
        block = block[:length]
        lines += block.count(b"\n")
        column = len(block) - block.rfind(b"\n") - 1 if b"\n" in block else column + len(block)
        if not (length := length - len(block)):
            break
    return b"\n" * lines + b" " * column


def _last_cut(text: bytearray, within: int) -> int | None:
    """Just after a comma between two objects, in so many bytes at the end."""
    first, end = max(len(text) - within - 64, 0), len(text)
    while (end := text.rfind(b"}", first, end)) >= 0:
        if between := _BETWEEN_OBJECTS.match(text, end):
            return between.end()
    return None
