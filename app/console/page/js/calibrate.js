// The Calibrate tab: the operator's prompts, and the report.

import { address, get, paced, post, reason } from "./api.js";
import { all, button, byId, make, setText, typed } from "./dom.js";
import { readForm, showMistakes } from "./forms.js";
import { onState, state } from "./link.js";
import { onShown, shown } from "./shown.js";

const form = typed("calibrate-form", HTMLFormElement);
const RECENT_PROMPTS = 4;

/** @param {import("./types.js").State} of */
const calibrating = (of) => (of.activity?.kind === "calibrate" ? of.activity : null);

let reported = "";

const showReport = paced(async () => {
  if (shown.tab !== "calibrate") return;
  /** @type {{use: string, text: string | null, figures: string[]}} */
  const { use, text, figures } = await get("calibration").catch((failure) => {
    return { use: "", text: reason(failure), figures: [] };
  });
  setText("calibration-use", use);
  byId("report").hidden = !text;
  byId("no-calibration").hidden = Boolean(text || calibrating(state));
  // A fit is drawn a moment after its values are stored.
  if (!text || reported === text + figures) return;
  reported = text + figures;
  setText("report-text", text);
  byId("fits").replaceChildren(
    ...figures.map((kind) => {
      const src = address("api/calibration-figure", { kind, now: Date.now() });
      return make("img", { src, alt: `The fit for ${kind}` });
    }),
  );
});

/** @param {import("./types.js").State} before */
function showSteps(before) {
  const [now, then] = [calibrating(state), calibrating(before)];
  button("calibrate-start").disabled = Boolean(state.activity);
  setText("calibrate-start", state.activity ? "The bench is in use" : "Start calibrating");
  if (now?.prompts.length === then?.prompts.length && now?.waiting === then?.waiting) return;
  showReport();
  byId("steps").hidden = !now;
  if (!now) return;
  const recent = now.prompts.slice(-RECENT_PROMPTS).map((text) => make("li", {}, text));
  recent.at(-1)?.classList.add("now");
  typed("prompts", HTMLOListElement).start = now.prompts.length - recent.length + 1;
  byId("prompts").replaceChildren(...recent);
  button("prompt-done").disabled = !now.waiting;
  setText("prompt-done", now.waiting ? "Done, go on" : "Measuring…");
  if (now.waiting) button("prompt-done").focus();
}

function showFields() {
  showMistakes(form, {});
  const { kind } = readForm(form);
  for (const label of all(form, "[data-kind]")) {
    label.hidden = kind !== "all" && label.dataset.kind !== kind;
  }
}

export function startCalibrate() {
  form.oninput = showFields;
  form.onsubmit = async (event) => {
    event.preventDefault();
    showMistakes(form, (await post("calibrate", readForm(form))).mistakes);
  };
  byId("prompt-done").onclick = () => post("answer", { step: calibrating(state)?.prompts.length });
  onState(showSteps);
  onShown(showReport);
}
