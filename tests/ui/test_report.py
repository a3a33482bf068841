"""What goes into the report. test_page.py opens it in a browser."""

import base64
import gzip
import json
import random
import re
from pathlib import Path

import pytest
from plotted_runs import DIP, LONG, MARKUP, NAN, SPIKE
from plotted_runs import paired_lake as paired_lake
from plotted_runs import plotted_lake as plotted_lake
from trainer_logs import entries, write_args, write_file, write_state

from runlake.ui.report import overview as report_overview
from runlake.ui.report import page as report_page
from runlake.ui.report.plan import Key, plan_bands, plan_curves

pytestmark = pytest.mark.slow


def opened(packed):
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def report(lake, *arguments):
    """The frozen data with its overview unpacked, the page, and what the command said."""
    result = lake.cli("report", *arguments)
    assert (result.exit_code, result.stdout) == (0, ""), result.output
    page = Path("report.html").read_text("utf-8")
    data = json.loads(re.search(r'id="frozen">(.*?)</script>', page)[1])
    return data | opened(data["overview"]), page, result.stderr


def unpacked(data, key):
    (pack,) = [pack for pack in data["packs"] if pack["key"] == key]
    return opened(pack["packed"])


def by_name(data, values):
    return dict(zip(data["table"]["facts"]["name"], values, strict=True))


def test_thinned_keeps_the_extremes_of_each_stretch(plotted_lake):
    values = [5, 4, 9, 6, 1, 5, 5, 7, 2, 3, 8, 4]
    given = (
        "with given as (select 'r' as run_id, 'k' as key, "
        f"unnest(range(12)) as step, unnest({values}) as value)"
    )
    kept = "select step from _thinned('given', {}) order by step"
    assert plotted_lake.column(f"{given} {kept.format(2)}") == [0, 2, 4, 8, 10, 11]
    assert plotted_lake.column(f"{given} {kept.format(5)}") == list(range(12))


def test_a_long_curve_keeps_its_spikes_and_is_smoothed_as_in_sql(plotted_lake):
    data, page, _ = report(plotted_lake, "long")
    pack = unpacked(data, "train/loss")
    (curve,) = pack["curves"]
    values = dict(zip(curve["step"], curve["value"], strict=True))
    assert len(values) <= 4002 and (values[SPIKE], values[DIP]) == (50, -9) and {1, LONG} <= set(values)
    assert pack["marks"] == [{"run": 0, "step": [NAN], "kind": ["nan"]}]
    for window in (5, 20, 100):
        smoothed = f"from smoothed_curves('loss', smoothing := {window})"
        exact = dict(plotted_lake.rows(f"select step, smoothed {smoothed} where name = 'long'"))
        assert curve[f"mean_{window}"] == pytest.approx([exact[step] for step in values], rel=1e-5)
    assert "Thinned to at most 4,002 points: 1 curve." in page


def test_runs_where_and_metric_choose_what_is_in_it(plotted_lake):
    arguments = ["fast-*", "slow-1", "--where", "seed < 3", "--metric", "num_tokens", "--group-by", "seed"]
    data, _, said = report(plotted_lake, *arguments)
    assert by_name(data, data["columns"]["chosen_group"]) == {
        "fast-1": "seed=1",
        "fast-2": "seed=2",
        "slow-1": "seed=1",
    }
    assert by_name(data, data["columns"]["learning_rate"])["slow-1"] == 1e-5
    assert data["settings"] == ["learning_rate", "seed"]
    assert [pack["key"] for pack in data["packs"][:2]] == ["train/num_tokens", "train/reward"]
    groups = data["comparisons"]["train/reward"]["groups"]["rows"]
    assert [(row["group_name"], row["n"], row["mean"]) for row in groups] == [
        ("seed=1", 2, 40),
        ("seed=2", 1, 60.5),
    ]
    assert said.startswith("Wrote report.html: 3 runs")


def test_it_takes_the_runs_that_other_commands_take(paired_lake):
    data, page, said = report(paired_lake)
    assert by_name(data, data["columns"]["stopped_early"]) == {"a-1": False, "a-2": False, "a-3": True}
    assert {group: len(own) for group, own in data["groups"].items()} == {"a-*": 2}
    for omission in ("in another run: a-4.", "a-3 (step 3)"):
        assert omission in page and omission in said

    data, _, _ = report(paired_lake, "a-*", "a-4")
    assert by_name(data, data["table"]["facts"]["set_aside"])["a-4"] == "excluded"
    assert {n for band in unpacked(data, "train/reward")["bands"] for n in band["n"]} == {2}


def test_mixed_variants_are_warned_of_and_no_path_gets_in(plotted_lake):
    data, page, said = report(plotted_lake, "slow-1", "other-reward", MARKUP, "--where", "'<u>' != ''")
    assert "different reward functions" in said
    assert str(plotted_lake.path.parent) not in page + json.dumps(data)
    assert MARKUP not in page and "<u>'" not in page


def test_it_stays_within_its_size_and_says_what_it_left_out(lake, src, monkeypatch):
    noise = random.Random(0)
    names = ["loss", *(f"metric_{number:02}" for number in range(40))]
    for run in range(13):
        history = [{"step": step, **{name: noise.random() for name in names}} for step in range(1, 201)]
        history[77]["loss"] = 1000.0
        write_state(src / f"sweep-{run:02}", history)
        write_args(src / f"sweep-{run:02}", seed=run, learning_rate=0.1)
    lake.ingest(src)
    _, one_run, _ = report(lake, "sweep-00")
    limit = len(one_run.encode()) + 70_000
    monkeypatch.setattr(report_page, "MOST_BYTES", limit)
    monkeypatch.setattr(report_page, "MOST_RUNS", 12)
    monkeypatch.setattr(report_page, "_BAND_SHARE", 0.05)

    data, page, said = report(lake, "--metric", "metric_39")
    assert len(page.encode()) <= limit
    assert sorted(data["table"]["facts"]["name"]) == [f"sweep-{run:02}" for run in range(1, 13)]
    included = [pack["key"] for pack in data["packs"]]
    assert included[:2] == ["train/metric_39", "train/loss"] and len(included) < len(names)
    assert [max(curve["value"]) for curve in unpacked(data, "train/loss")["curves"]] == [1000] * 12
    named = re.search(r'The metrics left out are ([^"]*)\.', page)[1].split(", ")
    assert sorted(named + included) == [f"train/{name}" for name in names]
    for omission in ("1 least recently active of 13 runs", f"{len(named)} of 41 metrics", "the bands of"):
        assert omission in page and omission in said


def test_the_plan_gives_up_detail_before_metrics():
    keys = [Key(f"train/{n}", {f"run{run}": 3000 for run in range(100)}) for n in range(20)]
    plans = [plan_curves(keys, room) for room in (1e9, 1e7, 5e5, 0)]
    assert [len(kept) for _, kept in plans] == [20, 20, 8, 1]
    buckets = [detail.leading_buckets for detail, _ in plans]
    assert buckets[0] > buckets[1] > buckets[2]


def test_bands_on_the_step_axis_come_first():
    keys = [Key(f"train/{n}", {"a": 500, "b": 500}) for n in range(2)]
    detail, _ = plan_curves(keys, 1e9)
    groups = {"a": "g", "b": "g"}
    assert plan_bands(keys, ["epoch", "step"], detail, groups, 1e9) == ({"step": keys, "epoch": keys}, True)
    assert plan_bands(keys, ["epoch", "step"], detail, groups, 13_000) == ({"step": keys}, False)


def test_findings_and_params_that_do_not_fit_are_counted(lake, src, monkeypatch):
    for run in range(2):
        write_state(src / f"sick-{run}", [*entries(3, run), {"step": 4, "loss": float("nan")}])
        write_args(src / f"sick-{run}", **{f"setting_{number:02}": run for number in range(23)})
    lake.ingest(src)
    monkeypatch.setattr(report_overview, "_FINDINGS_BYTES", 0)
    monkeypatch.setattr(report_overview, "_PARAMS_BYTES", 800)
    data, _, said = report(lake)
    kept = data["table"]["params"]
    dropped = int(re.search(r"too many: (\d+) params", said)[1])
    assert 0 < len(data["settings"]) < 23 and set(data["settings"]) <= set(kept) and dropped >= 23 - len(kept)
    assert [finding["check_name"] for finding in data["health"]["findings"]] == ["non_finite"] * 2
    assert "the evidence of findings that are not critical" in said


def test_every_nan_is_marked(lake, src):
    write_state(src / "holed", [{"step": n, "loss": n if n % 2 else float("nan")} for n in range(1, 1001)])
    lake.ingest(src)
    (marks,) = unpacked(report(lake)[0], "train/loss")["marks"]
    assert marks["step"] == list(range(2, 1001, 2))


def test_it_opens_neither_on_many_small_trials_nor_on_demos(lake, src):
    keys = ("reward", "reward_std", "kl", "entropy", "rewards/right/mean", "completions/mean_length")
    for name, steps in {"main-1": 60, "main-2": 60, "demo": 4}.items():
        noise = random.Random(name)
        write_state(
            src / name, [{"step": n, **{key: noise.random() for key in keys}} for n in range(1, steps + 1)]
        )
    for trial in range(5):
        write_state(src / "search" / f"trial-{trial}", entries(12, trial))
    lake.ingest(src)
    table = report(lake)[0]["table"]
    names = dict(zip(table["facts"]["run_id"], table["facts"]["name"], strict=True))
    assert sorted(map(names.get, table["opening"])) == ["main-1", "main-2"]


def test_rounding_keeps_extreme_values(lake, src):
    values = [1.7e308, -1.5e300, 1e-310, 0.0, 1.23456789e-7]
    write_state(src / "blown", [{"step": step, "loss": value} for step, value in enumerate(values, 1)])
    lake.ingest(src)
    (curve,) = unpacked(report(lake)[0], "train/loss")["curves"]
    assert curve["value"] == pytest.approx(values, rel=1e-5, abs=0)


def test_runs_with_only_closing_figures(lake, src):
    write_state(src / "scored", [])
    write_file(src / "scored" / "eval_results.json", '{"eval_accuracy": 0.75}')
    lake.ingest(src)
    data, _, _ = report(lake)
    (figure,) = unpacked(data, "eval/accuracy")["figures"]
    assert (figure["tail_mean"], figure["from_summary"]) == (0.75, True)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["-o", "trainer_state.json"], 2, "in .html"),
        (["--metric", "rewrd"], 1, "Did you mean reward"),
        (["--group-by", "sed"], 1, "Did you mean seed"),
        (["--where", "seed > 9"], 1, "No run meets"),
    ],
)
def test_mistakes_write_nothing(plotted_lake, tmp_path, arguments, code, message):
    result = plotted_lake.cli("report", *arguments)
    assert result.exit_code == code and message in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_written_into_the_warehouse(plotted_lake):
    page = plotted_lake.path / "current" / "report.html"
    assert "inside the warehouse" in plotted_lake.cli("report", "slow-1", "-o", page).stderr
    assert not page.exists()


def test_an_empty_warehouse(lake, src):
    write_state(src / "gone", entries(3))
    lake.ingest(src)
    lake.cli("forget", "gone", "--yes")
    for command in (["report"], ["plot", "loss"]):
        assert "holds no runs" in lake.cli(*command).stderr


def test_its_findings_go_by_the_thresholds_that_doctor_uses(lake, src):
    history = [{"step": n, "reward": n, "completions/clipped_ratio": 0.05} for n in range(1, 21)]
    write_state(src / "job", history)
    lake.ingest(src)
    assert report(lake)[0]["health"]["findings"] == []
    write_file(Path("runlake.toml"), "[checks]\ntruncation_share = 0.01\n")
    assert [finding["check_name"] for finding in report(lake)[0]["health"]["findings"]] == ["truncation"]
