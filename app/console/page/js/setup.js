// The form that sets up a scan, and the forecast of what it will do.

import { paced, post, reason, welcome } from "./api.js";
import { all, button, byId, make, setText, typed } from "./dom.js";
import { field, fillForm, offerAllChoices, offerTiming, readForm, showMistakes } from "./forms.js";
import { onState, state } from "./link.js";
import { duration, percent, whole } from "./numbers.js";
import { loadPlots } from "./plots.js";
import { drawSample } from "./sample.js";
import { named, onShown, show, shown } from "./shown.js";

/**
 * @typedef {object} Forecast
 * @property {Record<string, string>} mistakes If there are any, nothing else is given.
 * @property {string[]} warnings
 * @property {string} command
 * @property {string} calibration
 * @property {import("./types.js").Pixel[]} [sample]
 * @property {boolean} adaptive
 * @property {number} pixels
 * @property {number} share
 * @property {number} frame_s
 * @property {number} frames
 */

const form = typed("setup", HTMLFormElement);
const TYPING_MS = 200;
/** @type {Record<string, string>} */
const START = { "": "Start scan", zoom: "Start the zoom", extend: "Add the time" };
/** @type {Record<string, string>} What going closer has replaced, for the next new scan. */
let setAside = {};
let [planned, started] = ["", ""];

/** The form's own fields, and the run and box that are shown. */
function order() {
  const { closer } = shown;
  const [of, box] = closer ? [named("run"), named("box")] : ["", ""];
  return { ...readForm(form), closer, of, box };
}

function showFields() {
  const [{ pattern, continuous }, { closer, box }] = [readForm(form), shown];
  for (const label of all(form, "[data-not]")) {
    const real = welcome.source === "rig" && "simulated" in label.dataset;
    label.hidden = real || Boolean(closer && label.dataset.not?.includes(closer));
  }
  byId("dwell").style.visibility = pattern === "auto" ? "hidden" : ""; // its neighbours stay put
  field(form, "masked").disabled = welcome.without_percentage.includes(pattern);
  field(form, "frames").disabled = Boolean(continuous);
  setText("masked-name", closer === "extend" ? "Of the rest, left out (%)" : "Left out (%)");
  const [top, left, height, width] = box ?? [];
  const verb = closer === "zoom" ? "Zoom into" : "Add time to";
  const where = `${height}×${width} at row ${top}, column ${left} of ${named("run")}`;
  setText("closer-text", `${verb} ${where}`);
  byId("closer").hidden = !closer;
  if (field(form, "timing").checked) loadPlots();
  showStart();
}

function showStart() {
  button("start").disabled = Boolean(state.activity);
  setText("start", state.activity ? "The bench is in use" : START[shown.closer]);
}

/** @type {(mistakes: Record<string, string>, warnings?: string[]) => void} */
function showFaults(mistakes, warnings = []) {
  const homeless = showMistakes(form, mistakes);
  setText("forecast-note", [...homeless, ...warnings].join("\n"));
  byId("forecast-note").classList.toggle("mistake", homeless.length > 0);
}

/** @param {Forecast} forecast */
function showForecast(forecast) {
  const { mistakes, command, frames, frame_s: frameS } = forecast;
  showFaults(mistakes, forecast.warnings);
  drawSample(typed("sample", HTMLCanvasElement), forecast.sample);
  setText("command", command ?? "");
  byId("command").title = command ?? "";
  setText("calibration-in-force", forecast.calibration ?? "");
  button("copy").hidden = !command;
  if (!command) {
    setText("expected", "Not ready");
    setText("expected-detail", "See what is marked in red.");
    return;
  }
  const endless = frames > 1 && field(form, "continuous").checked;
  const lines = [
    frames > 1 && (endless ? "a frame, until you stop" : `for ${whole(frames)} frames`),
    forecast.pixels && `${whole(forecast.pixels)} pixels, ${percent(forecast.share)}`,
    forecast.adaptive && "Starts evenly, then follows the scene.",
    welcome.rig && "Your devices' delays come on top.",
  ];
  setText("expected", `≈ ${duration(endless ? frameS : frameS * frames)}`);
  setText("expected-detail", lines.filter(Boolean).join("\n"));
}

/** @returns {Promise<Forecast>} */
const forecast = () =>
  post("plan", order()).catch((failure) => ({ mistakes: { "": reason(failure) } }));

const plan = paced(
  async () => {
    const asked = planned;
    const answer = await forecast();
    if (asked !== planned) return;
    showForecast(answer);
    byId("forecast").ariaBusy = "false";
  },
  0,
  TYPING_MS,
);

function changed() {
  showFields();
  const asked = JSON.stringify([order(), shown.tab, Boolean(state.activity)]);
  if (asked === planned) return;
  planned = asked;
  byId("forecast").ariaBusy = "true";
  if (shown.tab === "scan") plan();
}

function follow() {
  if (!shown.closer) {
    fillForm(form, setAside);
    setAside = {};
    show({ closer: "" }); // or the next box would take up the last one's errand
  }
  changed();
}

/** @param {"zoom" | "extend"} closer */
export function goCloser(closer) {
  show({ closer: "" });
  const { pattern, budget, size } = readForm(form);
  show({ closer });
  setAside = { pattern, budget, size };
  const finer = Math.max(Number.parseInt(size) || 0, 2 * Math.max(...(shown.box?.slice(2) ?? [])));
  if (closer === "extend") fillForm(form, { pattern: "auto", budget: budget || "5s" });
  else fillForm(form, { size: String(finer) });
  changed();
  button("start").focus();
}

/** This page goes to the scan that it has started, as soon as its run exists. */
function watchStarted() {
  if (!started || started !== state.latest_run) return;
  show({ run: started }, true);
  started = "";
}

/** @param {SubmitEvent} event */
async function start(event) {
  event.preventDefault();
  const { mistakes, run = "" } = await post("scan", order());
  started = run;
  if (run) return watchStarted();
  showFaults(mistakes);
  all(form, "[aria-invalid]")[0]?.focus();
}

/** It is asked for afresh, as the one on the screen may be a keystroke behind. */
async function copyCommand() {
  const { command } = await forecast();
  if (!command) return;
  await navigator.clipboard.writeText(command);
  setText("copy", "Copied");
  setTimeout(setText, 1500, "copy", "Copy");
}

export function startSetup() {
  byId("scenes").append(...welcome.scenes.map((value) => make("option", { value })));
  for (const each of all(document, "[data-simulated]")) each.hidden = welcome.source === "rig";
  all(document, "input[list]").forEach(offerAllChoices);
  fillForm(form, welcome.draft);
  offerTiming(form);
  form.oninput = changed;
  form.onsubmit = start;
  byId("closer-cancel").onclick = () => show({ closer: "" });
  byId("copy").onclick = copyCommand;
  onState((before) => {
    watchStarted();
    if (before.activity?.kind !== state.activity?.kind) changed();
  });
  document.addEventListener("back", plan);
  onShown(follow);
}
