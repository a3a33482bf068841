"""Logs with one JSON object on each line."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from pydantic_core import from_json

from ....warehouse.errors import BadFile
from ...points import PointFrame
from ...sources.decoding import UNDECODED, as_utf8, decode_marking, preview, undecodable
from ...sources.files import HEAD_BYTES, Folder, SourceFile
from ..base import Log
from ..growing import AppendOnlyReader
from ..json_text import unwrapped
from ..records import flatten
from ..slices import head_of_long, line_slices, line_slices_in
from .json_records import Records
from .logs import damaged_lines_warning
from .metric_words import shows_training
from .recognition import SAMPLE_RECORDS, is_log
from .record_list import Record

FORMAT = "jsonl"

# How far to look for the end of the first records. RLlib's and mmcv's are longer than a file's head.
_LONG_HEAD_BYTES = 1024**2
_LONG_RECORDS = re.compile(
    r'"(?:env_info|epoch|step|iteration|train_loss|custom_metrics|env_runners|timers)"'
)
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class JsonLinesReader(AppendOnlyReader):
    format = FORMAT
    rank = 10
    version = 2
    suffixes = (".jsonl", ".ndjson", ".json", ".txt", ".log")

    def claim(self, folder: Folder) -> dict[str, str]:
        return {name: folder.path for name in folder.files if name in _NAMES and _NAMES[name](folder)}

    def recognises(self, file: SourceFile, head: bytes, requested: bool) -> bool:
        is_lines = file.name.lower().endswith((".jsonl", ".ndjson"))
        text = preview(head)
        if not text.strip():
            return is_lines and len(head) < HEAD_BYTES
        if "{" not in text:
            return False
        if text.count("\n") < 3 and len(head) >= HEAD_BYTES and (is_lines or _LONG_RECORDS.search(text)):
            with file.open() as opened:
                text = preview(opened.read(_LONG_HEAD_BYTES))
        lines = unwrapped(text.encode()).splitlines()[:SAMPLE_RECORDS]
        listed = _as_array(text.encode())[:SAMPLE_RECORDS] if is_lines else []
        records, damaged = (listed, []) if listed else _parse([*lines, b""])
        table = Records.of(records, file.name)
        if not is_lines and (
            _is_one_document(text, records)
            or (not requested and (len(damaged) > len(records) + 1 or _is_one_result(table, file)))
        ):
            return False
        # Any program may keep its .log in JSON.
        return is_log(table, table.dialect, requested, strict=file.name.lower().endswith(".log"))

    def read(self, file: SourceFile) -> Iterable[Log]:
        table, warning = _table_in(file)
        declared = Log(PointFrame.empty(), warning=warning)
        return () if table is None else table.logs(file, FORMAT, declared)


# Names that are a log wherever they are, or in the company that their writer gives them.
_NAMES = {
    "trainer_log.jsonl": lambda folder: True,
    "logging.jsonl": lambda folder: not {"args.json", "sft_args.json"}.isdisjoint(folder.files),
    "result.json": lambda folder: (
        "params.json" in folder.files
        and any(
            name in ("params.pkl", "progress.csv", "error.txt") or "tfevents" in name for name in folder.files
        )
    ),
    "scalars.json": lambda folder: folder.name == "vis_data",
}


def _table_in(file: SourceFile) -> tuple[Records | None, str | None]:
    """The records, if there is any, and a warning of damaged lines."""
    if (saved := head_of_long(file)).startswith(b"{"):
        listed, texts = [], line_slices_in(file)
    else:
        data = as_utf8(saved := file.read(), marking=True)
        listed, texts = _as_array(data, is_whole=True), line_slices(_without_markdown(data), b"\n")
    damaged: list[int] = []
    miscoded: list[int] = []

    def parsed() -> Iterator[Record]:
        above = 0
        for text in texts:
            lines = text.splitlines()
            found, bad = _parse(lines + [b""] * text.endswith((b"\n", b"\r")))
            damaged.extend(above + number for number in bad)
            miscoded.extend(above + number for number in bad if _is_in_another_encoding(lines[number - 1]))
            above += len(lines)
            yield from found

    records = iter(listed or parsed())
    first = next(records, None)
    table = None if first is None else Records.of(chain([first], records), file.name)
    # One such line may be damage. Several are the way in which the file was written.
    if miscoded and (len(miscoded) > 1 or table is None):
        raise undecodable(saved, miscoded[0])
    if damaged and table is None:
        raise BadFile(f"has no line that is a JSON object (see line {damaged[0]}). Restore or exclude it.")
    return table, damaged_lines_warning(damaged, "no JSON object in UTF-8" if miscoded else "no JSON object")


def _without_markdown(data: bytes) -> bytes:
    """Its last line is ended if the file's is."""
    if (text := unwrapped(data)) is data:
        return data
    return text.removesuffix(b"\n").removesuffix(b"\r") + b"\n" * data.endswith((b"\n", b"\r"))


def _is_one_document(text: str, records: list[Record]) -> bool:
    """A history is a list, or one object with lists, whichever way its lines are broken."""
    if re.match(r"\s*(?:\[\s*\{|\{\s*\n)", text):
        return True
    return len(records) == 1 and any(
        type(value) is list and shows_training(key) for key, value in flatten(records[0]).items()
    )


def _is_one_result(table: Records, file: SourceFile) -> bool:
    return len(table) < 2 and file.name not in table.dialect.files


def _as_array(data: bytes, is_whole: bool = False) -> list[Record]:
    """The records of a file that json.dump wrote as one list, else none."""
    if not re.match(rb"\s*\[\s*\{", data):
        return []
    try:
        records = from_json(data, allow_partial=not is_whole, cache_strings="keys")
    except ValueError:
        return []
    return records if set(map(type, records)) == {dict} else []


def _parse(lines: list[bytes]) -> tuple[list[Record], list[int]]:
    """The records, and the numbers of the lines that hold none. The last line may be half-written."""
    records: list[Record] = []
    damaged: list[int] = []
    for number, line in enumerate(lines, 1):
        try:
            record = from_json(line, cache_strings="keys")
        except ValueError:
            record = None
        if type(record) is dict:
            records.append(record)
        elif line.strip(b" \t\x1a"):
            found, whole = _salvage(decode_marking(line, "utf-8"))
            records += found
            if not whole and (number < len(lines) or _is_in_another_encoding(line)):
                damaged.append(number)
    return records, damaged


def _is_in_another_encoding(line: bytes) -> bool:
    """Whether the line is whole JSON, but for bytes in its strings that are not UTF-8."""
    text = decode_marking(line, "utf-8")
    return UNDECODED in text and _salvage(text.replace(UNDECODED, "?"))[1]


def _salvage(line: str) -> tuple[list[Record], bool]:
    """The records of an untidy line, and whether they are all of it.

    A job that is killed in mid-line leaves the next launch to append its first record to that line.
    """
    text = line.strip("\0\ufeff \t,")
    if text in ("[", "]"):
        return [], True
    found, position, whole = [], 0, True
    opening = text[: text.find(":") + 1]
    if not opening.startswith("{"):
        return [], False
    for _ in range(16):
        try:
            record, end = json.JSONDecoder().raw_decode(text, position)
            if not _LONE_SURROGATE.search(json.dumps(record, ensure_ascii=False)):
                found.append(record)
            else:
                whole = False
        except (ValueError, RecursionError):
            end, whole = position + 1, False
        # Only an object that opens like the line is a record. Any other is a part of one.
        following = text.find(opening, end)
        whole &= not text[end : following if following >= 0 else None].strip()
        if following < 0:
            return found, whole and not line.startswith("\0")
        position = following
    return found, False
