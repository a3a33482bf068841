"""The report in headless Chromium, offline."""

import shutil

import pytest
from playwright import sync_api as playwright
from plotted_runs import MARKUP, MATH, NAN, ODD_KEY, SPIKE
from plotted_runs import paired_lake as paired_lake
from plotted_runs import plotted_lake as plotted_lake
from real_parts import missing

pytestmark = pytest.mark.slow

_OFF_THE_NETWORK = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
_PATIENCE_MS = 120_000


class Report:
    def __init__(self, page):
        self.page = page
        self.trouble = []
        page.on("pageerror", lambda error: self.trouble.append(error.stack))
        page.on("console", lambda said: said.type == "error" and self.trouble.append(said.text))
        page.on("request", lambda asked: asked.url.startswith("file:") or self.trouble.append(asked.url))

    def settle(self):
        self.page.wait_for_selector("body[aria-busy=false]")

    def choose(self, **choices):
        for control, value in choices.items():
            if control == "filter":
                self.page.fill("#filter", value)
            else:
                self.page.select_option(f"#{control}", str(value))
            self.settle()

    def click(self, selector):
        self.page.click(selector)
        self.settle()

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def legend(self, chart="chart"):
        return self.texts(f"#{chart} .legendtext")

    def names(self):
        return self.texts("#runs-table tbody td:nth-child(2)")

    def rows(self, table):
        script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        head, *body = self.page.locator(f"#{table}-table tr").evaluate_all(script)
        return [dict(zip(head, row, strict=True)) for row in body]

    def traces(self, chart="chart"):
        return self.page.evaluate("id => document.getElementById(id).data", chart)

    def line(self, name, chart="chart"):
        (trace,) = [trace for trace in self.traces(chart) if trace.get("name") == name]
        return {x: y for x, y in zip(trace["x"], trace["y"], strict=True) if x is not None}


@pytest.fixture(scope="module")
def opened(plotted_lake, tmp_path_factory):
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not chromium:
        missing("no Chromium on PATH")
    path = tmp_path_factory.mktemp("report") / "report.html"
    assert plotted_lake.cli("report", "-o", path).exit_code == 0
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=_OFF_THE_NETWORK)
        report = Report(browser.new_page(viewport={"width": 1300, "height": 1000}, offline=True))
        report.page.set_default_timeout(_PATIENCE_MS)
        report.page.goto(path.as_uri())
        report.settle()
        report.at_first = report.legend()
        yield report
        browser.close()


@pytest.fixture
def report(opened):
    """One page serves all tests, since opening it takes longest."""
    opened.choose(filter="", metric="train/reward", axis="step", smoothing=1, mode="runs")
    if opened.page.locator("#runs-table td :checked").count():
        opened.click("#runs-table th input")
    yield opened
    trouble, opened.trouble[:] = list(opened.trouble), []
    assert trouble == []


def test_it_opens_on_the_seed_bands_of_the_reward(opened):
    assert opened.at_first == ["fast-* (n=3)", "slow-* (n=3)", "other-reward"]


def test_the_table_has_the_figures_and_sorts(report):
    best = report.rows("runs")[0]
    shown = [best[title] for title in ("Run", "Rank", "Tail mean", "Gain", "Last", "Steps", "learning_rate")]
    assert shown == ["fast-3", "1 of 6", "61.5", "+54 ± 2.1", "63", "20 of 40", "3e-5"]
    report.click("#runs-table th button:text-is('Tail mean')")
    assert report.names()[:2] == ["other-reward", "slow-1"]
    report.click("#runs-table th button:text-is('Tail mean')")
    assert report.names()[5:7] == ["slow-1", "other-reward"]
    report.click("#runs-table th button:text-is('Rank')")


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("SLOW -slow-2", ["slow-3", "slow-1"]),
        ("learning_rate > 2e-5 seed<=2", ["fast-2", "fast-1"]),
        ("tail_mean<15", ["other-reward"]),
        ("no-such-run", []),
    ],
)
def test_the_filter_narrows_table_and_chart(report, typed, names):
    report.choose(filter=typed)
    assert report.names() == report.legend() == names


def test_ticked_runs_are_drawn_and_variants_warned_of(report):
    assert "different reward functions" in report.texts("#warnings")[0]
    report.click("[aria-label='Draw slow-2']")
    assert report.legend() == ["slow-2"] and report.texts("#warnings") == [""]


def test_step_units_are_warned_of_on_the_step_axis(report):
    report.choose(metric="train/loss")
    assert "A step means different things" in report.texts("#warnings")[0]
    report.choose(axis="epoch")
    assert "A step means" not in report.texts("#warnings")[0]


def test_axes_and_smoothing(report):
    assert report.line("slow-1")[20] == 21
    for axis, last in (("epoch", 2), ("progress", 0.5), ("tokens", 2000)):
        report.choose(axis=axis)
        assert max(report.line("slow-1").items()) == (last, 21)
    assert "No tokens logged in other-reward" in report.texts("#chart-hint")[0]
    report.choose(smoothing=5)
    assert report.line("slow-1")[2000] == 19


@pytest.mark.parametrize(("mode", "half"), [("std", 1), ("margin", 4.303 / 3**0.5)])
def test_bands(report, mode, half):
    report.choose(filter="fast", mode=mode)
    band, mean = report.traces()
    assert mean["y"][19] == 62
    assert band["y"][19:21] == pytest.approx([62 + half, 62 - half], abs=0.01)
    (group,) = report.rows("groups")
    assert (group["Group"], group["Mean"], group["95% interval"]) == ("fast-*", "60.5", "58.02 to 62.98")


def test_bands_are_drawn_without_the_dead_and_the_excluded(opened, paired_lake, tmp_path):
    paired_lake.run("report", "a-*", "a-4")
    with opened.page.context.browser.new_page(offline=True) as page:
        report = Report(page)
        page.goto((tmp_path / "report.html").as_uri())
        report.settle()
        report.choose(mode="std")
        assert report.legend() == ["a-* (n=2)"]
        (hint,) = report.texts("#chart-hint")
        assert "a-3 (stopped early)" in hint and "a-4 (excluded)" in hint
        report.choose(mode="runs")
        assert sorted(report.legend()) == ["a-1", "a-2", "a-3", "a-4"] and report.trouble == []


def test_reward_components(report):
    report.choose(filter="fast-2")
    assert report.legend("components-chart") == ["right", "tidy", "total reward"]
    assert [report.line(name, "components-chart")[20] for name in ("right", "tidy")] == [60, 2]
    rows = [(row["Function"], row["Last tenth"], row["Note"]) for row in report.rows("components")]
    assert rows == [("right", "58.5", ""), ("tidy", "2", "never changed")]


def test_a_finding_leads_to_its_curve_with_spike_and_nan(report):
    report.click("#findings-table button:text-is('non_finite')")
    assert report.legend() == ["long"] and report.line("long")[SPIKE] == 50
    assert report.traces()[-1]["x"][0] == NAN
    assert report.page.evaluate("document.getElementById('chart').layout.shapes[0].x0") == NAN
    report.choose(axis="epoch")
    assert max(report.line("long").items(), key=lambda point: point[1]) == pytest.approx((SPIKE / 1000, 50))


def test_names_and_keys_stay_text(report):
    report.choose(metric=f"train/{ODD_KEY}")
    assert set(report.legend()) == {MARKUP, MATH} <= set(report.names())
    assert report.texts("#chart .ytitle") == [f"train/{ODD_KEY}"]
    report.choose(filter="<i>mine")
    assert [row["Tags"] for row in report.rows("runs")] == ["note=<i>mine</i>"]
    report.page.evaluate("Plotly.Fx.hover('chart', [{curveNumber: 0, pointNumber: 4}])")
    report.page.wait_for_selector("#chart .hovertext")
    assert report.texts("#chart .hovertext") == [f"{MARKUP}5 at 5"]
    assert report.page.locator("body img, section i, section b, svg a").count() == 0
    assert report.page.evaluate("window.ran") is None


def test_no_button_sends_the_chart_anywhere(report):
    titles = report.page.locator("#chart .modebar-btn").evaluate_all("all => all.map(b => b.dataset.title)")
    assert [title.split()[0] for title in titles] == ["Zoom", "Pan", "Autoscale", "Download"]
    with report.page.expect_download() as download:
        report.page.click("#chart .modebar-btn[data-title^=Download]")
    assert download.value.path().read_bytes().startswith(b"\x89PNG")
    report.trouble[:] = [url for url in report.trouble if not url.startswith("blob:")]
