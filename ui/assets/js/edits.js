// Tagging, renaming, excluding and acknowledging.

import { busy, button, dialog, field, fill, h, problem, remark } from "runlake/dom";
import { ask } from "runlake/live_source";
import { canEdit } from "runlake/store";
import { counted } from "runlake/text";

export const EDITED = "runlake-edited";

const edit = (kind, body) =>
  busy(async () => {
    await ask(`edit/${kind}`, body);
    dispatchEvent(new Event(EDITED));
  });

const attempt = (kind, body) => () =>
  edit(kind, body).catch((error) => dialog("Nothing was changed", problem(error.message)));

/** A dialog that stays open, with the reason, if the edit is refused. */
function askFor(title, inputs, hint, send) {
  const outcome = h("div");
  const onsubmit = async (event) => {
    event.preventDefault();
    fill(outcome, remark("Saving. If a load is writing, this waits its turn."));
    await send(...inputs.map(([, input]) => input.value)).then(
      () => box.close(),
      (error) => fill(outcome, problem(error.message)),
    );
  };
  const fields = inputs.map(([label, input]) => field(label, input));
  const box = dialog(
    title,
    h("form.controls", { onsubmit }, fields, h("button.primary", null, "Save")),
    remark(hint),
    outcome,
  );
  inputs[0][1].focus();
}

/** The buttons that change these runs, unless the page cannot. */
export function editButtons(runs) {
  if (!canEdit() || !runs.length) return [];
  const ids = runs.map((run) => run.run_id);
  const which = runs.length === 1 ? runs[0].name : counted(runs.length, "run");
  const areExcluded = runs.every((run) =>
    run.tags.some(([tag, value]) => tag === "excluded" && value === "true"),
  );
  const tag = () => {
    const inputs = [
      ["Tag", h("input", { required: true })],
      ["Value", h("input")],
    ];
    askFor(`Tag ${which}`, inputs, "An empty value takes the tag off.", (name, value) =>
      edit("tag", { runs: ids, tag: name, value }),
    );
  };
  const rename = () => {
    const inputs = [["Name", h("input", { required: true, value: which })]];
    askFor(`Rename ${which}`, inputs, "The run keeps its id.", (name) =>
      edit("rename", { run: ids[0], name }),
    );
  };
  const exclude = attempt("tag", { runs: ids, tag: "excluded", value: areExcluded ? "" : "true" });
  return [
    button("Tag", tag),
    runs.length === 1 && button("Rename", rename),
    button(areExcluded ? "Include" : "Exclude", exclude, {
      "data-focus": "exclude",
      title: "Excluded runs count in no ranking or group",
    }),
  ];
}

export function acknowledgeButton({ run_id: run, check_name: check, acknowledged: undo }) {
  const attributes = {
    "data-focus": `${run} ${check}`,
    title: "Alerts pass over an acknowledged finding until it gets worse",
  };
  return (
    canEdit() &&
    button(undo ? "Reopen" : "Acknowledge", attempt("acknowledge", { run, check, undo }), attributes)
  );
}
