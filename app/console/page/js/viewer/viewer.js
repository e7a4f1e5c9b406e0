// Opening the runs that the address names.

/** @import {State} from "../types.js" */
import { get, paced, reason } from "../api.js";
import { byId, setText } from "../dom.js";
import { onState, scanOf, state } from "../link.js";
import { named, onShown, show, shown } from "../shown.js";
import { startCloud } from "./cloud.js";
import { startDownloads } from "./downloads.js";
import { startFrames } from "./frames.js";
import { startGate } from "./gate.js";
import { changed, look } from "./look.js";
import { startPanes } from "./panes.js";
import { startProfile } from "./profile.js";
import { startReadings } from "./readings.js";
import { startReconstructing } from "./reconstructing.js";
import { startRunBar } from "./runbar.js";
import { Subject } from "./subject.js";
import { fit } from "./viewport.js";

/** The runs that were last asked for, and why they did not open. */
let [opened, fault] = ["", ""];

function lay() {
  const [wanted, open] = [shown.runs.length, look.subjects.length];
  byId("nothing-shown").hidden = wanted > 0;
  byId("not-open").hidden = !wanted || open > 0;
  const names = shown.runs.join(" and ");
  setText("not-open-title", fault ? `Cannot open ${names}` : `Opening ${names}…`);
  setText("not-open-reason", fault);
  byId("setup").hidden = open > 1;
  byId("scan").classList.toggle("paired", open > 1);
  for (const id of ["viewer", "inspector"]) byId(id).hidden = !open;
  changed("shown");
  if (shown.tab === "scan") for (const subject of look.subjects) subject.refresh();
}

/** The address names the very result, so that a later one does not take its place unasked. */
function nameResults() {
  for (const { facts, resultKey, result } of look.subjects) {
    if (facts.live) show({ [resultKey]: "", gate: "" });
    else if (!named(resultKey)) show({ [resultKey]: result });
  }
}

const readFacts = paced(async () => {
  const [asked, { runs }] = [opened, shown];
  try {
    const found = await Promise.all(runs.map((run) => get("run", { run })));
    if (asked !== opened) return;
    const fresh = !look.subjects.length;
    look.subjects = found.map((facts, index) => {
      const subject =
        look.subjects[index] ?? new Subject(facts, index ? "beside_result" : "result");
      return Object.assign(subject, { facts });
    });
    fault = "";
    if (fresh) fit();
  } catch (failure) {
    if (asked !== opened) return;
    [look.subjects, fault] = [[], reason(failure)];
  }
  nameResults();
  lay();
});

function followAddress() {
  if (opened !== JSON.stringify(shown.runs)) {
    [opened, fault] = [JSON.stringify(shown.runs), ""];
    Object.assign(look, { subjects: [], cursor: null });
    readFacts();
  }
  nameResults();
  lay();
}

/** @param {State} before */
function followBench(before) {
  if (!named("run") && state.latest_run) show({ run: state.latest_run });
  const news = (/** @type {State} */ of) =>
    JSON.stringify([scanOf(of)?.run, of.latest_run, of.revision, of.reconstructing]);
  if (news(before) !== news(state)) readFacts();
  if (shown.tab === "scan") look.subjects.find(({ scan }) => scan)?.refresh();
}

export function startViewer() {
  startPanes();
  startRunBar();
  startReconstructing();
  startDownloads();
  startFrames();
  startReadings();
  startProfile();
  startGate();
  startCloud();
  onShown(followAddress);
  onState(followBench);
  document.addEventListener("back", readFacts);
}
