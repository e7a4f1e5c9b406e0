// Warnings and errors: those that the server keeps, and the last refusal that this page met.

import { post, Refusal, Silence } from "./api.js";
import { byId, make } from "./dom.js";
import { onState, state } from "./link.js";
import { onShown } from "./shown.js";

const kept = make("div", { className: "kept" });
/** @type {HTMLElement | undefined} */
let refusal;

/** @type {(text: string, level: string, dismiss: () => void) => HTMLElement} */
const notice = (text, level, dismiss) =>
  make(
    "div",
    { className: `notice ${level}` },
    make("span", {}, text),
    make("button", { className: "quiet", ariaLabel: "Dismiss", onclick: dismiss }, "×"),
  );

/** @param {Event & {error?: unknown, reason?: unknown}} event */
function showRefusal(event) {
  const cause = event.error ?? event.reason;
  if (cause instanceof Refusal || cause instanceof Silence) event.preventDefault();
  if (!(cause instanceof Refusal)) return;
  refusal?.remove();
  refusal = notice(cause.message, "error", () => refusal?.remove());
  byId("notices").append(refusal);
}

export function startNotices() {
  byId("notices").append(kept);
  addEventListener("error", showRefusal);
  addEventListener("unhandledrejection", showRefusal);
  // A refusal is about the operator's last order, and the bench as it was then.
  const forget = () => refusal?.remove();
  onShown(forget);
  for (const kind of ["submit", "input"]) addEventListener(kind, forget, { capture: true });
  onState((before) => {
    if (before.activity?.kind !== state.activity?.kind) forget();
    if (JSON.stringify(before.notices) === JSON.stringify(state.notices)) return;
    kept.replaceChildren(
      ...state.notices.map(({ id, text, level }) =>
        notice(text, level, () => post("dismiss", { id })),
      ),
    );
  });
}
