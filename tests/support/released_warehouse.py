"""The warehouse that release 0.1 wrote, with its sources: see fixtures/release-0.1/make_warehouse.py."""

import io
import json
import tarfile
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from lakes import FIXTURES, Lake

from runlake.warehouse.storage.snapshot import current_snapshot

WRITTEN_IN = "/srv/team"


class Released(NamedTuple):
    lake: Lake
    sources: Path
    # The user's rules, which the warehouse holds too.
    config: Path
    # The rows that the release gave, by query.
    figures: dict[str, list[dict]]


def unpack_as_written(folder, frozen=FIXTURES / "release-0.1" / "warehouse.tar.gz"):
    """Byte for byte. The stored paths lead nowhere, so to a load the sources have moved."""
    with tarfile.open(frozen) as archive:
        archive.extractall(folder, filter="data")
    figures = json.loads((folder / "figures.json").read_text())
    return Released(Lake(folder / "lake"), folder / "runs", folder / "runlake.toml", figures)


def unpack(folder):
    """As if release 0.1 had just written it in `folder`: the paths are right, and the trash is fresh."""
    released = unpack_as_written(folder := folder.resolve())
    _make_fresh(released.lake, folder)
    return released


def unpack_other(name, folder):
    """One of those that make_more_warehouses.py describes. Its sources belong in `folder`/runs."""
    with tarfile.open(FIXTURES / "release-0.1" / "more-warehouses.tar.gz") as archive:
        members = [member for member in archive if member.name.startswith(f"{name}/")]
        archive.extractall(folder, members, filter="data")
    _make_fresh(lake := Lake(folder / name), folder.resolve())
    return lake


def stored_points(lake):
    """Not `metrics` alone: a release may settle otherwise which of two points stands."""
    snapshot = current_snapshot(lake.path)
    paths = [
        str(snapshot.path_of(file))
        for file in snapshot.files
        if file.table in ("metrics", "superseded", "_copies")
    ]
    with duckdb.connect() as connection:
        points = connection.read_parquet(paths, union_by_name=True)
        return set(points.select("source_format, raw_key, step, value, non_finite").fetchall())


def _make_fresh(lake, folder):
    snapshot = lake.path / "current"
    manifest = json.loads((snapshot / "manifest.json").read_text())
    age = round((time.time() - manifest["created_at"]) * 1e6)

    def moved(name, column):
        if name == "forgotten_at":
            return [when + age for when in column.cast(pa.int64()).to_pylist()]
        if name == "parquet":  # the rows in the trash
            return [rewritten(data) for data in column.to_pylist()]
        if name == "device":
            return [device and str(folder.stat().st_dev) for device in column.to_pylist()]
        # A logged output_dir stays as the sources have it.
        if column.type == pa.string() and name not in ("value_text", "output_dir"):
            return [text and text.replace(f"{WRITTEN_IN}/", f"{folder}/") for text in column.to_pylist()]
        return column

    def rewritten(data):
        old = pq.ParquetFile(io.BytesIO(data), pre_buffer=False).read(use_threads=False)
        new = pa.table({name: moved(name, old[name]) for name in old.column_names}, old.schema)
        pq.write_table(new, sink := io.BytesIO(), store_schema=False)
        return sink.getvalue()

    for file in manifest["files"]:
        path = snapshot / file["table"] / file["name"]
        path.write_bytes(data := rewritten(path.read_bytes()))
        file |= {"size": len(data), "crc32": zlib.crc32(data)}
    (snapshot / "manifest.json").write_text(json.dumps(manifest))
