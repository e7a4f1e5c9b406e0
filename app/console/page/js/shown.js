// The one state that names what is shown. It stands in the address, so reloading and Back work,
// and every picture, number and download is derived from it.

/** @import {Box, Pixel} from "./types.js" */
import { all, byId } from "./dom.js";

/** @typedef {Record<string, string | number | null>} Changes An empty value removes its name. */

const TABS = ["scan", "align", "runs", "calibrate"];
/** These are about the way of looking, and outlast a change of run. */
const LASTING = /^(tab|bars|linear|(pane|low|high|colours)\..+)$/;
/** Browsers ignore a page that rewrites its address too often. */
const WRITE_EVERY_MS = 100;
const changes = new EventTarget();
let values = new URLSearchParams(location.hash.slice(1));
let [resting, unwritten] = [false, false];

/** @param {string} name */
export const named = (name) => values.get(name) ?? "";

/** @param {string} name */
function boxNamed(name) {
  const is = /^\d+(,\d+){3}$/.test(named(name));
  return is ? /** @type {Box} */ (named(name).split(",").map(Number)) : null;
}

/** @param {string} name */
const count = (name) => Math.max(0, Number.parseInt(named(name)) || 0);

export const shown = {
  get tab() {
    return TABS.find((tab) => tab === named("tab")) ?? "scan";
  },
  /** One run, or two side by side. */
  get runs() {
    return named("run") ? [named("run"), named("beside")].filter(Boolean) : [];
  },
  /** From 0, where the address and the page count from 1. */
  get frame() {
    return Math.max(0, count("frame") - 1);
  },
  /** Each pixel's main return, or else its nth nearest. */
  get surface() {
    return count("return");
  },
  get box() {
    return boxNamed("box");
  },
  /** The box from which a difference in range is measured. */
  get reference() {
    return boxNamed("reference");
  },
  /** @returns {[Pixel, Pixel] | null} */
  get line() {
    const ends = boxNamed("line");
    return (
      ends && [
        [ends[0], ends[1]],
        [ends[2], ends[3]],
      ]
    );
  },
  /** What the form does with the box: "zoom", "extend", or nothing. */
  get closer() {
    const wide = this.box && this.box[2] * this.box[3] > 1 && this.runs.length === 1;
    return wide && ["zoom", "extend"].includes(named("closer")) ? named("closer") : "";
  },
};

/** @param {Changes} wanted */
function after(wanted) {
  const otherRun = "run" in wanted && wanted.run !== named("run");
  const next = new URLSearchParams([...values].filter(([name]) => !otherRun || LASTING.test(name)));
  for (const [name, value] of Object.entries(wanted)) {
    if (value === null || value === "") next.delete(name);
    else next.set(name, String(value));
  }
  return next;
}

/** @param {URLSearchParams} of */
const asHash = (of) => `#${String(of).replaceAll("%2C", ",").replaceAll("%3A", ":")}`;

/** @param {Changes} wanted */
export const linkTo = (wanted) => asHash(after(wanted));

function write() {
  unwritten = resting;
  if (resting) return;
  history.replaceState(null, "", asHash(values));
  resting = true;
  setTimeout(() => {
    resting = false;
    if (unwritten) write();
  }, WRITE_EVERY_MS);
}

/** @param {Changes} wanted A `step` is one that Back undoes. */
export function show(wanted, step = false) {
  const next = after(wanted);
  if (String(next) === String(values)) return;
  values = next;
  if (step) history.pushState(null, "", asHash(values));
  else write();
  changes.dispatchEvent(new Event("change"));
}

/** @param {() => void} listener Is called now too. */
export function onShown(listener) {
  changes.addEventListener("change", listener);
  listener();
}

export function startTabs() {
  addEventListener("popstate", () => {
    values = new URLSearchParams(location.hash.slice(1));
    changes.dispatchEvent(new Event("change"));
  });
  onShown(() => {
    for (const tab of TABS) byId(tab).hidden = tab !== shown.tab;
    for (const link of all(byId("tabs"), "a")) {
      link.setAttribute("href", linkTo({ tab: link.dataset.tab ?? "" }));
      link.ariaCurrent = link.dataset.tab === shown.tab ? "page" : null;
    }
  });
}
