"""From format 2 to 3: new columns and a new table."""

import json
import shutil
import zlib

import pyarrow.parquet as pq
import pytest
from event_files import write_trainer_events
from trainer_logs import entries, write_checkpoint

from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.snapshot import current_snapshot
from runlake.warehouse.storage.transaction import writing
from runlake.warehouse.tables import ACKNOWLEDGEMENTS, FORMAT_VERSION

NEW_COLUMNS = {"checkpoints": ["checkpoint_bytes"], "launches": ["gpus"]}
NEW_TABLES = ["_acknowledgements", "_activity", "_checkpoint_sizes"]


def make_format_2(root):
    folder = root / "current"
    manifest = json.loads((folder / "manifest.json").read_text())
    for name in NEW_TABLES:
        shutil.rmtree(folder / name)
    files = [file for file in manifest["files"] if file["table"] not in NEW_TABLES]
    for file in [file for file in files if file["table"] in NEW_COLUMNS]:
        path = folder / file["table"] / file["name"]
        data = parquet.encode(None, pq.ParquetFile(path).read().drop_columns(NEW_COLUMNS[file["table"]])).data
        path.write_bytes(data)
        file |= {"size": len(data), "crc32": zlib.crc32(data)}
    (folder / "manifest.json").write_text(json.dumps(manifest | {"format_version": 2, "files": files}))


@pytest.fixture
def format_2(src, lake):
    write_checkpoint(src / "a", entries(5))
    lake.ingest(src)
    make_format_2(lake.path)
    return lake


def test_format_2_reads_the_same_before_and_after_its_upgrade(format_2):
    for version in (2, FORMAT_VERSION):
        assert current_snapshot(format_2.path).format_version == version
        assert format_2.rows("select step, on_disk, checkpoint_bytes from checkpoints") == [(5, True, None)]
        assert format_2.rows("from _acknowledgements") == []
        assert format_2.cli_rows("verify") == []
        assert format_2.cli("tag", "a", "team=x").exit_code == 0


def test_the_load_after_the_upgrade_fills_them_in_and_raises_no_alert(src, lake):
    size = write_checkpoint(src / "a", entries(5)).stat().st_size
    write_trainer_events(src / "a", entries(9), max_steps=1000, n_gpu=2)
    lake.ingest(src)
    make_format_2(lake.path)
    assert lake.ingest(src).new_findings == []
    assert lake.rows("select bytes_on_disk, round(gpu_hours * 3600) from run_costs") == [(size, 2 * 9)]
    assert lake.rows("select check_name, severity from findings") == [("stalled", "info")]
    assert lake.ingest(src).snapshot is None


def test_a_load_carries_acknowledgements_over(src, lake):
    write_checkpoint(src / "a", entries(5))
    lake.ingest(src)
    row = (lake.value("select run_id from runs"), "divergence", "critical", 3, 9.0, 1.0, 0)
    with writing(lake.path) as transaction:
        transaction.replace(ACKNOWLEDGEMENTS, parquet.from_tuples(ACKNOWLEDGEMENTS, [row]))
        transaction.commit()
    write_checkpoint(src / "a", entries(7))
    assert lake.ingest(src).runs_updated == 1
    assert lake.rows("select * exclude (acknowledged_at) from _acknowledgements") == [row[:-1]]
