"""All that a warehouse and its export hold, in a form that twins share."""

import json
import re
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import duckdb
import polars as pl
from deltalake import DeltaTable

from runlake.warehouse.export.stamped_folder import STAMP
from runlake.warehouse.storage.snapshot import find_snapshot
from runlake.warehouse.storage.verify import find_damage

# A time, in a column or inside JSON.
_MICROSECONDS = re.compile(r"\b\d{16}\b")
_CURVES = ("metrics", "superseded", "_copies", "series", "params", "logs", "launches", "tags", "run_files")


class Breach(Exception):
    """runlake broke a promise."""


class State(NamedTuple):
    # By table, digests of all rows of all its files. Empty if there is no snapshot.
    warehouse: dict
    # The same of the export, and its stamp.
    export: dict

    @property
    def snapshot(self):
        return self.warehouse.get("(snapshot)", 0)

    def require_curves_of(self, twin):
        _require_among("warehouse", _curves_of(self), [_curves_of(twin)])

    def require_among(self, twins):
        _require_among("warehouse", self.warehouse, [twin.warehouse for twin in twins])
        if self.export.get("(stamp)", {}).get("whole", True):
            _require_among("export", self.export, [twin.export for twin in twins])
            return
        # An export that says it is not whole may have tables of two snapshots, but each table is of one.
        for name in {name for state in (self, *twins) for name in state.export} - {"(stamp)"}:
            own, *known = ({name: state.export.get(name)} for state in (self, *twins))
            _require_among("export", own, known)


def _curves_of(state):
    """Whatever the shards that they lie in."""
    return {name: sum(total for *_, (_, total) in state.warehouse[name]) for name in _CURVES}


def _require_among(subject, found, known):
    if found not in known:
        differences = [
            sorted(name for name in found | one if found.get(name) != one.get(name)) for one in known
        ]
        nearest = ", ".join(min(differences, key=len))
        raise Breach(f"The {subject} is not as it must be. From the nearest twin it differs in {nearest}.")


class Observer:
    """Times from its making on count as equal, since twins do the same at different times."""

    def __init__(self, disk):
        self._lake, self._export = disk / "lake", disk / "bi"
        self._began = round(time.time() * 1e6)
        self._digests = {}

    def state(self):
        return State(self._warehouse(), self._exported())

    def has_put_off_a_file(self):
        """A database that found no room for its copy is rejected, and the rest is loaded."""
        snapshot = find_snapshot(self._lake)
        return any(
            pl.read_parquet(snapshot.checked_bytes(file))["reason"].str.contains("The next load tries").any()
            for file in (snapshot.files_of("files") if snapshot else ())
        )

    def verify(self):
        """This is slow, and is implied for whole files with the rows of a twin that passed."""
        if (snapshot := find_snapshot(self._lake)) and (damage := find_damage(snapshot)):
            raise Breach(f"The warehouse does not verify: {damage}")

    def require_tidy(self, has_grace):
        """After a write that nothing disturbed."""
        left = list(self._export.glob(".runlake-draft-*"))
        if not (snapshot := find_snapshot(self._lake)).is_listed:
            others = set((self._lake / "snapshots").iterdir()) - {(self._lake / "current").resolve()}
            left += [path for path in others if path.suffix or not has_grace]
            self._require_catalog(snapshot)
        if left:
            raise Breach(f"The retry did not clear {', '.join(map(str, left))}.")

    def _require_catalog(self, snapshot):
        with duckdb.connect(self._lake / "catalog.duckdb", read_only=True, config={"threads": 1}) as catalog:
            ((points,),) = catalog.sql("select count(log_id) from metrics").fetchall()
        if points != sum(file.rows for file in snapshot.files_of("metrics")):
            raise Breach(f"The catalog shows {points} points, which is not what the snapshot has.")

    def _warehouse(self):
        if (snapshot := find_snapshot(self._lake)) is None:
            return {}
        tables = defaultdict(set)
        for file in snapshot.files:
            tables[file.table].add((file.shard, file.part, self._digest(snapshot.checked_bytes(file))))
        if sum(map(len, tables.values())) != len(snapshot.files):
            raise Breach("The manifest lists a file twice.")
        if not snapshot.is_listed and (current := self._lake / "current").is_symlink():
            shown = {path.relative_to(current) for path in current.glob("*/*.parquet")}
            if odd := shown ^ {Path(file.table, file.name) for file in snapshot.files}:
                raise Breach(f"Other programs do not find the manifest's files in current/: {sorted(odd)}")
        return {"(snapshot)": snapshot.number, "(rules)": (snapshot.format_version, snapshot.rules), **tables}

    def _exported(self):
        tables, versions = {}, {}
        for path in self._export.glob("[!.]*"):
            if path.is_file():
                tables[path.name] = self._digest(path.read_bytes(), path.suffix == ".csv")
            elif any(path.glob("_delta_log/*.json")):
                versions[path.name] = (table := DeltaTable(path)).version()
                parts = [self._digest(Path(file).read_bytes()) for file in table.file_uris()]
                # How its rows are divided among files depends on its past.
                tables[path.name] = table.schema().to_json(), sum(part[1] for part in parts)
        if (self._export / STAMP).exists():
            stamp = json.loads((self._export / STAMP).read_bytes())
            if stamp["whole"] and stamp.get("versions", {}) != versions:
                raise Breach(f"The stamp names the versions {stamp['versions']}, but there are {versions}.")
            tables["(stamp)"] = {key: stamp[key] for key in ("snapshot", "whole", "runs", "rows")}
        return tables

    def _digest(self, data, is_csv=False):
        """The columns, and a sum over the rows."""
        if data not in self._digests:
            rows = _from_csv(data) if is_csv else pl.read_parquet(data)
            kept = rows.drop("notice_id", strict=False).with_columns(pl.col(pl.Datetime).dt.epoch("us"))
            texts = (_MICROSECONDS.sub(self._timeless, repr(row)) for row in kept.iter_rows())
            self._digests[data] = str(rows.schema), sum(map(hash, texts))
        return self._digests[data]

    def _timeless(self, number):
        return "now" if self._began <= int(number[0]) <= time.time() * 1e6 else number[0]


def _from_csv(data):
    rows = pl.read_csv(data, infer_schema=False)
    return rows.with_columns(pl.col("^.*_at$").str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z"))
