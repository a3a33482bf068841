import re
from xml.etree import ElementTree

import pytest
from lakes import shown_on_terminal
from PIL import Image
from plotted_runs import DIP, LONG, MARKUP, MATH, NAN, ODD_KEY, SPIKE, long_loss
from plotted_runs import plotted_lake as plotted_lake
from trainer_logs import entries, write_file, write_state

from runlake.cli.charts.chart import Chart, Line, Path
from runlake.cli.charts.lines import PlotRequest, plot
from runlake.cli.charts.terminal import text
from runlake.warehouse.query.reader import SnapshotReader

PLAIN = PlotRequest("reward", (), None, (), "step", 1, False, None, 10)


def lines_of(lake, **choices):
    drawn = SnapshotReader(lake.path).read(lambda session: plot(session, PLAIN._replace(**choices)))
    return {line.label: line for line in drawn.chart.lines}


def svg_texts(path):
    return {"".join(node.itertext()).strip() for node in ElementTree.parse(path).findall(".//{*}text")}


def test_a_rising_curve_rises_in_the_terminal(plotted_lake):
    result = plotted_lake.cli("plot", "reward", "slow-1", "fast-1")
    title, *rows, first, second = result.stdout.splitlines()
    assert (title, first, second) == ("train/reward", "** slow-1", "oo fast-1")
    canvas = [row for row in rows if row.endswith("│")]
    for symbol in "*o":
        ends = [row.rindex(symbol) for row in canvas if symbol in row]
        assert len(ends) > 3 and ends == sorted(ends, reverse=True)
    assert "o" in canvas[0] and "*" not in canvas[0]
    assert "\x1b" not in result.stdout and result.stderr == ""


def test_colour_tells_lines_apart_in_a_terminal_and_names_cannot_steer_it():
    lines = [Line("a\x1b[2J", Path([1.0, 2.0], [1.0, 2.0])), Line("b", Path([1.0, 2.0], [2.0, 1.0]))]
    drawn = text(Chart("loss", "step", lines, log=False), colored=True)
    assert len(set(re.findall(r"\x1b\[38;5;(\d+)m", drawn))) == 2
    assert "\x1b[2J" not in drawn and "a\\x1b[2J" in drawn


@pytest.mark.parametrize(("axis", "last"), [("step", 20), ("epoch", 2), ("tokens", 2000), ("progress", 0.5)])
def test_axes(plotted_lake, axis, last):
    path = lines_of(plotted_lake, patterns=("slow-1",), axis=axis)["slow-1"].path
    assert (path.x[-1], path.y[-1], len(path.x)) == (last, 21, 20)


def test_smoothing_is_drawn_over_the_logged_values(plotted_lake):
    line = lines_of(plotted_lake, patterns=("slow-1",), smoothing=3)["slow-1"]
    assert line.path.y[:4] == [2, 2.5, 3, 4]
    assert line.raw.y[:4] == [2, 3, 4, 5]


def test_thinning_keeps_spikes_ends_and_logged_values(plotted_lake):
    line = lines_of(plotted_lake, metric="loss", patterns=("long",))["long"]
    assert 1000 < len(line.path.x) <= 2002
    assert {1, SPIKE, DIP, LONG} <= set(line.path.x)
    assert line.path.y == [long_loss(int(step)) for step in line.path.x]
    assert line.non_finite_at == [NAN]


@pytest.mark.parametrize(("spread", "half"), [("std", 1), ("ci", 4.303 / 3**0.5)])
def test_seed_bands(plotted_lake, spread, half):
    lines = lines_of(plotted_lake, spread=spread)
    assert list(lines) == ["fast-* (n=3)", "other-reward", "slow-* (n=3)"]
    fast = lines["fast-* (n=3)"]
    assert fast.path.y[-1] == 62
    assert (fast.band.low[-1], fast.band.high[-1]) == pytest.approx((62 - half, 62 + half), abs=0.01)
    assert lines["other-reward"].band is None


def test_variants_are_not_averaged_in_a_group(plotted_lake):
    lines = lines_of(plotted_lake, patterns=("slow-*", "other-reward"), spread="std", group_by=("status",))
    assert {label: line.path.y[-1] for label, line in lines.items()} == {
        "status=unfinished (n=1, other)": 10,
        "status=unfinished (n=3, right + tidy)": 22,
    }


def test_group_by_and_where(plotted_lake):
    result = plotted_lake.cli("plot", "reward", "--group-by", "seed", "--where", "seed < 3")
    assert result.stdout.splitlines()[-2:] == ["** seed=1 (n=2)", "oo seed=2 (n=2)"]


def test_the_limit_keeps_the_best_and_says_so(plotted_lake):
    result = plotted_lake.cli("plot", "reward", "fast-*", "slow-*", "-n", 2)
    assert result.stdout.splitlines()[-2:] == ["** fast-2", "oo fast-3"]
    assert "Drew 2 of 6 lines" in result.stderr


def test_excluded_runs_are_drawn_only_when_named(lake, src):
    for seed, name in enumerate(("kept", "broken")):
        write_state(src / name, entries(5, seed))
    lake.ingest(src)
    lake.cli("tag", "broken", "excluded=true")
    result = lake.cli("plot", "loss")
    assert "broken" not in result.stdout and "unless you name them: broken" in result.stderr
    assert "broken" in lake.cli("plot", "loss", "broken", "--bands").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reward"], "different reward functions"),
        (["reward", "slow-1", "long"], "No train/reward curve in long"),
        (["reward", "slow-1", "other-reward", "-x", "tokens"], "on the tokens axis in other-reward"),
        (["reward", "slow-1", "--bands"], "there are no bands"),
        (["loss", "long", "by-epoch"], "A step means different things"),
        (["loss", "long"], "NaN or infinite values in long (first at step 15,001)"),
        (["loss", "long", "--log"], "leaves out the values of zero or less in long"),
    ],
)
def test_what_the_picture_cannot_show_is_said(plotted_lake, arguments, message):
    result = plotted_lake.cli("plot", *arguments)
    assert result.exit_code == 0 and message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["rewrd"], 1, "Did you mean reward"),
        (["reward", "slo"], 1, "No run matches slo"),
        (["reward", "-x", "time"], 1, "Try --axis step"),
        (["reward", "-o", "plot.gif"], 2, ".png or .svg"),
        (["reward", "-o", "missing/plot.png"], 1, "Cannot write missing/plot.png"),
        (["reward", "--smoothing", 0], 2, "--smoothing"),
    ],
)
def test_mistakes(plotted_lake, arguments, code, message):
    result = plotted_lake.cli("plot", *arguments)
    assert (result.exit_code, result.stdout) == (code, "") and message in result.stderr


def test_png_has_the_lines(plotted_lake, tmp_path):
    assert plotted_lake.cli("plot", "reward", "slow-*", "fast-*", "--bands", "-o", "plot.PNG").stdout == ""
    with Image.open(tmp_path / "plot.PNG") as picture:
        pixels = {shade: count for count, shade in picture.convert("RGB").getcolors(10**6)}
    assert pixels[0x4E, 0x79, 0xA7] > 500 and pixels[0xF2, 0x8E, 0x2B] > 500


def test_names_stay_text_in_svg(plotted_lake, tmp_path):
    plotted_lake.cli("plot", ODD_KEY, "--log", "-o", "plot.svg")
    assert {MARKUP, MATH, f"train/{ODD_KEY}", "10"} <= svg_texts(tmp_path / "plot.svg")


def test_curves_that_are_hard_to_scale(lake, src, tmp_path):
    curves = {
        "flat": [0.0] * 4,
        "tiny": [1e-300, 5e-324, 2e-300, 1e-310],
        "blown": [1.0, 1e30, 1.7e308, -1.7e308],
        "narrow": [1.0, 1.0 + 2e-16, 1.0, 1.0],
        "lone": [3.0],
        "all_nan": [float("nan")] * 4,
    }
    history = [{"step": i + 1, **{k: v[i] for k, v in curves.items() if i < len(v)}} for i in range(4)]
    write_state(src / "hard", history)
    lake.ingest(src)
    for metric in ("flat", "tiny", "blown", "narrow", "lone"):
        for log in [[]] if metric == "flat" else [[], ["--log"]]:
            drawn = lake.cli("plot", metric, *log).stdout.splitlines()
            assert max(map(len, drawn)) <= 100
            assert re.search("[\u2801-\u28ff]", "".join(drawn[:-1])), (metric, log)
            lake.cli("plot", metric, *log, "-o", "plot.svg")
            assert f"train/{metric}" in svg_texts(tmp_path / "plot.svg")
    assert "beyond ±1e+100" in lake.cli("plot", "blown").stderr
    assert "never above zero" in lake.cli("plot", "flat", "--log").stderr
    assert "no finite value" in lake.cli("plot", "all_nan").stderr


@pytest.mark.parametrize(
    ("variables", "colored"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_a_terminal_without_colour_gets_symbols(plotted_lake, variables, colored):
    shown = shown_on_terminal(
        "plot", "reward", "slow-1", "other-reward", "-w", plotted_lake.path, **variables
    )
    assert b"Warning" in shown and (b"\x1b" in shown) == colored
    assert (b"** slow-1\r\noo other-reward" in shown) != colored


def test_many_lines_have_a_symbol_each_without_colour():
    lines = [Line(f"run{n}", Path([1.0, 2.0], [0.0, float(n)])) for n in range(30)]
    legend = text(Chart("loss", "step", lines, log=False), colored=False).splitlines()[-30:]
    assert len({re.sub(r"\x1b\[[\d;]*m", "", entry).split()[0] for entry in legend}) == 30


@pytest.mark.parametrize(
    "arguments", [["plot", "accuracy"], ["plot", "eval/accuracy"], ["top", "accuracy", "--at-step", 2]]
)
def test_a_closing_figure_is_told_from_a_metric_that_is_not_logged(lake, src, arguments):
    write_state(src / "run", entries(3))
    write_file(src / "run" / "all_results.json", '{"eval_accuracy": 0.75}')
    lake.ingest(src)
    result = lake.cli(*arguments)
    assert result.exit_code == 1 and "only a closing figure" in result.stderr
    assert "`runlake top eval/accuracy`" in result.stderr
    assert "0.75" in lake.cli("top", "eval/accuracy").stdout
