"""Removes the credentials that release 0.1 did not know, also from runs whose sources are gone."""

import json
from collections.abc import Iterable
from functools import lru_cache

from ...warehouse.storage.parquet import Row
from ..bookkeeping.ledger import Ledger
from ..identity.logs import Note, Param
from ..params import redact, redact_text
from ..params.redaction import redact_name
from ..settling.run_names import free_name


@lru_cache(maxsize=65536)
def safe_param(name: str, param: Param) -> Param:
    if param.text in (None, "true", "false"):
        return param
    value: object = param.text
    if param.number is not None and len(param.text or "") < 40:  # a key can be all digits
        value = int(param.number) if param.number.is_integer() else param.number
    safe = redact(name, value)
    return param if safe == value else Param(safe, None, param.source)


def safe_note(note: Note) -> Note:
    value = json.loads(note.json)
    safe = redact(note.raw_key, value)
    text = note.json if safe == value else json.dumps(safe, ensure_ascii=False)
    return note._replace(raw_key=redact_name(note.raw_key), json=text)


def redact_run_names(ledger: Ledger, histories: Iterable[Row]) -> None:
    """Only those that a tracker gave. One that is made of a path holds no more than the path does."""
    for history in histories:
        facts = json.loads(history["memory"])["facts"]
        if all(redact_text(text) == text for text in filter(None, (facts["name"], facts["experiment"]))):
            continue
        if row := ledger.forgotten.get(history["run_id"]):
            row["run_name"] = redact_text(row["run_name"])
        elif (safe := redact_text((row := ledger.runs[history["run_id"]])["name"])) != row["name"]:
            row["name"] = free_name(safe, {one["name"] for one in ledger.runs.values()})


def redact_reasons(ledger: Ledger) -> None:
    for path, source in ledger.sources.items():
        if source.reason:
            ledger.sources[path] = source._replace(reason=redact_text(source.reason))
