"""What the served page and the report both do, in a browser, against figures from SQL."""

import csv
import math
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from browser_page import browser as browser
from browser_page import opened
from lakes import Lake
from plotted_runs import DIP, MARKUP, MATH, NAN, ODD_KEY, SPIKE
from plotted_runs import paired_lake as paired_lake
from plotted_runs import plotted_lake as plotted_lake
from pytest import approx
from trainer_logs import entries, write_args, write_file, write_state
from ui_server import ui_server

pytestmark = pytest.mark.slow

FAST, SLOW = ([f"{name}-{seed}" for seed in (1, 2, 3)] for name in ("fast", "slow"))


@pytest.fixture(scope="module", params=["served", "report"])
def address(request, plotted_lake, tmp_path_factory):
    if request.param == "served":
        with ui_server("-w", plotted_lake.path) as served:
            yield str(served)
    else:
        path = tmp_path_factory.mktemp("report") / "report.html"
        plotted_lake.run("report", "-o", path)
        yield path.as_uri()


@pytest.fixture(scope="module")
def one_page(browser, address):
    with opened(browser, address) as page:
        yield page


@pytest.fixture
def page(one_page):
    """One page serves all tests, since opening it takes longest."""
    one_page.go()
    one_page.tab.evaluate("scrollTo(0, 0)")
    return one_page


def test_it_opens_on_the_reward_of_the_main_runs(page):
    assert page.legend() == [*FAST, "other-reward", *SLOW]
    assert page.texts(".chart h3")[:2] == ["train/reward", "train/rewards/other/mean"]
    assert "differs in meaning" in page.chart("train/reward").inner_text()


def test_the_table_has_the_figures_of_sql_and_sorts(page, plotted_lake):
    ranked = plotted_lake.rows(
        "select name, tail_mean from leaderboard where key = 'train/reward' order by 2 desc"
    )
    page.press("train/reward")
    assert [(row["name"], float(row["train/reward"])) for row in page.rows("Runs")[:7]] == ranked
    page.press("train/reward")
    assert page.names()[0] == ranked[-1][0]


def test_any_param_or_figure_is_a_column_and_groups(page):
    page.press("Columns")
    page.type("Find a column", "tidy")
    page.tab.get_by_label("train/rewards/tidy/mean:last_value").check()
    page.press("Close")
    assert [row["train/rewards/tidy/mean:last_value"] for row in page.rows("Runs")[:4]] == ["1", "2", "3", ""]
    page.choose("Group by", "learning_rate")
    assert [text.split()[-1] for text in page.texts("tr.group")] == ["3", "5", "3"]
    assert page.names()[:3] == FAST


@pytest.mark.parametrize(
    ("typed", "condition"),
    [
        ("SLOW -slow-2", "name in ('slow-1', 'slow-3')"),
        ("learning_rate > 2e-5 and seed<=2", "learning_rate > 2e-5 and seed <= 2"),
        ("learning_rate=0.00003", "name like 'fast%'"),
        ("seed==2", "seed = 2"),
        ("seed!=2 trainer=GRPO", "seed is distinct from 2 and trainer = 'grpo'"),
        ("steps_done>1,000", "steps_done > 1000"),
        ("-status=unfinished", "status != 'unfinished'"),
        ("findings>0", "run_id in (select run_id from findings)"),
        ("non_finite", "run_id in (select run_id from findings where check_name = 'non_finite')"),
        ("*t-[12]", "name glob '*t-[12]'"),
        ("name=s*", "name glob 's*'"),
        ("reward>=22 reward:last_value<63", "name in ('slow-3', 'fast-1', 'fast-2')"),
        ("seed=null -long", "seed is null and name != 'long'"),
        ('note="<i>mine</i>"', "note is not null"),
        ('fast -trainer="dpo" -"a|b"', "name like 'fast%'"),
        ("$x^2", "name like '%x^2%'"),
    ],
)
def test_a_filter_keeps_the_runs_that_sql_keeps(page, plotted_lake, typed, condition):
    expected = plotted_lake.column(f"select name from runs join run_params using (run_id) where {condition}")
    page.type("Filter runs", typed)
    assert expected and sorted(page.names()) == sorted(expected)
    assert sorted(page.tab.locator(".legend a").evaluate_all("all => all.map(a => a.title)")) == sorted(
        expected
    )


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("lerning_rate<1", "Did you mean learning_rate"),
        ("num_tokens<5", "For the curve, write train/num_tokens"),
        ("lr0=0.01", "No column, param, tag or metric is called lr0"),
        ("seed=one", "has numbers"),
        ("learning_rate<0,001", "has numbers"),
        ("seed=>1", "is no comparison"),
        ("seed=", "needs a value"),
        ("status>3", "has text"),
        ("fast or slow", "A filter has no"),
        ('"fast', "close any quote"),
        ("[9-0]", "no valid glob"),
        ("-status=running", "running or crashed"),
        ("- fast", "no space between"),
        ("progress<60", "from 0 to 1"),
        ("-trainer=grpo,dpo", "Give one value"),
        ("trainer!=grpoo", "Did you mean grpo?"),
        ("fast|slow", "A filter takes words"),
        ("-fast.*", "A filter takes words"),
        ("status:finished", "A filter takes words"),
        ("seed≥2", "A filter takes words"),
        ("seed is null", "A filter has no"),
    ],
)
def test_a_filter_that_cannot_be_understood_says_so_and_shows_no_runs(page, typed, said):
    page.type("Filter runs", typed)
    assert said in page.said() and page.names() == []


def test_a_time_in_a_filter_is_in_utc(browser, address, plotted_lake):
    before = datetime.fromtimestamp(
        plotted_lake.value("select epoch(min(last_activity_at)) from runs") - 60, UTC
    )
    with opened(browser, address, timezone_id="America/Los_Angeles") as page:
        page.type("Filter runs", f"last_activity_at>{before:%Y-%m-%dT%H:%M}")
        assert len(page.names()) == plotted_lake.value("select count(*) from runs")


def test_axes_and_smoothing(page, plotted_lake):
    for axis in ("step", "epoch", "progress", "tokens"):
        page.choose("X axis", axis)
        page.choose("Smoothing", 5)
        query = f"select x, smoothed from smoothed_curves('reward', 5, '{axis}') where name = 'slow-1'"
        assert page.line("train/reward", "slow-1") == approx(dict(plotted_lake.rows(query)))
    assert "No finite value on the tokens axis in other-reward" in page.said()


@pytest.mark.parametrize(("lines", "half"), [("std", 1), ("margin", 4.303 / 3**0.5)])
def test_bands(page, lines, half):
    page.type("Filter runs", "fast")
    page.choose("Lines", lines)
    band, mean = page.figure("train/reward")["data"]
    assert (mean["name"], mean["y"][19]) == ("fast-* (n=3)", 62)
    assert band["y"][19:21] == approx([62 + half, 62 - half], abs=0.01)


def test_ticked_runs_alone_are_drawn_and_keep_the_zoom(page):
    page.choose("Lines", "std")
    page.drag("train/reward", 5, 10)
    page.tick("fast-1", "slow-2")
    assert [trace["name"] for trace in page.figure("train/reward")["data"]] == ["fast-1", "slow-2"]
    assert page.span("train/reward") == page.span("train/rewards/right/mean") == approx([5, 10], abs=0.2)
    page.tick("fast-3")
    drawn = [trace.get("name") for trace in page.figure("train/reward")["data"]]
    # The report holds no band for part of a group.
    assert drawn in ([None, "fast-* (n=2)", "slow-2"], ["fast-1", "fast-3", "slow-2"])
    page.type("Filter runs", "fast")
    assert "though the filter hides them: slow-2" in page.said()


def test_charts_share_a_cursor(page):
    page.point_at("train/reward", 10)
    assert "fast-3" + "33" + "at 10" in page.texts(".readout tr")
    assert len(page.texts(".cursor")) == len(page.texts(".chart")) > 2


def test_the_address_holds_the_view(page, browser):
    page.type("Filter runs", "fa")
    page.type("Filter runs", "fast")
    page.tick("fast-2")
    page.choose("Smoothing", 5)
    with opened(browser, page.tab.url) as again:
        assert again.legend() == ["fast-2"] and again.names() == FAST
        assert again.line("train/reward", "fast-2") == page.line("train/reward", "fast-2")
    for _ in range(3):
        page.tab.evaluate("history.back()")
        page.tab.wait_for_timeout(200)
    page.until(lambda: len(page.legend()) == 7)


def test_a_finding_leads_to_its_curve_and_its_marker_stays_with_its_run(page):
    page.follow("Findings")
    page.follow(f"non_finite at step {NAN:,}")
    curve = page.line("train/loss", "long")
    assert len(curve) < 5000 and (curve[SPIKE], curve[DIP]) == (50, -9)
    assert page.flags("train/loss")["non_finite"] == page.figure("train/loss")["data"][-1]["x"][0] == NAN
    page.follow("Workspace")
    page.follow("by-epoch")
    assert page.texts("h1") == ["by-epoch"] and page.flags("train/loss") == {}


def test_not_checked_follows_the_filter(page, plotted_lake):
    page.follow("Findings")
    page.type("Filter runs", "fast")
    query = "select count(*) from run_checks where name like 'fast%' and check_name = 'kl_blowup'"
    assert f"kl_blowup in {plotted_lake.value(query)} runs" in page.said()
    assert page.texts(".finding") == []


def test_compare_has_the_figures_of_sql(page, plotted_lake):
    page.follow("Compare")
    groups = {row["Group"][:6]: row for row in page.rows("Groups")}
    assert (groups["fast-*"]["Mean"], groups["slow-*"]["Difference"]) == ("60.5 ± 2.5", "-39 ± 2.3")
    (effect,) = plotted_lake.column("select effect from param_effects('reward')")
    assert page.rows("Effects")[0]["Effect"].startswith(f"{effect:+.0f} ± ")
    assert [row["Setting"] for row in page.rows("What differs")] == [
        "learning_rate",
        "state.max_steps",
        "seed",
    ]
    assert sorted(page.figure("learning_rate")["data"][0]["y"]) == [20.5, 21.5, 22.5, 59.5, 60.5, 61.5]


def test_names_and_keys_stay_text(page):
    page.type("Filter runs", "steps_done=30")
    page.type("Find a metric", "</script>")
    assert page.texts(".chart h3") == [f"train/{ODD_KEY}"] and set(page.names()) == {MARKUP, MATH}
    page.point_at(f"train/{ODD_KEY}", 5)
    assert len(page.texts(".readout tr")) == 2
    page.tab.locator(".run-list a", has_text="<img").click()
    page.settle()
    assert page.texts("h1") == [MARKUP] and "note=<i>mine</i>" in page.texts(".badge")
    assert page.tab.locator("body img, main i, main b, svg a").count() == 0
    assert page.tab.evaluate("window.ran") is None


def test_a_chart_downloads_as_a_picture_that_says_how_it_was_made_and_as_csv(page):
    page.go("filter=fast&lines=margin&smoothing=5")
    page.tab.evaluate(
        "() => { const own = Plotly.toImage; Plotly.toImage = (f, o) => own((window.made = f), o); }"
    )
    assert page.download("Picture of train/reward").read_bytes().startswith(b"\x89PNG")
    subtitle = page.tab.evaluate("made.layout.title.subtitle.text")
    assert subtitle == "Bands: mean and 95&#37; interval · smoothed over 5 points"
    last = list(csv.DictReader(page.download("CSV of train/reward").read_text().splitlines()))[-1]
    assert (last["line"], last["x"], last["drawn"], last["runs"]) == ("fast-* (n=3)", "20", "56", "3")


@pytest.mark.parametrize("choices", ["filter=slow-1&smoothing=5", "filter=fast&lines=std&axis=tokens"])
def test_the_sql_behind_a_chart_gives_its_points(page, plotted_lake, choices):
    page.go(choices)
    drawn = page.figure("train/reward")["data"][-1]
    page.press("SQL of train/reward")
    rows = plotted_lake.rows(page.texts("dialog pre")[0])
    page.press("Close")
    assert {x: y for _, x, y, *_ in rows} == approx(dict(zip(drawn["x"], drawn["y"], strict=True)))


def test_it_works_by_keyboard(page):
    keys = page.tab.keyboard
    page.tab.get_by_label("Tick fast-1").focus()
    for key in ("Space", "Tab", "Tab", "Space"):
        keys.press(key)
        page.settle()
    assert page.legend() == ["fast-1", "fast-2"]
    page.chart("train/reward").locator(".touchpad").focus()
    before = page.span("train/reward")
    for key in ("ArrowRight", "+"):
        keys.press(key)
        page.settle()
    low, high = page.span("train/reward")
    assert high - low == approx((before[1] - before[0]) / 2)
    keys.press("Enter")
    page.settle()
    assert page.texts("h1") == ["fast-2"]


def test_it_fits_a_phone_in_the_dark(browser, address):
    with opened(browser, address, width=390, color_scheme="dark") as page:
        assert page.figure("train/reward")["layout"]["font"]["color"] == "#9ba5b5"
        for link in (*page.texts("nav a")[::-1], "fast-1"):
            page.follow(link)
            assert page.tab.evaluate("document.documentElement.scrollWidth") <= 390, link


def test_long_names_keep_what_tells_them_apart(page):
    stem = "a-long-common-start/of-every-name/"
    names = [f"{stem}{middle}/and-a-long-common-end/seed{seed}" for middle in "xy" for seed in (1, 2)]
    script = "async (names) => [...(await import('runlake/text')).shortNames(names, 30).values()]"
    for some in (names[:2], names[::2], names):
        short = page.tab.evaluate(script, some)
        assert len(set(short)) == len(some) and (some == names or max(map(len, short)) <= 31)


def test_a_reports_bands_are_without_the_dead_and_the_excluded(browser, paired_lake, tmp_path):
    paired_lake.run("report", "a-*", "a-4", "--group-by", "learning_rate", "--metric", "kl")
    with opened(browser, (tmp_path / "report.html").as_uri()) as page:
        assert page.texts(".chart h3")[0] == "train/kl"
        assert page.figure("train/reward")["data"][-1]["name"] == "learning_rate=0.1 (n=2)"
        assert "contained in another run: a-4" in page.said() and "before the others: a-3" in page.said()
        assert page.texts("nav a") == ["Workspace", "Compare", "Findings", "About"]


@pytest.fixture(scope="module")
def odd_lake(tmp_path_factory):
    """Two seeds with awkward params, and two runs that have only a closing figure."""
    src = tmp_path_factory.mktemp("odd") / "src"
    for number in (1, 2):
        write_state(src / f"twin-{number}", entries(20, number))
        clashing = {"findings": 7, "stopped_early": True, "seed_group": "mine", "constructor": "new"}
        clashing["accelerator_config.gradient_accumulation_kwargs.sync_each_batch_of_the_loader"] = True
        write_args(src / f"twin-{number}", learning_rate=0.1, seed=2**60 + number, clip=math.inf, **clashing)
        write_state(src / f"scored-{number}", [])
        shared = {"rank": 8 * number, "findings": number}
        write_args(
            src / f"scored-{number}", adam_beta2=1 - number / 10**5, clip=1.5, layers=[1, number], **shared
        )
        write_file(src / f"scored-{number}" / "eval_results.json", f'{{"eval_accuracy": 0.{number}}}')
    lake = Lake(src.parent / "lake")
    lake.ingest(src)
    return lake


@pytest.fixture(scope="module", params=["served", "report"])
def odd_page(request, browser, odd_lake):
    with _page_of(odd_lake, request.param, browser) as page:
        yield page


@contextmanager
def _page_of(lake, kind, browser):
    if kind == "served":
        with ui_server("-w", lake.path) as served, opened(browser, served) as page:
            yield page
    else:
        lake.run("report", "-o", path := lake.path.parent / "report.html")
        with opened(browser, path.as_uri()) as page:
            yield page


def test_params_named_like_the_pages_own_columns_stay_apart_from_them(odd_page):
    odd_page.go("filter=param_findings=7+findings<7&lines=std&columns=param_seed_group&columns=constructor")
    assert odd_page.legend() == ["twin-* 2 runs"]
    assert odd_page.rows("Runs")[0] == {"name": "twin-1", "param_seed_group": "mine", "constructor": "new"}


def test_a_long_param_name_leaves_room_for_the_values(odd_page):
    odd_page.go()
    odd_page.follow("twin-1")
    params = odd_page.tab.get_by_role("region", name="Params")
    assert "sync_each_batch_of_the_loader" in params.text_content()
    assert params.evaluate("node => node.scrollWidth - node.clientWidth") == 0


def test_huge_infinite_and_close_params_are_told_apart(odd_page):
    for typed, kept in {
        f"seed={2**60 + 2}": ["twin-2"],
        "clip>2": ["twin-1", "twin-2"],
        "clip=null": [],
    }.items():
        odd_page.go(f"filter={typed}")
        assert odd_page.names() == kept
    odd_page.go("screen=compare&filter=scored&metric=eval/accuracy")
    beta = {"Setting": "adam_beta2", "scored-1": "0.99999", "scored-2": "0.99998"}
    assert beta in odd_page.rows("What differs")


def test_compare_still_offers_other_metrics_when_the_runs_lack_the_chosen_one(page):
    page.go("screen=compare&metric=train/loss&filter=fast")
    assert "None of these runs has a tail_mean for train/loss" in page.said()
    page.choose("Metric", "train/reward")
    assert page.texts("h1") == ["3 runs"]


def test_compare_names_the_groups_that_it_shows(page):
    page.go("screen=compare&group=learning_rate")
    are_by_rate = page.rows("Groups")[0]["Group"].startswith("learning_rate=")
    assert page.texts("h2")[0] == ("Groups by learning_rate" if are_by_rate else "Seed groups")


def test_runs_with_only_closing_figures_are_compared(odd_page):
    odd_page.go("screen=compare&filter=scored")
    assert odd_page.texts("h1") == ["2 runs"]
    assert sorted(odd_page.figure("adam_beta2")["data"][0]["y"]) == [0.1, 0.2]


@pytest.mark.parametrize(("setting", "values"), [("rank", (8, 16)), ("param_findings", (1, 2))])
def test_the_sql_behind_a_setting_runs_whatever_it_is_called(odd_page, odd_lake, setting, values):
    odd_page.go("screen=compare&filter=scored")
    odd_page.press(f"SQL of {setting}")
    query = odd_page.texts("dialog pre")[0]
    odd_page.press("Close")
    assert sorted(odd_lake.rows(query)) == [("scored-1", values[0], 0.1), ("scored-2", values[1], 0.2)]


def test_compare_says_which_ticked_runs_the_filter_hides(page):
    page.tick("fast-1", "slow-2")
    page.follow("Compare")
    page.type("Filter runs", "fast")
    assert page.texts("h1") == ["2 ticked runs"] and "though the filter hides them: slow-2" in page.said()


def test_a_settings_chart_follows_the_window_and_the_theme(browser, address):
    with opened(browser, f"{address}#screen=compare") as page:
        page.tab.set_viewport_size({"width": 700, "height": 1000})
        page.tab.emulate_media(color_scheme="dark")
        width = page.chart("seed").locator(".picture").evaluate("node => node.clientWidth")
        page.until(lambda: page.figure("seed")["layout"]["font"]["color"] == "#9ba5b5")
        assert page.figure("seed")["layout"]["width"] == width


def test_a_curve_that_cannot_be_seen_is_brought_into_sight_or_explained(page):
    page.go("zoom=500~600")
    assert "no point in this part of the axis" in page.chart("train/reward").inner_text()
    page.follow("long")
    assert "no point" not in page.said()
    page.go(page.tab.url.partition("#")[2] + "&chart=train/reward")
    assert "no curve of train/reward for this run" in page.said()
    page.tab.set_viewport_size({"width": 390, "height": 500})
    page.follow(f"non_finite at step {NAN:,}")
    scrolled = page.tab.evaluate("scrollY")
    page.tab.set_viewport_size({"width": 1400, "height": 1000})
    assert scrolled == 0


def test_back_from_a_run_finds_the_table_where_it_was_left(browser, address):
    with opened(browser, address) as page:
        page.tab.set_viewport_size({"width": 1400, "height": 300})
        table = page.tab.get_by_role("region", name="Runs")
        table.evaluate("node => node.scrollTo(0, 90)")
        page.follow("slow-1")
        page.tab.go_back()
        page.until(table.is_visible)
        assert table.evaluate("node => node.scrollTop") == 90


@pytest.fixture(scope="module", params=["served", "report"])
def sick_page(request, browser, tmp_path_factory):
    """Two seeds, of which one ends in NaN. Both are first evaluated after their first checkpoint."""
    src = tmp_path_factory.mktemp("sick") / "src"
    for seed in (1, 2):
        history = [
            entry | ({"loss": math.nan} if seed == 2 and entry["step"] > 17 else {})
            for entry in entries(20, seed)
        ]
        write_state(src / f"job-{seed}" / "checkpoint-5", history[:5])
        history.insert(10, {"step": 10, "epoch": 0.1, "eval_loss": seed})
        write_state(src / f"job-{seed}", [*history, {"step": 20, "epoch": 0.2, "eval_loss": seed / 2}])
        write_args(src / f"job-{seed}", learning_rate=0.1, seed=seed)
    lake = Lake(src.parent / "lake")
    lake.ingest(src)
    with _page_of(lake, request.param, browser) as page:
        yield page


def test_a_band_bears_the_nan_marks_of_its_runs(sick_page):
    sick_page.go("lines=std")
    assert sick_page.legend() == ["job-* 2 runs"]
    assert set(sick_page.figure("train/loss")["data"][-1]["x"]) == {None, 18, 19, 20}


def test_markers_are_in_their_places_on_another_axis(sick_page):
    sick_page.go("axis=epoch")
    sick_page.follow("job-2")
    assert sick_page.flags("train/loss") == {"non_finite": approx(0.18)}
    assert approx(0.05) in [shape["x0"] for shape in sick_page.figure("train/loss")["layout"]["shapes"]]
    assert approx(0.1) not in [
        shape["x0"] for shape in sick_page.figure("eval/loss")["layout"].get("shapes", ())
    ]


def test_a_finding_leads_to_its_curve_from_an_axis_that_the_run_lacks(sick_page):
    sick_page.go("screen=findings&axis=tokens&log=1")
    sick_page.follow("non_finite at step 18")
    assert len(sick_page.line("train/loss", "job-2")) == 17
    assert sick_page.flags("train/loss") == {"non_finite": 18}
