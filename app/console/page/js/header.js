// What the bench is doing, and how to stop it. Always in view.

import { welcome } from "./api.js";
import { byId, setText, typed } from "./dom.js";
import { onState, state, stopBench } from "./link.js";
import { duration, whole } from "./numbers.js";

const SHUTTER = {
  open: "Shutter open",
  closed: "Shutter closed",
  none: "No shutter",
  unknown: "Shutter unknown",
};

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
  setText("shutter", SHUTTER[state.shutter]);
  byId("shutter").dataset.state = state.shutter;
  byId("stop").classList.toggle("armed", Boolean(activity));
}

function showUnknown() {
  showStatus("Not connected");
  setText("shutter", SHUTTER.unknown);
  byId("shutter").dataset.state = "unknown";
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
      if (event.key === "Escape" && !document.querySelector(":popover-open")) stopBench();
    },
    { capture: true },
  );
  document.addEventListener("lost", showUnknown);
  onState(show);
}
