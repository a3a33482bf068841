"""The logs that the rows of a run in format 1 were made from, as far as those rows tell."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from ...warehouse.storage import parquet
from ...warehouse.storage.parquet import Row
from ..bookkeeping.ledger import Ledger
from ..identity.logs import RESULTS, STATE, Facts, Link, Note, Param, RunLog
from ..identity.params import PATH_SOURCE
from ..identity.readings import stretch_of
from ..identity.stored_points import as_logged, frames_by
from ..params import redact_text, with_safe_keys
from ..points import PointFrame
from ..readers.registry import all_readers, rank_of
from ..readers.stretches import launch_starts
from ..sources.files import name_of
from .missed_credentials import safe_note, safe_param

_FACTS = vars(Facts()).keys()
# How many entries of a state stand for a forgotten run whose points were dropped.
_OPENING_ENTRIES = 32


def logs_of(
    histories: Sequence[Row],
    tables: Mapping[str, pa.Table],
    links: Mapping[str, dict[str, Link]],
    ledger: Ledger,
) -> list[RunLog]:
    """The first log of each run has its id."""
    params: dict[str, dict[str, Param]] = defaultdict(dict)
    for run_id, name, *param in _rows(tables, "params"):
        if param[-1] != PATH_SOURCE:
            params[run_id][redact_text(name)] = safe_param(name, Param(*param))
    notes: dict[str, list[Note]] = defaultdict(list)
    for run_id, *note in _rows(tables, "annotations"):
        notes[run_id].append(safe_note(Note(*note)))
    rewound: dict[tuple[str, str], list[int]] = defaultdict(list)
    if "superseded" in tables:
        gave_way = tables["superseded"].select(["run_id", "source_format", "entry", "reason"])
        for run_id, log_format, entry, reason in set(zip(*parquet.to_columns(gave_way), strict=True)):
            rewound[run_id, log_format] += [entry] * (reason == "rewound")
    points, found = _points(histories, tables), []
    for row in histories:
        run_id, memory = row["run_id"], json.loads(row["memory"])
        forgotten = ledger.forgotten.get(run_id)
        facts = Facts(
            **{name: one for name, one in memory["facts"].items() if name in _FACTS and one is not None}
        )
        facts.name, facts.experiment = (text and redact_text(text) for text in (facts.name, facts.experiment))
        facts.order = memory["facts"]["launched"] or facts.first_written
        facts.founded = (forgotten or ledger.runs[run_id])["first_seen_at"]
        whole = RunLog(
            *(
                memory["facts"]["format"],
                row["home"],
                row["run_path"],
                row["run_path"],
                facts,
                PointFrame.empty(),
            ),
            *(notes[run_id], params[run_id], links[run_id], row["tracker_id"], row["parent_id"]),
            version=0,
            birthplace=row["birthplace"],
            run_id=run_id,
            standing="stored" if not forgotten else "expired" if forgotten["thinned"] else "forgotten",
        )
        own = list(
            _launches(whole, points[run_id], rewound)
            if tables
            else _without_points(whole, row, memory["strands"])
        )
        own = own or [whole]
        for number, log in enumerate(own):
            log.log_id = f"{int(run_id, 16) ^ number:016x}"
            log.before = log
            if number:
                log.parent, log.facts = None, replace(log.facts, founded=None)
        _share_links(links[run_id], own)
        found += own
    return found


def _rows(tables: Mapping[str, pa.Table], name: str) -> Iterator[tuple]:
    return zip(*parquet.to_columns(tables[name]), strict=True) if name in tables else iter(())


def _points(histories: Sequence[Row], tables: Mapping[str, pa.Table]) -> dict[str, dict[str, PointFrame]]:
    """By run_id and format."""
    found: dict[str, dict[str, PointFrame]] = defaultdict(dict)
    # Standing points last: of two at one step, the later stands.
    parts = [as_logged(tables[name], "run_id") for name in ("superseded", "metrics") if name in tables]
    if not parts:
        return found
    starts = {row["run_id"]: json.loads(row["memory"])["facts"]["clock_start"] for row in histories}
    start = pl.col("run_id").replace_strict(starts, default=None, return_dtype=pl.Float64)
    is_derived = (pl.col("wall_time") / 1e6 - start - pl.col("elapsed_seconds")).abs() < 1e-5
    points = pl.concat(parts).with_columns(
        pl.when(~is_derived.fill_null(False)).then("elapsed_seconds"),
        log=pl.concat_str("run_id", "source_format", separator=" ").cast(pl.Categorical),
    )
    for log, frame in frames_by([points], "log").items():
        run_id, _, log_format = log.partition(" ")
        found[run_id][log_format] = with_safe_keys(frame)
    return found


def _launches(
    whole: RunLog, points: Mapping[str, PointFrame], rewound: Mapping[tuple[str, str], list[int]]
) -> Iterator[RunLog]:
    """What the run declared goes to the last launch of its best format, and its text values to the first."""
    facts = whole.facts
    bare = Facts(
        owner=facts.owner,
        first_written=facts.first_written,
        last_written=facts.last_written,
        order=facts.order,
    )
    if whole.format == STATE and STATE not in points:
        yield whole
    for log_format in sorted(points, key=lambda one: (one != whole.format, rank_of(one))):
        log = replace(whole, format=log_format, points=points[log_format])
        if log_format != whole.format:
            log = replace(log, facts=replace(bare), params={}, notes=[])
        starts = _launch_starts(log, rewound[whole.run_id, log_format])
        for number, bounds in enumerate(pairwise([None, *starts, None])):
            stretch = stretch_of(log, *bounds)
            began = None if log_format == STATE else stretch.points.began()
            stretch.facts.order = began or facts.order + (number - len(starts)) / 1000
            yield stretch


def _launch_starts(log: RunLog, rewound: list[int]) -> list[int]:
    """Format 1 marked what a later launch had `rewound`, by entry here, but not in a tracker's run."""
    if log.tracker_id:
        return launch_starts(log.points, least_pause=1)
    if not rewound or log.format in (STATE, RESULTS):
        return []
    bounds = pairwise([0, *launch_starts(log.points, one_per_step=True)])
    return [start for before, start in bounds if any(before <= entry < start for entry in rewound)]


def _without_points(whole: RunLog, row: Row, strands: list[list[str]]) -> Iterator[RunLog]:
    def with_hashes(log_format: str, hashes: list[int]) -> RunLog:
        return replace(whole, format=log_format, facts=replace(whole.facts, legacy_hashes=tuple(hashes)))

    if whole.format in (STATE, RESULTS) or not strands:
        yield with_hashes(whole.format, np.frombuffer(row["chain"], "<u8")[:_OPENING_ENTRIES][-1:].tolist())
    for mark, opening in strands:
        yield with_hashes(json.loads(mark)[0], np.frombuffer(bytes.fromhex(opening), "<u8").tolist())


def _share_links(links: Mapping[str, Link], logs: list[RunLog]) -> None:
    """Each file goes to the logs of the format that its name suggests, or else to those of the best."""
    for log in logs:
        log.links = {}
    for path, link in sorted(links.items(), key=lambda item: (item[1].held, item[1].saved_step or 0)):
        name = name_of(path)
        formats = {
            one.format
            for one in all_readers().values()
            if one.matching([name]) or name.endswith(one.suffixes)
        }
        formats = {STATE} if link.saved_step is not None or name == "trainer_state.json" else formats
        formats = formats if formats & {log.format for log in logs} else {logs[0].format}
        for log in [log for log in logs if link.is_log and log.format in formats] or logs[:1]:
            log.links[path] = link
            log.file = path if link.is_log else log.file
