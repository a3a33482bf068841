// The filter on runs. A term that cannot be understood is an error, never a wrong set.

import { columnCalled, findingsByRun, headingOf, readColumns, store } from "runlake/store";
import { isMissing, nearest } from "runlake/text";

// A minus, a word, and perhaps a comparison. Words and values may be in quotes.
const WORD = String.raw`"[^"]*"|'[^']*'|[^\s"'<>=!]+`;
const TERM = new RegExp(String.raw`\s*(-?)(${WORD})(?:\s*([<>=!]+)\s*("[^"]*"|'[^']*'|[^\s"']*))?`, "y");
const NUMBER = /^[-+]?(\d{1,3}(,\d{3})+|\d*)(\.\d*)?(e[-+]?\d+)?$/i;
const ORDERS = {
  "<": (sign) => sign < 0,
  "<=": (sign) => sign <= 0,
  ">": (sign) => sign > 0,
  ">=": (sign) => sign >= 0,
  "=": (sign) => sign === 0,
  "==": (sign) => sign === 0,
};
// Signs of lists, regular expressions and other tools' filters. A name may have them too.
const FOREIGN = /[,;|^$()~:%≤≥≠]|\.\*/;
const TIMES = new Set(["started_at", "last_activity_at"]);

const unquoted = (text) => text.replace(/^(["'])(.*)\1$/s, "$2");
const isGlob = (text) => /[*?]|\[.+\]/.test(text);

/** A test for runs, which every term must pass. */
export async function runFilter(text) {
  const tests = await Promise.all(termsOf(text.trim()).map(testOf));
  return (run) => tests.every((test) => test(run));
}

function termsOf(text) {
  const terms = [];
  TERM.lastIndex = 0;
  while (TERM.lastIndex < text.length) {
    const rest = text.slice(TERM.lastIndex).trim();
    const [, minus, word, sign, value] = TERM.exec(text) ?? [];
    if (!word)
      throw new Error(
        `Cannot read ${rest}. Write a word, or a comparison such as seed=1, and close any quote.`,
      );
    if (/^(or|not|in|is|like|between|\|\|?)$/i.test(word)) {
      throw new Error(
        `A filter has no “${word}”. Every term must hold, and -term negates one. For that text, quote it.`,
      );
    }
    if (word === "-") throw new Error("A minus negates the term after it, with no space between them.");
    if (!/^(and|&&?)$/i.test(word)) terms.push({ minus, word, sign, value });
  }
  return terms;
}

async function testOf({ minus, word, sign, value }) {
  const text = unquoted(word);
  const test = await (sign ? comparison(text, sign, value) : search(text));
  if (!sign && text === word && FOREIGN.test(text) && !store.runs.some(test)) {
    throw new Error(
      `No run has the text ${text}. A filter takes words, globs such as lr*-seed[12], and comparisons such as seed>=1, with spaces between them.`,
    );
  }
  return minus ? (run) => !test(run) : test;
}

async function search(word) {
  if (isGlob(word)) {
    const pattern = globPattern(word);
    return (run) => pattern.test(run.name) || run.name === word;
  }
  const text = word.toLowerCase();
  // Findings take a while, so they are read only for a word that can name one.
  const found = /^(critical|warning|info|stalled|truncation|divergence|overfitting|[a-z]+(_[a-z]+)+)$/.test(
    text,
  )
    ? await findingsByRun()
    : new Map();
  const named = (finding) => finding.check_name === text || finding.severity === text;
  return (run) =>
    wordsOf(run).includes(text) ||
    [run.run_id, run.status].includes(text) ||
    Boolean(found.get(run.run_id)?.some(named));
}

function wordsOf(run) {
  run.words ??= [run.name, run.experiment, run.trainer, run.model, run.set_aside, ...run.tags.flat()]
    .join("\n")
    .toLowerCase();
  return run.words;
}

async function comparison(word, sign, written) {
  const order = ORDERS[sign === "!=" ? "=" : sign];
  if (!order) throw new Error(`${sign} is no comparison. Use =, !=, <, <=, > or >=.`);
  if (!written)
    throw new Error(`${word}${sign} needs a value after it. For a run that has none, write null.`);
  const name = columnCalled(word);
  const read = (await readColumns([name])).get(name);
  const test = valueTest(name, read, sign, order, written);
  return sign === "!=" ? (run) => !test(run) : test;
}

function valueTest(name, read, sign, order, written) {
  const text = unquoted(written);
  const isEquality = !/[<>]/.test(sign);
  if (isEquality && /^null$/i.test(written)) return (run) => isMissing(read(run));
  const holds = (compare) => (run) => !isMissing(read(run)) && order(compare(read(run)));
  const refuse = (what) => new Error(`${headingOf(name)} ${what}, so it cannot be ${sign} ${text}.`);
  const type = typeof read(store.runs.find((run) => !isMissing(read(run))) ?? {});

  if (TIMES.has(name)) {
    // JavaScript takes a time of day without a zone for local time.
    const wanted = Date.parse(/[T ][\d:.]+$/.test(text) ? `${text}Z` : text);
    if (isEquality || !/^\d{4}-\d\d/.test(text) || Number.isNaN(wanted)) {
      throw refuse("is a time, to compare by < or > with a date such as 2026-01-31");
    }
    return holds((time) => Date.parse(time) - wanted);
  }
  if (type === "number") {
    if (!NUMBER.test(text) || !/\d/.test(text) || text.startsWith("0,"))
      throw refuse("has numbers, written as 0.01, 1e-2 or 1,000");
    const wanted = Number(text.replaceAll(",", ""));
    if (name === "progress" && wanted > 1) throw refuse("goes from 0 to 1");
    // Logs round a setting to 32 bits.
    const isSame = (value) => !Number.isInteger(wanted) && Math.fround(value) === Math.fround(wanted);
    return holds((value) => (isSame(value) ? 0 : value - wanted));
  }
  if (type === "undefined") return () => false;
  if (!isEquality) throw refuse("has text");
  if (type === "boolean" && !/^(true|false)$/i.test(text)) throw refuse("is true or false");
  if (name === "status" && !isGlob(text) && !/^(finished|unfinished|unknown)$/i.test(text))
    throw refuse("is finished, unfinished (running or crashed) or unknown");
  const pattern = isGlob(text) && text === written ? globPattern(text) : null;
  const test = holds((value) =>
    String(value).toLowerCase() === text.toLowerCase() || pattern?.test(value) ? 0 : 1,
  );
  const isFreeText = type === "string" && name !== "status" && text === written && !pattern;
  if (isFreeText && !store.runs.some(test)) {
    const near = nearest(text, [...new Set(store.runs.map(read))].filter(Boolean));
    const hint = near.length ? ` Did you mean ${near.join(" or ")}?` : "";
    throw new Error(`No run has ${name}=${text}.${hint} Give one value, or quote it to filter all the same.`);
  }
  return test;
}

function globPattern(glob) {
  const part = (found) => {
    if (found.length > 1) return found.replace(/^\[!/, "[^").replaceAll("\\", "\\\\");
    return { "*": ".*", "?": "." }[found] ?? `\\${found}`;
  };
  try {
    return new RegExp(`^${glob.replace(/\*+/g, "*").replace(/\[[^\]]+\]|[*?.+^${}()|[\]\\]/g, part)}$`, "is");
  } catch (error) {
    throw new Error(`${glob} is no valid glob. A range goes from low to high, as in [0-9].`, {
      cause: error,
    });
  }
}
