"""A launch's folder as wandb wrote it before 0.10: its history in JSON lines, and small files beside it."""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from ....warehouse.errors import BadFile
from ...params import read_params
from ...sources.decoding import as_utf8
from ...sources.files import SourceFile, child_of
from ..json_text import parse_json
from ..tracker_facts import seconds_at
from .launch import Launch
from .values import without_media

HISTORY = "wandb-history.jsonl"
# Samples of the machine's load.
EVENTS = "wandb-events.jsonl"

_METADATA, _SUMMARY, _CONFIG = "wandb-metadata.json", "wandb-summary.json", "config.yaml"


def beside(history: SourceFile) -> list[SourceFile]:
    found = []
    for name in (_METADATA, _SUMMARY, _CONFIG):
        with suppress(FileNotFoundError):
            found.append(history.storage.describe(child_of(history.folder, name)))
    return found


def read_folder(history: SourceFile) -> Launch:
    launch, damaged = Launch(), []
    lines = as_utf8(history.read(), marking=True).splitlines(keepends=True)
    for number, line in enumerate(lines, 1):
        if (row := _row(line)) is not None:
            launch.add_row(without_media(row))
        elif line.strip() and line.endswith((b"\n", b"\r")):  # one without an end is still being written
            damaged.append(number)
    if damaged and not launch.rows:
        raise BadFile(f"has no JSON object on line {damaged[0]} or any other. Copy it again, or exclude it.")
    if damaged:
        launch.warnings.append(
            f"has damaged lines, which were skipped: {len(damaged):,} in all, the first line {damaged[0]}. "
            "Copy it again to load them."
        )
    for file in beside(history):
        try:
            _take(file, launch)
        except BadFile as error:
            launch.warnings.append(f"was loaded without {file.name}, which {str(error).rstrip('.')}.")
    return launch


def gpus_beside(records: SourceFile) -> int | None:
    """Older .wandb files leave the machine to a file below them. The launch loads without it."""
    with suppress(OSError, BadFile):
        metadata = records.storage.describe(child_of(records.folder, f"files/{_METADATA}"))
        return _gpus_in(parse_json(as_utf8(metadata.read())))
    return None


def _gpus_in(metadata: Any) -> int | None:
    count = metadata.get("gpu_count") if isinstance(metadata, dict) else None
    return count if type(count) is int and 0 < count < 10**6 else None


def _row(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError):
        return row if isinstance(row := from_json(line), dict) else None
    return None


def _take(file: SourceFile, launch: Launch) -> None:
    data = file.read()
    if not data.strip():
        return
    if file.name == _CONFIG:
        launch.config = dict(read_params(_CONFIG, data))
        return
    fields = parse_json(as_utf8(data))
    if not isinstance(fields, dict):
        raise BadFile("is no JSON object. Copy it again.")
    if file.name == _SUMMARY:
        launch.summary = without_media(fields)
        if launch.rows and fields.get("_step") not in (None, launch.rows[-1]["_step"]):
            # It was saved at another time, so its last values differ without having been set by hand.
            logged = set().union(*launch.rows)
            launch.summary = {key: value for key, value in launch.summary.items() if key not in logged}
        return
    launch.project, launch.name = (str(fields.get(key) or "") for key in ("project", "name"))
    launch.started_at = started if (started := seconds_at(fields.get("startedAt"))) > 0 else None
    launch.gpus = _gpus_in(fields)
    # From 0.10 on, this file does not say how the launch ended.
    launch.finished = fields["state"] == "finished" if "state" in fields else None
