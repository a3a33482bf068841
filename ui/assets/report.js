// What the reader has chosen, and redrawing the page to match.

// Until runs are ticked, the chart has this many lines from the top of the table.
const LINES_AT_FIRST = 10;

const state = {
  key: data.keys[0]?.key ?? "",
  axis: null,
  // These two are null until chosen, and suit the metric meanwhile.
  window: null,
  mode: null,
  ticked: new Set(),
  finding: null,
  componentSet: null,
};
const colors = new Colors();
const tables = {
  runs: new Table("runs-table", update, "Rank"),
  groups: new Table("groups-table", update),
  components: new Table("components-table", update),
  findings: new Table("findings-table", update),
};

let updating = Promise.resolve();
let waiting = 0;

/** Redraws take turns, and one that another is waiting behind is skipped. */
function update(change = {}) {
  Object.assign(state, change);
  waiting++;
  document.body.ariaBusy = "true";
  updating = updating
    .then(() => (waiting === 1 ? redraw() : null))
    .catch(reportError)
    .finally(() => (document.body.ariaBusy = String(--waiting > 0)));
}

async function redraw() {
  const metric = await metricOf(state.key);
  let lineOf = new Map();
  const columns = runColumns(metric, (run) => colors.of(lineOf.get(run)));
  const matching = tables.runs.sorted(runs.filter(runFilter(byId("filter").value, columns)), columns);
  const view = chosenView(metric);
  state.axis ??= openingAxis(metric, matching.slice(0, LINES_AT_FIRST), view);
  const chart = chartLines(metric, matching, view);
  lineOf = chart.lineOf;

  showControls(metric, view);
  byId("warnings").replaceChildren(
    ...mixWarnings(metric, [...lineOf.keys()]).map((text) =>
      element("p", { className: "warning-note" }, text),
    ),
  );
  byId("chart-hint").textContent = chart.hints.join(" ");
  showRuns(metric, matching, columns);
  showGroups(metric, matching);
  showFindings(matching);
  const step = state.finding?.key === state.key ? state.finding.step : null;
  await drawChart("chart", chart.lines, {
    axis: state.axis,
    xTitle: axisTitle([...lineOf.keys()]),
    yTitle: metric.key,
    log: byId("log").checked,
    markAt: step === null ? null : placed(runs[state.finding.run], [step], state.axis)[0],
    empty: metric.key ? `No ${metric.key} curve to draw for these runs.` : "These runs have no curves.",
  });
  await showComponents(matching);
}

function chosenView(metric) {
  const lengths = [...metric.curves.keys()]
    .map((run) => metric.figures.get(run).points)
    .sort((a, b) => a - b);
  // Smoothing would hide the spike that a finding points to.
  const suited = state.finding?.key === metric.key ? 1 : (lengths[lengths.length >> 1] ?? 0) / 10;
  const wanted = state.window ?? suited;
  const inGroups = [...metric.curves.keys()].filter((run) => run.group !== null).length;
  const mode = state.mode ?? (2 * inGroups > metric.curves.size ? "std" : "runs");
  return {
    window: metric.windows.findLast((window) => window <= wanted) ?? 1,
    mode: metric.bands.length ? mode : "runs",
  };
}

/** By steps, one long run would squeeze the others into a corner. */
function openingAxis(metric, first, { mode }) {
  const ends = first.flatMap((run) => metric.curves.get(run)?.step.at(-1) ?? []).sort((a, b) => a - b);
  const uneven = ends.at(-1) > 8 * ends[(ends.length - 1) >> 1];
  const hasBands = mode === "runs" || metric.bands.some((band) => band.axis === "progress");
  return uneven && hasBands ? "progress" : "step";
}

/** A line's identity, for its colour. No run shares it with a group. */
const bandId = (row) => JSON.stringify([row.group_name, row.variant]);

function chartLines(metric, matching, { window, mode }) {
  const logging = matching.filter((run) => metric.curves.has(run) || metric.marks.has(run));
  const ticked = matching.filter((run) => state.ticked.has(run));
  const counting = logging.filter((run) => mode === "runs" || !run.set_aside);
  const candidates = ticked.length ? logging.filter((run) => state.ticked.has(run)) : counting;

  const inView = metric.bands.filter(
    (band) => mode !== "runs" && band.axis === state.axis && band.window === window,
  );
  const bands = new Map(inView.map((band) => [bandId(band), band]));
  const bandOf = (run) => {
    const { variant, points } = metric.figures.get(run);
    const band = bands.get(bandId({ group_name: run.group, variant }));
    // Groups share one grid, on which a very short one has next to no points.
    return band?.x.length >= Math.min(points, 5) ? band : null;
  };
  const units = [...grouped(candidates, (run) => bandOf(run) ?? run)];
  const variantsOf = grouped(inView, (band) => band.group_name);
  const [lines, offAxis, lineOf] = [[], [], new Map()];
  let tried = 0;
  for (const [unit, members] of units) {
    if (!ticked.length && lines.length === LINES_AT_FIRST) break;
    tried++;
    const isBand = unit !== members[0];
    const which =
      variantsOf.get(unit.group_name)?.length > 1 ? `, ${unit.variant ?? "variant not known"}` : "";
    const line = isBand
      ? bandLine(unit, mode, unit.group_name + which)
      : runLine(metric, unit, state.axis, window);
    if (line.x.length || line.marks?.x.some((x) => x !== null)) {
      lines.push({ ...line, id: isBand ? bandId(unit) : unit.run_id });
      for (const run of members) lineOf.set(run, lines.at(-1).id);
    } else offAxis.push(unit.name);
  }
  colors.assign(lines.map((line) => line.id));

  const lacking = ticked.filter((run) => !logging.includes(run)).map((run) => run.name);
  const aside = logging
    .filter((run) => mode !== "runs" && run.set_aside)
    .map((run) => `${run.name} (${run.set_aside})`);
  const unseen = [...lineOf.keys()]
    .filter((run) => bandOf(run) && metric.marks.has(run))
    .map((run) => run.name);
  const short = lines.filter((line) => line.tooShort).map((line) => line.label);
  const unbanded = [...lineOf.keys()].filter((run) => mode !== "runs" && run.group !== null && !bandOf(run));
  const hints = [
    tried < units.length &&
      `The first ${lines.length} of ${number(units.length)} lines, in the table's order: sort, filter or tick runs to see others.`,
    lines.some((line) => line.raw) &&
      `Lines are the mean of the last ${window} points${lines.length > MOST_IN_LEGEND ? "" : ", over the logged values"}.`,
    short.length && `Too short to smooth: ${listed(short)}.`,
    lines.some((line) => line.band) &&
      "A band covers all runs of its group, whichever are ticked or filtered.",
    unbanded.length &&
      `Drawn singly, as this page has no band for them on this axis: ${listed(unbanded.map((run) => run.name))}.`,
    lines.some((line) => line.marks) && "× marks NaN or infinite values.",
    byId("log").checked &&
      lines.some((line) => line.y.some((y) => y <= 0)) &&
      "Values of zero or less are not drawn.",
    unseen.length && `Means leave out the NaN or infinite values of ${listed(unseen)}.`,
    lines.some((line) => line.y.some((y) => Math.abs(y) > LARGEST)) &&
      `Values beyond ±${LARGEST} are drawn there.`,
    offAxis.length && `No ${state.axis} logged in ${listed(offAxis)}.`,
    ticked.length
      ? "Only ticked runs are drawn."
      : aside.length && `In no band, and drawn only if ticked: ${listed(aside)}.`,
    lacking.length && `No such curve in ${listed(lacking)}.`,
  ];
  return {
    lines: lines.map((line) => ({ ...line, ...colors.style(line.id) })),
    lineOf,
    hints: hints.filter(Boolean),
  };
}

function mixWarnings(metric, drawn) {
  const described = (groups) => {
    const each = [...groups].map(
      ([what, some]) =>
        `${what ?? "not known"} (${listed(
          some.map((run) => run.name),
          1,
        )})`,
    );
    return each.slice(0, 3).join("; ") + (each.length > 3 ? `; and ${each.length - 3} more` : "");
  };
  const variants = grouped(drawn, (run) => metric.figures.get(run).variant);
  const units = grouped(
    drawn.filter((run) => run.step_unit),
    (run) => run.step_unit,
  );
  const what = metric.key.endsWith("/reward")
    ? "comes from different reward functions"
    : "differs in meaning";
  const verdict = variants.size - variants.has(null) > 1 ? "do not" : "may not";
  return [
    variants.size > 1 &&
      `${metric.key} ${what} in these runs, so its values ${verdict} compare. The Variant column tells them apart.`,
    units.size > 1 &&
      state.axis === "step" &&
      `A step means different things in these runs: ${described(units)}.`,
  ].filter(Boolean);
}

function axisTitle(drawn) {
  const units = new Set(drawn.map((run) => run.step_unit ?? "step"));
  return state.axis === "step" && units.size === 1
    ? [...units][0].replaceAll("_", " ")
    : data.axes[state.axis];
}

function showControls(metric, { window, mode }) {
  const options = metric.windows.map((each) => new Option(each === 1 ? "none" : `${each} points`, each));
  byId("smoothing").replaceChildren(...options);
  Object.assign(byId("smoothing"), { value: window, disabled: options.length === 1 });
  Object.assign(byId("mode"), { value: mode, disabled: !metric.bands.length });
  byId("mode").title = metric.bands.length ? "" : "This page has no bands for this metric.";
  byId("metric").value = state.key;
  byId("axis").value = state.axis;
}

function showRuns(metric, matching, columns) {
  const tick = (some, label) => {
    const count = some.filter((run) => state.ticked.has(run)).length;
    const checked = count > 0 && count === some.length;
    const onchange = () => {
      for (const run of some) state.ticked[count ? "delete" : "add"](run);
      update();
    };
    return element("input", {
      type: "checkbox",
      ariaLabel: label,
      checked,
      indeterminate: count && !checked,
      onchange,
    });
  };
  const ticks = {
    kind: "tick",
    header: tick(matching, "Draw all runs"),
    cell: (run) => tick([run], `Draw ${run.name}`),
  };
  tables.runs.show(matching, [ticks, ...columns]);
  byId("runs-count").textContent =
    matching.length < runs.length ? `${number(matching.length)} of ${number(runs.length)}` : "";
  const figures = [...metric.figures.values()];
  const direction = new Set(figures.map((row) => row.better).filter(Boolean));
  const better = direction.size === 1 ? `; ${direction.has("max") ? "higher" : "lower"} is better` : "";
  byId("runs-hint").replaceChildren(
    columns.some((column) => column.ofMetric)
      ? `The tinted columns are of ${metric.key}${better}. Tick runs to draw them. `
      : "",
    figures.some((row) => row.from_summary) ? "† A closing figure, as the run has no such curve. " : "",
  );
}

function showGroups(metric, matching) {
  const present = new Set(matching.map((run) => run.group));
  const sign = (row) => ({ max: -1, min: 1 })[row.better] ?? 0;
  const rows = metric.groups.filter((row) => present.has(row.group_name));
  rows.sort(
    (a, b) => collator.compare(a.variant ?? "", b.variant ?? "") || sign(a) * a.mean - sign(b) * b.mean,
  );
  byId("groups").hidden = !rows.length;
  tables.groups.show(
    rows,
    groupColumns(rows, (row) => colors.of(bandId(row))),
  );
  byId("groups-hint").textContent =
    `Over each run's tail mean of ${metric.key}. The interval is Student's, for the mean.`;
}

function showFindings(matching) {
  const present = new Set(matching);
  const rows = data.findings.filter((finding) => present.has(runs[finding.run]));
  const show = (finding) => {
    const ticked = new Set([runs[finding.run]]);
    update({ key: finding.key, ticked, finding, mode: "runs", axis: "step", componentSet: null });
    byId("curves").scrollIntoView();
  };
  byId("findings-table").hidden = !rows.length;
  tables.findings.show(rows, findingColumns(show));
  const severe = SEVERITIES.slice(0, 2).flatMap((severity) => {
    const count = rows.filter((finding) => finding.severity === severity).length;
    return count ? [badge(`${number(count)} ${severity}`, severity)] : [];
  });
  byId("findings-count").replaceChildren(...severe);
  const reasons = {
    not_logged: "Not checked, as the metric is not logged",
    too_short: "Not checked, for too few points",
  };
  const unchecked = [...grouped(data.unchecked, (row) => row.outcome)].map(
    ([outcome, some]) =>
      `${reasons[outcome]}: ${some.map((row) => `${row.check_name} (${counted(row.runs, "run")})`).join(", ")}.`,
  );
  byId("findings-hint").textContent = [rows.length ? "" : "No findings in these runs.", ...unchecked]
    .join(" ")
    .trim();
}

async function showComponents(matching) {
  const sets = matching.flatMap((run) =>
    [...grouped(components.get(run) ?? [], (row) => row.prefix)].map(([prefix, rows]) => ({
      ...{ run, prefix, rows },
      id: `${run.run_id} ${prefix}`,
      label: prefix === "train/" ? run.name : `${run.name} (${prefix.slice(0, -1)})`,
    })),
  );
  byId("components").hidden = byId("components-link").hidden = !sets.length;
  if (!sets.length) return;
  const chosen =
    sets.find(({ id }) => id === state.componentSet) ??
    sets.find(({ run }) => state.ticked.has(run)) ??
    sets[0];
  byId("components-run").replaceChildren(...sets.map(({ id, label }) => new Option(label, id)));
  byId("components-run").value = chosen.id;

  const { run, prefix, rows } = chosen;
  const own = new Colors();
  own.assign(rows);
  const wanted = [
    ...rows.map((row) => ({
      key: `${prefix}rewards/${row.component}/mean`,
      label: row.component,
      ...own.style(row),
    })),
    { key: `${prefix}reward`, label: "total reward", color: "#1c2330", dash: "dot" },
  ];
  const metrics = await Promise.all(wanted.map(({ key }) => metricOf(key)));
  const length = Math.max(...metrics.map((metric) => metric.figures.get(run)?.points ?? 0));
  const lines = metrics.map((metric, i) => {
    const window = metric.windows.findLast((each) => each <= (state.window ?? length / 10)) ?? 1;
    return { ...runLine(metric, run, state.axis, window), ...wanted[i], raw: null, window };
  });
  const window = Math.max(...lines.map((line) => line.window));
  const absent = wanted
    .slice(0, -1)
    .filter(({ key }) => !keys.has(key))
    .map(({ label }) => label);
  tables.components.show(
    rows,
    componentColumns((row) => own.of(row)),
  );
  byId("components-hint").textContent = [
    "Each function's mean, before any weights.",
    window > 1 ? `Lines are the mean of the last ${window} points.` : "",
    absent.length ? `This page has no room for the curves of ${listed(absent)}.` : "",
  ].join(" ");
  await drawChart(
    "components-chart",
    lines.filter((line) => line.x.length),
    {
      axis: state.axis,
      xTitle: axisTitle([run]),
      yTitle: "reward",
      empty: `No curves on the ${state.axis} axis for this run.`,
    },
  );
}

function start() {
  const byName = [...data.keys].sort((a, b) => collator.compare(a.key, b.key));
  const splits = grouped(byName, ({ key }) => key.split("/")[0]);
  for (const label of ["train", "eval", "test", "summary"].filter((split) => splits.has(split))) {
    const options = splits
      .get(label)
      .map(
        ({ key, runs: count }) =>
          new Option(count < runs.length ? `${key} (${counted(count, "run")})` : key, key),
      );
    byId("metric").append(element("optgroup", { label }, ...options));
  }
  for (const axis of Object.keys(data.axes)) {
    const logged =
      ["step", "progress"].includes(axis) ||
      [...knots.values()].some((own) => own[axis].some((x) => x !== null));
    byId("axis").append(
      element("option", { value: axis, disabled: !logged }, logged ? axis : `${axis} (not logged)`),
    );
  }
  const on = (id, change) => byId(id).addEventListener("input", ({ target }) => update(change(target.value)));
  on("metric", (key) => ({ key, finding: null }));
  on("axis", (axis) => ({ axis }));
  on("smoothing", (window) => ({ window: Number(window) }));
  on("mode", (mode) => ({ mode }));
  on("components-run", (componentSet) => ({ componentSet }));
  on("log", () => ({}));
  on("filter", () => ({}));
  update();
}

start();
