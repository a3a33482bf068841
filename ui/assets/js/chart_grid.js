// The charts of some runs: the main ones, and the rest in sections. Only those in sight are read and drawn.

import { Chart } from "runlake/chart";
import { busy, button, checkbox, constants, fill, h, remark, select, showIn } from "runlake/dom";
import { darkMode } from "runlake/drawing";
import { readLines } from "runlake/lines";
import { curvesOf, headlinesOf, source, store } from "runlake/store";
import { counted } from "runlake/text";
import { change, toggled, typed, view, zoomSpan } from "runlake/view";

const MAIN = "Main";
const MOST_MAIN = 9;
const PAGE = 24;
const SMOOTHINGS = ["1", "5", "20", "100"];
const LINES = Object.entries({ runs: "single runs", std: "mean ± std", margin: "mean, 95%" });

const sectionOf = (key) =>
  key
    .split("/")
    .slice(0, key.split("/").length > 2 ? 2 : 1)
    .join("/");

/** A little wider than the lines, so that their ends show. */
function rangeOf(lines) {
  const xs = lines
    .flatMap((line) => [line.x[0], line.x.at(-1), line.marks?.x[0], line.marks?.x.at(-1)])
    .filter(Number.isFinite);
  const [low, high] = xs.length ? [Math.min(...xs), Math.max(...xs)] : [0, 1];
  const pad = (high - low) / 60 || 1;
  return [low - pad, high + pad];
}

export class ChartGrid {
  #charts = new Map();
  #sections = new Map();
  #pages = new Map();
  #subjects = [];

  /** `host` is as for Chart. With `offersBands`, lines can stand for groups. */
  constructor(host, offersBands) {
    this.host = host;
    this.offersBands = offersBands;
    const oninput = (event) => typed("search", event.target.value);
    this.search = h("input.grows", {
      type: "search",
      placeholder: "Find a metric",
      "aria-label": "Find a metric",
      oninput,
    });
    this.choices = h(".choices");
    this.controls = h(".controls", null, this.choices, this.search);
    this.node = h(".sections");

    const redraw = () => this.#subjects.length && this.#drawVisible();
    this.sight = new IntersectionObserver(redraw, { rootMargin: "100px" });
    new ResizeObserver(redraw).observe(this.node);
    darkMode.addEventListener("change", redraw);
  }

  /** `first` is a key to put before the main ones. */
  show(subjects, first) {
    this.#subjects = subjects;
    this.#showControls();
    const runs = subjects.flatMap((subject) => subject.runs);
    const keys = [...curvesOf(runs).keys()].filter((key) => source.holds?.(key) ?? true);
    const words = view.search.toLowerCase().split(/\s+/).filter(Boolean);
    const found = keys.filter((key) => words.every((word) => key.toLowerCase().includes(word)));
    const main = words.length
      ? found
      : [...new Set([...first.filter((key) => keys.includes(key)), ...headlinesOf(runs, MOST_MAIN)])];
    const others = words.length
      ? []
      : Map.groupBy(
          keys.filter((key) => !main.includes(key)),
          sectionOf,
        );

    const sections = [[MAIN, main], ...others].map(([name, own]) => this.#section(name, own));
    const why = words.length
      ? `None of these runs logs a metric with “${view.search}” in its name.`
      : "These runs have no curves. Any closing figures are in Compare, and among the table's columns.";
    const wanted =
      main.length || others.size ? sections : [remark(runs.length ? why : "There is no run to draw.")];
    // Moving a node that stays would lose the scroll position and the keyboard's place.
    if (
      wanted.some((node, place) => node !== this.node.children[place]) ||
      wanted.length !== this.node.children.length
    ) {
      fill(this.node, wanted);
    }
    return this.#drawVisible();
  }

  #showControls() {
    const choose = (name, more) => (value) => change({ [name]: value, ...more });
    const smoothings = [...new Set([...SMOOTHINGS, view.smoothing])].map((n) => [
      n,
      n === "1" ? "none" : `${n} points`,
    ]);
    fill(
      this.choices,
      select(
        "X axis",
        Object.keys(constants.axes).map((axis) => [axis, axis === "time" ? "time (s)" : axis]),
        view.axis,
        choose("axis", { zoom: "" }),
      ),
      select("Smoothing", smoothings, view.smoothing, choose("smoothing")),
      this.offersBands && select("Lines", LINES, view.lines, choose("lines")),
      checkbox("Log scale", Boolean(view.log), (isOn) => change({ log: isOn ? "1" : "" })),
      zoomSpan() && button("Zoom out", () => change({ zoom: "" })),
    );
    showIn(this.search, view.search);
  }

  #section(name, keys) {
    if (!this.#sections.has(name)) {
      const parts = { heading: h("h2.section"), grid: h(".grid"), more: h("p") };
      this.#sections.set(name, { ...parts, node: h("section", null, Object.values(parts)) });
    }
    const { heading, grid, more, node } = this.#sections.get(name);
    const isOpen = name === MAIN || view.open.includes(name);
    const toggle = () => change({ open: toggled(view.open, name, !isOpen) });
    const opener = h(
      "button",
      { onclick: toggle, "aria-expanded": String(isOpen), "data-focus": name },
      name,
      h("span.quiet", null, ` ${keys.length}`),
    );
    fill(heading, name !== MAIN && opener);
    heading.hidden = name === MAIN;

    const shown = isOpen ? keys.slice(0, this.#pages.get(name) ?? PAGE) : [];
    const cards = shown.map((key) => this.#chart(key).node);
    if (cards.length !== grid.children.length || cards.some((card, place) => card !== grid.children[place]))
      fill(grid, cards);
    const showMore = () => {
      this.#pages.set(name, shown.length + PAGE);
      change({});
    };
    fill(
      more,
      isOpen &&
        keys.length > shown.length &&
        button(`Show more (${counted(keys.length - shown.length, "metric")} left)`, showMore),
    );
    return node;
  }

  #chart(key) {
    if (!this.#charts.has(key)) {
      this.#charts.set(key, new Chart(key, this.host));
      this.sight.observe(this.#charts.get(key).node);
    }
    return this.#charts.get(key);
  }

  #drawVisible() {
    const subjects = this.#subjects;
    const choices = ["axis", "smoothing", "log", "lines", "zoom"].map((name) => view[name]);
    const drawn = subjects.map(({ label, color, dash, runs }) => [
      label,
      color,
      dash,
      runs.map((run) => run.run_id),
    ]);
    const shared = JSON.stringify([choices, drawn, store.state?.snapshot, darkMode.matches]);
    const stampOf = (chart) =>
      JSON.stringify([shared, chart.picture.clientWidth, this.host.markers(chart.key)]);
    const isInSight = ({ node }) => {
      const { top, bottom, width } = node.getBoundingClientRect();
      return width > 0 && bottom > -100 && top < innerHeight + 100;
    };
    const stale = [...this.#charts.values()].filter(
      (chart) => isInSight(chart) && chart.drawnFor !== stampOf(chart),
    );
    if (!stale.length) return Promise.resolve();
    const stamps = new Map(stale.map((chart) => [chart, stampOf(chart)]));
    for (const chart of stale) chart.drawnFor = stamps.get(chart);
    const current = () => stale.filter((chart) => chart.drawnFor === stamps.get(chart));

    return busy(async () => {
      try {
        const found = await readLines(
          stale.map((chart) => chart.key),
          subjects,
        );
        const show = (chart) =>
          chart.show(subjects, found.get(chart.key), zoomSpan() ?? rangeOf(found.get(chart.key).lines));
        await Promise.all(current().map(show));
      } catch (error) {
        await Promise.all(current().map((chart) => chart.fail(error)));
      }
    });
  }
}
