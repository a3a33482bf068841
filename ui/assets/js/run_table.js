// The table of runs, with the user's columns.

import { age, badge, button, dialog, fill, h, latestOnly, problem, remark, select } from "runlake/dom";
import { editButtons } from "runlake/edits";
import { groupsBy, tickedRuns } from "runlake/selection";
import {
  closingKeysOf,
  columnCalled,
  columnNames,
  FIGURES,
  findingsByRun,
  headingOf,
  headlinesOf,
  readColumns,
  SEED_GROUP,
  source,
  store,
} from "runlake/store";
import { counted, duration, moment, shortNames, shown } from "runlake/text";
import { addressWith, change, toRun, view } from "runlake/view";

const PAGE = 60;
const NAME_WIDTH = 34;
const MOST_OFFERED = 60;
const FORMATS = {
  started_at: moment,
  last_activity_at: source.isLive ? age : moment,
  runtime_seconds: duration,
  seconds_left: duration,
  progress: (share) => (typeof share === "number" ? `${Math.floor(100 * share)}%` : ""),
};

export const runLink = (run, text = run.name, changes = {}) =>
  h(
    "a",
    { href: addressWith(toRun(run, changes)), title: run.name, "data-focus": `open ${run.run_id}` },
    text,
  );

export const swatch = (style) =>
  h(style ? `span.swatch.${style.dash}` : "span.swatch.none", style && { style: `color: ${style.color}` });

/** The drop-down that groups runs by a column. */
export function groupChoice(columns, none = "nothing") {
  const names = [...new Set([SEED_GROUP, "experiment", "trainer", ...columns, view.group])].filter(
    (name) => name && !name.includes(":"),
  );
  return select("Group by", [["", none], ...names.map((name) => [name, name])], view.group, (group) =>
    change({ group }),
  );
}

/** The columns before the user has chosen any: the result, and the settings that differ. */
async function usualColumns() {
  const runs = store.opening.map((id) => store.byId.get(id));
  const keys = runs.length ? headlinesOf(runs, 2) : closingKeysOf(store.runs).slice(0, 2);
  const results = keys.map((key) => `${key}:tail_mean`);
  const settings = runs.length > 1 ? await source.differing(store.opening) : [];
  return ["findings", ...results, ...settings.slice(0, 3), "steps_done", "status", "last_activity_at"];
}

export class RunTable {
  #rows = PAGE;
  #columns = [];
  #hasFindings = false;

  constructor() {
    this.bar = h(".controls");
    this.body = h(".scroller.run-list", { tabindex: 0, role: "region", "aria-label": "Runs" });
    this.node = h("section.runs", null, this.bar, this.body);
  }

  show = latestOnly(async (isCurrent, runs, subjects) => {
    try {
      const names = view.columns.length
        ? view.columns.filter(Boolean).map(columnCalled)
        : await usualColumns();
      const [values, groupOf] = await Promise.all([
        readColumns(names.filter((name) => name !== "findings")),
        view.group && groupsBy(view.group),
      ]);
      const draw = (found) => isCurrent() && this.#draw({ runs, subjects, names, values, groupOf, found });
      // At first, findings can take a second or two, and the rest does not wait for them.
      if (!this.#hasFindings) draw(null);
      draw(names.includes("findings") ? await findingsByRun() : null);
      this.#hasFindings = true;
    } catch (error) {
      if (isCurrent())
        fill(
          this.body,
          problem(error.message),
          button("Reset the table", () => change({ columns: [], group: "" })),
        );
    }
  });

  #draw({ runs, subjects, names, values, groupOf, found }) {
    this.#columns = names;
    const ticked = tickedRuns();
    fill(
      this.bar,
      groupChoice(names.filter((name) => store.params.includes(name))),
      button("Columns", () => this.#chooseColumns()),
      ticked.length > 0 && [
        button(`Untick ${ticked.length}`, () => change({ ticks: [] }), { "data-focus": "untick" }),
        editButtons(ticked),
      ],
    );
    if (!runs.length) {
      fill(this.body, remark("No run passes the filter."));
      return;
    }
    const groups = groupOf ? withHeadings(runs, groupOf) : new Map([[null, runs]]);
    const headingOver = new Map([...groups].flatMap(([group, own]) => own.map((run) => [run, group])));
    const visible = [...groups.values()].flat().slice(0, this.#rows);
    const short = shortNames(
      visible.map((run) => run.name),
      NAME_WIDTH,
    );
    const styles = new Map(subjects.flatMap((subject) => subject.runs.map((run) => [run, subject])));

    const cell = (run, name) => {
      if (name === "findings") return h("td", null, found ? findingsCell(found.get(run.run_id) ?? []) : "…");
      const value = values.get(name)(run);
      const text = (Object.hasOwn(FORMATS, name) ? FORMATS[name] : shown)(value);
      return h(
        typeof value === "number" ? "td.number" : "td",
        { title: String(value ?? "") },
        typeof text === "string" ? shortNames([text], 28).get(text) : text,
      );
    };
    const row = (run) => {
      const aside =
        run.set_aside && h("span.badge.info", { title: run.set_aside }, run.set_aside.split(" ")[0]);
      const name = h(
        "th",
        { scope: "row" },
        tickBox([run], run.name),
        swatch(styles.get(run)),
        runLink(run, short.get(run.name)),
        aside,
      );
      return h(
        "tr",
        null,
        name,
        names.map((column) => cell(run, column)),
      );
    };
    const body = [...Map.groupBy(visible, (run) => headingOver.get(run))].map(([group, own]) => {
      const all = groups.get(group);
      const heading =
        group &&
        h(
          "tr.group",
          null,
          h(
            "th",
            { colspan: names.length + 1 },
            tickBox(all, group),
            group,
            h("span.quiet", null, ` ${all.length}`),
          ),
        );
      return h("tbody", null, heading, own.map(row));
    });
    const isNumeric = (name) =>
      values.has(name) && visible.some((run) => typeof values.get(name)(run) === "number");
    const head = h(
      "tr",
      null,
      sorter("name", false, tickBox(runs, "all listed runs")),
      names.map((name) => sorter(name, isNumeric(name))),
    );
    const showMore = () => {
      this.#rows *= 3;
      change({});
    };
    const more =
      runs.length > visible.length &&
      h("p", null, button(`Show more (${counted(runs.length - visible.length, "run")} left)`, showMore));
    fill(this.body, h("table", { "aria-label": "Runs" }, h("thead", null, head), body), more);
  }

  #chooseColumns() {
    const list = h(".column-list");
    let chosen = this.#columns;
    const option = (name) => {
      const onchange = (event) => {
        chosen = event.target.checked ? [...chosen, name] : chosen.filter((one) => one !== name);
        change({ columns: chosen.length ? chosen : [""] });
      };
      return h(
        "label.check",
        null,
        h("input", { type: "checkbox", checked: chosen.includes(name), onchange }),
        headingOf(name),
      );
    };
    const offer = (text) => {
      const matching = columnNames().filter(
        (name) => name !== "name" && name.toLowerCase().includes(text.toLowerCase()),
      );
      const figures = text ? Object.keys(FIGURES) : ["tail_mean"];
      const names = matching.flatMap((name) =>
        store.keys.has(name) ? figures.map((figure) => `${name}:${figure}`) : [name],
      );
      const all = [...new Set([...(text ? [] : chosen), ...names])];
      const rest =
        all.length > MOST_OFFERED && remark(`And ${all.length - MOST_OFFERED} more. Type to find them.`);
      fill(
        list,
        all.slice(0, MOST_OFFERED).map(option),
        rest,
        !all.length && remark("No param, tag or metric has that in its name."),
      );
    };
    const search = h("input.wide", {
      type: "search",
      "aria-label": "Find a column",
      placeholder: "Find a param, tag or metric",
      oninput: (event) => offer(event.target.value),
    });
    offer("");
    dialog(
      "Columns",
      search,
      list,
      remark("A metric without a figure after it is the mean of its curve's last tenth."),
    );
    search.focus();
  }
}

/** The runs by group. Those with no other seed share one heading, at the end. */
function withHeadings(runs, groupOf) {
  const groups = [...Map.groupBy(runs, groupOf)];
  const isAlone = ([group, own]) => own.length === 1 && group === own[0].name;
  const alone = groups.filter(isAlone).flatMap(([, own]) => own);
  return new Map([
    ...groups.filter((group) => !isAlone(group)),
    ...(alone.length ? [["No other seed", alone]] : []),
  ]);
}

function findingsCell(findings) {
  const kinds = Map.groupBy(
    findings.toSorted((a, b) => a.acknowledged - b.acknowledged),
    (finding) => (finding.acknowledged ? "acknowledged" : finding.severity),
  );
  return [...kinds].map(([kind, own]) => {
    const mark = badge(kind === "acknowledged" ? "tag" : kind, own.length);
    mark.title = `${kind}: ${own.map((finding) => finding.check_name).join(", ")}`;
    return mark;
  });
}

function tickBox(runs, label) {
  const ticks = new Set(view.ticks);
  const onchange = (event) => {
    for (const run of runs) ticks[event.target.checked ? "add" : "delete"](run.run_id);
    change({ ticks: [...ticks] });
  };
  const checked = runs.every((run) => ticks.has(run.run_id));
  return h("input", {
    type: "checkbox",
    checked,
    onchange,
    "aria-label": `Tick ${label}`,
    "data-focus": `tick ${label}`,
  });
}

function sorter(name, isNumeric, before) {
  const order = { [name]: "ascending", [`-${name}`]: "descending" }[view.sort];
  // The first click puts the best, the most or the latest on top.
  const better = store.keys.get(name.replace(/:\w+$/, ""))?.better;
  const ways =
    better === "max" || /findings$|_at$/.test(name) ? [`-${name}`, name, ""] : [name, `-${name}`, ""];
  const sort = () => change({ sort: ways[(ways.indexOf(view.sort) + 1) % ways.length] });
  return h(
    isNumeric ? "th.number" : "th",
    { scope: "col", "aria-sort": order },
    before,
    button(headingOf(name), sort, { "data-focus": `sort ${name}` }),
  );
}
