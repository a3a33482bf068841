// Building elements. Text is only ever added as text nodes, so no name or completion becomes markup.

import { ago } from "runlake/text";

export const constants = JSON.parse(document.getElementById("constants").textContent);
const LONGEST_UNBROKEN = 23;

/** An element, as in h("a.quiet", {href}, "text"). Attributes that start with "on" are listeners. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value !== null && value !== undefined) {
      node.setAttribute(name, value === true ? "" : value);
    }
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** Replaces a node's content. The keyboard stays on the element with the same data-focus. */
export function fill(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement.dataset.focus;
  node.replaceChildren(...present(children));
  if (focused) node.querySelector(`[data-focus="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

/** As fill, for the same tables with newer rows: each stays where it was scrolled to. */
export function refill(node, ...children) {
  const scrollers = () => [...node.querySelectorAll(".scroller")];
  const places = scrollers().map((one) => [one.scrollLeft, one.scrollTop]);
  fill(node, ...children);
  for (const [at, one] of scrollers().slice(0, places.length).entries()) one.scrollTo(...places[at]);
}

/** Waits while a drop-down is open or the mouse is down, as new content would end either. */
export async function handsOff() {
  const held = CSS.supports("selector(:open)") ? "main :active, select:open" : "main :active";
  while (document.querySelector(held)) await new Promise((resolve) => setTimeout(resolve, 100));
}

export const button = (label, onclick, attributes) =>
  h("button", { type: "button", onclick, "data-focus": label, ...attributes }, label);

export const field = (label, control) => h("label.field", null, h("span", null, label), control);

/** A drop-down of [value, label] pairs. */
export function select(label, options, chosen, choose) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  const onchange = (event) => choose(event.target.value);
  return field(label, h("select", { onchange, "aria-label": label, "data-focus": label }, items));
}

export function checkbox(label, checked, choose) {
  const onchange = (event) => choose(event.target.checked);
  return h(
    "label.check",
    null,
    h("input", { type: "checkbox", checked, onchange, "data-focus": label }),
    label,
  );
}

/** Shows a value in an input, unless the user's own typing already says the same. */
export function showIn(input, value) {
  if (input.value !== value) input.value = value;
}

/** Text that can break between the parts of a long name. */
export const breakable = (text) => text.split(/(?<=[/_]|[a-z]\.)/).flatMap((part) => [part, h("wbr")]);

/** Short text stays on one line. A long name breaks, or it would push the other columns out of sight. */
function fitted(content) {
  if (typeof content !== "string") return content;
  return content.length > LONGEST_UNBROKEN ? breakable(content) : h("span.unbroken", null, content);
}

/** A table from columns of [heading, cell(row), isNumeric]. */
export function table(label, columns, rows) {
  const cell = (tag, isNumeric, content) => h(isNumeric ? `${tag}.number` : tag, null, content);
  const head = h(
    "tr",
    null,
    columns.map(([heading, , isNumeric]) => cell("th", isNumeric, heading)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      null,
      columns.map(([, of, isNumeric]) => cell("td", isNumeric, fitted(of(row)))),
    ),
  );
  const content = h("table", { "aria-label": label }, h("thead", null, head), h("tbody", null, body));
  return h(".scroller", { tabindex: 0, role: "region", "aria-label": label }, content);
}

export const panel = (title, ...children) => h("section.panel", null, h("h2", null, title), children);
export const remark = (text) => h("p.remark", null, text);
export const caution = (text) => h("p.caution", null, text);
export const problem = (text) => h("p.problem", { role: "alert" }, text);
export const badge = (kind, text) => h(`span.badge.${kind}`, null, text);

/** How long ago a time is, which `updateAges` keeps true while nothing else is drawn again. */
export const age = (time) => time && h("time", { datetime: time }, ago(time));

export function updateAges() {
  for (const node of document.querySelectorAll("time")) {
    const text = ago(node.dateTime);
    if (node.textContent !== text) node.textContent = text;
  }
}

export function download(name, blob) {
  const link = h("a", { href: URL.createObjectURL(blob), download: name.replace(/[^\w.-]+/g, "_") });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Opens a modal dialog, which is removed when it closes. */
export function dialog(title, ...children) {
  const close = button("Close", () => node.close());
  const node = h("dialog", { onclose: () => node.remove(), "aria-label": title });
  node.append(h("header", null, h("h2", null, title), close), ...present(children));
  document.body.append(node);
  node.showModal();
  return node;
}

let pending = 0;

/** Marks the page as busy while the work goes on. */
export async function busy(work) {
  pending += 1;
  document.body.setAttribute("aria-busy", "true");
  try {
    return await work();
  } finally {
    pending -= 1;
    if (!pending) document.body.setAttribute("aria-busy", "false");
  }
}

/** Wraps async work so that it can tell whether a later call has overtaken it. */
export function latestOnly(work) {
  let calls = 0;
  return (...given) => {
    calls += 1;
    const own = calls;
    return busy(() => work(() => own === calls, ...given));
  };
}
