// What the bench is doing, and how to stop it. Always in view.

import { welcome } from "./api.js";
import { byId, setText, typed } from "./dom.js";
import { onState, scanOf, state, stopBench } from "./link.js";
import { duration, whole } from "./numbers.js";
import { linkTo, onShown, shown } from "./shown.js";

const SHUTTER = {
  open: "Shutter open",
  closed: "Shutter closed",
  none: "No shutter",
  unknown: "Shutter unknown",
};

const MIRROR = {
  untouched: "Mirror not moved",
  moving: "Mirror in use",
  parked: "Mirror parked",
  failed: "MIRROR NOT PARKED",
  unknown: "Mirror unknown",
};

/** @type {(id: string, words: Record<string, string>, now: string) => void} */
function showLamp(id, words, now) {
  setText(id, words[now]);
  byId(id).dataset.state = now;
}

/** A page is never pulled to a scan that another has started, but it offers the way there. */
function offerToWatch() {
  const run = scanOf(state)?.run ?? "";
  byId("watch").hidden = !run || (shown.tab === "scan" && shown.runs.includes(run));
  byId("watch").setAttribute("href", linkTo({ tab: "scan", run }));
}

function status() {
  const { activity } = state;
  if (activity?.kind === "scan") {
    if (activity.stopping) return "Stopping and parking…";
    if (activity.continuous) return "Scanning until stopped";
    return activity.run ? `Scanning · ${whole(activity.visits)} visits` : "Starting…";
  }
  if (activity?.kind === "calibrate") return activity.waiting ? "Waiting for you" : "Calibrating";
  if (activity) return activity.kind === "align" ? "Aligning" : "Starting…";
  return state.reconstructing.length ? "Reconstructing…" : "Ready";
}

/** @param {string} text Its first part names the tab too, for whoever works in another. */
function showStatus(text, timeLeft = "") {
  setText("status", text);
  setText("time-left", timeLeft);
  const title = `${text.split(" · ")[0]} · pimae console`;
  if (document.title !== title) document.title = title;
}

function show() {
  const { activity } = state;
  const progress = typed("progress", HTMLProgressElement);
  const endless = activity?.kind === "align" || (activity?.kind === "scan" && activity.continuous);
  const leftS = activity?.kind === "scan" && !endless ? activity.left_s : null;
  showStatus(status(), leftS === null ? "" : `${duration(Math.ceil(leftS) || 1)} left`);
  progress.hidden = !activity || endless;
  progress.value = activity && "done_share" in activity ? activity.done_share : 0;
  showLamp("shutter", SHUTTER, state.shutter);
  showLamp("mirror", MIRROR, state.mirror);
  offerToWatch();
  byId("stop").classList.toggle("armed", Boolean(activity));
}

function showUnknown() {
  showStatus("Not connected");
  showLamp("shutter", SHUTTER, "unknown");
  if (state.mirror !== "failed") showLamp("mirror", MIRROR, "unknown");
  byId("progress").hidden = true;
}

export function startHeader() {
  const { source, rig } = welcome;
  setText("bench", { simulator: "Simulator", emulators: `${rig}, emulated`, rig }[source] ?? "");
  byId("bench").classList.toggle("real", source === "rig");
  byId("stop").onclick = stopBench;
  addEventListener(
    "keydown",
    (event) => {
      // In the search box it clears the words, as it does everywhere else on the web.
      if (event.key === "Escape" && event.target !== byId("search")) stopBench();
    },
    { capture: true },
  );
  document.addEventListener("lost", showUnknown);
  onState(show);
  onShown(offerToWatch);
}
