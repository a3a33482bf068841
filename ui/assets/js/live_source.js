// The page's data, from the server. Answers are kept until the warehouse changes.

const token = new URLSearchParams(location.search).get("token");
const MOST_KEPT = 2000;

export async function request(path, body, signal) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const sent = body ? { method: "POST", body: JSON.stringify(body) } : {};
  let response;
  try {
    response = await fetch(`api/${path}`, { headers, signal, ...sent });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("The server does not answer. Start `runlake ui` again, or open its tunnel.", {
      cause: error,
    });
  }
  if (response.ok) return response;
  const text = await response.text();
  throw new Error(response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text).error : text);
}

export const ask = async (path, body, signal) => (await request(path, body, signal)).json();

const kept = new Map();

function keep(id, promise) {
  kept.set(id, promise);
  promise.catch(() => kept.delete(id));
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  return promise;
}

function remembered(path, body) {
  const id = path + JSON.stringify(body);
  return kept.get(id) ?? keep(id, ask(path, body));
}

/** Asks only for the lines that it lacks, so that a tick fetches one run. */
async function someCurves({ keys, runs, ...rest }) {
  const idOf = (key, run) => JSON.stringify([key, run, rest]);
  const wanted = keys.flatMap((key) => runs.map((run) => ({ key, run, line: kept.get(idOf(key, run)) })));
  const lacking = wanted.filter(({ line }) => !line);
  if (lacking.length) {
    const distinct = (part) => [...new Set(lacking.map((one) => one[part]))];
    const answer = ask("curves", { keys: distinct("key"), runs: distinct("run"), ...rest });
    for (const one of lacking) {
      const own = answer.then((rows) => rows.find((row) => row.key === one.key && row.run_id === one.run));
      one.line = keep(idOf(one.key, one.run), own);
    }
  }
  return (await Promise.all(wanted.map(({ line }) => line))).filter(Boolean);
}

export const liveSource = {
  isLive: true,
  forget: () => kept.clear(),
  runs: () => remembered("runs"),
  columns: (names) => remembered("columns", { names }),
  differing: (runs) => remembered("differing", { runs }),
  unusableFiles: async () => (await remembered("loads")).files_total,
  health: () => remembered("health"),
  run: (run) => remembered("run", { run }),
  comparison: (asked) => remembered("comparison", asked),
  completions: (asked) => remembered("completions", asked),
  bands: (asked) => remembered("bands", asked),

  /** Whole curves, but finer points within the span where the whole was thinned. */
  async curves({ span, thinned = true, ...asked }) {
    if (!thinned) return ask("curves", { ...asked, span, thinned });
    const whole = await someCurves(asked);
    const coarse = span ? whole.filter((line) => line.is_thinned) : [];
    if (!coarse.length) return whole;
    const [keys, runs] = ["key", "run_id"].map((part) => [...new Set(coarse.map((line) => line[part]))]);
    const finer = await someCurves({ ...asked, keys, runs, span });
    return whole.map(
      (line) => finer.find((one) => one.key === line.key && one.run_id === line.run_id) ?? line,
    );
  },
};
