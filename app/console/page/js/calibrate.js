// The Calibrate tab: the operator's prompts, and the report.

import { address, get, paced, post, welcome } from "./api.js";
import { all, button, byId, make, setText, typed } from "./dom.js";
import { readForm, showMistakes } from "./forms.js";
import { onState, state } from "./link.js";
import { currentTab, onRoute } from "./route.js";

const form = typed("calibrate-form", HTMLFormElement);
const RECENT_PROMPTS = 4;

/** @param {import("./types.js").State} of */
const calibrating = (of) => (of.activity?.kind === "calibrate" ? of.activity : null);

/** @type {(file: string, applied: boolean) => string} */
function use(file, applied) {
  if (applied) return `The values are merged into ${file}, which every scan on this rig uses.`;
  if (welcome.source !== "rig") return `This is a rehearsal. Its values go into ${file}.`;
  return `The values go into ${file}. Name it as the rig file's calibration, and scans will use it.`;
}

const showReport = paced(async () => {
  if (currentTab() !== "calibrate") return;
  /** @type {{file: string, applied: boolean, text: string | null, figures: string[]}} */
  const { file, applied, text, figures } = await get("calibration");
  setText("calibration-use", use(file, applied));
  byId("report").hidden = !text;
  byId("no-calibration").hidden = Boolean(text || calibrating(state));
  if (!text || text === byId("report-text").textContent) return;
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
  onRoute(showReport);
}
