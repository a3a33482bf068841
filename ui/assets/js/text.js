// Numbers, times and names as people read them.

export const isMissing = (value) => value === null || value === undefined;

export function number(value, digits = 4) {
  if (isMissing(value)) return "";
  const size = Math.abs(value);
  // It stands for an infinite param.
  if (size === Number.MAX_VALUE) return value > 0 ? "inf" : "-inf";
  if (size >= 1e15 || (size < 1e-3 && size > 0)) return Number(value.toPrecision(digits)).toExponential();
  if (size >= 10 ** (digits - 1)) return Math.round(value).toLocaleString("en-US");
  return String(Number(value.toPrecision(digits)));
}

export const shown = (value) => (typeof value === "number" ? number(value) : String(value ?? ""));

/** A setting with all its digits, as rounding would make different ones look the same. */
export function exactly(value) {
  const text = shown(value);
  const isRounded = typeof value === "number" && Number(text) !== value && !text.endsWith("inf");
  return isRounded ? String(value) : text;
}

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function listed(names, most = 3) {
  const more = names.length > most ? ` and ${number(names.length - most)} more` : "";
  return names.slice(0, most).join(", ") + more;
}

export function duration(seconds) {
  if (isMissing(seconds)) return "";
  const units = Object.entries({ d: 86_400, h: 3600, min: 60 });
  const [unit, size] = units.find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${Math.max(Math.round(seconds / size), 0)} ${unit}`;
}

export const ago = (time) => (time ? `${duration((Date.now() - Date.parse(time)) / 1000)} ago` : "");
export const moment = (time) =>
  time ? `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC` : "";

export function bytes(size) {
  if (isMissing(size)) return "";
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), 4);
  return `${number(size / 1000 ** power, 3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** Short forms of long names, by name. Each keeps the part where it departs from the name most like it. */
export function shortNames(names, width) {
  const sorted = [...new Set(names)].sort();
  const short = sorted.map((name, place) => {
    const letters = [...name];
    if (letters.length <= width) return name;
    const departs = Math.max(
      ...[-1, 1].map((side) => sharedStart(letters, [...(sorted[place + side] ?? "")])),
    );
    const head = Math.floor(width / 3);
    const rest = width - head - 1;
    const start = departs < head ? letters.length - rest : Math.min(departs - 6, letters.length - rest);
    if (start <= head) return `${letters.slice(0, width - 1).join("")}…`;
    const end = start + rest < letters.length ? "…" : "";
    return `${letters.slice(0, head).join("")}…${letters.slice(start, start + rest).join("")}${end}`;
  });
  const uses = Map.groupBy(short, (text) => text);
  return new Map(
    sorted.map((name, place) => [name, uses.get(short[place]).length > 1 ? name : short[place]]),
  );
}

function sharedStart(one, other) {
  const place = one.findIndex((letter, at) => letter !== other[at]);
  return place < 0 ? one.length : place;
}

/** The few known names that a mistyped one may have meant. */
export function nearest(wanted, known) {
  const pairs = (text) => new Set([...` ${text}`].map((letter, at) => letter + (text[at] ?? " ")));
  const own = pairs(wanted.toLowerCase());
  const likeness = (name) => {
    const other = pairs(name.toLowerCase());
    return (2 * [...own].filter((pair) => other.has(pair)).length) / (own.size + other.size);
  };
  const scored = known.map((name) => [name, likeness(name)]).filter(([, score]) => score > 0.45);
  return scored
    .sort((a, b) => b[1] - a[1])
    .slice(0, 3)
    .map(([name]) => name);
}

export function csv(rows) {
  const cell = (value) => {
    if (typeof value !== "string") return value ?? "";
    // A spreadsheet would run such text as a formula.
    const text = /^\s*[=+\-@]|^[\t\r]/.test(value) ? `'${value}` : value;
    return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return new Blob([rows.map((row) => `${row.map(cell).join(",")}\n`).join("")], { type: "text/csv" });
}
