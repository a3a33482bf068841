// The page's frame: its screens, the filter that they share, and following the server.

import { compareScreen } from "runlake/compare_screen";
import { hideCursors } from "runlake/cursor";
import {
  busy,
  button,
  fill,
  h,
  handsOff,
  latestOnly,
  problem,
  remark,
  showIn,
  updateAges,
} from "runlake/dom";
import { EDITED } from "runlake/edits";
import { findingsScreen } from "runlake/findings_screen";
import { ask } from "runlake/live_source";
import { aboutScreen, loadsScreen } from "runlake/loads_screen";
import { runScreen } from "runlake/run_screen";
import { sqlScreen } from "runlake/sql_screen";
import { readRuns, source, store } from "runlake/store";
import { ago, counted, moment, number } from "runlake/text";
import { addressWith, change, followMerges, typed, view, watchView } from "runlake/view";
import { workspaceScreen } from "runlake/workspace_screen";

const POLL_MS = 1000;
// While the first load runs, there is nothing to look at but its progress.
const FIRST_POLL_MS = 200;
const SCREENS = {
  workspace: ["Workspace", workspaceScreen],
  run: [null, runScreen],
  compare: ["Compare", compareScreen],
  findings: ["Findings", findingsScreen],
  ...(source.isLive
    ? { sql: ["SQL", sqlScreen], loads: ["Loads", loadsScreen] }
    : { about: ["About", aboutScreen] }),
};
const FILTER_HELP =
  "Words, globs and comparisons, which must all hold: grpo lr*-seed1 -status=finished learning_rate<1e-4 eval/reward>1 findings>0";

const screens = new Map();
const nav = h("nav", { "aria-label": "Screens" });
const oninput = (event) => typed("filter", event.target.value);
const filter = h("input", {
  type: "search",
  "aria-label": "Filter runs",
  title: FILTER_HELP,
  placeholder: "Filter runs: grpo learning_rate<1e-4 findings>0",
  spellcheck: "false",
  oninput,
});
const count = h("span.quiet.count", { role: "status" });
const filterBox = h(".filter", null, filter, count);
const [status, trouble, message, content] = [h(".status.quiet"), h("div"), h(".narrow"), h("div")];
document.body.prepend(
  h("header.top", null, h("span.brand", null, "runlake"), nav, filterBox, status),
  h("main", null, trouble, message, content),
);

function currentScreen() {
  if (!Object.hasOwn(SCREENS, view.screen)) return null;
  if (!screens.has(view.screen)) screens.set(view.screen, SCREENS[view.screen][1]());
  return screens.get(view.screen);
}

async function whyEmpty() {
  const { watching, loading, load_error: error, warehouse, snapshot } = store.state;
  if (error) return problem(error);
  if (loading) return remark(`Loading ${watching.join(", ")}…`);
  const unusable = snapshot && (await source.unusableFiles());
  if (unusable) {
    const link = h("a", { href: addressWith({ screen: "loads" }), "data-focus": "why" }, "See why.");
    return remark([`There are no runs: ${counted(unusable, "file")} could not be used. `, link]);
  }
  if (watching.length)
    return remark(
      `No training log has been found in ${watching.join(", ")} yet. It is checked every few seconds.`,
    );
  return remark(
    `${warehouse} has no runs. Start \`runlake ui PATH\` with the directory of your runs, or load it with \`runlake ingest PATH\`.`,
  );
}

let onShow = null;

/** A list of runs or findings comes back where it was left. Other screens start at the top. */
function swapIn(screen) {
  if (onShow?.filters) {
    const scrollers = [document.documentElement, ...onShow.node.querySelectorAll(".scroller")];
    onShow.places = scrollers.map((node) => [node, node.scrollLeft, node.scrollTop]);
  }
  onShow = screen;
  fill(content, screen.node);
  scrollTo(0, 0);
  for (const [node, left, top] of screen.places ?? []) node.scrollTo(left, top);
}

const render = latestOnly(async (isCurrent) => {
  followMerges(store.aliases);
  const screen = currentScreen();
  const tab = ([name, [label]]) =>
    label &&
    h(
      "a",
      {
        href: addressWith({ screen: name }),
        "aria-current": name === view.screen && "page",
        "data-focus": name,
      },
      label,
    );
  fill(nav, Object.entries(SCREENS).map(tab));
  filterBox.hidden = !screen?.filters;
  showIn(filter, view.filter);
  document.title = [screen?.title?.() ?? SCREENS[view.screen]?.[0], "runlake"].filter(Boolean).join(" · ");
  const hasArrived = screen && screen.node !== content.firstChild;
  if (hasArrived) {
    hideCursors();
    swapIn(screen);
  }
  const isEmpty = source.isLive && !store.runs.length && !(view.screen === "loads" && store.state?.snapshot);
  const say = (what) => {
    fill(message, what);
    message.hidden = !what;
    // What a failed view showed before must not pass for its answer.
    content.hidden = Boolean(what);
  };
  try {
    if (isEmpty) {
      const why = store.state && (await whyEmpty());
      return isCurrent() && say(why);
    }
    if (!screen) throw new Error(`There is no screen called ${view.screen} here.`);
    if (!message.hidden) say(null);
    const runs = await screen.show(isCurrent, hasArrived);
    if (isCurrent() && runs)
      count.textContent = `${view.filter.trim() ? `${number(runs.length)} of ` : ""}${counted(store.runs.length, "run")}`;
  } catch (error) {
    if (!isCurrent()) return undefined;
    // The controls for these are hidden with the failed view, and every link carries them along.
    const isStuck = screen?.filters && (view.sort || view.group || view.metric);
    const reset = () => change({ sort: "", group: "", metric: "" });
    say([problem(error.message), isStuck && button("Reset sorting, groups and metric", reset)]);
    count.textContent = "";
  }
  return undefined;
});

function showState({ loading, checked_at: checked, load_error: error, read_only: isReadOnly }) {
  const done = loading?.total ? ` ${number(loading.done)} of ${number(loading.total)}` : "";
  const bar = loading && h("progress", loading.total ? { value: loading.done, max: loading.total } : null);
  const idle = error
    ? h(
        "a.failed",
        { href: addressWith({ screen: "loads" }), "data-focus": "failed" },
        "The last load failed",
      )
    : checked && `Checked ${ago(checked)}`;
  fill(
    status,
    loading ? [loading.stage + done, bar] : idle,
    isReadOnly && h("span.badge.tag", null, "read-only"),
  );
}

let following = Promise.resolve();

/** Takes up what the server has now. Calls take turns, so that no older answer lands on a newer one. */
function follow() {
  following = following.then(async () => {
    try {
      const [before, state] = [store.state, await ask("state")];
      showState(state);
      const isNew = state.snapshot !== before?.snapshot || trouble.hasChildNodes();
      if (isNew && state.snapshot) {
        source.forget();
        await busy(readRuns);
      }
      store.state = state;
      fill(trouble);
      if (
        isNew ||
        !store.runs.length ||
        (currentScreen()?.followsState && state.checked_at !== before.checked_at)
      ) {
        await handsOff();
        await render();
      }
    } catch (error) {
      if (trouble.textContent !== error.message) fill(trouble, problem(error.message));
    }
  });
  return following;
}

// Behind a proxy that strips its prefix, only the page can see that the slash is missing.
if (source.isLive && !location.pathname.endsWith("/")) location.pathname += "/";
watchView(source.about?.view ?? {}, render);
if (source.isLive) {
  addEventListener(EDITED, () => busy(follow));
  await busy(follow);
  const pause = () => (store.state?.loading && !store.state.snapshot ? FIRST_POLL_MS : POLL_MS);
  const poll = async () => {
    updateAges();
    if (!document.hidden) await follow();
    setTimeout(poll, pause());
  };
  setTimeout(poll, pause());
} else {
  fill(status, `Report of ${moment(source.about.made)}`);
  await busy(async () => {
    await readRuns();
    await render();
  });
}
