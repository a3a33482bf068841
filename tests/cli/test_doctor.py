"""The doctor command, and thresholds from runlake.toml."""

import re
import shutil

import duckdb
import pytest
from lakes import PROJECT, Lake
from made_up_runs import GRAD_NORM, but, grpo, write_run

from runlake.cli.commands import doctor
from runlake.warehouse.checks.thresholds import DEFAULT_THRESHOLDS
from runlake.warehouse.query.definitions import built_in


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    root = tmp_path_factory.mktemp("clinic")
    write_run(root / "src" / "well", grpo(entropy=None))
    write_run(root / "src" / "spiky", grpo(grad_norm=but(GRAD_NORM, [120], 12.0)))
    write_run(root / "src" / "truncated", grpo(completions__clipped_ratio=0.3), planned=1000)
    lake = Lake(root / "lake")
    lake.ingest(root / "src", jobs=1)
    return lake


def found(rows):
    return [(row["name"], row["check_name"], row["severity"]) for row in rows]


def test_lists_the_rows_of_findings_worst_first(clinic):
    rows = clinic.cli_rows("doctor")
    assert found(rows) == [("truncated", "truncation", "warning"), ("spiky", "grad_spike", "info")]
    assert rows == clinic.dicts("from findings order by name desc")


def test_the_table_has_evidence_and_advice_and_tells_what_was_not_checked(clinic):
    result = clinic.cli("doctor")
    assert result.exit_code == 0
    assert "30% of completions were cut off" in result.stdout
    assert "truncation: Raise max_completion_length" in result.stdout
    assert "2 findings in 2 of 3 runs: 1 warning, 1 info." in result.stderr
    assert "not logged: entropy_collapse in 1 run, stalled in 1 run." in result.stderr


def test_all_tells_fine_from_not_logged(clinic):
    outcomes = {row["check_name"]: row["outcome"] for row in clinic.cli_rows("doctor", "well", "--all")}
    assert outcomes.pop("entropy_collapse") == "not_logged"
    assert outcomes.pop("stalled") == "not_applicable"
    assert list(outcomes.values()) == ["ok"] * 11


def test_where_chooses_runs(clinic):
    rows = clinic.cli_rows("doctor", "--where", "steps_planned = 1000")
    assert found(rows) == [("truncated", "truncation", "warning")]


@pytest.mark.parametrize(
    ("runs", "severity", "exit_code"),
    [
        ("*", "critical", 0),
        ("*", "warning", 1),
        ("trunc*", "info", 1),
        ("spiky", "warning", 0),
        ("well", "info", 0),
    ],
)
def test_fail_on(clinic, runs, severity, exit_code):
    assert clinic.cli("doctor", runs, "--fail-on", severity).exit_code == exit_code


def test_a_mistyped_run_fails_rather_than_passes(clinic):
    result = clinic.cli("doctor", "spikey")
    assert result.exit_code == 1
    assert "Did you mean spiky?" in result.stderr


def test_an_empty_warehouse(lake, src):
    lake.ingest(src)
    assert lake.cli_rows("doctor", "--fail-on", "info") == []


def test_doctor_uses_new_thresholds_at_once_and_sql_after_a_load(clinic, lake, tmp_path):
    shutil.copytree(clinic.path, lake.path, symlinks=True)
    source = clinic.path.parent / "src"
    query = "select name, severity from findings order by name"
    settings = tmp_path / "runlake.toml"
    settings.write_text("[checks]\ngrad_spike_factor = 20\ntruncation_critical_share = 0.25\n")

    assert found(lake.cli_rows("doctor")) == [("truncated", "truncation", "critical")]
    assert lake.rows(query) == [("spiky", "info"), ("truncated", "warning")]

    assert lake.ingest(source).new_findings == []
    assert lake.rows(query) == [("truncated", "critical")]
    with duckdb.connect(lake.path / "catalog.duckdb", read_only=True) as catalog:
        assert catalog.sql(query).fetchall() == [("truncated", "critical")]

    settings.write_text("")
    lake.ingest(source)
    assert lake.rows(query) == [("spiky", "info"), ("truncated", "warning")]


def test_declared_thresholds_are_those_that_sql_has_and_uses(clinic):
    assert clinic.dicts("from _thresholds") == [
        {name: one.default for name, one in DEFAULT_THRESHOLDS.items()}
    ]
    used = set().union(*(view.words for name, view in built_in().items() if name != "_thresholds"))
    assert set(DEFAULT_THRESHOLDS) <= used


def test_the_manual_lists_every_check_and_threshold():
    checks = (PROJECT / "docs" / "health-checks.md").read_text("utf-8").partition("## Limits")[0]
    names = {name.removeprefix("_check_") for name in built_in() if name.startswith("_check_")}
    assert set(re.findall(r"^\| `(\w+)` \|", checks, re.MULTILINE)) == names
    page = (PROJECT / "docs" / "thresholds.md").read_text("utf-8")
    for name, one in DEFAULT_THRESHOLDS.items():
        assert f"| `{name}` | {one.default:g} | {one.meaning} |" in page


def test_a_narrow_terminal_still_has_the_evidence(clinic, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    doctor.command.main(["truncated", "-w", str(clinic.path)], standalone_mode=False)
    lines = capsys.readouterr().out.splitlines()
    assert lines[:3] == [
        "truncated",
        "  warning  truncation at step 1: 30% of",
        "           completions were cut off at the length",
    ]
    assert max(map(len, lines)) <= 50


def test_a_threshold_taken_out_of_the_config_goes_back_to_its_default_at_once(clinic, lake, tmp_path):
    (tmp_path / "runlake.toml").write_text("[checks]\ntruncation_share = 0.5\n")
    assert lake.cli("ingest", str(clinic.path.parent / "src" / "truncated")).exit_code == 0
    assert lake.cli_rows("doctor") == []
    (tmp_path / "runlake.toml").write_text("")
    assert found(lake.cli_rows("doctor")) == [("truncated", "truncation", "warning")]
