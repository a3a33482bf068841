// One run: its curves and findings, what it wrote, and what it is made of.

import { ChartGrid } from "runlake/chart_grid";
import { Completions } from "runlake/completions";
import { age, badge, fill, h, panel, remark, table } from "runlake/dom";
import { editButtons } from "runlake/edits";
import { findingList } from "runlake/findings_screen";
import { styleAt } from "runlake/selection";
import { findingsByRun, source, store } from "runlake/store";
import { bytes, duration, isMissing, moment, number, shown } from "runlake/text";
import { change, view } from "runlake/view";
import { isReward } from "runlake/workspace_screen";

const span = (row) => [row.first_step, row.last_step].map(shown).join(" to ");

function heading(run, details) {
  const facts = {
    status: run.status,
    steps: shown(run.steps_done) + (run.steps_planned ? ` of ${shown(run.steps_planned)}` : ""),
    left: duration(run.seconds_left),
    trainer: run.trainer,
    model: run.model,
    experiment: run.experiment,
    runtime: duration(run.runtime_seconds),
    "GPU hours": number(run.gpu_hours),
    "last logged": (source.isLive ? age : moment)(run.last_activity_at),
    id: run.run_id,
    path: details.path,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return [
    h(
      ".controls",
      null,
      h("h1", null, run.name),
      run.set_aside && badge("info", run.set_aside),
      run.tags.map((pair) => badge("tag", pair.join("="))),
      editButtons([run]),
    ),
    h(
      "dl.facts",
      null,
      known.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))),
    ),
  ];
}

function makeup({ launches, logs, checkpoints, path }) {
  const within = (file) => (file?.startsWith(`${path}/`) ? file.slice(path.length + 1) : file);
  const ofLaunches = [
    ["Launch", (row) => row.launch, true],
    ["Steps", span],
    ["Began", (row) => moment(row.began_at)],
    ["Took", (row) => duration(row.seconds), true],
    ["Ended because", (row) => row.ended_because],
  ];
  const ofLogs = [
    ["Format", (row) => row.log_format],
    ["Launch", (row) => row.launch, true],
    ["Steps", (row) => !isMissing(row.first_step) && span(row)],
    [
      "Joined because",
      (row) => [
        row.joined_because ?? (logs.length > 1 ? "The others joined it" : "It is the only log"),
        row.kept_apart_because && remark(`Kept apart from another run: ${row.kept_apart_because}`),
      ],
    ],
    ...(source.isLive ? [["File", (row) => h("span.path", null, within(row.file_path))]] : []),
  ];
  const ofCheckpoints = [
    ["Step", (row) => row.step, true],
    ["On disk", (row) => (row.on_disk ? "yes" : "no")],
    ["Size", (row) => bytes(row.checkpoint_bytes), true],
  ];
  const part = (title, columns, rows) => rows.length > 0 && panel(title, table(title, columns, rows));
  return [
    part("Logs", ofLogs, logs),
    part("Launches", ofLaunches, launches),
    part("Checkpoints", ofCheckpoints, checkpoints),
  ];
}

function paramsPanel() {
  let params = [];
  const list = h("div");
  const search = h("input.wide", {
    type: "search",
    placeholder: "Find a param",
    "aria-label": "Find a param",
    oninput: () => show(params),
  });
  function show(given) {
    params = given;
    const found = params.filter((pair) => pair.join("=").toLowerCase().includes(search.value.toLowerCase()));
    const columns = [
      ["Param", ([name]) => name],
      ["Value", ([, value]) => h("span.path", null, value ?? "unset")],
    ];
    fill(
      list,
      found.length
        ? table("Params", columns, found)
        : remark(params.length ? "No param has that text." : "This run recorded no params."),
    );
  }
  return { node: panel("Params", search, list), show };
}

export function runScreen() {
  let shownNow = { details: { launches: [], checkpoints: [], completion_steps: [] }, findings: [] };
  const markers = (key) => {
    const { details, findings } = shownNow;
    const reading = isReward(key) && view.step !== "" && details.completion_steps.length;
    return [
      ...findings
        .filter((one) => (one.key ?? key) === key && !isMissing(one.step))
        .map((one) => ({ step: one.step, kind: one.severity, label: one.check_name })),
      ...details.launches
        .slice(1)
        .map((one) => ({ step: one.first_step, kind: "launch", label: `launch ${one.launch}` })),
      ...(reading
        ? [{ step: Completions.stepOf(details.completion_steps), kind: "info", label: "completions" }]
        : []),
      ...details.checkpoints.map((one) => ({ step: one.step, kind: "checkpoint" })),
    ];
  };
  const completions = new Completions();
  const pick = (key, line, place) => {
    if (!isReward(key) || !source.isLive) return;
    change({ step: line.step[place], text: "" });
    completions.node.scrollIntoView({ block: "nearest" });
  };
  const grid = new ChartGrid({ markers, pick }, false);
  const [head, health, hint, parts, params] = [
    h("header.run-heading"),
    h("div"),
    h(".notes"),
    h(".stack"),
    paramsPanel(),
  ];
  const charts = h("section.charts", { "aria-label": "Charts" }, grid.controls, hint, grid.node);
  const side = h(".stack", null, source.isLive && completions.node, health, params.node);
  let state = null;

  return {
    node: h(".run-screen", null, head, h(".stack", null, charts, parts), side),
    title: () => store.byId.get(view.run)?.name,
    async show(isCurrent, hasArrived) {
      const run = store.byId.get(view.run);
      if (!run) throw new Error("There is no such run. It may have been forgotten.");
      const [details, found] = await Promise.all([source.run(run.run_id), findingsByRun()]);
      if (!isCurrent()) return;
      shownNow = { details, findings: found.get(run.run_id) ?? [] };
      fill(head, heading(run, details));
      fill(
        health,
        panel(
          "Findings",
          shownNow.findings.length
            ? findingList(shownNow.findings, false)
            : remark("The health checks found nothing."),
        ),
      );
      // Drawing these again would scroll them back to their tops.
      const made = JSON.stringify([run.run_id, details]);
      if (state !== made) {
        state = made;
        fill(parts, makeup(details));
        params.show(details.params);
      }
      const isDrawn = run.curves.has(view.chart) && (source.holds?.(view.chart) ?? true);
      const hints = [
        view.chart &&
          !isDrawn &&
          `There is no curve of ${view.chart} for this run${source.isLive ? "" : " in this report"}.`,
        details.checkpoints.length && "Ticks at the bottom are checkpoints.",
        details.completion_steps.length && "Click a reward curve to read what the model wrote there.",
      ];
      fill(hint, hints.some(Boolean) && remark(hints.filter(Boolean).join(" ")));
      completions.node.hidden = !details.completion_steps.length && !run.curves.has("train/reward");
      const reading = source.isLive && completions.show(run, details.completion_steps);
      await grid.show([{ label: run.name, runs: [run], ...styleAt(0) }], [view.chart]);
      await reading;
      // On a narrow screen they are far below the curve that was clicked.
      if (hasArrived && isCurrent() && view.step !== "" && details.completion_steps.length)
        completions.node.scrollIntoView({ block: "nearest" });
    },
  };
}
