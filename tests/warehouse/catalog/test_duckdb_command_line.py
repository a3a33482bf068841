"""DuckDB's own command line, which unlike its Python client leaves a path as it was typed."""

import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
from catalog_client import OLD_DUCKDBS
from lakes import Lake
from real_parts import missing
from trainer_logs import write_state

COUNT = "select count(*) from curves"


@pytest.fixture(scope="module", params=["pinned", "old"])
def duckdb(request):
    if request.param == "pinned":
        folders = find_spec("duckdb_cli").submodule_search_locations
    else:
        folders = [Path(folder, "duckdb_cli") for folder in OLD_DUCKDBS]
    if not (program := shutil.which("duckdb", path=os.pathsep.join(map(str, folders)))):
        missing("no folder of OLD_DUCKDB_PATH has duckdb-cli")

    def run(cwd, path, *commands):
        options = ["-init", os.devnull, "-readonly", "-csv", "-noheader", "-bail"]
        done = subprocess.run([program, *options, path, *commands], cwd=cwd, capture_output=True, text=True)
        return done.stderr if done.returncode else done.stdout.split()

    return run


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    """here/lake has 5 points, copy/lake is a copy from when it had 3, and other/lake has 7."""
    top = tmp_path_factory.mktemp("places")
    for steps, place in ((3, "here"), (5, "here"), (7, "other")):
        write_state(top / "src/a", [{"loss": 1.0, "step": step} for step in range(1, steps + 1)])
        Lake(top / place / "lake").ingest(top / "src")
        if steps == 3:
            shutil.copytree(top / "here", top / "copy", symlinks=True)
    (top / "it's [a] *link?").symlink_to("here/lake")
    (top / "link").symlink_to("here")
    (top / "runs.duckdb").symlink_to("here/lake/catalog.duckdb")
    return top


@pytest.mark.parametrize(
    ("cwd", "path", "points"),
    [
        ("here", "lake/catalog.duckdb", 5),
        ("here/lake", "catalog.duckdb", 5),
        ("other", "../here/./lake/catalog.duckdb", 5),
        (".", "link/lake/catalog.duckdb", 5),
        (".", "it's [a] *link?/catalog.duckdb", 5),
        ("other", "{top}/link/lake/catalog.duckdb", 5),
        (".", "runs.duckdb", 5),
        ("copy", "lake/catalog.duckdb", 3),
        ("copy/lake", "catalog.duckdb", 3),
    ],
)
def test_it_reads_the_warehouse_that_the_path_leads_to(duckdb, places, cwd, path, points):
    questions = [COUNT, "select count(*) from run_params", "select count(*) from smoothed_curves('loss')"]
    assert duckdb(places / cwd, path.format(top=places), *questions) == [str(points), "1", str(points)]


def test_after_a_change_of_directory_it_refuses_the_warehouse_there(duckdb, places):
    assert "cannot find its tables" in duckdb(places / "here", "lake/catalog.duckdb", ".cd ../other", COUNT)


def test_once_the_link_is_changed_it_refuses_the_warehouse_there(duckdb, places, tmp_path):
    (tmp_path / "latest").symlink_to(places / "here/lake")
    change = f".shell ln -sfn {places}/other/lake latest"
    assert "cannot find its tables" in duckdb(tmp_path, tmp_path / "latest/catalog.duckdb", change, COUNT)


@pytest.mark.parametrize("place", ["other", "copy"])
def test_an_attached_warehouse_never_gives_the_opened_ones_rows(duckdb, places, place):
    attach = f"attach '../{place}/lake/catalog.duckdb' as attached (read_only)"
    answer = duckdb(places / "here", "lake/catalog.duckdb", attach, "select count(*) from attached.metrics")
    assert "cannot find its tables" in answer


def test_it_can_be_attached_by_a_relative_path_through_a_link(duckdb, places):
    attach = "attach '../link/lake/catalog.duckdb' as attached (read_only); use attached"
    assert duckdb(places / "other", "lake/catalog.duckdb", attach, COUNT) == ["5"]
