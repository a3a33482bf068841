"""runlake.toml."""

import re
import resource
import subprocess
from pathlib import Path

import pytest
from lakes import RUNLAKE, Lake, cli
from trainer_logs import delete_logs, entries, write_state

from runlake.warehouse import Warehouse
from runlake.warehouse.config import Config


def configure(text):
    Path("runlake.toml").write_text(text)


def test_init_writes_a_file_that_a_load_follows(src):
    write_state(src / "a", entries(3))
    assert cli("init", "src", "-w", "store").exit_code == 0
    assert cli("ingest").exit_code == 0
    assert Lake(Path("store")).column("select name from runs") == ["a"]
    assert "exists already" in cli("init").stderr


def test_every_commented_setting_of_init_is_valid():
    cli("init")
    configure(re.sub(r'^# (?=[\w"/*]+ = |\[\[)', "", Path("runlake.toml").read_text(), flags=re.MULTILINE))
    config = Config.read(Path("runlake.toml"))
    assert config.aliases and config.checks and config.path_patterns and config.export.to
    assert config.console and not config.completions


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('sorces = ["a"]', "unknown key `sorces`. Did you mean `sources`?"),
        ('sources = "a"', "sources: Input should be a valid list"),
        ('[better]\nloss = "low"', "better.loss: Input should be 'min', 'max' or 'none'"),
        ('path_patterns = ["{a}/{a}"]', "path_patterns: `{a}/{a}` needs placeholders with distinct names"),
        ("[export]\nbukets = 3", "export: unknown key `bukets`"),
        ("[checks]\nnonsense = 3", "checks: unknown key `nonsense`"),
        ("sources = [", "is not valid TOML"),
    ],
)
def test_an_error_names_the_key(src, text, message):
    configure(text)
    result = cli("ingest", src)
    assert (result.exit_code, "runlake.toml" in result.stderr, message in result.stderr) == (1, True, True)


def test_which_warehouse(tmp_path, monkeypatch):
    assert Warehouse().path == tmp_path / "lake"
    configure('warehouse = "from-file"')
    assert Warehouse().path == tmp_path / "from-file"
    monkeypatch.setenv("RUNLAKE_WAREHOUSE", "from-variable")
    assert Warehouse().path == tmp_path / "from-variable"
    assert Warehouse("named").path == tmp_path / "named"


def test_paths_in_the_file_count_from_the_file(src, tmp_path):
    write_state(src / "a", entries(3))
    write_state(src / "debug", entries(3, seed=1))
    (src / "settings.toml").write_text(
        '\ufeffwarehouse = "../store"\r\nsources = ["."]\r\nexclude = ["debug"]'
    )
    assert cli("ingest", "--config", src / "settings.toml").exit_code == 0
    assert Lake(tmp_path / "store").column("select name from runs") == ["a"]


def test_changed_rules_apply_to_runs_whose_sources_are_gone(src, lake):
    def state():
        series = lake.rows("select metric, better, raw_keys from series where raw_keys = 'grad_norm'")
        return series, lake.rows(
            "select param, value_number from params where param like 'path.%' order by all"
        )

    write_state(src / "sweeps" / "lr3e-4" / "seed7", entries(3))
    lake.ingest(src)
    updated = lake.value("select updated_at from runs")
    delete_logs(src / "sweeps")
    configure('path_patterns = ["sweeps/lr{lr}/seed{seed}"]\n[aliases]\ngrad_norm = "g"\n[better]\ng = "min"')
    lake.ingest(src)
    with_rules = [("g", "min", "grad_norm")], [("path.lr", 3e-4), ("path.seed", 7)]
    assert state() == with_rules
    assert lake.value("select count(*) from metrics where metric = 'g'") == 3
    assert lake.value("select updated_at from runs") > updated

    Path("runlake.toml").unlink()
    assert lake.ingest(src).snapshot is None
    assert state() == with_rules

    configure("")
    lake.ingest(src)
    assert state() == ([("grad_norm", None, "grad_norm")], [])


def test_an_init_that_cannot_write_leaves_no_file(tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    result = subprocess.run([*RUNLAKE, "init"], preexec_fn=no_room, capture_output=True, text=True)
    assert result.returncode == 1
    assert "Cannot write runlake.toml" in result.stderr
    assert not (tmp_path / "runlake.toml").exists()
