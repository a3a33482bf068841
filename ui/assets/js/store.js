// The runs and their columns, as of one snapshot.

import { frozenSource } from "runlake/frozen_source";
import { liveSource } from "runlake/live_source";
import { nearest } from "runlake/text";

const frozen = document.getElementById("frozen");
export const source = frozen ? await frozenSource(JSON.parse(frozen.textContent)) : liveSource;

export const FIGURES = {
  tail_mean: "Mean of the last tenth",
  last_value: "Last value",
  best_value: "Best value",
  gain: "Gain",
};
export const SEED_GROUP = "seed_group";
const ON_REQUEST = [SEED_GROUP, "stopped_early", "findings", "critical_findings"];
const MOST_OPENING = 10;

export const store = {
  // The server's latest state. A report has none.
  state: null,
  runs: [],
  byId: new Map(),
  // From the id of a run that was merged away, to that of the run that has it now.
  aliases: new Map(),
  keys: new Map(),
  facts: [],
  params: [],
  // The columns of run_params that go by another name here.
  renamedParams: new Map(),
  opening: [],
};

export const canEdit = () => Boolean(store.state) && !store.state.read_only;

let columns = new Map();
const everOpening = new Set();

export async function readRuns() {
  const table = await source.runs();
  const facts = Object.keys(table.facts);
  const runs = table.facts.run_id.map((_, place) => {
    const run = { tags: [], curves: new Set(), closing: [] };
    for (const fact of facts) run[fact] = table.facts[fact][place];
    return run;
  });
  const byId = new Map(runs.map((run) => [run.run_id, run]));
  for (const [id, tag, value] of table.tags) byId.get(id).tags.push([tag, value]);
  for (const set of table.curve_sets) {
    const curves = new Set(set.keys.map((place) => table.keys[place].key));
    const closing = set.closing.map((place) => table.keys[place].key);
    for (const place of set.runs) Object.assign(runs[place], { curves, closing });
  }
  // The runs in view give way to a new one, but not to each other as they take turns to be the latest.
  const staying = table.opening.every((id) => everOpening.has(id)) ? store.opening : [];
  for (const id of table.opening) everOpening.add(id);
  const opening = [...new Set([...staying, ...table.opening])].filter((id) => byId.has(id));
  const keys = new Map(table.keys.map((entry) => [entry.key, entry]));
  Object.assign(store, {
    runs,
    byId,
    aliases: new Map(table.aliases.filter(([former]) => !byId.has(former))),
    keys,
    facts,
    params: table.params,
    renamedParams: new Map(Object.entries(table.renamed_params)),
    opening: opening.slice(0, MOST_OPENING),
  });
  columns = new Map();
}

export const columnNames = () => [...store.facts, ...ON_REQUEST, ...store.params, ...store.keys.keys()];

/** The column that a user means. A key, or a metric's name, stands for its tail mean. */
export function columnCalled(wanted) {
  const plain = [...store.facts, ...ON_REQUEST, ...store.params];
  const named =
    plain.find((name) => name === wanted) ??
    plain.find((name) => name.toLowerCase() === wanted.toLowerCase());
  if (named) return named;
  const [, metric, figure = "tail_mean"] = wanted.match(
    new RegExp(`^(.*?)(?::(${Object.keys(FIGURES).join("|")}))?$`, "s"),
  );
  const where = source.isLive ? "" : " in this report";
  const spellings = [
    metric,
    `train/${metric}`,
    `eval/${metric}`,
    metric.replace(/^(train|eval|test)_/, "$1/"),
  ];
  const key = spellings.find((one) => store.keys.has(one));
  // A curve such as the learning rate's is easily taken for the param, so it needs its key.
  const isResult = key && (store.keys.get(key).better || store.keys.get(key).headline[0] !== null);
  if (isResult || key === metric) return `${key}:${figure}`;
  if (key) throw new Error(`No param is called ${metric}${where}. For the curve, write ${key}.`);
  const near = nearest(wanted, columnNames());
  const hint = near.length ? `Did you mean ${near.join(", ")}?` : "“Columns” lists them.";
  throw new Error(`No column, param, tag or metric is called ${wanted}${where}. ${hint}`);
}

export const headingOf = (name) => name.replace(/:tail_mean$/, "");

/** For each of these columns, a function from a run to its value. */
export async function readColumns(names) {
  const own = columns;
  const lacking = [...new Set(names)].filter((name) => !own.has(name));
  const fetched = lacking.filter(
    (name) => !store.facts.includes(name) && !name.match(/^(critical_)?findings$/),
  );
  const answer = fetched.length ? source.columns(fetched) : null;
  for (const name of lacking) {
    const reader = fetched.includes(name)
      ? answer.then((found) => (run) => found[name][run.run_id])
      : ownColumn(name);
    own.set(name, reader);
    reader.catch(() => own.delete(name));
  }
  return new Map(await Promise.all(names.map(async (name) => [name, await own.get(name)])));
}

async function ownColumn(name) {
  if (store.facts.includes(name)) return (run) => run[name];
  const found = await findingsByRun();
  const counts = (finding) => name === "findings" || finding.severity === "critical";
  return (run) => found.get(run.run_id)?.filter(counts).length ?? 0;
}

export async function findingsByRun() {
  const health = await source.health();
  health.byRun ??= Map.groupBy(health.findings, (finding) => finding.run_id);
  return health.byRun;
}

/** How many of these runs have each curve, in the order of the keys. */
export function curvesOf(runs) {
  const counts = new Map();
  for (const [curves, holders] of Map.groupBy(runs, (run) => run.curves)) {
    for (const key of curves) counts.set(key, (counts.get(key) ?? 0) + holders.length);
  }
  return new Map(
    [...store.keys.keys()].filter((key) => counts.has(key)).map((key) => [key, counts.get(key)]),
  );
}

/** The keys for which these runs have a closing figure. Those that can be better or worse come first. */
export function closingKeysOf(runs) {
  const own = new Set(runs.flatMap((run) => run.closing));
  const keys = [...store.keys.values()].filter(({ key }) => own.has(key) && (source.holds?.(key) ?? true));
  return keys.sort((a, b) => !a.better - !b.better).map(({ key }) => key);
}

/** The curves that matter most for the kind of training that most of these runs are. */
export function headlinesOf(runs, most) {
  const counts = curvesOf(runs);
  const kind = 2 * (counts.get("train/reward") ?? 0) >= runs.length ? 0 : 1;
  const place = (key) => store.keys.get(key).headline[kind];
  const held = [...counts.keys()].filter((key) => source.holds?.(key) ?? true);
  const known = held.filter((key) => place(key) !== null).sort((a, b) => place(a) - place(b));
  // Of the parts of a reward, or of evaluation sets, a few are enough to leave room for the rest.
  const few = [...Map.groupBy(known, place).values()].flatMap((alike) => alike.slice(0, 3));
  const others = held.filter((key) => place(key) === null).sort((a, b) => counts.get(b) - counts.get(a));
  const directed = [...others.filter((key) => store.keys.get(key).better), ...(few.length ? [] : others)];
  return [...new Set([...few, ...(few.length < 4 ? directed.slice(0, 6 - few.length) : [])])].slice(0, most);
}
