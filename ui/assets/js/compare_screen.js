// What differs between runs, and what goes with their result.

import { card, chartActions } from "runlake/chart";
import { badge, caution, fill, h, panel, refill, remark, select, table } from "runlake/dom";
import { asText, draw } from "runlake/drawing";
import { groupChoice, runLink } from "runlake/run_table";
import { hiddenTicks, listedRuns, styleAt, tickedRuns } from "runlake/selection";
import {
  closingKeysOf,
  curvesOf,
  FIGURES,
  headlinesOf,
  readColumns,
  SEED_GROUP,
  source,
  store,
} from "runlake/store";
import { counted, exactly, isMissing, listed, number, shortNames } from "runlake/text";
import { change, toRun, view } from "runlake/view";

const MOST_SIDE_BY_SIDE = 8;
const MOST_SETTINGS = 40;
const MOST_SCATTERS = 6;
const MOST_GROUPS = 200;
const VERDICTS = { better: "good", worse: "critical" };

const verdict = (row) => badge(VERDICTS[row.verdict] ?? "tag", row.verdict);
const signed = (value) => (value > 0 ? "+" : "") + number(value, 3);
const interval = (text, middle, high) =>
  isMissing(middle) ? "" : text + (isMissing(high) ? "" : ` ± ${number(high - middle, 2)}`);
const remarks = (part) => [part.warnings.map(caution), part.notes.map(remark)];
const more = (all, most, noun) =>
  all.length > most &&
  remark(`And ${counted(all.length - most, `more ${noun}`)}. Filter or tick runs to see those.`);

function differences(runs, settings, values) {
  if (!settings.length)
    return remark(
      "No param that they share differs. What sets them apart may be unrecorded, such as the data.",
    );
  const valueIn = (name, run) => exactly(values.get(name)(run));
  const tally = (name) => {
    const byValue = [...Map.groupBy(runs, (run) => valueIn(name, run) || "(none)")].sort(
      (a, b) => b[1].length - a[1].length,
    );
    return h(
      "span.path",
      null,
      listed(
        byValue.map(([value, own]) => `${value} ×${own.length}`),
        6,
      ),
    );
  };
  const short = shortNames(
    runs.slice(0, MOST_SIDE_BY_SIDE).map((run) => run.name),
    24,
  );
  const ofRun = (run) => [
    runLink(run, short.get(run.name)),
    (name) => h("span.path", null, valueIn(name, run)),
  ];
  const columns =
    runs.length > MOST_SIDE_BY_SIDE ? [["Values, and how many runs have each", tally]] : runs.map(ofRun);
  return [
    table("What differs", [["Setting", (name) => name], ...columns], settings.slice(0, MOST_SETTINGS)),
    more(settings, MOST_SETTINGS, "setting"),
  ];
}

/** A group's interval as a bar, on the scale of all of them. */
function whisker(row, [low, high]) {
  const at = (value) => (100 * (value - low)) / (high - low || 1);
  const [from, to] = [at(row.ci_low ?? row.mean), at(row.ci_high ?? row.mean)];
  return h(
    ".whisker",
    { "aria-hidden": "true" },
    h("span", { style: `left: ${from}%; width: ${to - from}%` }),
    h("i", { style: `left: ${at(row.mean)}%` }),
  );
}

function groupTable(part) {
  const rows = part.rows.slice(0, MOST_GROUPS);
  const ends = rows.flatMap((row) => [row.ci_low ?? row.mean, row.ci_high ?? row.mean]);
  const scale = [Math.min(...ends), Math.max(...ends)];
  const hasVariants = new Set(rows.map((row) => row.variant)).size > 1;
  const columns = [
    [
      "Group",
      (row) => [
        h("span.path", null, row.group_name),
        hasVariants && remark(row.variant ?? "variant not known"),
      ],
    ],
    ["n", (row) => row.n, true],
    [
      "Mean",
      (row) =>
        interval(number(row.mean), row.mean, row.ci_high) +
        (row.caveat === "no spread" ? " (no spread)" : ""),
      true,
    ],
    ["95% interval", (row) => whisker(row, scale)],
    ["Difference", (row) => interval(signed(row.difference), row.difference, row.difference_high), true],
    ["Verdict", verdict],
  ];
  return [
    rows.length > 0 && table("Groups", columns, rows),
    more(part.rows, MOST_GROUPS, "group"),
    remarks(part),
  ];
}

function effectTables(part) {
  const columns = [
    ["Setting", (row) => row.param],
    [
      "Change",
      (row) => !isMissing(row.effect) && h("span.path", null, `${row.from_value} → ${row.to_value}`),
    ],
    ["Effect", (row) => interval(signed(row.effect), row.effect, row.ci_high), true],
    ["Verdict", verdict],
    ["Changed with", (row) => row.confounded_with && listed(row.confounded_with.split(", "))],
  ];
  const sweeps = Map.groupBy(
    part.rows.filter((row) => row.verdict !== "derived"),
    (row) => row.sweep,
  );
  const tables = [...sweeps.values()]
    .slice(0, MOST_SCATTERS)
    .map((rows) => [
      h("h3", null, `${counted(rows[0].runs, "run")} in ${listed((rows[0].experiments ?? "").split(", "))}`),
      table("Effects", columns, rows.slice(0, MOST_SETTINGS)),
      more(rows, MOST_SETTINGS, "setting"),
    ]);
  const method =
    tables.length > 0 &&
    remark(
      "An effect is the change in the figure with the other settings held. A sweep's intervals hold together at 95%.",
    );
  return [tables, more([...sweeps], MOST_SCATTERS, "sweep"), method, remarks(part)];
}

/** A card with one setting against the result, and the function that draws it once it has its place. */
function scatter(setting, runs, read, resultOf, key) {
  const points = runs.filter((run) => !isMissing(read(run)) && !isMissing(resultOf(run)));
  const values = points.map(read);
  const isNumeric = values.every((value) => typeof value === "number");
  const isWide = isNumeric && Math.min(...values) > 0 && Math.max(...values) >= 20 * Math.min(...values);
  const short = shortNames(isNumeric ? [] : values.map(String), 16);
  const trace = {
    ...{
      type: "scatter",
      mode: "markers",
      showlegend: false,
      y: points.map(resultOf),
      text: points.map((run) => asText(run.name)),
    },
    x: isNumeric ? values : values.map((value) => asText(short.get(String(value)))),
    marker: { color: styleAt(0).color, size: 8, opacity: 0.75 },
    hovertemplate: "%{text}<br>%{y:.4~g}<extra></extra>",
  };
  const xaxis = {
    type: isNumeric ? (isWide ? "log" : "linear") : "category",
    fixedrange: true,
    automargin: true,
  };
  const layout = { xaxis, yaxis: { fixedrange: true }, hovermode: "closest" };
  const text = (value) => `'${value.replaceAll("'", "''")}'`;
  const column = (store.renamedParams.get(setting) ?? setting).replaceAll('"', '""');
  const actions = chartActions(setting, {
    sql: () =>
      `select leaderboard.name, run_params."${column}", leaderboard.${view.figure}\nfrom leaderboard join run_params using (run_id)\n` +
      `where leaderboard.key = ${text(key)} and run_id in (${points.map((run) => text(run.run_id)).join(", ")})`,
    rows: () => [["name", setting, key], ...points.map((run) => [run.name, read(run), resultOf(run)])],
    picture: () => [
      [trace],
      layout,
      { title: key, subtitle: `${FIGURES[view.figure]}, one dot for each run`, xLabel: setting },
    ],
  });
  const picture = h(".picture");
  const paint = async () => {
    await draw(picture, [trace], layout, true);
    picture.on("plotly_click", (event) => change(toRun(points[event.points[0].pointIndex])));
  };
  return { node: card(setting, actions, h(".frame", null, picture)), paint };
}

export function compareScreen() {
  const node = h(".compare");
  return {
    node,
    filters: true,
    async show(isCurrent) {
      const listing = await listedRuns();
      if (!isCurrent()) return null;
      const ticked = tickedRuns();
      const chosen = ticked.length ? ticked : listing.filter((run) => !run.set_aside);
      const opening = chosen.filter((run) => store.opening.includes(run.run_id));
      const main = headlinesOf(opening.length ? opening : chosen, 9).filter(
        (key) => store.keys.get(key).better,
      );
      const keys = [
        ...new Set([
          ...(source.about?.metrics ?? []),
          ...main,
          ...curvesOf(chosen).keys(),
          ...closingKeysOf(chosen),
          view.metric,
        ]),
      ].filter((key) => store.keys.has(key) && (source.holds?.(key) ?? true));
      const key = view.metric || keys[0];
      if (chosen.length < 2 || !key) {
        fill(
          node,
          remark(
            "Comparing takes two runs or more that have figures. Tick others in the workspace, or widen the filter.",
          ),
        );
        return listing;
      }

      const result = `${key}:${view.figure}`;
      const resultOf = (await readColumns([result])).get(result);
      const runs = ticked.length ? chosen : chosen.filter((run) => !isMissing(resultOf(run)));
      const ids = runs.map((run) => run.run_id);
      if (!isCurrent()) return null;
      const choices = [
        select(
          "Metric",
          keys.map((one) => [one, one]),
          key,
          (metric) => change({ metric }),
        ),
        select("Figure", Object.entries(FIGURES), view.figure, (figure) => change({ figure })),
      ];
      if (!ids.length) {
        const why = remark(`None of these runs has a ${view.figure} for ${key}. Choose another.`);
        fill(node, h(".controls.whole", null, choices, why));
        return listing;
      }
      // A report holds the comparison of its own groups only.
      const group = source.isLive ? view.group : source.about.view.group;
      const groupBy = group && group !== SEED_GROUP ? [group] : [];
      const [settings, compared] = await Promise.all([
        source.differing(ids),
        source.comparison({ runs: ids, key, figure: view.figure, group_by: groupBy }),
      ]);
      const values = await readColumns(settings.slice(0, MOST_SETTINGS));
      if (!isCurrent()) return null;

      const counting = runs.filter((run) => !run.set_aside);
      const scatters = settings
        .slice(0, MOST_SCATTERS)
        .map((name) => scatter(name, counting, values.get(name), resultOf, key));
      const frozen = source.isLive
        ? null
        : remark(
            compared
              ? "This was worked out for all runs of the report. Its filter and ticks do not apply."
              : "The report holds this only for the means of its main metrics.",
          );
      const lacking = chosen.length - runs.length;
      const aside = ticked.length ? 0 : listing.length - chosen.length;
      const hidden = hiddenTicks(listing);
      refill(
        node,
        h(
          ".controls.whole",
          null,
          h("h1", null, `${counted(runs.length, ticked.length ? "ticked run" : "run")}`),
          choices,
          source.isLive && groupChoice(settings, "seeds"),
          hidden.length > 0 && remark(`Ticked, and so here though the filter hides them: ${listed(hidden)}.`),
          aside > 0 && remark(`Left out, as excluded or contained in another run: ${counted(aside, "run")}.`),
          lacking > 0 && remark(`Left out, with no such figure: ${counted(lacking, "run")}.`),
        ),
        panel(
          groupBy.length ? `Groups by ${group}` : "Seed groups",
          frozen,
          compared && groupTable(compared.groups),
        ),
        panel(
          "Which settings go with the result",
          frozen?.cloneNode(true),
          compared && effectTables(compared.effects),
        ),
        scatters.length > 0 &&
          h(
            "section.whole",
            null,
            h("h2", null, `Each setting against ${key}`),
            h(
              ".grid",
              null,
              scatters.map((one) => one.node),
            ),
          ),
        h(".whole", null, panel("What differs", differences(runs, settings, values))),
      );
      await Promise.all(scatters.map((one) => one.paint()));
      return listing;
    },
  };
}
