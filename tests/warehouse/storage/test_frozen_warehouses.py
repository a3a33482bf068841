"""The warehouses that support/freezing.py froze open whole, and load on. So does one that it freezes now."""

import shutil
import time

import pytest
from freezing import GROWING_STEPS, freeze, growing
from lakes import FIXTURES
from released_warehouse import stored_points, unpack_as_written
from text_logs import lines

pytestmark = pytest.mark.slow

# That of release 0.1 was made otherwise, and has test_released_warehouse.py.
FROZEN = sorted({path.parent.name for path in FIXTURES.glob("release-*/warehouse.tar.gz")} - {"release-0.1"})
WHAT_A_LOAD_KEEPS = (
    "select run_id, name from runs order by all",
    "select run_id, tag, tag_value from tags order by all",
    "select run_id, former_run_id, former_name from run_aliases order by all",
    "select run_id, step, sample, completion, reward from completions order by all",
    "select run_id, check_name from findings where acknowledged order by all",
    "select edit_id, run_id, action from edits order by all",
)


@pytest.fixture(scope="module", params=[*FROZEN, "this version"])
def frozen(request, tmp_path_factory):
    if request.param in FROZEN:
        return FIXTURES / request.param / "warehouse.tar.gz"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("frozen"))
        freeze(folder / "warehouse.tar.gz")
    return folder / "warehouse.tar.gz"


def test_it_opens_whole_and_gives_the_figures_of_its_release(frozen, tmp_path):
    lake, _, _, figures = unpack_as_written(tmp_path / "frozen", frozen)
    before = {path: path.stat().st_mtime_ns for path in lake.path.rglob("*")}
    for query, rows in figures.items():
        assert rows, query
        assert [{name: row[name] for name in rows[0]} for row in lake.cli_rows("sql", query)] == rows, query
    assert lake.cli_rows("verify") == []
    assert {path: path.stat().st_mtime_ns for path in lake.path.rglob("*")} == before


def test_it_loads_on_and_keeps_its_points_and_edits(frozen, tmp_path, monkeypatch):
    """To this load the sources have moved, and the trash has lapsed."""
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 30 * 86400)
    lake, sources, _, _ = unpack_as_written(tmp_path / "frozen", frozen)
    shutil.rmtree(sources / "evaluated")  # one closing figure is too little to know a moved run by
    kept = [lake.rows(query) for query in WHAT_A_LOAD_KEEPS]
    points = set(lake.rows("select source_format, raw_key, step, value, non_finite from metrics"))
    with (sources / "growing" / "metrics.jsonl").open("a") as log:
        log.write(lines(growing([GROWING_STEPS + 1])))
    assert lake.ingest(sources, jobs=1).runs_new == 0
    assert [lake.rows(query) for query in WHAT_A_LOAD_KEEPS] == kept
    assert points - stored_points(lake) == set()
    assert lake.value("select steps_done from runs where name like 'growing%'") == GROWING_STEPS + 1
    assert sorted(lake.warehouse.split("first-half")["name"]) == ["first-half", "second-half"]
    assert lake.cli_rows("verify") == []
