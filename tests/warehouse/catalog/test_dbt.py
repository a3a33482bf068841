"""examples/dbt, built by dbt itself."""

import os
import shutil
import subprocess

import duckdb
import pytest
from lakes import PROJECT
from real_parts import missing

pytestmark = pytest.mark.slow


def build(warehouse):
    if not shutil.which("dbt"):
        missing("dbt is not on PATH")
    shutil.copytree(PROJECT / "examples/dbt", "project", dirs_exist_ok=True)
    environment = os.environ | {"RUNLAKE_WAREHOUSE": str(warehouse)}
    return subprocess.run(["dbt", "build"], cwd="project", env=environment, capture_output=True, text=True)


def test_the_recipe_builds_models_from_views_and_macros(examples_lake):
    os.symlink(examples_lake.path, "linked")
    built = build("../linked")
    assert built.returncode == 0 and "PASS=4" in built.stdout, built.stdout
    with duckdb.connect("project/analytics.duckdb", read_only=True) as models:
        rewards = models.sql("select name, reward from run_rewards").fetchall()
        curves = models.sql("select group_name, step, reward from reward_by_group order by all").fetchall()
    expected = examples_lake.rows("select name, tail_mean from leaderboard where key = 'train/reward'")
    assert len(rewards) == 6 and dict(rewards) == pytest.approx(dict(expected))
    expected = examples_lake.rows(
        "select group_name, x, mean from group_curves('train/reward', smoothing := 5) order by all"
    )
    assert len(curves) == 120 and curves == [pytest.approx(row) for row in expected]


def test_a_copy_is_refused_and_a_backup_is_read(examples_lake, tmp_path):
    refused = build(shutil.copytree(examples_lake.path, tmp_path / "copy", symlinks=True))
    assert refused.returncode == 1 and "cannot find its tables" in refused.stdout
    assert examples_lake.cli("backup", tmp_path / "backup").exit_code == 0
    assert build(tmp_path / "backup").returncode == 0
