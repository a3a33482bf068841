"""Timing `runlake ui` in a real browser: on a large warehouse, and from the command against TensorBoard."""

import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from playwright.sync_api import Browser, Page, sync_playwright
from timing import RUNLAKE, Command

_QUIET = ("--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync")
_OUR_LINE = ".picture .scatterlayer path"
_TENSORBOARDS_LINE = "scalar-card line-chart"
_IDLE = "body[aria-busy=false]"
# From an action until the page is idle and has painted, by the page's own clock.
_TIMED = """async (action) => {
    const started = performance.now();
    new Function(action)();
    const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    while (document.body.getAttribute("aria-busy") !== "false") await new Promise((go) => setTimeout(go, 2));
    await frame();
    return (performance.now() - started) / 1000;
}"""
_FILTER = """const input = document.querySelector(".filter input");
input.value = "{}"; input.dispatchEvent(new Event("input"));"""
_TICK = """document.querySelectorAll(".run-list tbody input")[{}].click();"""
_ZOOM = """document.querySelector(".touchpad").dispatchEvent(new KeyboardEvent("keydown", {key: "+"}));"""


@contextmanager
def chromium() -> Iterator[Browser]:
    path = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=_QUIET)


@contextmanager
def _running(command: Command) -> Iterator[psutil.Popen]:
    process = psutil.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    try:
        yield process
    finally:
        for member in (*process.children(recursive=True), process):
            with suppress(psutil.Error):
                member.terminate()
        process.wait()


def _tab(browser: Browser) -> Page:
    tab = browser.new_page(viewport={"width": 1440, "height": 900})
    tab.set_default_timeout(300_000)
    return tab


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _open(tab: Page, address: str, line: str) -> None:
    tab.goto(address, wait_until="commit")
    tab.wait_for_selector(line, state="attached")


def workspace(browser: Browser, lake: Path) -> dict[str, float]:
    """Seconds for each action on a server that has just started, and last its peak memory in MB."""
    with _running([RUNLAKE, "ui", "-w", lake, "--port", 0, "--no-browser"]) as server, _tab(browser) as tab:
        address = server.stdout.readline().strip()
        figures = {"Opening, until the charts show": _seconds(lambda: _open(tab, address, _OUR_LINE))}
        figures["After that, until the table has its findings"] = _seconds(
            lambda: tab.wait_for_selector(_IDLE)
        )
        figures["A filter that draws ten other runs"] = tab.evaluate(_TIMED, _FILTER.format("grpo-043"))
        figures["A filter on a figure"] = tab.evaluate(_TIMED, _FILTER.format("train/reward>0.85"))
        tab.evaluate(_TIMED, _TICK.format(0))
        figures["A tick"] = tab.evaluate(_TIMED, _TICK.format(20))
        tab.evaluate(_TIMED, """document.querySelector("[data-focus=untick]").click()""")
        figures["A zoom of ten runs"] = tab.evaluate(_TIMED, _ZOOM)
        peak = Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        return figures | {"The server's peak, in MB": int(peak) / 1000}


def to_our_first_chart(browser: Browser, tree: Path, lake: Path) -> float:
    with _tab(browser) as tab:
        started = time.perf_counter()
        with _running([RUNLAKE, "ui", tree, "-w", lake, "--port", 0, "--no-browser"]) as server:
            _open(tab, server.stdout.readline().strip(), _OUR_LINE)
            return time.perf_counter() - started


def to_tensorboards_first_chart(browser: Browser, tensorboard: Path, tree: Path) -> float:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with _tab(browser) as tab:
        # Its page asks for fonts from elsewhere, and must not wait for them.
        tab.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
        started = time.perf_counter()
        with _running([tensorboard, "--logdir", tree, "--host", "127.0.0.1", "--port", port]):
            while not _answers(port):
                time.sleep(0.02)
            # With no data yet, its page would wait half a minute before it asked again.
            while not tab.request.get(f"http://127.0.0.1:{port}/data/plugin/scalars/tags").json():
                time.sleep(0.05)
            _open(tab, f"http://127.0.0.1:{port}/#timeseries", _TENSORBOARDS_LINE)
            return time.perf_counter() - started


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
