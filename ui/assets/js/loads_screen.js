// When the warehouse was loaded, and which files could not be used. In a report: what it holds.

import { age, badge, constants, h, panel, problem, refill, remark, table } from "runlake/dom";
import { ask } from "runlake/live_source";
import { source, store } from "runlake/store";
import { counted, duration, moment, number } from "runlake/text";

const STATES = { rejected: ["critical", "rejected"], loaded: ["info", "loaded in part"] };

const FILE_COLUMNS = [
  ["State", (file) => badge(...(STATES[file.file_status] ?? ["warning", "passed over"]))],
  ["File", (file) => h("span.path", null, file.file_path)],
  ["Why, and the fix", (file) => file.reason],
];

const LOAD_COLUMNS = [
  ["Began", (load) => moment(load.ingest_started_at)],
  [
    "Took",
    (load) => duration((Date.parse(load.ingest_finished_at) - Date.parse(load.ingest_started_at)) / 1000),
    true,
  ],
  ["New runs", (load) => number(load.runs_new), true],
  ["Updated", (load) => number(load.runs_updated), true],
  ["Files read", (load) => number(load.files_read), true],
  ["Rejected", (load) => number(load.files_rejected), true],
  ["Sources", (load) => h("span.path", null, JSON.parse(load.sources).join(", "))],
];

export function loadsScreen() {
  const node = h(".narrow");
  return {
    node,
    // An idle check changes no snapshot, but it changes this screen.
    followsState: true,
    async show(isCurrent) {
      const { checked_at: checked, status, ingests, files, files_total: total } = await ask("loads");
      if (!isCurrent()) return;
      const { warehouse, watching, load_error: error } = store.state;
      const held = `${counted(status.runs, "run")} and ${counted(status.points, "point")}`;
      const watched = watching.length
        ? `It is loading ${watching.join(", ")} every few seconds.`
        : "This page loads nothing itself. Give `runlake ui` a path for that.";
      refill(
        node,
        h("h1", null, checked ? ["Last checked ", age(checked)] : "No good check is on record"),
        remark([
          `${warehouse} holds ${held}. A load last changed it `,
          age(status.last_ingest_at),
          `. ${watched}`,
        ]),
        error && problem(`The last load failed. ${error}`),
        panel(
          "Files that need a look",
          files.length ? table("Files", FILE_COLUMNS, files) : remark("No file was rejected or passed over."),
          total > files.length &&
            remark(`These are ${number(files.length)} of ${number(total)}. The table files has them all.`),
        ),
        panel("Loads that changed something", table("Loads", LOAD_COLUMNS, ingests)),
      );
    },
  };
}

export function aboutScreen() {
  const { made, where, notes } = source.about;
  const origin = `Made ${moment(made)} by runlake ${constants.version}${where ? `, of the runs where ${where}` : ""}.`;
  const live = "Completions, SQL, edits and every point are in `runlake ui`.";
  const node = h(
    ".narrow",
    null,
    h("h1", null, "About this report"),
    remark(`${origin} ${live}`),
    panel(
      "What is left out",
      h(
        "ul",
        null,
        notes.map((note) => h("li", null, note)),
      ),
    ),
  );
  return { node, show: async () => {} };
}
