"""The bytes of a Trainer state. Each checkpoint repeats the history so far, and comparing beats parsing."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any
from zlib import crc32

from ....warehouse.errors import BadFile
from ...sources.decoding import as_utf8
from ...sources.files import SourceFile
from .. import json_slices, slices
from ..json_text import parse_json, unwrapped
from .steps import Entries

_HISTORY_OPENS = re.compile(rb'"log_history"\s*:\s*\[')
_BARE_HISTORY_OPENS = re.compile(rb"\s*\[")
_ENTRY_ENDS = re.compile(rb"\s*[,\]]")
_TAKEN = "the entries that were parsed in slices"


@dataclass(frozen=True)
class StateText:
    # All of the file, or the start of one that is too long to hold, which is read again to compare it.
    data: bytes
    history_start: int | None
    long_file: SourceFile | None = None
    # Of the long file's blocks, as they were first read.
    _checksums: dict[int, int] = field(default_factory=dict)

    @classmethod
    def read(cls, file: SourceFile) -> "StateText | None":
        head = slices.head_of_long(file)
        if head.lstrip().startswith((b"{", b"[")) and (start := _history_start(head)):
            return cls(head[:start], start, file)
        data = unwrapped(as_utf8(file.read()))
        return cls(data, _history_start(data)) if data and not data.isspace() else None

    def parse(self) -> tuple[dict[str, Any], Entries]:
        """The state, and the entries of its history."""
        is_long = self.long_file or len(self.data) > slices.SLICE_BYTES
        if self.history_start and is_long and (parsed := self._parse_in_slices()):
            return parsed
        state = _as_state(parse_json(as_utf8(self.long_file.read()) if self.long_file else self.data))
        entries = Entries()
        entries.add(_checked(state.pop("log_history", None)))
        return state, entries

    def as_start_of(self, longer: "StateText") -> dict[str, Any] | None:
        """The state without its history, if that is byte for byte the start of another's."""
        if not self._is_in_a_state or not longer._is_in_a_state:
            return None
        if self.long_file or longer.long_file:
            try:
                pair = self._where_they_part(longer)
            except (OSError, BadFile):  # the other may have been rotated away or rewritten meanwhile
                return None
            return pair[0].as_start_of(pair[1]) if pair else None
        data, start, closing = self.data, self.history_start or 0, len(self.data)
        for _ in range(8):  # a callback's state, which follows the history, may hold lists too
            closing = data.rfind(b"]", start, closing)
            end = data.rfind(b"}", start, max(closing, 0)) + 1
            if not end:
                return None
            history = memoryview(data)[start:end]
            if (
                not data[end:closing].strip()
                and longer.data.startswith(history, longer.history_start)
                and _ENTRY_ENDS.match(longer.data, (longer.history_start or 0) + len(history))
            ):
                state = self._without_history(end)
                return state if state and "global_step" in state else None
        return None

    @property
    def _head(self) -> bytes:
        return self.data[: self.history_start]

    @property
    def _is_in_a_state(self) -> bool:
        return self.history_start is not None and not _BARE_HISTORY_OPENS.match(self.data)

    def _parse_in_slices(self) -> tuple[dict[str, Any], Entries] | None:
        """None if the list that was sliced is not the history, but lies deeper or is overwritten by it."""
        entries = Entries()
        rest, offset = json_slices.take_slices(self._blocks(), entries.add)
        mark = json.dumps(_TAKEN).encode() + b"," if offset else b""
        try:
            state = _as_state(parse_json(as_utf8(b"".join([self._head, mark, rest]))))
        except BadFile:
            parse_json(as_utf8(b"".join([self._head, json_slices.blanks_for(self._blocks(), offset), rest])))
            raise
        history = state.pop("log_history", None)
        if offset and not (isinstance(history, list) and history and history.pop(0) == _TAKEN):
            return None
        entries.add(_checked(history))
        return state, entries

    def _without_history(self, end: int) -> dict[str, Any] | None:
        """The rest of the state, if its history really ends there."""
        try:
            state = parse_json(self._head + b"0" + self.data[end:])
        except BadFile:
            return None
        return state if isinstance(state, dict) and state.get("log_history") == [0] else None

    def _where_they_part(self, longer: "StateText") -> "tuple[StateText, StateText] | None":
        """Both, cut down to the blocks around their first difference. None if this one goes on after."""
        ours, theirs, shared = self._blocks(), longer._blocks(), b""
        for own, other in zip_longest(ours, theirs, fillvalue=b""):
            if own != other or len(own) < slices.SLICE_BYTES:
                break
            shared = own
        else:
            own = other = b""
        own, other = own + next(ours, b""), other + next(theirs, b"")
        if next(ours, None):
            return None
        return (
            StateText(self._head + shared + own, self.history_start),
            StateText(longer._head + shared + other, longer.history_start),
        )

    def _blocks(self) -> Iterator[bytes]:
        """The text from the history's start on."""
        start, size = self.history_start or 0, slices.SLICE_BYTES
        if not self.long_file:
            yield from (self.data[at : at + size] for at in range(start, len(self.data), size))
            return
        with self.long_file.open() as file:
            is_as_before = file.read(start) == self.data
            for number, block in enumerate(slices.blocks_in(file)):
                checksum = crc32(block)
                if not is_as_before or self._checksums.setdefault(number, checksum) != checksum:
                    raise BadFile("was rewritten while it was read. The next load reads it again.")
                yield block


def _history_start(data: bytes) -> int | None:
    opening = _BARE_HISTORY_OPENS.match(data) or _HISTORY_OPENS.search(data)
    return opening.end() if opening else None


def _as_state(document: Any) -> dict[str, Any]:
    return document if isinstance(document, dict) else {"log_history": document}


def _checked(history: Any) -> list[dict[str, Any]]:
    if not isinstance(history, list) or not set(map(type, history)) <= {dict}:
        raise BadFile(
            "is JSON but no Trainer state: it needs a `log_history` list of objects. Rename it or exclude it."
        )
    return history
