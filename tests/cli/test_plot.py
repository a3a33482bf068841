import io
import re
from xml.etree import ElementTree

import pytest
from lakes import shown_on_terminal
from PIL import Image
from plotted_runs import MARKUP, MATH, ODD_KEY
from plotted_runs import paired_lake as paired_lake
from plotted_runs import plotted_lake as plotted_lake
from trainer_logs import entries, write_file, write_state

from runlake.cli.charts.chart import Chart, Panel, Style
from runlake.cli.charts.image import image
from runlake.cli.charts.terminal import text
from runlake.warehouse.query.line_points import Band, Path
from runlake.warehouse.query.lines import Line

pytestmark = pytest.mark.slow


def chart_with(values):
    lines = {place: Line(Path([1.0, 2.0], y)) for place, y in enumerate(values.values())}
    return Chart([Panel("loss", lines)], [Style(name, place) for place, name in enumerate(values)], "step")


def svg_strokes(path):
    """For each panel, the colour of each of its lines and whether it is dashed."""
    panels = [node for node in ElementTree.parse(path).iter() if node.get("id", "").startswith("axes_")]
    styles = [
        [line[0].get("style") for line in panel if line.get("id").startswith("line2d")] for panel in panels
    ]
    return [[(re.search("stroke: (#\\w+)", one)[1], "dasharray" in one) for one in own] for own in styles]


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
    drawn = text(chart_with({"a\x1b[2J": [1.0, 2.0], "b": [2.0, 1.0]}), colored=True)
    assert len(set(re.findall(r"\x1b\[38;5;(\d+)m", drawn))) == 2
    assert "\x1b[2J" not in drawn and "a\\x1b[2J" in drawn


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
    assert "broken" not in result.stdout and "in another run: broken" in result.stderr
    assert "broken" not in lake.run("plot", "loss", "*")
    assert "broken" in lake.run("plot", "loss", "broken")
    assert "broken" not in lake.run("plot", "loss", "broken", "kept", "--bands")
    assert "Give a run's full name" in lake.cli("plot", "loss", "brok*").stderr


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
        ([], 2, "Name a metric"),
        (["reward,los"], 1, "Did you mean loss"),
        ([","], 1, "None of these runs logs ,"),
        (["-m", "reward", "slo"], 1, "Did you mean slow-1"),
        (["rewrd", "-m", "loss"], 1, "Did you mean reward"),
        (["reward", "-x", "epohc"], 1, "Did you mean epoch"),
        (["loss", "-x", "rewrd"], 1, "Did you mean reward"),
        (["loss", "-x", "reward"], 1, "No run is left to draw"),
        (["reward", "--label", "slow-7=a=b"], 1, "Did you mean slow-"),
        (["reward", "--label", "slow-1"], 1, "RUN_OR_GROUP=TEXT"),
        (["reward", "--ylabel", "a", "--ylabel", "b"], 1, "2 --ylabel for 1 panel"),
        (["reward", "--legend", "up"], 2, "upper-left"),
        (["reward", "--size", "900x600", "-o", "plot.png"], 2, "inches"),
        (["reward", "--size", "4x3"], 2, "Add -o FILE"),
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
    for axis in ("flat", "tiny", "blown"):
        assert "•" in lake.run("plot", "lone,blown", "-x", axis)
        lake.run("plot", "lone,blown", "-x", axis, "--log", "--smoothing", 2, "-o", "plot.svg")
        assert {"train/lone", f"train/{axis}"} <= svg_texts(tmp_path / "plot.svg")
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
    legend = text(chart_with({f"run{n}": [0.0, float(n)] for n in range(30)}), colored=False).splitlines()[
        -30:
    ]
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


@pytest.mark.parametrize(
    "arguments",
    [
        ["reward,kl", "a-1"],
        ["reward", "a-1", "-m", "kl"],
        ["-m", "reward", "-m", "kl", "a-1"],
        ["-m", "reward, kl,train/kl", "a-1"],
    ],
)
def test_panels_in_the_terminal_have_one_legend(paired_lake, arguments):
    rows = paired_lake.run("plot", *arguments).splitlines()
    assert [row for row in rows if "train/" in row or "a-" in row] == ["train/reward", "train/kl", "⠒⠒ a-1"]


def test_one_metric_against_another_in_the_terminal(paired_lake):
    shown = paired_lake.run("plot", "eval/reward", "a-1", "-x", "kl", "--title", "T\x1b", "--legend", "none")
    rows = shown.splitlines()
    assert (*rows[:2], rows[-1].strip()) == ("T\\x1b", "eval/reward", "train/kl")
    assert shown.count("•") == 2


def test_a_run_or_group_has_one_colour_in_all_panels(plotted_lake, tmp_path):
    blue, orange = "#4e79a7", "#f28e2b"
    plotted_lake.run("plot", "reward,num_tokens", "other-reward", "slow-1", "-o", "plot.svg")
    assert svg_strokes(tmp_path / "plot.svg") == [[(blue, False), (orange, False)], [(orange, False)]]
    plotted_lake.run("plot", "reward", "other-reward", "slow-*", "--group-by", "status", "-o", "plot.svg")
    assert svg_strokes(tmp_path / "plot.svg") == [[(blue, False), (blue, True)]]


def test_titles_and_labels_can_be_set_and_stay_text(plotted_lake, tmp_path):
    words = ["--title", MARKUP, "--xlabel", "$x$", "--ylabel", r"$\bad{ $", "--label", "seed=1=_one=$1$"]
    plotted_lake.run("plot", "reward,num_tokens", "*-[12]", "--group-by", "seed", *words, "-o", "plot.svg")
    wanted = {MARKUP, "$x$", r"$\bad{ $", "train/num_tokens", "_one=$1$ (n=2)", "seed=2 (n=2)"}
    assert wanted <= svg_texts(tmp_path / "plot.svg")


def test_a_label_may_name_a_run_by_its_id_or_its_group(plotted_lake):
    start = plotted_lake.value("select run_id[:8] from runs where name = 'slow-1'")
    labels = ["--label", f"{start}=Slow", "--label", "fast-*=Fast"]
    shown = plotted_lake.run("plot", "reward", "slow-1", "fast-1", "--bands", *labels)
    assert shown.splitlines()[-2:] == ["** Slow", "oo Fast"]


@pytest.mark.parametrize("position", ["right", "below", "lower-right", "none"])
def test_a_size_is_exact_wherever_the_legend_is(paired_lake, tmp_path, position):
    arguments = ["reward", "-x", "kl", "--bands", "--size", "4x2.5", "--legend", position]
    assert "does not fit" not in paired_lake.cli("plot", *arguments, "-o", "plot.svg").stderr
    picture = ElementTree.parse(tmp_path / "plot.svg").getroot()
    assert (picture.get("width"), picture.get("height")) == ("288pt", "180pt")
    assert ("a-* (n=2)" in svg_texts(tmp_path / "plot.svg")) == (position != "none")


def test_a_long_label_widens_the_figure_unless_its_size_is_given(paired_lake):
    arguments = ["plot", "reward", "a-1", "--label", "a-1=" + "long " * 30, "-o", "plot.png"]
    assert paired_lake.cli(*arguments).stderr == "Wrote plot.png.\n"
    assert "does not fit" in paired_lake.cli(*arguments, "--size", "3x2").stderr


def test_pdf_embeds_truetype_fonts(paired_lake, tmp_path):
    paired_lake.run("plot", "reward,kl", "-o", "plot.pdf")
    content = (tmp_path / "plot.pdf").read_bytes()
    assert content.startswith(b"%PDF") and b"/FontFile2" in content and b"/Type3" not in content


def test_the_spread_of_a_single_evaluation_shows():
    def picture(low, high):
        frame = Line(Path([0.0, 2.0], [0.0, 10.0]))
        line = Line(Path([1.0], [5.0]), band=Band([1.0], [low], [high]))
        chart = Chart([Panel("accuracy", {0: frame, 1: line})], [Style("a", 0), Style("b", 1)], "step")
        return Image.open(io.BytesIO(image(chart, "png"))).tobytes()

    assert picture(4.0, 6.0) != picture(2.0, 8.0)
