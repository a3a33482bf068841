// The lines of charts, read for subjects. A line has label, color, dash, x and y, and may have step, raw, band and marks.

import { source } from "runlake/store";
import { listed } from "runlake/text";
import { view, zoomSpan } from "runlake/view";

const SPREADS = { std: "mean ± standard deviation", margin: "mean and 95% interval" };

const smoothingOf = () => Math.max(Number.parseInt(view.smoothing, 10) || 1, 1);

/** For each key, its lines and the notes that belong under its chart. */
export async function readLines(keys, subjects, thinned = true) {
  const asked = { keys, axis: view.axis, smoothing: smoothingOf(), span: zoomSpan() };
  const ids = (runs) => runs.map((run) => run.run_id);
  const groups = subjects.filter((subject) => subject.runs.length > 1);
  const { bands, marks, notes } = groups.length
    ? await source.bands({
        ...asked,
        groups: Object.fromEntries(groups.map((group) => [group.label, ids(group.runs)])),
      })
    : { bands: [], marks: [], notes: [] };
  const bandsOf = (key, subject) => bands.filter((band) => band.key === key && band.group === subject.label);

  // A report holds the bands of whole groups only. Where it has none, the runs are drawn one by one.
  const isSingle = (key, subject) =>
    subject.runs.length === 1 || (!source.isLive && !bandsOf(key, subject).length);
  const singles = subjects
    .filter((subject) => keys.some((key) => isSingle(key, subject)))
    .flatMap((subject) => subject.runs);
  const curves = singles.length ? await source.curves({ ...asked, runs: ids(singles), thinned }) : [];

  return new Map(
    keys.map((key) => {
      const byRun = new Map(
        curves.filter((curve) => curve.key === key).map((curve) => [curve.run_id, curve]),
      );
      const lines = subjects.flatMap((subject) => {
        if (!isSingle(key, subject)) {
          const own = new Set(ids(subject.runs));
          const marked = marks.filter((row) => row.key === key && own.has(row.run_id));
          return groupLines(subject, bandsOf(key, subject), marked);
        }
        return subject.runs
          .filter((run) => byRun.has(run.run_id))
          .map((run) => runLine(subject, run, byRun.get(run.run_id)));
      });
      const unbanded = groups.filter(
        (group) => isSingle(key, group) && group.runs.some((run) => byRun.has(run.run_id)),
      );
      return [key, { lines, notes: [...notes, ...notesOn(key, lines, subjects, unbanded)] }];
    }),
  );
}

function runLine({ color, dash }, run, curve) {
  return {
    ...{ label: run.name, run, color, dash, variant: curve.variant, marks: curve.marks },
    ...{ x: curve.x ?? [], y: curve.smoothed ?? curve.value ?? [], step: curve.step ?? [] },
    raw: curve.smoothed && curve.value,
    smoothing: curve.smoothing ?? smoothingOf(),
    isThinned: curve.is_thinned,
  };
}

/** A line for each variant. A mean passes over NaN, so the first line bears the marks of all the runs. */
function groupLines(subject, bands, marked) {
  const lines = bands.map((band) => bandLine(subject, band, bands));
  const all = marked
    .flatMap(({ marks }) => marks.x.map((x, at) => ({ x, step: marks.step[at], kind: marks.kind[at] })))
    .filter(({ x }) => x !== null)
    .sort((a, b) => a.x - b.x);
  if (!all.length) return lines;
  const { label, color, dash } = subject;
  const [first = { label, color, dash, x: [], y: [], smoothing: smoothingOf() }, ...rest] = lines;
  const marks = Object.fromEntries(["x", "step", "kind"].map((part) => [part, all.map((one) => one[part])]));
  return [{ ...first, marks }, ...rest];
}

function bandLine({ label, color, dash }, band, ofGroup) {
  const [least, most] = [Math.min(...band.n), Math.max(...band.n)];
  const variant = ofGroup.length > 1 ? `, ${band.variant ?? "variant not known"}` : "";
  const edge = (side) => band.mean.map((mean, at) => (band[view.lines]?.[at] ?? NaN) * side + mean);
  return {
    label: `${label} (n=${least === most ? most : `${least} to ${most}`}${variant})`,
    ...{ color, dash, variant: band.variant, x: band.x, y: band.mean, n: band.n },
    band: { low: edge(-1), high: edge(1) },
    smoothing: band.smoothing ?? smoothingOf(),
  };
}

function notesOn(key, lines, subjects, unbanded) {
  const notes = [];
  const variants = [...new Set(lines.map((line) => line.variant ?? "not known"))];
  if (variants.length > 1)
    notes.push(`It differs in meaning, so the lines may not compare: ${listed(variants)}.`);
  const logging = subjects.flatMap((subject) => subject.runs).filter((run) => run.curves.has(key));
  const units = [
    ...new Set(logging.map((run) => run.step_unit).filter((unit) => unit && unit !== "unknown")),
  ];
  if (view.axis === "step" && units.length > 1)
    notes.push(`A step means different things: ${listed(units)}.`);
  const empty = lines.filter((line) => !line.x.length).map((line) => line.label);
  if (empty.length && !zoomSpan())
    notes.push(`No finite value on the ${view.axis} axis in ${listed(empty)}.`);
  const [low, high] = zoomSpan() ?? [];
  const isInZoom = (xs) => xs?.[0] <= high && xs.at(-1) >= low;
  if (zoomSpan() && !lines.some((line) => isInZoom(line.x) || isInZoom(line.marks?.x)))
    notes.push("It has no point in this part of the axis. Zoom out.");
  const cut = lines.filter((line) => view.log && line.y.some((y) => y <= 0)).map((line) => line.label);
  if (cut.length) notes.push(`A log scale leaves out values of zero or less in ${listed(cut)}.`);
  if (unbanded.length) {
    notes.push(
      `This report has no such band for ${listed(unbanded.map((group) => group.label))}, so their runs are drawn.`,
    );
  }
  const narrower = lines.find((line) => line.smoothing < smoothingOf());
  if (narrower) notes.push(`This report holds it smoothed over no more than ${narrower.smoothing}.`);
  return notes;
}

/** How the lines were made, for a picture that leaves the page. */
export function methodOf(lines) {
  const smoothing = Math.min(...lines.map((line) => line.smoothing));
  return [
    lines.some((line) => line.band) ? `Bands: ${SPREADS[view.lines]}` : "Single runs",
    smoothing > 1 ? `smoothed over ${smoothing} points` : "not smoothed",
    view.log && "log scale",
    lines.some((line) => line.marks) && "ticks at the top mark NaN or infinity",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** A query that gives a chart's figures, in the terms of the manual. */
export function sqlOf(key, subjects) {
  const text = (value) => `'${value.replaceAll("'", "''")}'`;
  const settings = `${text(key)}, axis := ${text(view.axis)}, smoothing := ${smoothingOf()}`;
  const within = zoomSpan() ? `\nwhere x between ${zoomSpan().join(" and ")}` : "";
  if (subjects.every((subject) => subject.runs.length === 1)) {
    const ids = subjects.map((subject) => text(subject.runs[0].run_id)).join(",\n    ");
    return `select name, x, smoothed, value, step\nfrom smoothed_curves(${settings}, run_ids := [\n    ${ids}\n])${within}\norder by name, step`;
  }
  const members = subjects.flatMap(({ label, runs }) =>
    runs.map((run) => `(${text(run.run_id)}, ${text(label)})`),
  );
  return (
    `-- Here all groups share one grid. The chart gives each its own.\n` +
    `with drawn (run_id, group_name) as (values\n    ${members.join(",\n    ")}\n)\n` +
    `select group_name, x, mean, n, std, ci_low, ci_high\n` +
    `from group_curves(${settings}, points := 300, groups := 'drawn')${within}\norder by group_name, x`
  );
}
