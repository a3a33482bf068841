// The page's data, from the packs inside a report. It answers as the server does, as far as it can.

import { exactly } from "runlake/text";

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

export async function frozenSource(data) {
  const { table, columns, settings, health, makeup, knots, groups, comparisons } = await unpack(
    data.overview,
  );
  const ids = table.facts.run_id;
  const placeOf = new Map(ids.map((id, place) => [id, place]));
  const knotsOf = new Map(knots.map((row) => [ids[row.run], row]));
  const packs = new Map(data.packs.map((pack) => [pack.key, pack]));

  function opened(key) {
    const pack = packs.get(key);
    if (!pack) throw new Error(`${key} did not fit into this report. Make it again with --metric ${key}.`);
    pack.content ??= unpack(pack.packed);
    return pack.content;
  }

  // The widest smoothing that the report holds for a key, up to the one that is asked for.
  const windowOf = (key, smoothing) => packs.get(key).windows.findLast((window) => window <= smoothing);

  /** Where ascending steps lie on an axis: between the run's knots, and null beyond them. */
  function placed(id, steps, axis) {
    if (axis === "step") return steps;
    if (axis === "progress") {
      const total = Math.max(
        ...["steps_planned", "steps_done"].map((fact) => table.facts[fact][placeOf.get(id)]),
      );
      return steps.map((step) => (total ? step / total : null));
    }
    const own = knotsOf.get(id);
    const known = own?.step.map((step, at) => [step, own[axis][at]]).filter(([, x]) => x !== null) ?? [];
    let next = 0;
    return steps.map((step) => {
      while (next < known.length && known[next][0] < step) next += 1;
      if (known[next]?.[0] === step) return known[next][1];
      if (next === 0 || next === known.length) return null;
      const [[step0, x0], [step1, x1]] = [known[next - 1], known[next]];
      return x0 + ((x1 - x0) * (step - step0)) / (step1 - step0);
    });
  }

  async function curvesOf(key, { runs, axis, smoothing }) {
    const pack = await opened(key);
    const window = windowOf(key, smoothing);
    const wanted = new Set(runs.map((id) => placeOf.get(id)));
    const logged = pack.figures.filter((figure) => wanted.has(figure.run) && !figure.from_summary);
    return logged.map(({ run, variant, points }) => {
      const [curve, marks] = [pack.curves, pack.marks].map((rows) => rows.find((row) => row.run === run));
      const x = placed(ids[run], curve?.step ?? [], axis);
      const onAxis = (values) => values?.filter((_, at) => x[at] !== null) ?? null;
      return {
        ...{ run_id: ids[run], key, variant, smoothing: window },
        ...{ step: onAxis(curve?.step), x: onAxis(x), value: onAxis(curve?.value) },
        smoothed: onAxis(curve?.[`mean_${window}`]),
        marks: marks && { ...marks, x: placed(ids[run], marks.step, axis) },
        is_thinned: x.length + (marks?.step.length ?? 0) < points,
      };
    });
  }

  async function bandsOf(key, { groups: wanted, axis, smoothing }) {
    const pack = await opened(key);
    const window = windowOf(key, smoothing);
    const held = new Map(Object.entries(groups).map(([name, own]) => [own.toSorted().join(), name]));
    const frozen = Map.groupBy(
      pack.bands.filter((band) => band.axis === axis && band.smoothing === window),
      (band) => band.group,
    );
    return Object.entries(wanted).flatMap(([group, own]) =>
      (frozen.get(held.get(own.toSorted().join())) ?? []).map((band) => ({ ...band, key, group })),
    );
  }

  async function marksOf(key, { axis }) {
    return (await opened(key)).marks.map(({ run, step, kind }) => ({
      ...{ run_id: ids[run], key },
      marks: { step, kind, x: placed(ids[run], step, axis) },
    }));
  }

  async function column(name) {
    if (Object.hasOwn(columns, name)) return Object.fromEntries(ids.map((id, at) => [id, columns[name][at]]));
    const [, key, figure] = name.match(/^(.*):(\w+)$/s) ?? [];
    if (!key) throw new Error(`${name} is not in this report.`);
    return Object.fromEntries((await opened(key)).figures.map((row) => [ids[row.run], row[figure]]));
  }

  const forEachKey = (read) => async (asked) =>
    (await Promise.all(asked.keys.map((key) => read(key, asked)))).flat();
  const valuesOf = (name, runs) =>
    runs.map((id) => columns[name][placeOf.get(id)]).filter((one) => one !== null);

  return {
    isLive: false,
    about: data.about,
    holds: (key) => packs.has(key),
    runs: async () => table,
    health: async () => health,
    columns: async (names) =>
      Object.fromEntries(await Promise.all(names.map(async (one) => [one, await column(one)]))),
    differing: async (runs) => settings.filter((name) => new Set(valuesOf(name, runs)).size > 1),
    curves: forEachKey(curvesOf),
    bands: async (asked) => ({
      bands: await forEachKey(bandsOf)(asked),
      marks: await forEachKey(marksOf)(asked),
      notes: [],
    }),
    comparison: async ({ key, figure }) => (figure === "tail_mean" && comparisons[key]) || null,
    run: async (id) => ({
      ...makeup[id],
      params: table.params.flatMap((name) => valuesOf(name, [id]).map((value) => [name, exactly(value)])),
      completion_steps: [],
    }),
  };
}
