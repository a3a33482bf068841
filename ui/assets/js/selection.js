// Which runs the table lists, and which lines the charts draw.

import { constants } from "runlake/dom";
import { runFilter } from "runlake/filter";
import { columnCalled, headingOf, readColumns, SEED_GROUP, store } from "runlake/store";
import { counted, exactly, isMissing, listed, shortNames } from "runlake/text";
import { view } from "runlake/view";

const UNTICKED_LINES = 10;
const MOST_LINES = 60;
const DASHES = ["solid", "dash", "dot"];
const collator = new Intl.Collator("en", { numeric: true });

/** The runs that pass the filter, in the table's order. */
export async function listedRuns() {
  const runs = store.runs.filter(await runFilter(view.filter));
  if (!view.sort) {
    const opening = new Set(store.opening);
    const first = runs
      .filter((run) => opening.has(run.run_id))
      .sort((a, b) => collator.compare(a.name, b.name));
    return [...first, ...runs.filter((run) => !opening.has(run.run_id))];
  }
  const direction = view.sort.startsWith("-") ? -1 : 1;
  const name = columnCalled(view.sort.replace(/^-/, ""));
  const read = (await readColumns([name])).get(name);
  return runs.sort((one, other) => {
    const [a, b] = [read(one), read(other)];
    if (isMissing(a) || isMissing(b)) return isMissing(a) - isMissing(b);
    return direction * (typeof a === "string" ? collator.compare(a, b) : a - b);
  });
}

export const tickedRuns = () => view.ticks.map((id) => store.byId.get(id)).filter(Boolean);

/** The names of the ticked runs that are not among the listed ones. */
export function hiddenTicks(listing) {
  const inTable = new Set(listing);
  return tickedRuns()
    .filter((run) => !inTable.has(run))
    .map((run) => run.name);
}

/** A function from a run to the name of its group, by a column. */
export async function groupsBy(column) {
  const name = columnCalled(column);
  const read = (await readColumns([name])).get(name);
  if ([SEED_GROUP, "chosen_group"].includes(name)) return (run) => read(run) ?? run.name;
  return (run) => `${headingOf(name)}=${exactly(read(run) ?? "(none)")}`;
}

/** What the charts draw: subjects, each a run or a group with its style, and notes of what they leave out. */
export async function chooseSubjects(runs) {
  const ticked = tickedRuns();
  const isBanded = view.lines !== "runs";
  const isOpening = !ticked.length && !view.filter.trim() && !view.sort;
  const notes = [];
  const leaveOut = (some, isLeftOut, why) => {
    const names = some.filter(isLeftOut).map((run) => run.name);
    if (names.length) notes.push(`Left out, ${why}: ${listed([...shortNames(names, 32).values()], 2)}.`);
    return some.filter((run) => !isLeftOut(run));
  };

  const hidden = hiddenTicks(runs);
  if (hidden.length) notes.push(`Ticked, and so drawn though the filter hides them: ${listed(hidden)}.`);
  if (ticked.length < view.ticks.length) {
    notes.push(
      `${counted(view.ticks.length - ticked.length, "ticked run")} cannot be found, and may have been forgotten.`,
    );
  }

  let chosen = ticked.length ? ticked : runs;
  if (isBanded || !ticked.length)
    chosen = leaveOut(chosen, (run) => run.set_aside, "as excluded or contained in another run");
  let subjects = chosen.map((run) => ({ label: run.name, runs: [run] }));
  if (isBanded) {
    const [groupOf, columns] = await Promise.all([
      groupsBy(view.group || SEED_GROUP),
      readColumns(["stopped_early"]),
    ]);
    chosen = leaveOut(chosen, columns.get("stopped_early"), "as they stop well before the others");
    const isNamed = (own) => own.length > 1 || (view.group && view.group !== SEED_GROUP);
    subjects = [...Map.groupBy(chosen, groupOf)].map(([label, own]) => ({
      label: isNamed(own) ? label : own[0].name,
      runs: own,
    }));
  }

  const opening = subjects.filter(
    (subject) => isOpening && subject.runs.some((run) => store.opening.includes(run.run_id)),
  );
  const drawn = (opening.length ? opening : subjects).slice(0, ticked.length ? MOST_LINES : UNTICKED_LINES);
  if (drawn.length < subjects.length) {
    const which = opening.length ? "the latest of the main kind" : "the first";
    const advice = ticked.length ? "" : " Tick, filter or sort to choose others.";
    notes.unshift(
      `Drawing ${which}: ${drawn.length} of ${counted(subjects.length, isBanded ? "group" : "run")}.${advice}`,
    );
  }
  return { subjects: styled(drawn), notes };
}

let slots = new Map();

/** Gives subjects their colours. One that stays on the charts keeps its own. */
function styled(subjects) {
  const idOf = ({ label, runs }) => (runs.length > 1 ? label : runs[0].run_id);
  const wanted = new Set(subjects.map(idOf));
  slots = new Map([...slots].filter(([id]) => wanted.has(id)));
  const taken = new Set(slots.values());
  let free = 0;
  return subjects.map((subject) => {
    while (taken.has(free)) free += 1;
    if (!slots.has(idOf(subject))) {
      slots.set(idOf(subject), free);
      taken.add(free);
    }
    return { ...subject, ...styleAt(slots.get(idOf(subject))) };
  });
}

export function styleAt(slot) {
  const { palette } = constants;
  return {
    color: palette[slot % palette.length],
    dash: DASHES[Math.floor(slot / palette.length) % DASHES.length],
  };
}
