// The name of the run in view, and what can be done with it as a whole.

/** @import {Result} from "../types.js" */
import { post, welcome } from "../api.js";
import { button, byId, setText, typed } from "../dom.js";
import { readForm } from "../forms.js";
import { onState, state } from "../link.js";
import { rounded } from "../numbers.js";
import { linkTo } from "../route.js";
import { describe, isCutShort, stem } from "../runs.js";
import { look, onChange } from "./look.js";

const results = typed("result", HTMLSelectElement);

/** @param {Result} result */
function resultOption({ name, gate_m: gateM, movie, stale }) {
  const gate = gateM && `${gateM.map((end) => rounded(end)).join(" to ")} m`;
  const text = [name, gate, movie && "movie", stale && "out of date"].filter(Boolean).join(", ");
  return new Option(text, name);
}

function show() {
  const [subject, other] = look.subjects;
  if (!subject) return;
  const { facts, gate } = subject;
  const unfinished = !facts.complete && !facts.live;
  const about = [
    unfinished && isCutShort(facts) && "Unfinished",
    describe(facts),
    facts.note,
    ...facts.tags,
    facts.earlier && `from ${stem(facts.earlier)}`,
  ];
  const names = look.subjects.map((each, index) => `${"AB"[index]} · ${each.facts.name}`);
  const notes = look.subjects.map((each) => each.facts.note || describe(each.facts));
  setText("run-name", other ? names.join("\u2003") : facts.name);
  setText(
    "run-facts",
    other ? `A: ${notes[0]}\u2003B: ${notes[1]}` : about.filter(Boolean).join(" · "),
  );
  byId("run-facts").title = byId("run-facts").textContent ?? "";
  const previewed = gate || !subject.result;
  results.replaceChildren(...facts.results.map(resultOption));
  if (previewed) results.add(new Option(gate ? "Gated preview" : "Preview", ""));
  results.value = previewed ? "" : subject.result;
  for (const each of [results, button("reconstruct-open"), button("export-open")]) {
    Object.assign(each, { hidden: Boolean(other), disabled: facts.live });
  }
  byId("resume").hidden = Boolean(other || facts.foreign) || !unfinished;
  byId("unpair").hidden = !other;
  byId("movie").hidden = facts.frames < 2;
}

export function startRunBar() {
  const form = typed("reconstruct", HTMLFormElement);
  byId("methods").append(...welcome.methods.map((method) => new Option(method)));
  form.onsubmit = (event) => {
    event.preventDefault();
    form.hidePopover();
    const [{ movie, ...options }, { facts, gate }] = [readForm(form), look.subjects[0]];
    post("reconstruct", { ...options, run: facts.name, gate, movie: facts.frames > 1 && !!movie });
  };
  results.onchange = () => look.subjects[0].show({ result: results.value, gate: "" });
  byId("resume").onclick = () => post("resume", { run: look.subjects[0].facts.name });
  byId("unpair").onclick = () => (location.hash = linkTo([look.subjects[0].facts.name]));
  onChange(["facts"], show);
  onState(() => (button("resume").disabled = Boolean(state.activity)));
}
