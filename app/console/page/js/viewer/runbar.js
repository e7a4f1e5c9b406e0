// The names of the runs and results in view, and what can be done with a run as a whole.

/** @import {Result} from "../types.js" */
/** @import {Subject} from "./subject.js" */
import { post } from "../api.js";
import { button, byId, setChoices, setText, typed } from "../dom.js";
import { onState, state } from "../link.js";
import { stem } from "../runs.js";
import { show } from "../shown.js";
import { look, onChange } from "./look.js";

const menus = ["result", "beside-result"].map((id) => typed(id, HTMLSelectElement));

/** @type {(result: Result, ratios: string[][]) => string} */
function resultText({ name, gate_m: gateM, movie, stale, ratio, pooling }, ratios) {
  const gate = gateM && `${gateM.map((end) => Number(end.toPrecision(6))).join(" to ")} m`;
  const divided = ratio !== "1/0" && ratios.find(([key]) => key === ratio)?.[1];
  return [name, gate, divided, !pooling && "unpooled", movie && "movie", stale && "out of date"]
    .filter(Boolean)
    .join(", ");
}

/** @type {(menu: HTMLSelectElement, subject: Subject, prefix: string) => void} */
function showResults(menu, { facts, gate, result, stored, details }, prefix) {
  const choices = facts.results.map((each) => [each.name, resultText(each, facts.ratios)]);
  if (stored && !details) choices.push([result, "No such result"]);
  if (!stored) choices.push(["", gate ? "Gated preview" : "Preview"]);
  setChoices(
    menu,
    choices.map(([name, text]) => [name, prefix + text]),
    stored ? result : "",
  );
  menu.disabled = facts.live;
}

/** @param {unknown[]} parts */
const joined = (parts) => parts.filter(Boolean).join(" · ");

function showRuns() {
  const [subject, other] = look.subjects;
  if (!subject) return;
  const { facts, details } = subject;
  const about = [
    !facts.live && facts.state,
    facts.about,
    (details?.calibrated ?? facts.calibrated) ? "calibrated" : "not calibrated",
    facts.note,
    ...facts.tags,
    facts.earlier && `from ${stem(facts.earlier)}`,
  ];
  /** @param {(subject: Subject) => unknown[]} parts */
  const both = (parts) =>
    look.subjects.map((each, index) => `${"AB"[index]}: ${joined(parts(each))}`).join("\u2003");
  setText("run-name", other ? both((each) => [each.facts.name]) : facts.name);
  setText("run-facts", other ? both((each) => [each.facts.about, each.facts.note]) : joined(about));
  for (const id of ["run-name", "run-facts"]) byId(id).title = byId(id).textContent ?? "";
  setText("choice", other ? "" : facts.choice.replace(/^auto/, "Automatic"));
  look.subjects.forEach((each, index) =>
    showResults(menus[index], each, other ? `${"AB"[index]}: ` : ""),
  );
  for (const id of ["reconstruct-open", "export-open"]) {
    Object.assign(button(id), { hidden: Boolean(other), disabled: facts.live });
  }
  byId("resume").hidden = Boolean(other || facts.foreign) || facts.complete || facts.live;
  byId("unpair").hidden = menus[1].hidden = !other;
}

function showResume() {
  const held = state.reconstructing.includes(look.subjects[0]?.facts.name);
  button("resume").disabled = Boolean(state.activity) || held;
}

export function startRunBar() {
  menus.forEach((menu, index) => {
    menu.onchange = () => show({ [look.subjects[index].resultKey]: menu.value, gate: "" }, true);
  });
  byId("resume").onclick = () => post("resume", { run: look.subjects[0].facts.name });
  byId("unpair").onclick = () => show({ beside: "", beside_result: "" }, true);
  onChange(["shown"], showRuns);
  onChange(["shown"], showResume);
  onState(showResume);
}
