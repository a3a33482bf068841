// The run table beside the charts.

import { ChartGrid } from "runlake/chart_grid";
import { fill, h, remark } from "runlake/dom";
import { RunTable, runLink, swatch } from "runlake/run_table";
import { chooseSubjects, listedRuns } from "runlake/selection";
import { source } from "runlake/store";
import { counted, shortNames } from "runlake/text";
import { change, toRun } from "runlake/view";

export const isReward = (key) => /(^|\/)rewards?(\/|$)/.test(key);

function legend(subjects) {
  const short = shortNames(
    subjects.map((subject) => subject.label),
    40,
  );
  return subjects.map((subject) => {
    const { label, runs } = subject;
    const name =
      runs.length > 1
        ? h(
            "span",
            { title: label },
            short.get(label),
            h("span.quiet", null, ` ${counted(runs.length, "run")}`),
          )
        : runLink(runs[0], short.get(label));
    return h("li", null, swatch(subject), name);
  });
}

export function workspaceScreen() {
  const pick = (key, line, place) => {
    if (line.run && isReward(key)) change(toRun(line.run, { chart: key, step: line.step[place] }));
  };
  const grid = new ChartGrid({ markers: () => [], pick }, true);
  const table = new RunTable();
  const [entries, notes] = [h("ul.legend", { "aria-label": "Legend" }), h(".notes")];
  const charts = h(
    "section.charts",
    { "aria-label": "Charts" },
    h(".above-charts", null, grid.controls, entries),
    notes,
    grid.node,
  );

  return {
    node: h(".workspace", null, table.node, charts),
    filters: true,
    async show(isCurrent) {
      const runs = await listedRuns();
      const drawn = await chooseSubjects(runs);
      if (!isCurrent()) return null;
      fill(entries, legend(drawn.subjects));
      fill(notes, drawn.notes.map(remark));
      // The charts come first, as the server would otherwise share its time with the table's columns.
      await grid.show(drawn.subjects, source.about?.metrics ?? []);
      if (isCurrent()) table.show(runs, drawn.subjects);
      return runs;
    },
  };
}
