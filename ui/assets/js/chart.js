// One curve's card: its picture, its notes, and the ways to take it elsewhere.

import { Cursor } from "runlake/cursor";
import { breakable, busy, button, constants, dialog, download, fill, h, problem, remark } from "runlake/dom";
import { downloadPicture, draw, lineLayout, lineTraces } from "runlake/drawing";
import { methodOf, readLines, sqlOf } from "runlake/lines";
import { source } from "runlake/store";
import { csv, shortNames } from "runlake/text";
import { addressWith, view, zoomSpan } from "runlake/view";

export const card = (title, actions, ...content) =>
  h(
    "article.chart",
    { "aria-label": title },
    h("header", null, h("h3", null, breakable(title)), h(".actions", null, actions)),
    content,
  );

function showSql(query) {
  const link = h(
    "a.button",
    { href: addressWith({ screen: "sql", query, plot: [] }), onclick: () => box.close() },
    "Open in SQL",
  );
  const box = dialog("The SQL behind this chart", h("pre", { tabindex: 0 }, query), source.isLive && link);
}

/** The buttons of a chart. Each of the three functions gives what its button needs. */
export function chartActions(title, { sql, rows, picture }) {
  const attempt = (work) => () => busy(work).catch((error) => dialog("That failed", problem(error.message)));
  return [
    sql && button("SQL", () => showSql(sql()), { "aria-label": `SQL of ${title}` }),
    rows &&
      button(
        "CSV",
        attempt(async () => download(`${title}.csv`, csv(await rows()))),
        { "aria-label": `CSV of ${title}` },
      ),
    button(
      "PNG",
      attempt(() => downloadPicture(...picture())),
      { "aria-label": `Picture of ${title}` },
    ),
  ];
}

export class Chart {
  lines = [];
  subjects = [];
  range = [0, 1];
  // What it shows, so that nothing is drawn twice.
  drawnFor = null;

  /** `host` has markers(key), with {step, kind, label}, and pick(key, line, place). */
  constructor(key, host) {
    this.key = key;
    this.host = host;
    this.picture = h(".picture");
    this.notes = h(".notes");
    const actions = chartActions(key, {
      sql: () => sqlOf(key, this.subjects),
      rows: () => this.#rows(),
      picture: () => [
        ...this.#figure(60),
        { title: key, subtitle: methodOf(this.lines), xLabel: constants.axes[view.axis] },
      ],
    });
    this.node = card(key, actions, h(".frame", null, this.picture, new Cursor(this).node), this.notes);
  }

  nameOf = (label) => this.short.get(label);

  pick(line, place) {
    this.host.pick(this.key, line, place);
  }

  async show(subjects, { lines, notes }, range) {
    Object.assign(this, { subjects, lines, range });
    this.short = shortNames(
      lines.map((line) => line.label),
      36,
    );
    fill(this.notes, notes.map(remark));
    await draw(this.picture, ...this.#figure(36));
  }

  fail(error) {
    this.drawnFor = null;
    this.lines = [];
    fill(this.notes, problem(error.message));
    return draw(this.picture, [], { xaxis: { visible: false }, yaxis: { visible: false } }).catch(() => {});
  }

  #figure(nameWidth) {
    const { lines, range } = this;
    const names = shortNames(
      lines.map((line) => line.label),
      nameWidth,
    );
    const markers = this.host
      .markers(this.key)
      .map((marker) => ({ ...marker, x: this.#placeOf(marker.step) }));
    const log = Boolean(view.log);
    return [
      lineTraces(lines, { span: zoomSpan(), log, nameOf: (label) => names.get(label) }),
      lineLayout({ range, axis: view.axis, log, markers, hasMarks: lines.some((line) => line.marks) }),
    ];
  }

  /** Where a step of the first line lies on the axis. */
  #placeOf(step) {
    if (view.axis === "step") return step;
    const { step: steps = [], x, marks } = this.lines[0] ?? {};
    if (marks?.step.includes(step)) return marks.x[marks.step.indexOf(step)] ?? NaN;
    const next = steps.findIndex((one) => one >= step);
    if (steps[next] === step) return x[next];
    if (next < 1) return NaN;
    return (
      x[next - 1] + ((x[next] - x[next - 1]) * (step - steps[next - 1])) / (steps[next] - steps[next - 1])
    );
  }

  /** Every point in view, where the picture has only those that thinning kept. */
  async #rows() {
    const { lines } = (await readLines([this.key], this.subjects, false)).get(this.key);
    const [low, high] = zoomSpan() ?? [-Infinity, Infinity];
    const finite = (value) => (Number.isFinite(value) ? value : null);
    const rows = lines.flatMap(({ label, x, y, step, raw, band, n, marks }) => [
      ...x.map((at, i) => [
        label,
        at,
        step?.[i],
        y[i],
        (raw ?? (band ? [] : y))[i],
        n?.[i],
        finite(band?.low[i]),
        finite(band?.high[i]),
      ]),
      ...(marks?.x.map((at, i) => [
        label,
        at,
        marks.step[i],
        null,
        Number(marks.kind[i].replace("inf", "Infinity")),
        null,
        null,
        null,
      ]) ?? []),
    ]);
    const header = ["line", "x", "step", "drawn", "logged", "runs", "band_low", "band_high"];
    return [header, ...rows.filter(([, x]) => x >= low && x <= high)];
  }
}
