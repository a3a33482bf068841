"""A capture's lines, as a terminal would have shown them one after the other, a block at a time."""

import codecs
import re
from collections.abc import Collection, Iterator
from typing import BinaryIO, NamedTuple

from ...sources.decoding import decode_marking

# A progress bar below another one moves the cursor back up when it has drawn itself.
CURSOR_UP = "\x1b[A"

_BLOCK_BYTES = 1024**2
_LONGEST_LINE = 256 * 1024
_COLOUR = re.compile(r"\x1b\[(?!A)[\d;?]*[A-Za-z]|\x00+")
_LAST_CHARACTER = re.compile(rb"(?:[\xc0-\xff][\x80-\xbf]{0,3})?\Z")
# Of torchrun, mpirun, srun --label and Ray. An actor's process id is no rank: a relaunch has another.
_PREFIX = re.compile(
    r"(?:\[(?P<torchrun>(?:rank|default) ?\d+)\]:? ?|\[\d+,(?P<mpi>\d+)\]<std(?:out|err)>: ?"
    r"| {0,3}(?P<srun>\d{1,4}): |\(\w+ pid=[^)]*\) )+"
)
_REPEATED_BY_RAY = re.compile(r" \[repeated \d+x across cluster\].*")


class Line(NamedTuple):
    """Text between line breaks or carriage returns, without colours and without its process's prefix."""

    text: str
    rank: str | None
    # False for a last line that no line break follows yet.
    is_whole: bool


def blocks_of(stream: BinaryIO, limit: float = float("inf")) -> Iterator[str]:
    """Text in which every line ends with `\\n`, but for an unfinished last one. Stops after `limit` bytes."""
    data = stream.read(_BLOCK_BYTES)
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(data[:2], "utf-8")
    held, unfinished, is_overlong = b"", "", False
    while data:
        limit -= len(data)
        data = held + data
        # The block may end inside a character.
        spare = len(_LAST_CHARACTER.findall(data[-4:])[0]) if encoding == "utf-8" else len(data) % 2
        held = data[len(data) - spare :]
        text = unfinished + decode_marking(data[: len(data) - spare], encoding).removeprefix("\ufeff")
        text = text.replace("\r", "\n")
        if is_overlong:
            _, line_break, text = text.partition("\n")
            is_overlong = not line_break
        end = text.rfind("\n") + 1
        unfinished = text[end:]
        if len(unfinished) > _LONGEST_LINE:
            unfinished, is_overlong = "", True
        yield _without_colours(text[:end])
        if limit <= 0:
            return
        data = stream.read(_BLOCK_BYTES)
    if unfinished:
        yield _without_colours(unfinished)


class LastLine:
    """The last line that is not blank, of the blocks that have passed through `noted_in`."""

    text = ""

    def noted_in(self, blocks: Iterator[str]) -> Iterator[str]:
        for block in blocks:
            end = block[-_LONGEST_LINE:].replace(CURSOR_UP, "").rstrip()
            self.text = end.rpartition("\n")[2] or self.text
            yield block


def spans_with(block: str, texts: Collection[str]) -> list[tuple[int, int]]:
    """Where the lines begin and end that hold one of the texts. The empty text is in all."""
    spans = set()
    for text in texts:
        at = block.find(text)
        while 0 <= at < len(block):
            end = block.find("\n", at)
            end = len(block) if end < 0 else end
            spans.add((block.rfind("\n", 0, at) + 1, end))
            at = block.find(text, end + 1)
    return sorted(span for span in spans if span[1] - span[0] <= _LONGEST_LINE)


def line_at(block: str, start: int, end: int) -> Line:
    text, rank = block[start:end].removeprefix(CURSOR_UP), None
    if prefix := _PREFIX.match(text):
        text, rank = text[prefix.end() :], prefix["torchrun"] or prefix["mpi"] or prefix["srun"]
        text = _REPEATED_BY_RAY.sub("", text)
    return Line(text, rank, end < len(block))


def _without_colours(text: str) -> str:
    # A network file system leaves runs of NUL where two nodes wrote at once.
    return _COLOUR.sub("", text) if "\x1b" in text or "\x00" in text else text
