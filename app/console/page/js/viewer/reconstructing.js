// Ordering another reconstruction, and going to it once it is stored.

import { post, welcome } from "../api.js";
import { byId, setChoices, setText, typed } from "../dom.js";
import { field, fillForm, readForm } from "../forms.js";
import { show } from "../shown.js";
import { look, onChange } from "./look.js";

const form = typed("reconstruct", HTMLFormElement);
/** @type {{run: string, results: number} | null} What this page has ordered one of. */
let awaited = null;

/** @param {object} options */
export async function reconstruct(options) {
  const [{ facts, result }] = look.subjects;
  awaited = { run: facts.name, results: facts.results.length };
  await post("reconstruct", { ...options, run: facts.name, result });
}

function showNewResult() {
  const facts = look.subjects[0]?.facts;
  if (!awaited || facts?.name !== awaited.run || facts.results.length <= awaited.results) return;
  awaited = null;
  show({ result: facts.results.at(-1)?.name ?? "", gate: "" });
}

function showOptions() {
  const [subject] = look.subjects;
  if (!subject) return;
  const { facts, gateInForce } = subject;
  byId("movie").hidden = facts.frames < 2;
  byId("pooling").hidden = !facts.timed;
  byId("ratio").hidden = !facts.ratios.length;
  byId("gated").hidden = !gateInForce;
  setText("gated-text", `With the gate ${gateInForce}`);
}

function fillOptions() {
  const [{ facts, details }] = look.subjects;
  setChoices(typed("ratios", HTMLSelectElement), facts.ratios, details?.ratio ?? "1/0");
  fillForm(form, { gated: "on" });
}

export function startReconstructing() {
  byId("methods").append(...welcome.methods.map((method) => new Option(method)));
  byId("reconstruct-open").onclick = fillOptions;
  form.onsubmit = (event) => {
    event.preventDefault();
    form.hidePopover();
    const [{ method, quality, ratio, movie, gated }, [subject]] = [readForm(form), look.subjects];
    return reconstruct({
      ...{ method, quality, ratio, gate: gated && subject.gateInForce },
      movie: Boolean(movie) && subject.facts.frames > 1 && method === "pimae",
      pooling: field(form, "pooling").checked,
    });
  };
  onChange(["shown"], showOptions);
  onChange(["shown"], () => queueMicrotask(showNewResult));
}
