"""Stored logs as `RunLog` objects again, and what of a log is stored beside its points."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...warehouse.storage import parquet
from ...warehouse.tables import ANNOTATIONS, COPIES, HISTORIES, METRICS, PARAMS, SUPERSEDED
from ..points import PointFrame, Series, point_schema
from .fingerprints import same_points
from .logs import DECLARED, Facts, Link, Note, Param, RunLog, Standing
from .params import PATH_SOURCE
from .runs import Run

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
    own = {axis: [log_id for log_id, one in memories.items() if one[axis]] for axis in ("timed", "elapsed")}
    shifts = {log_id: one["entry_shift"] for log_id, one in memories.items() if "entry_shift" in one}
    shift = pl.col("log_id").replace_strict(shifts, default=0, return_dtype=pl.Int64) if shifts else 0
    # Standing points last: of two at one step, the later stands.
    stored = pl.concat(as_logged(tables[table.name], "log_id") for table in (COPIES, SUPERSEDED, METRICS))
    points = frames_by(
        stored.with_columns(
            # Times that were lent or derived will be so again.
            pl.when(pl.col("log_id").is_in(own["timed"])).then("wall_time"),
            pl.when(pl.col("log_id").is_in(own["elapsed"])).then("elapsed_seconds"),
            pl.col("entry") - shift,
        ),
        "log_id",
    )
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


def as_logged(data: pa.Table, *columns: str) -> pl.DataFrame:
    """A stored table of points, with NaN and infinities back in `value`."""
    frame: pl.DataFrame = pl.from_arrow(data)  # pyright: ignore[reportAssignmentType]
    return frame.select(
        pl.col(*columns, *Series._fields).cast(pl.Categorical),
        *("step", "entry", "epoch", "elapsed_seconds"),
        pl.col("wall_time").cast(pl.Int64),
        value=pl.coalesce("value", pl.col("non_finite").cast(pl.String).cast(pl.Float64)),
    )


def frames_by(points: pl.DataFrame, column: str) -> dict[str, PointFrame]:
    """The points of `as_logged` for each value of a column. Those of a series are in the order logged."""
    names, entry = [column, *Series._fields], pl.col("entry")
    # A series is stored in one stretch of rows or in few, so only the first row of each is looked up.
    codes = pl.col(names).to_physical()
    opens = points.select(pl.any_horizontal(codes.ne_missing(codes.shift()))).to_series()
    starts = opens.arg_true().to_numpy().astype(np.int64)
    lengths = np.diff(starts, append=len(points))
    heads = points.select(*names, "entry")[starts].with_columns(last=points["entry"][starts + lengths - 1])
    series = heads.select(names).unique(maintain_order=True)
    series = series.with_columns(series=pl.int_range(pl.len(), dtype=pl.UInt32).over(column))
    heads = heads.join(series, on=names, maintain_order="left")
    rows = points.with_columns(
        series=heads["series"].to_numpy().repeat(lengths), text=pl.lit(None, pl.String)
    ).select(column, *point_schema())
    if (
        heads.select((entry < pl.col("last").shift().over(names)).any()).item()
        or points.select(((entry < entry.shift()) & ~opens).any()).item()
    ):
        rows = rows.sort("entry", maintain_order=True)
    listed: dict[str, list[Series]] = defaultdict(list)
    for owner, *one, _ in series.iter_rows():
        listed[owner].append(Series(*one))
    if len(listed) == 1:
        return {owner: PointFrame(tuple(own), rows.drop(column)) for owner, own in listed.items()}
    parts = rows.partition_by(column, as_dict=True, include_key=False)
    return {owner: PointFrame(tuple(listed[owner]), part) for (owner,), part in parts.items()}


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
