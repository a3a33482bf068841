import os
from pathlib import Path

import pytest
from lakes import EXAMPLES, cli

from runlake.pipeline import ingest
from runlake.warehouse import RunlakeError

LATIN_1 = os.fsdecode(b"caf\xe9")


@pytest.mark.parametrize("command", [("ingest", EXAMPLES / "sft"), ("runs",)])
def test_a_warehouse_whose_path_is_not_utf_8_is_refused_untouched(tmp_path, command):
    (tmp_path / "link").symlink_to(LATIN_1)
    for name in (LATIN_1, "link"):
        result = cli(*command, "-w", tmp_path / name / "lake")
        assert result.exit_code != 0
        assert "caf\\xe9/lake is not UTF-8" in result.output
    assert os.listdir(tmp_path) == ["link"]


def test_a_url_with_one_slash_does_not_become_a_folder(lake):
    lake.ingest(EXAMPLES / "sft")
    url = Path("s3://key:hunter2@bucket/prefix")
    Path("warehouse.toml").write_text(f'warehouse = "{url}"')
    Path("export.toml").write_text(f'[export]\nto = "{url}"')
    before = sorted(os.listdir())
    for result in (
        cli("ingest", EXAMPLES / "sft", "-w", url),
        cli("ingest", EXAMPLES / "sft", "--config", "warehouse.toml"),
        lake.cli("export", "--config", "export.toml"),
        *(lake.cli(command, url) for command in ("ingest", "export", "backup")),
    ):
        assert result.exit_code == 1 and "s3://bucket/prefix was given with one slash" in result.stderr
    with pytest.raises(RunlakeError, match="pass it as a str"):
        ingest(EXAMPLES / "sft", url)
    assert sorted(os.listdir()) == before
    assert lake.warehouse.attempts()["sources"][0].to_list() == ["s3://bucket/prefix"]
    assert "hunter2" not in lake.run("status", "--attempts", "--json")
    lake.run("backup", "./s3:/copy")
