// An editor for SQL, with the schema, examples, the result and a chart of it.

import { card, chartActions } from "runlake/chart";
import { busy, button, download, fill, h, problem, remark, select, showIn, table } from "runlake/dom";
import { asText, draw } from "runlake/drawing";
import { ask, request } from "runlake/live_source";
import { styleAt } from "runlake/selection";
import { store } from "runlake/store";
import { counted, number, shortNames } from "runlake/text";
import { change, typed, view } from "runlake/view";

const ROWS_SHOWN = 500;
const MOST_SERIES = 30;
const KINDS = { lines: "lines", markers: "dots", bar: "bars" };

const isNumeric = (column) =>
  /int|double|float|decimal/i.test(column.type) && !/interval|[[(]\D/i.test(column.type);

function cellText(value) {
  if (value === null) return h("span.quiet", null, "null");
  if (typeof value === "number") return Number.isInteger(value) ? String(value) : number(value, 6);
  return h("span.path", null, typeof value === "object" ? JSON.stringify(value) : String(value));
}

function schemaList(relations, text, insert) {
  const holds = (...texts) => texts.join(" ").toLowerCase().includes(text.toLowerCase());
  const found = relations.filter((one) =>
    holds(one.name, one.description, ...one.columns.map((column) => column.name)),
  );
  const quoted = (name) => (/^[a-z_]\w*$/i.test(name) ? name : `"${name.replaceAll('"', '""')}"`);
  const column = ({ name, type, description }) =>
    h(
      "li",
      null,
      button(name, () => insert(quoted(name))),
      h("span.quiet", null, ` ${type}`),
      description && remark(description),
    );
  const entry = (relation) => {
    const content = h("div");
    const ontoggle = () =>
      fill(
        content,
        remark(relation.description),
        button(relation.call, () => insert(relation.call.replace(/\(.*/s, "()"))),
        h("ul", null, relation.columns.map(column)),
      );
    return h(
      "details",
      { ontoggle },
      h("summary", null, relation.name, h("span.quiet", null, ` ${relation.kind}`)),
      content,
    );
  };
  return found.length ? found.map(entry) : remark("No table or column has that text.");
}

/** Fills `node` with a chart of the result. view.plot has its kind, x, y and series, where the user chose them. */
async function quickChart(node, { columns, rows }) {
  const names = columns.map((column) => column.name);
  const numeric = columns.filter(isNumeric).map((column) => column.name);
  if (!numeric.length || !rows.length) return fill(node);
  const axis = numeric.find((name) => /^(x|step|epoch|tokens)$/.test(name));
  const label = names.find((name) => /name$/.test(name)) ?? names.find((name) => !numeric.includes(name));
  const measures = numeric.filter((name) => name !== axis && !/^(rank|n|step)$/.test(name));
  const read = (name) => (row) => row[names.indexOf(name)];
  const repeats = (name, some) => new Set(some.map(read(name))).size < some.length;
  const usual = [
    axis ? "lines" : label && !repeats(label, rows) ? "bar" : "markers",
    axis ?? label ?? numeric[0],
    (axis || label ? measures[0] : measures[1]) ?? numeric[0],
    (axis && label) || "",
  ];
  const allowed = [Object.keys(KINDS), names, numeric, ["", ...names]];
  const chosen = usual.map((fallback, place) =>
    allowed[place].includes(view.plot[place]) ? view.plot[place] : fallback,
  );
  const [kind, x, y, series] = chosen;
  // Left to guess, Plotly takes names that are mostly digits for numbers, and drops the others.
  const isTime = /^(date|timestamp[\w ]*)$/.test(columns[names.indexOf(x)].type);
  const type = numeric.includes(x) ? "linear" : isTime ? "date" : "category";

  const parts = [...Map.groupBy(rows, series ? (row) => String(read(series)(row)) : () => y)];
  const [short, ticks] = [
    parts.map(([name]) => name),
    type === "category" ? rows.map((row) => String(read(x)(row))) : [],
  ].map((texts) => shortNames(texts, 28));
  const traces = parts.slice(0, MOST_SERIES).map(([name, own], slot) => ({
    ...(kind === "bar" ? { type: "bar" } : { type: "scatter", mode: kind, line: styleAt(slot) }),
    ...{ name: asText(short.get(name)), marker: { color: styleAt(slot).color }, y: own.map(read(y)) },
    x: own.map(read(x)).map((value) => (type === "category" ? asText(ticks.get(String(value))) : value)),
  }));
  const layout = {
    showlegend: Boolean(series),
    hovermode: "closest",
    xaxis: { type, automargin: true },
    yaxis: { automargin: true },
  };
  const choice = (title, place, text = (one) => one || "none") =>
    select(
      title,
      allowed[place].map((one) => [one, text(one)]),
      chosen[place],
      (value) => change({ plot: chosen.with(place, value) }),
    );
  const picture = h(".picture");
  const actions = chartActions(y, {
    picture: () => [traces, layout, { title: y, subtitle: "The rows of a query, not smoothed", xLabel: x }],
  });
  fill(
    node,
    h(
      ".controls",
      null,
      choice("Chart", 0, (one) => KINDS[one]),
      choice("X", 1),
      choice("Y", 2),
      choice("Series", 3),
    ),
    card(
      `${y} by ${x}`,
      actions,
      h(".frame.tall", null, picture),
      kind === "bar" &&
        parts.some(([, own]) => repeats(x, own)) &&
        remark(`Rows with the same ${x} are stacked, so a bar is their sum.`),
      parts.length > MOST_SERIES && remark(`These are the first ${MOST_SERIES} of ${parts.length} series.`),
    ),
  );
  return draw(picture, traces, layout, true);
}

export function sqlScreen() {
  let [schema, schemaOf, running, answer, ran] = [null, null, null, null, null];
  const [examples, list, outcome, chart, result, limits] = [
    h(".choices"),
    h(".schema-list"),
    h("div", { role: "status" }),
    h(".stack"),
    h(".result"),
    h("div"),
  ];
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run();
  const oninput = () => {
    ran = editor.value;
    typed("query", editor.value);
  };
  const editor = h("textarea", {
    "aria-label": "Query",
    placeholder: "from run_summary",
    spellcheck: "false",
    rows: 9,
    onkeydown,
    oninput,
  });
  const cancel = button("Cancel", () => running && ask("sql/cancel", { id: running }).catch(() => {}), {
    hidden: true,
  });

  /** Sends the query to a route. Only one runs at a time. */
  const send = (path, extra, handle) =>
    busy(async () => {
      if (running) await ask("sql/cancel", { id: running }).catch(() => {});
      const id = Math.random().toString(36).slice(2);
      running = id;
      cancel.hidden = false;
      fill(outcome, remark("Running…"));
      try {
        const response = await request(path, { query: editor.value || editor.placeholder, id, ...extra });
        if (running === id) await handle(response);
      } catch (error) {
        if (running === id) fill(outcome, problem(error.message));
      }
      if (running === id) [running, cancel.hidden] = [null, true];
    });

  function run() {
    ran = editor.value;
    answer = null;
    fill(result);
    fill(chart);
    return send("sql", {}, async (response) => {
      answer = await response.json();
      const { columns, rows, truncated, seconds } = answer;
      const cut = truncated ? " There are more: a download has them all." : "";
      fill(
        outcome,
        remark(
          `${counted(rows.length, "row")} in ${number(seconds, 2)} s.${rows.length > ROWS_SHOWN ? ` The grid has the first ${ROWS_SHOWN}.` : ""}${cut}`,
        ),
      );
      const grid = columns.map((column, place) => [
        h("span", { title: column.type }, column.name),
        (row) => cellText(row[place]),
        isNumeric(column),
      ]);
      fill(result, table("Result", grid, rows.slice(0, ROWS_SHOWN)));
      await quickChart(chart, answer);
    });
  }

  const save = (format) => () =>
    send("sql/download", { format }, async (response) => {
      download(`result.${format}`, await response.blob());
      fill(outcome, remark(`Downloaded result.${format}.`));
    });
  const insert = (text) => {
    editor.setRangeText(text, editor.selectionStart, editor.selectionEnd, "end");
    editor.focus();
    oninput();
  };
  const showSchema = () => fill(list, schemaList(schema.relations, search.value, insert));
  const search = h("input.wide", {
    type: "search",
    placeholder: "Find a table or column",
    "aria-label": "Find a table or column",
    oninput: showSchema,
  });
  const buttons = [
    button("Run", run, { class: "primary", title: "Ctrl+Enter" }),
    cancel,
    button("Download CSV", save("csv")),
    button("Download Parquet", save("parquet")),
  ];

  return {
    node: h(
      ".sql",
      null,
      h(".stack", null, editor, h(".controls", null, buttons, examples), outcome, result, chart),
      h("aside.panel", null, h("h2", null, "Schema"), search, list, limits),
    ),
    async show() {
      showIn(editor, view.query);
      if (ran && !view.query) {
        [ran, answer] = [null, null];
        for (const part of [outcome, result, chart]) fill(part);
      }
      // A query that came by a link, an example or Back is run at once. One that is being typed is not.
      if (view.query !== ran && view.query) run();
      else if (answer && document.activeElement !== editor) await quickChart(chart, answer);
      if (schemaOf === store.params.join()) return;
      schema = await ask("schema");
      schemaOf = store.params.join();
      showSchema();
      const choose = (title) => {
        const example = schema.examples.find((one) => one.title === title);
        if (example) change({ query: `-- ${example.title}\n${example.sql.trim()}`, plot: [] });
      };
      fill(
        examples,
        select(
          "Examples",
          [["", "From the cookbook…"], ...schema.examples.map((one) => [one.title, one.title])],
          "",
          choose,
        ),
      );
      const { seconds, memory_mb: memory, rows, download_rows: most } = schema.limits;
      fill(
        limits,
        remark(
          `A query can only read this warehouse. It has ${seconds} s and ${number(memory)} MB, and gives ${counted(rows, "row")}, or ${number(most)} as a download.`,
        ),
      );
    },
  };
}
