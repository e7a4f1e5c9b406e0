// The name of the run in view, and what can be done with it as a whole.

/** @import {Facts, Result} from "../types.js" */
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

/** @param {unknown[]} parts */
const joined = (parts) => parts.filter(Boolean).join(" · ");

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
  /** @param {(facts: Facts) => unknown[]} parts */
  const both = (parts) =>
    look.subjects
      .map((each, index) => `${"AB"[index]}: ${joined(parts(each.facts))}`)
      .join("\u2003");
  setText("run-name", other ? both(({ name }) => [name]) : facts.name);
  setText("run-facts", other ? both((each) => [describe(each), each.note]) : joined(about));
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
    const remembers = Boolean(movie) && facts.frames > 1 && options.method === "pimae";
    post("reconstruct", { ...options, run: facts.name, gate, movie: remembers });
  };
  results.onchange = () => look.subjects[0].show({ result: results.value, gate: "" });
  byId("resume").onclick = () => post("resume", { run: look.subjects[0].facts.name });
  byId("unpair").onclick = () => (location.hash = linkTo([look.subjects[0].facts.name]));
  onChange(["facts"], show);
  onState(() => {
    const held = state.reconstructing.includes(look.subjects[0]?.facts.name);
    button("resume").disabled = Boolean(state.activity) || held;
  });
}
