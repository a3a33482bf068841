"""Warehouses that earlier releases wrote. The archives are never written again.

warehouse-v1.tar.gz holds examples/runs/sft, examples/runs/grpo-sweep/lr3e-4-seed1 and a tagged run of five
steps with a text value, loaded from /srv/runs, and examples/runs/dpo forgotten.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from lakes import EXAMPLES, PROJECT, Lake

from runlake.pipeline.settling import settlement
from runlake.warehouse.tables import FORMAT_VERSION

POINTS = "select name, count(*) from metrics join runs using (run_id) group by name order by name"
WRITTEN = [("lr3e-4-seed1", 1747), ("sft", 322), ("tiny", 10)]


@pytest.fixture
def version_1(tmp_path):
    with tarfile.open(PROJECT / "tests" / "fixtures" / "warehouse-v1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return Lake(tmp_path / "lake")


def test_version_1_opens_whole(version_1):
    assert version_1.rows(POINTS) == WRITTEN
    assert version_1.rows("select tag, tag_value from tags") == [("team", "a")]
    assert version_1.rows("select raw_key, json from annotations") == [("note", '"hello"')]
    assert version_1.value("select eval_loss from run_summary where name = 'sft'") == pytest.approx(
        0.8381, abs=1e-4
    )
    assert version_1.cli_rows("verify") == []
    for relation in version_1.cli_rows("schema"):
        if relation["kind"] != "macro":
            assert version_1.warehouse.sql(f"from {relation['name']}").columns


def test_version_1_takes_new_loads_and_rules(version_1, src, monkeypatch):
    monkeypatch.setattr(settlement, "UNDO_SECONDS", 10**10)
    for name in ("copy-1", "copy-2"):  # two, since one would be taken for a move
        shutil.copytree(EXAMPLES / "sft", src / name)
    Path("runlake.toml").write_text('[aliases]\ngrad_norm = "renamed"')
    assert version_1.ingest(src).runs_new == 2
    # The stored hashes still mean what they did.
    assert version_1.rows(
        "select a.name, b.name from runs a join runs b on a.contained_in = b.run_id order by all"
    ) == [("copy-1", "sft"), ("copy-2", "sft")]
    assert version_1.value("select count(*) from series where metric = 'renamed'") == 5
    assert version_1.rows(POINTS)[2:] == WRITTEN
    assert version_1.cli("forget", "--undo", "dpo").exit_code == 0
    assert version_1.cli_rows("verify") == []


@pytest.mark.parametrize("command", [["runs"], ["ingest", "."], ["tag", "sft", "a=b"]])
def test_a_newer_format_is_refused_untouched(version_1, command):
    manifest = version_1.path / "current" / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": FORMAT_VERSION + 1}))
    before = set(version_1.path.rglob("*"))
    result = version_1.cli(*command)
    assert (result.exit_code, "Upgrade runlake" in result.stderr) == (1, True)
    assert set(version_1.path.rglob("*")) == before
