"""What only the served page does, in a browser: following loads, edits, completions and SQL."""

import csv
import math
from urllib.parse import urlencode

import polars
import pytest
from browser_page import browser as browser
from browser_page import opened
from lakes import Lake
from logged_samples import samples, write_trl
from pytest import approx
from trainer_logs import write_args, write_file, write_state
from ui_server import ui_server

pytestmark = pytest.mark.slow

LONG = 6000


def history(steps, seed):
    return [
        {"step": step, "reward": step / 10 + seed, "reward_std": 0.1, "rewards/right/mean": step / 10}
        | {"rewards/format/mean": seed, "completions/clipped_ratio": 0.9 if seed == 2 else 0.0}
        for step in range(1, steps + 1)
    ]


def write_runs(src):
    for seed in (1, 2):
        write_state(src / f"job-{seed}" / "checkpoint-10", history(10, seed))
        write_state(src / f"job-{seed}", history(20, seed))
        write_args(src / f"job-{seed}", learning_rate=0.1, seed=seed)
    for step in (5, 15):
        write_trl(src / "job-1", step, samples(step, "<b>one</b>"))
    losses = (math.nan if step % 3 == 0 else math.sin(step) for step in range(1, LONG + 1))
    write_state(src / "long", [{"step": step, "loss": loss} for step, loss in enumerate(losses, 1)])
    write_file(src / "pointer" / "trainer_state.json", "version https://git-lfs.github.com/spec/v1\n")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_runs(folder / "src")
    lake = Lake(folder / "lake")
    lake.ingest(folder / "src")
    with ui_server("-w", lake.path, "--prefix", "/user/me") as address:
        yield lake, address


@pytest.fixture(scope="module")
def one_page(browser, served):
    with opened(browser, served[1]) as page:
        yield page


@pytest.fixture
def page(one_page):
    one_page.go()
    return one_page


def test_from_an_empty_directory_to_runs_that_grow_without_losing_the_view(browser, src, lake):
    with ui_server(src, "-w", lake.path) as address, opened(browser, address) as page:
        assert page.names() == [] and str(src) in page.said()
        write_runs(src)
        page.until(lambda: page.legend() == ["job-1", "job-2"])
        page.tick("job-2")
        page.choose("Smoothing", 5)
        page.drag("train/reward", 12, 20)
        zoomed, view = page.span("train/reward"), page.tab.url

        write_state(src / "job-2", history(40, 2))
        page.until(lambda: "40" in [row["steps_done"] for row in page.rows("Runs")])
        assert (page.span("train/reward"), page.tab.url, page.legend()) == (zoomed, view, ["job-2"])
        page.press("Zoom out")
        exact = dict(lake.rows("select x, smoothed from smoothed_curves('reward', 5) where name = 'job-2'"))
        assert len(exact) == 40 and page.line("train/reward", "job-2") == approx(exact)


def test_a_load_does_not_disturb_whoever_is_reading_or_choosing(browser, src, lake):
    write_runs(src)
    for number in range(30):
        write_file(
            src / f"pointer-{number}" / "trainer_state.json", "version https://git-lfs.github.com/spec/v1\n"
        )
    lake.ingest(src)
    with ui_server("-w", lake.path) as address, opened(browser, address) as page:

        def grow(steps):
            write_state(src / "job-1", history(steps, 1))
            write_trl(src / "job-1", steps, samples(steps, "later"))
            with page.tab.expect_response("**/api/runs"):
                lake.ingest(src)
            page.settle()

        page.follow("job-1")
        page.tab.locator(".completion").first.select_text()
        grow(25)
        assert "25" in page.tab.get_by_label("Step", exact=True).inner_text()
        assert page.tab.evaluate("String(getSelection())") == "<b>one</b> at 15, try 0"

        page.tab.get_by_label("Smoothing").click()
        grow(30)
        assert page.tab.locator("select:open").count() == 1
        page.tab.keyboard.press("Escape")
        page.until(lambda: "30" in page.tab.get_by_label("Step", exact=True).inner_text())

        page.follow("Loads")
        files = page.tab.get_by_role("region", name="Files")
        files.evaluate("node => node.scrollTo(0, 200)")
        grow(35)
        assert len(page.rows("Loads")) == 4 and files.evaluate("node => node.scrollTop") == 200


def test_a_new_run_is_drawn_though_ten_are_already(browser, src, lake):
    for seed in range(10):
        write_state(src / f"job-{seed}", history(20, seed))
    lake.ingest(src)
    with ui_server("-w", lake.path) as address, opened(browser, address) as page:
        write_state(src / "new", history(20, 10))
        lake.ingest(src)
        page.until(lambda: "new" in page.names())
        assert page.legend() == [*(f"job-{seed}" for seed in range(1, 10)), "new"]


def test_ticks_and_links_follow_a_run_that_is_merged(browser, src, lake):
    write_state(src / "first", history(10, 1))
    write_state(src / "second", history(20, 1)[10:])
    write_state(src / "other", history(20, 3))
    lake.ingest(src)
    ids = dict(lake.rows("select name, run_id from runs"))
    with ui_server("-w", lake.path) as address, opened(browser, address) as page:
        page.tick("first", "second")
        lake.run("merge", "first", "second")
        (merged,) = lake.column("select name from runs where name != 'other'")
        page.until(lambda: len(page.names()) == 2)
        assert page.legend() == [merged] and "cannot be found" not in page.said()
        for name in ("first", "second"):
            page.go(f"screen=run&run={ids[name]}")
            assert page.texts("h1") == [merged]


def test_ages_keep_up_while_no_load_commits(browser, served):
    lake, address = served
    ((run_id, logged),) = lake.rows("select run_id, epoch(last_activity_at) from runs where name = 'long'")
    loaded = lake.value("select epoch(last_ingest_at) from warehouse_status")
    with opened(browser, address) as page:
        for view, then in {"": logged, f"screen=run&run={run_id}": logged, "screen=loads": loaded}.items():
            page.tab.clock.set_fixed_time(then + 60)
            page.go(view)
            page.tab.clock.set_fixed_time(then + 10 * 86_400)
            page.until(lambda: "10 d ago" in page.tab.locator("main").inner_text())


def test_a_view_that_is_sorted_by_what_is_gone_has_a_way_out(page):
    page.go("sort=removed_tag&filter=job")
    assert "is called removed_tag" in page.said()
    page.press("Reset sorting, groups and metric")
    assert page.names() == ["job-1", "job-2"]


def test_on_a_phone_a_click_on_a_reward_curve_brings_the_completions_into_sight(browser, served):
    with opened(browser, f"{served[1]}#filter=job-1", width=390) as page:
        page.click_at("train/reward", 5)
        page.until(lambda: page.texts(".completion"))
        assert 0 <= page.tab.locator(".completion").first.bounding_box()["y"] < 1000


def test_with_only_rejected_files_it_leads_to_the_reason(browser, src, lake):
    write_file(src / "pointer" / "trainer_state.json", "version https://git-lfs.github.com/spec/v1\n")
    with ui_server(src, "-w", lake.path) as address, opened(browser, address) as page:
        page.until(lambda: "1 file could not be used" in page.said())
        page.follow("See why.")
        assert "git lfs pull" in page.rows("Files")[0]["Why, and the fix"]


def test_zooming_fetches_finer_points_and_every_nan_is_marked(page, served):
    page.tick("long")
    exact = dict(served[0].rows("select step, value from curves where name = 'long' and value is not null"))
    assert len(page.line("train/loss", "long")) < 1000
    assert set(page.figure("train/loss")["data"][-1]["x"]) == {None, *range(3, LONG + 1, 3)}
    rows = list(csv.DictReader(page.download("CSV of train/loss").read_text().splitlines()))
    assert len(rows) == LONG and sum(row["logged"] == "NaN" for row in rows) == LONG // 3

    page.drag("train/loss", 3000, 3400)
    low, high = page.span("train/loss")
    drawn = page.line("train/loss", "long")
    assert {x: y for x, y in exact.items() if low <= x <= high}.items() <= drawn.items()


def test_a_click_on_a_reward_curve_shows_what_the_model_wrote_there(page):
    page.tick("job-1")
    page.click_at("train/reward", 5)
    page.until(lambda: page.texts(".completion") == [f"<b>one</b> at 5, try {n}" for n in (0, 1)])
    assert [shape["x0"] for shape in page.figure("train/reward")["layout"]["shapes"]] == [5, 10]
    page.click_at("train/reward", 14)
    page.until(lambda: "Step 14 has none, so these are of step 15" in page.said())
    page.choose("Order", "best")
    assert page.texts(".completion") == [f"<b>one</b> at 15, try {n}" for n in (1, 0)]
    assert page.rows("Logs")[0]["Format"] == "trainer_state"
    assert {"Param": "seed", "Value": "1"} in page.rows("Params")


def test_edits(browser, src, lake):
    write_runs(src)
    lake.ingest(src)
    with ui_server("-w", lake.path) as address, opened(browser, address) as page:
        page.tick("job-2")
        page.press("Tag")
        page.type("Tag", "data")
        page.type("Value", "<i>new</i>")
        page.press("Save")
        page.press("Rename")
        page.type("Name", "job-1")
        page.press("Save")
        assert "already names the run" in page.said()
        page.type("Name", "second")
        page.press("Save")
        page.press("Exclude")
        assert page.legend() == ["second"] and page.texts(".run-list th .badge") == ["excluded"]
        assert lake.rows("select name, tag, tag_value from tags join runs using (run_id) order by tag") == [
            ("second", "data", "<i>new</i>"),
            ("second", "excluded", "true"),
        ]
        page.go("screen=compare")
        assert "as excluded or contained in another run: 1 run" in page.said()
        page.go("screen=findings&filter=second")
        page.press("Acknowledge")
        assert lake.column("select check_name from findings where acknowledged") == ["truncation"]
        page.follow("Workspace")
        assert page.tab.get_by_title("acknowledged: truncation").inner_text() == "1"
        page.follow("Findings")
        page.press("Reopen")
        assert lake.column("select check_name from findings where acknowledged") == []

    with ui_server("-w", lake.path, "--read-only") as address, opened(browser, address) as page:
        page.follow("second")
        assert page.texts(".finding") and not {"Tag", "Exclude", "Acknowledge"} & set(page.texts("button"))


def test_a_charts_sql_opens_in_the_editor_with_its_rows_chart_and_downloads(page):
    page.tick("job-2")
    drawn = page.line("train/reward", "job-2")
    page.press("SQL of train/reward")
    page.follow("Open in SQL")
    assert {float(row["x"]): float(row["smoothed"]) for row in page.rows("Result")} == approx(drawn)
    assert page.line("smoothed by x", "job-2") == drawn
    for label, read in (("Download CSV", polars.read_csv), ("Download Parquet", polars.read_parquet)):
        assert dict(read(page.download(label)).select("x", "value").rows()) == drawn


def test_a_quick_chart_neither_sums_nor_drops_rows_in_silence(page):
    def figure(rows):
        page.go(urlencode({"screen": "sql", "query": f"from (values {rows}) as given(label, y)"}))
        return page.figure("y by label")

    assert figure("('a', 1), ('a', 2)")["data"][0]["mode"] == "markers"
    page.choose("Chart", "bar")
    assert "a bar is their sum" in page.said()
    assert figure("('1', 1), ('2', 2), ('best', 3)")["layout"]["xaxis"]["type"] == "category"
    times = figure("(timestamp '2026-01-01 10:00:00.5', 1), (timestamp '2026-01-03 10:00:00.5', 2)")
    assert times["layout"]["xaxis"]["type"] == "date"
    assert times["data"][0]["x"][1] == "2026-01-03T10:00:00.500000+00:00"


def test_the_editor_has_the_schema_and_examples_and_can_cancel(page):
    page.follow("SQL")
    page.type("Find a table or column", "gain_se")
    page.tab.get_by_text("leaderboard view").click()
    page.until(lambda: "Standard error of the gain" in page.said())
    page.choose("Examples", "Which runs really learned?")
    assert {row["name"] for row in page.rows("Result")} == {"job-1", "job-2"}

    page.type("Query", "select sum(hash(range)) from range(1000000000000)")
    page.tab.get_by_role("button", name="Run", exact=True).click()
    page.tab.wait_for_timeout(500)
    page.press("Cancel")
    assert "cancelled" in page.said()
    page.type("Query", "from run_sumary")
    page.press("Run")
    assert "Did you mean run_summary" in page.said() and page.texts(".result td") == []
    page.go("screen=sql&query=select+1")
    assert page.texts(".result td") == ["1"]
    page.go("screen=sql")
    assert page.texts(".result td") == []


def test_loads_names_rejected_files_with_the_fix(page):
    page.follow("Loads")
    (file,) = page.rows("Files")
    assert file["State"] == "rejected" and "git lfs pull" in file["Why, and the fix"]
    assert page.texts("h1")[0].startswith("Last checked")


@pytest.mark.parametrize(
    ("view", "said"),
    [
        ("screen=run&run=gone", "no such run"),
        ("screen=nowhere", "no screen called nowhere"),
        ("filter=nothing", "No run passes the filter"),
        ("search=nothing", "logs a metric with"),
        ("axis=sideways", "axis cannot be sideways"),
        ("screen=compare&filter=long", "two runs or more"),
    ],
)
def test_an_empty_or_failed_view_says_why(page, view, said):
    page.go(view)
    assert said in page.said()


def test_it_says_when_there_is_no_warehouse_and_when_the_server_is_gone(browser, lake):
    with ui_server("-w", lake.path) as address, opened(browser, address) as page:
        assert "runlake ui PATH" in page.said()
        address.process.terminate()
        page.until(lambda: "The server does not answer" in page.said())
