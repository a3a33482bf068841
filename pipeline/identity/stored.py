"""Stored logs as `RunLog` objects again, and what of a log is stored beside its points."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl
import pyarrow as pa

from ...warehouse.storage import parquet
from ...warehouse.storage.shards import RunsOfFile, read_runs
from ...warehouse.tables import ANNOTATIONS, COPIES, HISTORIES, METRICS, PARAMS, SUPERSEDED
from ..points import PointFrame
from .fingerprints import same_points
from .logs import DECLARED, Facts, Link, Note, Param, RunLog, Standing
from .params import PATH_SOURCE
from .runs import Run
from .stored_points import as_logged, frames_by, in_pieces

_DEFAULT_FACTS = vars(Facts())


def memory_of(log: RunLog, run: Run, entry_shift: int) -> str:
    """JSON of what no other table has."""
    memory: dict[str, object] = {
        name: one for name, one in vars(log.facts).items() if one != _DEFAULT_FACTS[name]
    }
    memory |= {"file": log.file, "timed": log.outline.began is not None, "elapsed": log.outline.has_elapsed}
    memory["place"] = [log.launch, log.through, log.joined_because]
    if entry_shift:
        memory["entry_shift"] = entry_shift
    if log.near_match:
        memory["near"] = log.near
    if run.is_forgotten or log.params != run.params:
        memory["params"] = log.params
    if run.is_forgotten or (log.notes and run.logs[1:]):
        memory["notes"] = log.notes
    return json.dumps(memory, separators=(",", ":"))


def restore(
    tables: Mapping[str, pa.Table],
    files: Mapping[str, list[RunsOfFile]],
    run_ids: Collection[str],
    links: Mapping[str, dict[str, Link]],
    standings: Mapping[str, Standing],
) -> list[RunLog]:
    rows = (
        [row for row in parquet.to_rows(tables[HISTORIES.name]) if row["run_id"] in run_ids]
        if run_ids
        else []
    )
    if not rows:
        return []
    params: dict[str, dict[str, Param]] = defaultdict(dict)
    for run_id, name, *param in zip(*parquet.to_columns(tables[PARAMS.name]), strict=True):
        if param[-1] != PATH_SOURCE:
            params[run_id][name] = Param(*param)
    notes: dict[str, list[Note]] = defaultdict(list)
    for _, *note, log_id in zip(*parquet.to_columns(tables[ANNOTATIONS.name]), strict=True):
        notes[log_id].append(Note(*note))
    memories = {row["log_id"]: json.loads(row["memory"]) for row in rows}
    points = frames_by(_stored_points(files, memories), "log_id")
    logs = []
    for row in rows:
        log_id, memory = row["log_id"], memories[row["log_id"]]
        facts: dict[str, Any] = {
            name: tuple(one) if isinstance(one, list) else one
            for name, one in memory.items()
            if name in _DEFAULT_FACTS
        }
        log = RunLog(
            *(row["log_format"], row["home"], row["run_path"], memory["file"], Facts(**facts)),
            points.get(log_id, PointFrame.empty()),
            [Note(*note) for note in memory.get("notes", notes[log_id])],
            {name: Param(*one) for name, one in memory.get("params", params[row["run_id"]]).items()},
            dict(links.get(log_id, {})),
            *(row["tracker_id"], row["parent_id"], row["reader_version"], row["digest"]),
            *(log_id, row["birthplace"], row["run_id"], standings.get(row["run_id"], "stored")),
        )
        log.near_match = tuple(memory["near"]) if "near" in memory else None
        log.before = replace(log, facts=replace(log.facts), params=dict(log.params), notes=list(log.notes))
        log.before.launch, log.before.through, log.before.joined_because = memory["place"]
        logs.append(log)
    return logs


def _stored_points(
    files: Mapping[str, list[RunsOfFile]], memories: Mapping[str, dict[str, Any]]
) -> Iterator[pl.DataFrame]:
    """A piece at a time. Standing points come last: of two at one step, the later stands."""
    log_id = pl.col("log_id")
    own = {axis: [key for key, one in memories.items() if one[axis]] for axis in ("timed", "elapsed")}
    shifts = {key: one["entry_shift"] for key, one in memories.items() if "entry_shift" in one}
    as_read = (
        # Times that were lent or derived will be so again.
        pl.when(log_id.is_in(own["timed"])).then("wall_time"),
        pl.when(log_id.is_in(own["elapsed"])).then("elapsed_seconds"),
        pl.col("entry") - (log_id.replace_strict(shifts, default=0, return_dtype=pl.Int64) if shifts else 0),
    )
    for table in (COPIES, SUPERSEDED, METRICS):
        columns = [name for name in table.column_names if name not in ("metric", "tokens", "reason")]
        parts = (part for file in files[table.name] for part in read_runs(table, *file, columns))
        for piece in in_pieces(parts):
            yield as_logged(piece, "log_id").with_columns(as_read)


def has_changed(run: Run, stored_logs: int) -> bool:
    """Whether what users see of it differs from what is stored, which was this many logs."""
    return stored_logs != len(run.logs) or not all(
        log.before
        and log.before.run_id == run.run_id
        and _seen(log) == _seen(log.before)
        and same_points(log.points, log.before.points)
        for log in run.logs
    )


def memory_has_changed(run: Run) -> bool:
    return any(log.before and _kept(log) != _kept(log.before) for log in run.logs)


def _seen(log: RunLog) -> tuple:
    declared = [getattr(log.facts, name) for name in DECLARED if name not in ("open_ended", "last_line")]
    return log.home, log.path, log.params, [note[::2] for note in log.notes], declared, set(log.points.series)


def _kept(log: RunLog) -> tuple:
    return log.file, log.facts, log.version, log.digest, log.launch, log.through, log.joined_because, log.near
