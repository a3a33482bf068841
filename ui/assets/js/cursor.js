// The cursor and the zoom that all charts share, by mouse, touch and keyboard.

import { fill, h } from "runlake/dom";
import { MARGIN } from "runlake/drawing";
import { number } from "runlake/text";
import { change, view } from "runlake/view";

const LEAST_DRAG = 6;
const MOST_IN_READOUT = 12;
const readout = h(".readout", { role: "status", hidden: true });
document.body.append(readout);

export function hideCursors() {
  readout.hidden = true;
  for (const rule of document.querySelectorAll(".cursor")) rule.hidden = true;
}

const zoomTo = (low, high) =>
  change({ zoom: [low, high].map((end) => Number(end.toPrecision(10))).join("~") });

function nearestPlace(xs, x) {
  return xs.reduce((best, one, at) => (Math.abs(one - x) < Math.abs(xs[best] - x) ? at : best), 0);
}

/** Lies over a chart's picture. `chart` has lines, range, nameOf and pick(line, place). */
export class Cursor {
  static byNode = new WeakMap();
  x = null;
  dragStart = null;

  constructor(chart) {
    this.chart = chart;
    this.rule = h(".cursor", { hidden: true });
    this.brush = h(".brush", { hidden: true });
    const label = `${chart.key}. Arrows move the cursor, plus and minus zoom, and Enter opens the point.`;
    this.node = h(
      ".touchpad",
      {
        ...{ tabindex: 0, role: "application", "aria-label": label },
        style: `inset: ${MARGIN.t}px ${MARGIN.r}px ${MARGIN.b}px ${MARGIN.l}px`,
        onpointerdown: (event) => this.#press(event),
        onpointermove: (event) => this.#move(event),
        onpointerup: (event) => this.#release(event),
        onpointercancel: () => this.#endDrag(),
        onpointerleave: hideCursors,
        onblur: hideCursors,
        ondblclick: () => change({ zoom: "" }),
        onkeydown: (event) => this.#key(event),
      },
      [this.rule, this.brush],
    );
    Cursor.byNode.set(this.node, this);
  }

  #xAt(clientX) {
    const { left, width } = this.node.getBoundingClientRect();
    const [low, high] = this.chart.range;
    return low + (high - low) * Math.min(Math.max((clientX - left) / width, 0), 1);
  }

  #share(x) {
    const [low, high] = this.chart.range;
    return (x - low) / (high - low);
  }

  #press(event) {
    if (event.button) return;
    this.dragStart = event.clientX;
    this.node.setPointerCapture(event.pointerId);
  }

  #move(event) {
    this.#show(this.#xAt(event.clientX), this.#heightAt(event));
    if (this.dragStart === null) return;
    const [from, to] = [this.dragStart, event.clientX]
      .map((at) => 100 * this.#share(this.#xAt(at)))
      .sort((a, b) => a - b);
    Object.assign(this.brush.style, { left: `${from}%`, width: `${to - from}%` });
    this.brush.hidden = false;
  }

  #release(event) {
    const start = this.dragStart;
    this.#endDrag();
    if (start === null) return;
    if (Math.abs(event.clientX - start) >= LEAST_DRAG) {
      zoomTo(...[start, event.clientX].map((at) => this.#xAt(at)).sort((a, b) => a - b));
      return;
    }
    this.#show(this.#xAt(event.clientX), this.#heightAt(event));
    // The first click of a double click, which zooms out, must not lead away.
    clearTimeout(this.picking);
    if (event.timeStamp - this.clickedAt > 300 || !this.clickedAt)
      this.picking = setTimeout(() => this.#pick(), view.zoom ? 300 : 0);
    this.clickedAt = event.timeStamp;
  }

  #endDrag() {
    this.dragStart = null;
    this.brush.hidden = true;
  }

  /** The value on the y axis under the pointer. */
  #heightAt(event) {
    const { bottom, height } = this.node.getBoundingClientRect();
    const [low, high] = this.chart.picture.layout?.yaxis.range ?? [0, 1];
    const y = low + ((high - low) * (bottom - event.clientY)) / height;
    return view.log ? 10 ** y : y;
  }

  #key(event) {
    const [low, high] = this.chart.range;
    const x = this.x ?? (low + high) / 2;
    const xs = this.chart.lines.flatMap((line) => line.x).filter((one) => one >= low && one <= high);
    const stride = event.shiftKey ? (high - low) / 10 : 0;
    const actions = {
      ArrowRight: () =>
        this.#show(xs.reduce((next, one) => (one > x + stride && one < next ? one : next), high)),
      ArrowLeft: () =>
        this.#show(xs.reduce((next, one) => (one < x - stride && one > next ? one : next), low)),
      "+": () => zoomTo((x + low) / 2, (x + high) / 2),
      "-": () => change({ zoom: "" }),
      Enter: () => this.#pick(),
      Escape: hideCursors,
    };
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }

  #pick() {
    if (this.nearest) this.chart.pick(this.nearest.line, this.nearest.at);
  }

  #show(x, y = Infinity) {
    this.x = x;
    for (const pad of document.querySelectorAll(".touchpad")) {
      const other = Cursor.byNode.get(pad);
      const share = other.#share(x);
      other.rule.hidden = !(share >= 0 && share <= 1);
      other.rule.style.left = `${100 * share}%`;
    }
    const reach = (this.chart.range[1] - this.chart.range[0]) / 40;
    const points = this.chart.lines
      .filter((line) => x >= line.x[0] - reach && x <= line.x.at(-1) + reach)
      .map((line) => ({ line, at: nearestPlace(line.x, x) }))
      .map((point) => ({ ...point, y: point.line.y[point.at] }))
      .sort((a, b) => Math.abs(a.y - y) - Math.abs(b.y - y) || b.y - a.y)
      .slice(0, MOST_IN_READOUT);
    [this.nearest] = points;
    const marked = this.chart.lines.flatMap((line) => {
      const at = line.marks ? nearestPlace(line.marks.x, x) : null;
      return at !== null && Math.abs(line.marks.x[at] - x) <= reach
        ? [[line, line.marks.kind[at], line.marks.x[at]]]
        : [];
    });
    const row = (line, value, at, isNearest) =>
      h(
        isNearest ? "tr.nearest" : "tr",
        null,
        h("td", null, h("span.swatch", { style: `color: ${line.color}` }), this.chart.nameOf(line.label)),
        h("td.number", null, value),
        h("td.number.quiet", null, `at ${number(at, 6)}`),
      );
    const rows = points
      .toSorted((a, b) => b.y - a.y)
      .map((one) => row(one.line, number(one.y, 5), one.line.x[one.at], one === this.nearest));
    fill(
      readout,
      h(
        "table",
        null,
        rows,
        marked.map((one) => row(...one)),
      ),
    );
    readout.hidden = !rows.length && !marked.length;
    this.#placeReadout(x);
  }

  #placeReadout(x) {
    const { left, width, top } = this.node.getBoundingClientRect();
    const at = left + width * this.#share(x);
    const beside = at + 16 + readout.offsetWidth < innerWidth ? at + 16 : at - 16 - readout.offsetWidth;
    readout.style.left = `${Math.max(beside, 4)}px`;
    readout.style.top = `${Math.max(Math.min(top, innerHeight - readout.offsetHeight - 4), 4)}px`;
  }
}
