// What the health checks found in the runs that pass the filter.

import { badge, button, fill, h, remark, select } from "runlake/dom";
import { acknowledgeButton } from "runlake/edits";
import { runLink } from "runlake/run_table";
import { listedRuns } from "runlake/selection";
import { source, store } from "runlake/store";
import { counted, isMissing, number } from "runlake/text";
import { addressWith, change, toRun, view } from "runlake/view";

const PAGE = 100;
const SEVERITIES = ["critical", "warning", "info"];
const UNCHECKED = { not_logged: "as it is not logged", too_short: "for too few points" };

// On a run's own screen the curve comes first, which may be far above its finding.
const toTop = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey) && scrollTo(0, 0);

export function findingList(findings, withRuns) {
  const item = (finding) => {
    const run = store.byId.get(finding.run_id);
    // Any of these could hide what was found.
    const plainly = { axis: "step", log: "", zoom: "", search: "" };
    const href = addressWith(toRun(run, { chart: finding.key ?? "", ...plainly }));
    const at = isMissing(finding.step) ? "" : ` at step ${number(finding.step)}`;
    return h(
      finding.acknowledged ? "li.finding.acknowledged" : "li.finding",
      null,
      h(
        ".controls",
        null,
        badge(finding.severity, finding.severity),
        h(
          "a.strong",
          { href, title: "Show the curve", ...(!withRuns && { onclick: toTop }) },
          finding.check_name + at,
        ),
        withRuns && runLink(run),
        finding.acknowledged && badge("tag", "acknowledged"),
        acknowledgeButton(finding),
      ),
      h("p", null, finding.evidence),
      h("p.quiet", null, finding.advice),
    );
  };
  return h("ul.findings", null, findings.map(item));
}

function notChecked(unchecked, ids) {
  return Object.entries(UNCHECKED).map(([outcome, why]) => {
    const counts = unchecked
      .filter((one) => one.outcome === outcome)
      .map((one) => [one.check_name, one.runs.filter((id) => ids.has(id)).length]);
    const checks = counts
      .filter(([, count]) => count)
      .map(([check, count]) => `${check} in ${counted(count, "run")}`);
    return checks.length > 0 && remark(`Not checked, ${why}: ${checks.join(", ")}.`);
  });
}

export function findingsScreen() {
  const node = h(".narrow");
  let most = PAGE;
  const showMore = () => {
    most *= 3;
    change({});
  };
  return {
    node,
    filters: true,
    async show(isCurrent) {
      const [runs, health] = await Promise.all([listedRuns(), source.health()]);
      if (!isCurrent()) return null;
      const ids = new Set(runs.map((run) => run.run_id));
      const all = health.findings.filter((finding) => ids.has(finding.run_id));
      const bySeverity = Map.groupBy(all, (finding) => finding.severity);
      const chosen = view.severity ? (bySeverity.get(view.severity) ?? []) : all;
      const options = [
        ["", `all (${all.length})`],
        ...SEVERITIES.map((one) => [one, `${one} (${bySeverity.get(one)?.length ?? 0})`]),
      ];
      const affected = new Set(chosen.map((finding) => finding.run_id)).size;
      const summary = chosen.length
        ? `${counted(chosen.length, "finding")} in ${number(affected)} of`
        : "No such findings in";
      fill(
        node,
        h(
          ".controls",
          null,
          h("h1", null, `${summary} ${counted(runs.length, "run")}`),
          select("Severity", options, view.severity, (severity) => change({ severity })),
        ),
        notChecked(health.unchecked, ids),
        chosen.length > 0 && h("section.panel", null, findingList(chosen.slice(0, most), true)),
        chosen.length > most && button(`Show more (${number(chosen.length - most)} left)`, showMore),
      );
      return runs;
    },
  };
}
