// The form that sets up a scan, and the forecast of what it will do.

/** @import {Box} from "./types.js" */
import { paced, post, welcome } from "./api.js";
import { all, button, byId, make, setText, typed } from "./dom.js";
import { field, fillForm, offerAllChoices, offerTiming, readForm, showMistakes } from "./forms.js";
import { onState, state } from "./link.js";
import { duration, percent, whole } from "./numbers.js";
import { loadPlots } from "./plots.js";
import { currentTab, onRoute } from "./route.js";
import { drawSample } from "./sample.js";

/**
 * @typedef {object} Forecast
 * @property {Record<string, string>} mistakes If there are any, nothing else is given.
 * @property {string[]} warnings
 * @property {string} command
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

function showFields() {
  const { closer, of, box, pattern, continuous } = readForm(form);
  for (const label of all(form, "[data-not]")) {
    const real = welcome.source === "rig" && "simulated" in label.dataset;
    label.hidden = real || Boolean(closer && label.dataset.not?.includes(closer));
  }
  field(form, "masked").disabled = welcome.without_percentage.includes(pattern);
  field(form, "frames").disabled = Boolean(continuous);
  const [top, left, height, width] = box.split(",");
  const verb = closer === "zoom" ? "Zoom into" : "Add time to";
  setText("closer-text", `${verb} ${height}×${width} at row ${top}, column ${left} of ${of}`);
  byId("closer").hidden = !closer;
  if (field(form, "timing").checked) loadPlots();
  showStart();
}

function showStart() {
  button("start").disabled = Boolean(state.activity);
  setText("start", state.activity ? "The bench is in use" : START[field(form, "closer").value]);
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

const plan = paced(async () => showForecast(await post("plan", readForm(form))), 0, TYPING_MS);

function changed() {
  showFields();
  plan();
}

function backToNewScan() {
  fillForm(form, { ...setAside, closer: "" });
  setAside = {};
  changed();
}

/** @type {(closer: "zoom" | "extend", run: string, box: Box) => void} */
export function goCloser(closer, run, box) {
  backToNewScan();
  const { budget } = (setAside = readForm(form));
  fillForm(form, { closer, of: run, box: box.join(",") });
  if (closer === "extend") fillForm(form, { pattern: "auto", budget: budget || "5s" });
  changed();
  button("start").focus();
}

/** @param {SubmitEvent} event */
async function start(event) {
  event.preventDefault();
  const { mistakes } = await post("scan", readForm(form));
  if (!Object.keys(mistakes).length) return backToNewScan();
  showFaults(mistakes);
  all(form, "[aria-invalid]")[0]?.focus();
}

async function copyCommand() {
  await navigator.clipboard.writeText(byId("command").title);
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
  byId("closer-cancel").onclick = backToNewScan;
  byId("copy").onclick = copyCommand;
  onState(showStart);
  onRoute(() => currentTab() === "scan" && changed());
}
