// The Align tab: the count rate, wherever the operator points the beam.

/** @import {Aligning} from "./types.js" */
import { paced, post, welcome } from "./api.js";
import { ARROWS, button, byId, colour, isTyping, setRows, setText, typed } from "./dom.js";
import { field, fillForm, offerTiming, readForm, showMistakes } from "./forms.js";
import { onState, state } from "./link.js";
import { clamp, rounded, whole } from "./numbers.js";
import { axis, loadPlots, plot, plotHistogram } from "./plots.js";
import { onShown, shown } from "./shown.js";

const form = typed("align-form", HTMLFormElement);
const [STEP, FINE_STEP, TRACE_S] = [0.05, 0.005, 30];
const NO_HISTOGRAM = "With Timing ticked, this shows the ranges that the light comes from.";
/** @type {[number, number] | null} Where the beam was sent, until the server has agreed. */
let aimed = null;

const aligning = () => (state.activity?.kind === "align" ? state.activity : null);

const send = paced(async () => {
  const sent = aimed;
  if (!sent) return;
  try {
    await post("point", { x: sent[0], y: sent[1] });
  } catch (refusal) {
    aimed = null;
    throw refusal;
  }
});

/** @type {(x: number, y: number) => void} */
function point(x, y) {
  if (!aligning()) return;
  aimed = [clamp(x, -1, 1), clamp(y, -1, 1)];
  send();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const [activity, arrow] = [aligning(), ARROWS[event.key]];
  if (!activity || shown.tab !== "align" || isTyping(event)) return;
  const [[x, y], step] = [aimed ?? activity.place, event.shiftKey ? FINE_STEP : STEP];
  if (arrow) point(x + step * arrow[1], y - step * arrow[0]);
  else if (event.key === "Home") point(0, 0);
  else return;
  event.preventDefault();
}

/** @param {Aligning} activity */
async function drawPlots({ trace, histogram }) {
  const nowS = trace.at(-1)?.[0] ?? 0;
  const line = {
    x: trace.map(([timeS]) => timeS - nowS),
    y: trace.map(([, rate]) => rate),
    line: { width: 1.5, color: colour("accent") },
  };
  await plot(byId("trace-plot"), [{ ...line, mode: "lines", hoverinfo: "y" }], {
    xaxis: axis("Seconds", { range: [-TRACE_S, 0], fixedrange: true }),
    yaxis: axis("Counts a second", { rangemode: "tozero", fixedrange: true }),
  });
  if (histogram) await plotHistogram(byId("align-histogram"), histogram, { uirevision: 1 });
  else byId("align-histogram").dataset.empty = NO_HISTOGRAM;
}

const draw = paced(async () => {
  const activity = aligning();
  if (activity && shown.tab === "align") await drawPlots(activity);
}, 3);

/** @param {Aligning["channels"]} channels */
function showChannels(channels) {
  const rows = channels.map((each) => [
    channels.length > 1 ? each.name : "Detector",
    whole(each.rate_hz),
    `${(100 * each.live_share).toFixed(1)}%`,
    `${rounded(each.dead_time_s * 1e9)} ns${each.assumed ? ", assumed" : ""}`,
  ]);
  setRows("channels", rows.length ? [["", "Counts a second", "Live", "Dead time"], ...rows] : []);
}

/** Begins an alignment with the form's scene and timing, or changes the one that is running. */
async function sendForm() {
  const { scene, timing } = readForm(form);
  const order = { scene, timing: Boolean(timing), running: Boolean(aligning()) };
  const { mistakes } = await post("align", order);
  showMistakes(form, mistakes);
  return !Object.keys(mistakes).length;
}

/** @param {import("./types.js").State} before */
function show(before) {
  const activity = aligning();
  const then = before.activity?.kind === "align" ? before.activity : null;
  if (activity && (activity.scene !== then?.scene || activity.timing !== then.timing)) {
    fillForm(form, { scene: activity.scene, timing: activity.timing ? "on" : "" });
  }
  showChannels(activity?.channels ?? []);
  for (const id of ["trace-plot", "align-histogram"]) byId(id).ariaBusy = String(!activity);
  const rates = activity?.trace.map(([, rate]) => rate) ?? [];
  const [x, y] = activity?.place ?? [0, 0];
  if (!activity || String(aimed) === String(activity.place)) aimed = null;
  setText("rate", rates.length ? whole(rates.at(-1) ?? 0) : "Idle");
  setText("rate-detail", rates.length ? `Highest in the trace: ${whole(Math.max(...rates))}` : "");
  byId("rate").classList.toggle("idle", !rates.length);
  Object.assign(byId("beam").style, { left: `${50 + 50 * x}%`, top: `${50 - 50 * y}%` });
  byId("beam").classList.toggle(
    "lit",
    Boolean(activity) && ["open", "none"].includes(state.shutter),
  );
  const command = activity?.command.map((each) => each.toFixed(4));
  setText("beam-place", command ? `x ${command[0]} · y ${command[1]}` : "Not aligning");
  button("align-start").disabled = Boolean(state.activity);
  const busy = activity ? "Aligning; Esc ends it" : "The bench is in use";
  setText("align-start", state.activity ? busy : "Start aligning");
  Object.assign(button("shutter-toggle"), {
    hidden: state.shutter === "none",
    disabled: !activity,
  });
  setText("shutter-toggle", state.shutter === "open" ? "Close the shutter" : "Open the shutter");
  draw();
}

export function startAlign() {
  byId("trace-plot").dataset.empty = "Press Start aligning, then adjust for the highest rate.";
  byId("align-histogram").dataset.empty = NO_HISTOGRAM;
  byId("align-ranges").hidden = !welcome.times_photons;
  field(form, "timing").checked = welcome.times_photons;
  offerTiming(form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (await sendForm()) byId("pad").focus();
  };
  form.onchange = () => aligning() && sendForm();
  form.oninput = () => showMistakes(form, {});
  byId("pad").onclick = ({ offsetX, offsetY }) => {
    const { clientWidth, clientHeight } = byId("pad");
    point((2 * offsetX) / clientWidth - 1, 1 - (2 * offsetY) / clientHeight);
  };
  byId("shutter-toggle").onclick = () => post("shutter", { open: state.shutter !== "open" });
  addEventListener("keydown", onKey);
  onShown(() => shown.tab === "align" && loadPlots());
  onState(show);
}
