// What a run's model wrote at a step.

import { button, field, fill, h, latestOnly, problem, remark, select, showIn } from "runlake/dom";
import { source } from "runlake/store";
import { counted, isMissing, number } from "runlake/text";
import { change, typed, view } from "runlake/view";

const ORDERS = [
  ["", "as logged"],
  ["best", "highest reward first"],
  ["worst", "lowest reward first"],
];

/** A conversation becomes a line for each message. */
function readable(text) {
  try {
    const messages = text.startsWith("[{") && JSON.parse(text);
    if (messages?.every?.((one) => typeof one.role === "string" && typeof one.content === "string")) {
      return messages.map(({ role, content }) => `${role}: ${content}`).join("\n");
    }
  } catch {
    // It only looked like JSON.
  }
  return text;
}

function sampleCard(sample) {
  const figures = {
    reward: sample.reward,
    advantage: sample.advantage,
    ...JSON.parse(sample.rewards ?? "{}"),
  };
  const facts = Object.entries(figures).filter(([, value]) => !isMissing(value));
  return h(
    "li.sample",
    null,
    h(
      ".facts",
      null,
      h("span.quiet", null, `step ${sample.step}, #${sample.sample}`),
      facts.map(([name, value]) => h("span", null, h("span.quiet", null, `${name} `), number(value))),
    ),
    !isMissing(sample.prompt) && h("pre.prompt", null, readable(sample.prompt)),
    h("pre.completion", null, readable(sample.completion ?? "") || h("span.quiet", null, "(empty)")),
  );
}

export class Completions {
  #functions = [];
  // The run on show, and its last step when it was opened. A load does not move the reader on.
  #opened = {};

  constructor() {
    this.choices = h(".choices");
    this.search = h("input", {
      type: "search",
      placeholder: "In all steps",
      oninput: (event) => typed("text", event.target.value),
    });
    this.controls = h(".controls", null, this.choices, field("Find text", this.search));
    this.list = h("div");
    this.node = h(
      "section.panel.completions",
      { "aria-label": "Completions" },
      h("h2", null, "Completions"),
      this.controls,
      this.list,
    );
  }

  /** The step with completions that is nearest to the chosen one. */
  static stepOf(steps) {
    const distance = (step) => Math.abs(step - Number(view.step));
    return steps.reduce((best, step) => (distance(step) < distance(best) ? step : best), steps[0]);
  }

  show = latestOnly(async (isCurrent, run, steps) => {
    this.controls.hidden = !steps.length;
    if (!steps.length) {
      this.#list(remark("This run logged no completions. TRL logs them with log_completions=True."));
      return;
    }
    if (this.#opened.run !== run.run_id || !steps.includes(this.#opened.step))
      this.#opened = { run: run.run_id, step: steps.at(-1) };
    const step = view.step === "" ? this.#opened.step : Completions.stepOf(steps);
    showIn(this.search, view.text);
    try {
      const chosen = {
        step: view.text ? null : step,
        order: view.order || null,
        by: view.by || null,
        search: view.text || null,
      };
      const { samples, has_more: hasMore } = await source.completions({ run: run.run_id, ...chosen });
      if (!isCurrent()) return;
      if (samples.length) this.#functions = Object.keys(JSON.parse(samples[0].rewards ?? "{}"));
      const isOff = !view.text && view.step !== "" && step !== Number(view.step);
      this.#list(
        isOff && remark(`Step ${view.step} has none, so these are of step ${step}.`),
        !samples.length && remark(`No sample has the text “${view.text}”.`),
        h("ol.samples", { tabindex: 0, "aria-label": "Samples" }, samples.map(sampleCard)),
        hasMore &&
          remark(
            `These are the first ${counted(samples.length, "sample")}. \`runlake completions\` gives all.`,
          ),
      );
    } catch (error) {
      if (isCurrent()) this.#list(problem(error.message));
    }
    if (isCurrent()) this.#showChoices(steps, step);
  });

  /** The same samples are left alone, so that they keep their scroll position and any selected text. */
  #list(...content) {
    const next = h("div", null, content);
    if (!next.isEqualNode(this.list)) fill(this.list, [...next.childNodes]);
  }

  #showChoices(steps, step) {
    const go = (to) => change({ step: to, text: "" });
    const beside = (label, to) => button(label, () => go(to), { disabled: to === undefined });
    const functions = [["", "total"], ...this.#functions.map((name) => [name, name])];
    fill(
      this.choices,
      select(
        "Step",
        steps.map((one) => [String(one), String(one)]),
        String(step),
        go,
      ),
      beside("Earlier", steps[steps.indexOf(step) - 1]),
      beside("Later", steps[steps.indexOf(step) + 1]),
      select("Order", ORDERS, view.order, (order) => change({ order, by: order && view.by })),
      functions.length > 1 &&
        select("By reward", functions, view.by, (by) => change({ by, order: view.order || "best" })),
    );
  }
}
