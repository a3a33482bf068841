// All that the user has chosen. It lives in the address, so links, reloads and Back work.

const defaults = {
  screen: "workspace",
  // Which runs
  filter: "",
  sort: "",
  group: "",
  columns: [],
  ticks: [],
  // Charts
  axis: "step",
  smoothing: "1",
  log: "",
  lines: "runs",
  zoom: "",
  search: "",
  open: [],
  // One run, and its completions
  run: "",
  chart: "",
  step: "",
  order: "",
  by: "",
  text: "",
  // Compare, findings and SQL
  metric: "",
  figure: "tail_mean",
  severity: "",
  query: "",
  plot: [],
};

export const view = {};
let onChange = () => {};
let lastTyped = null;

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, fallback] of Object.entries(defaults)) {
    if (!given.has(name)) view[name] = fallback;
    else view[name] = Array.isArray(fallback) ? given.getAll(name) : given.get(name);
  }
}

/** The address of the present view with these changes. */
export function addressWith(changes) {
  const given = new URLSearchParams();
  for (const [name, value] of Object.entries({ ...view, ...changes })) {
    if (Array.isArray(value)) for (const item of value) given.append(name, item);
    else if (String(value) !== defaults[name]) given.set(name, value);
  }
  return `#${given}`;
}

export function change(changes) {
  lastTyped = null;
  go(changes, "pushState");
}

/** As change, but the keystrokes of one input are one step for Back. */
export function typed(name, value) {
  go({ [name]: value }, lastTyped === name ? "replaceState" : "pushState");
  lastTyped = name;
}

function go(changes, method) {
  write(changes, method);
  onChange();
}

function write(changes, method) {
  const address = addressWith(changes);
  if (address !== addressWith({})) history[method](null, "", address);
  readAddress();
}

/** Puts the runs that merged ones went into in their place. It is no step for Back. */
export function followMerges(aliases) {
  const current = (id) => aliases.get(id) ?? id;
  write({ run: current(view.run), ticks: [...new Set(view.ticks.map(current))] }, "replaceState");
}

export function watchView(ownDefaults, listener) {
  Object.assign(defaults, ownDefaults);
  onChange = listener;
  readAddress();
  addEventListener("popstate", () => {
    lastTyped = null;
    readAddress();
    onChange();
  });
}

export const toggled = (items, item, isOn) => [
  ...items.filter((one) => one !== item),
  ...(isOn ? [item] : []),
];

/** The part of the x axis that is in view, or null for all. */
export function zoomSpan() {
  const span = view.zoom.split("~").map(Number);
  return span.length === 2 && span.every(Number.isFinite) && span[0] < span[1] ? span : null;
}

/** The changes that lead to a run's screen. */
export const toRun = (run, changes) => ({
  ...{ screen: "run", run: run.run_id, chart: "", step: "", by: "", text: "" },
  ...changes,
});
