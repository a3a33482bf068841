import csv
import io

import duckdb
import pytest
from lakes import Lake
from logged_samples import rewarded, samples, write_trl
from trainer_logs import write_state

HOSTILE = "=cmd() \x1b[2J\nStep 9, sample 9 <b>100%_x</b>"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    root = tmp_path_factory.mktemp("completions")
    write_trl(root / "job", 1, samples(1, count=12))
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    write_trl(root / "job", 4, [samples(4)[0] | {"completion": HOSTILE, "prompt": chat}])
    write_trl(root / "job", 20, samples(20))
    write_state(root / "job", rewarded(20))
    write_state(root / "silent", rewarded(3, "other"))
    lake = Lake(root / "lake")
    lake.ingest(root)
    return lake


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", [(20, 0), (20, 1)]),
        ("--step 4", [(4, 0)]),
        ("--best -n 3", [(20, 1), (20, 0), (1, 11)]),
        ("--worst -n 2", [(1, 0), (1, 1)]),
        ("--best --by format -n 2", [(1, 11), (1, 10)]),
        ("--worst --by format -n 3", [(1, 0), (4, 0), (20, 0)]),
        ("--best --step 1 -n 1", [(1, 11)]),
        ("--search 0%_X", [(4, 0)]),
        ("--search brief", [(4, 0)]),
        ("--search o'clock", []),
    ],
)
def test_choosing_samples(lake, flags, expected):
    found = lake.cli_rows("completions", "job", *flags.split())
    assert [(row["step"], row["sample"]) for row in found] == expected


def test_the_library_gives_each_functions_reward(lake):
    (best,) = lake.warehouse.completions("job", order="best", limit=1).to_dicts()
    assert (best["reward"], best["rewards"]) == (21.0, '{"format":1.0,"right":20.0}')


def test_a_step_may_come_from_a_pandas_frame(lake):
    step = lake.warehouse.completions("job").to_pandas()["step"].max()
    assert lake.warehouse.completions("job", step=step)["step"].to_list() == [20, 20]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("job --step 6", "no completions at step 6. Try 1 or 4."),
        ("job --by style", "no reward function style. It has format"),
        ("job --best --worst", "either"),
        ("silent", "log_completions=True"),
    ],
)
def test_mistakes_get_advice(lake, arguments, message):
    result = lake.cli("completions", *arguments.split())
    assert result.exit_code != 0
    assert message in result.output


def test_text_stays_text(lake):
    shown = lake.run("completions", "job", "--step", 4)
    assert "\x1b" not in shown
    assert [line for line in shown.splitlines() if line.startswith("Step")] == [
        "Step 4, sample 0, reward 4, advantage -0.5"
    ]
    assert "    system: Be brief.\n    user: Why?\n" in shown
    (row,) = csv.DictReader(io.StringIO(lake.run("completions", "job", "--step", 4, "--format", "csv")))
    assert row["completion"] == "'" + HOSTILE.replace("\x1b", "\\x1b")
    assert lake.cli_rows("completions", "job", "--step", 4)[0]["completion"] == HOSTILE


def test_the_catalog_has_them_and_no_export_or_report_does(lake, tmp_path):
    with duckdb.connect(lake.path / "catalog.duckdb", read_only=True) as catalog:
        assert catalog.sql("select count(*) from completions").fetchall() == [(15,)]
    lake.run("export", tmp_path / "bi", "--format", "csv")
    lake.run("report", "-o", tmp_path / "bi" / "report.html")
    files = list((tmp_path / "bi").iterdir())
    assert len(files) > 5
    assert [file for file in files if b"try 1" in file.read_bytes()] == []
