"""The page in a headless browser, driven by its labels as a person would.

TEST_BROWSER=firefox runs the same tests in Firefox: see docs/architecture.md.
"""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright import sync_api as playwright
from real_parts import missing

_OFF_THE_NETWORK = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
_PATIENCE_MS = 30_000
_SETTLED = """() => new Promise((resolve) => {
    let calm = 0;
    const look = () => {
        calm = document.body.getAttribute("aria-busy") === "false" ? calm + 1 : 0;
        if (calm > 3) resolve(); else requestAnimationFrame(look);
    };
    look();
})"""


def launch(driver):
    if os.environ.get("TEST_BROWSER") == "firefox":
        path = shutil.which("firefox") or shutil.which("firefox-esr") or missing("no Firefox on PATH")
        return driver.firefox.launch(channel="moz-firefox", executable_path=path)
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    return driver.chromium.launch(
        executable_path=path or missing("no Chromium on PATH"), args=_OFF_THE_NETWORK
    )


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        launched = launch(driver)
        yield launched
        launched.close()


@contextmanager
def opened(browser, address, width=1400, **options):
    """The page at an address. An error in its scripts, or a request to anywhere else, fails the test."""
    with browser.new_page(viewport={"width": width, "height": 1000}, **options) as tab:
        page = Page(tab, address)
        yield page
        assert page.trouble == []


class Page:
    def __init__(self, tab, address):
        self.tab, self.trouble = tab, []
        own = (address.partition("?")[0].partition("#")[0], "data:", "blob:")
        tab.set_default_timeout(_PATIENCE_MS)
        tab.on("pageerror", lambda error: self.trouble.append(error.stack or error.message))
        tab.on("request", lambda asked: asked.url.startswith(own) or self.trouble.append(asked.url))
        tab.goto(address)
        self.settle()

    def settle(self):
        self.tab.evaluate(_SETTLED)

    def go(self, view=""):
        """Shows the view that the part of an address after # holds."""
        self.tab.evaluate("view => { location.hash = view; }", view)
        self.settle()

    def until(self, condition):
        for _ in range(_PATIENCE_MS // 100):
            if condition():
                return self.settle()
            self.tab.wait_for_timeout(100)
        raise AssertionError("It did not happen.")

    def _labelled(self, label):
        return self.tab.get_by_label(label, exact=True)

    def type(self, label, text):
        self._labelled(label).fill(text)
        self.settle()

    def choose(self, label, value):
        self._labelled(label).select_option(str(value))
        self.settle()

    def tick(self, *names):
        for name in names:
            self._labelled(f"Tick {name}").click()
            self.settle()

    def press(self, name, role="button"):
        self.tab.get_by_role(role, name=name, exact=True).first.click()
        self.settle()

    def follow(self, name):
        self.press(name, "link")

    def download(self, name):
        with self.tab.expect_download() as download:
            self.press(name)
        return download.value.path()

    def texts(self, selector):
        return self.tab.locator(f"{selector} >> visible=true").all_text_contents()

    def said(self):
        return " ".join(self.texts(".remark, .caution, .problem"))

    def names(self):
        return self.tab.locator(".run-list a:visible").evaluate_all("links => links.map(link => link.title)")

    def legend(self):
        return self.texts(".legend li")

    def rows(self, label):
        script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        head, *body = self.tab.locator(f"table[aria-label='{label}'] tr:not(.group)").evaluate_all(script)
        return [dict(zip(head, row, strict=True)) for row in body]

    def chart(self, key):
        card = self.tab.get_by_role("article", name=key, exact=True)
        card.scroll_into_view_if_needed()
        self.settle()
        return card

    def figure(self, key):
        """What Plotly was given."""
        script = "node => JSON.parse(JSON.stringify({data: node.data, layout: node.layout}))"
        return self.chart(key).locator(".picture").evaluate(script)

    def line(self, key, name):
        (trace,) = (trace for trace in self.figure(key)["data"] if trace.get("name") == name)
        return dict(zip(trace["x"], trace["y"], strict=True))

    def span(self, key):
        return self.figure(key)["layout"]["xaxis"]["range"]

    def flags(self, key):
        return {flag["text"]: flag["x"] for flag in self.figure(key)["layout"].get("annotations", ())}

    def point_at(self, key, x):
        low, high = self.span(key)
        box = self.chart(key).locator(".touchpad").bounding_box()
        self.tab.mouse.move(box["x"] + box["width"] * (x - low) / (high - low), box["y"] + box["height"] / 2)

    def click_at(self, key, x):
        self.point_at(key, x)
        self.tab.mouse.down()
        self.tab.mouse.up()
        self.settle()

    def drag(self, key, start, end):
        self.point_at(key, start)
        self.tab.mouse.down()
        self.point_at(key, end)
        self.tab.mouse.up()
        self.settle()
