// The histogram of the box or the frame, and the range gate that is dragged on it.

/** @import {Histogram} from "../types.js" */
import { get, reason } from "../api.js";
import { button, byId, colour, setChoices, setText, typed } from "../dom.js";
import { axis, plotHistogram } from "../plots.js";
import { named, show, shown } from "../shown.js";
import { derive } from "./derived.js";
import { look, onChange } from "./look.js";
import { reconstruct } from "./reconstructing.js";

const input = typed("gate", HTMLInputElement);
const channels = typed("channel", HTMLSelectElement);
const element = byId("histogram-plot");
const PEAK_BINS = 8;
let listening = false;
/** The run and gate that the field was last filled with. It is the operator's until they change. */
let filledFor = "";
/** @type {Histogram | null} */
let drawn = null;

/** @param {number[]} ends */
const zoomTo = (ends) => show({ ranges: ends.map((end) => end.toFixed(5)).join() });

/** @param {Plotly.PlotRelayoutEvent} change */
function onZoomed(change) {
  const [near, far] = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  if (near !== undefined) zoomTo([Number(near), Number(far)]);
  else if (change["xaxis.autorange"]) zoomTo([]);
}

function zoomToPeak() {
  if (!drawn) return;
  const { counts, edges_m: edges } = drawn;
  const [peak, reach] = [counts.indexOf(Math.max(...counts)), PEAK_BINS * (edges[1] - edges[0])];
  zoomTo([edges[peak] - reach, edges[peak + 1] + reach]);
}

/** @param {string} text */
function showMistake(text) {
  setText("gate-mistake", text);
  input.ariaInvalid = text ? "true" : null;
}

/**
 * Shows the gate in the field, unless it cannot be used. Returns whether it is shown.
 * Without one, a gated result gives way to the last that has none.
 */
async function applyField() {
  const [[subject], gate] = [look.subjects, input.value.trim()];
  try {
    if (gate) await get("gate", { ...subject.query, gate });
  } catch (failure) {
    if (gate === input.value.trim()) showMistake(reason(failure));
    return false;
  }
  if (subject !== look.subjects[0] || gate !== input.value.trim()) return false;
  showMistake("");
  if (gate === subject.gateInForce) return true;
  const open = subject.facts.results.findLast(({ gate_m: gateM, stale }) => !gateM && !stale);
  const leaves = !gate && subject.details?.gate_m;
  if (leaves && !open)
    showMistake("This result was stored with its gate. Reconstruct makes one without.");
  show(leaves && open ? { gate, result: open.name } : { gate });
  return true;
}

async function keep() {
  if (!(await applyField())) return;
  const [{ gate, details }] = look.subjects;
  const { method = "pimae", movie = false, pooling = true, ratio } = details ?? {};
  if (gate) await reconstruct({ method, movie, pooling, gate, ratio: ratio ?? "" });
}

/** @param {Plotly.PlotSelectionEvent | undefined} selection */
function onDragged(selection) {
  const ends = selection?.range?.x;
  if (!ends) return;
  const decimals = Math.max(2, 2 - Math.floor(Math.log10(Math.abs(ends[1] - ends[0]) || 1)));
  const inOrder = [Math.min(...ends), Math.max(...ends)];
  input.value = inOrder.map((end) => `${end.toFixed(decimals)}m`).join(":");
  applyField();
}

function queries() {
  const [subject, other] = look.subjects;
  if (!subject.facts.timed || other) return [];
  const [ranges, channel, linear] = ["ranges", "channel", "linear"].map(named);
  const box = shown.box?.join() ?? "";
  return [{ ...subject.query, surface: 0, box, within_m: ranges, channel, linear }];
}

/** @param {{histogram: Histogram | null, gate_m: number[] | null}[]} answers */
async function draw([{ histogram, gate_m: endsM }]) {
  drawn = histogram;
  const [{ facts, gate }] = look.subjects;
  setText("gate-hint", histogram?.model ? "White is the fit" : "");
  if (!histogram) {
    element.dataset.fault = "No photon was measured here.";
    return;
  }
  const shade = { fillcolor: `${colour("select")}30`, line: { width: 1, color: colour("select") } };
  const { edges_m: edges } = histogram;
  const range = named("ranges") ? named("ranges").split(",").map(Number) : [edges[0], edges.at(-1)];
  /** @type {Partial<Plotly.Layout>} */
  const layout = {
    dragmode: facts.live ? false : "select",
    selectdirection: "h",
    xaxis: axis("Range (m)", { range }),
    ...{ selections: [], selectionrevision: gate }, // the shape stands in for Plotly's outline
    shapes: endsM
      ? [{ type: "rect", x0: endsM[0], x1: endsM[1], yref: "paper", y0: 0, y1: 1, ...shade }]
      : [],
  };
  const plotted = await plotHistogram(element, histogram, layout, Boolean(named("linear")));
  if (listening) return;
  plotted.on("plotly_selected", onDragged);
  plotted.on("plotly_relayout", onZoomed);
  listening = true;
}

function showKeep() {
  const [subject] = look.subjects;
  const gate = input.value.trim();
  button("keep-gate").disabled = !gate || (subject?.stored && gate === subject.gateInForce);
}

function showControls() {
  const [subject, other] = look.subjects;
  byId("histogram").hidden = !subject?.facts.timed || Boolean(other);
  if (!subject) return;
  const { facts, gateInForce } = subject;
  if (filledFor !== facts.name + gateInForce) {
    [filledFor, input.value] = [facts.name + gateInForce, gateInForce];
    showMistake("");
  }
  const each = facts.channels.map((name, number) => [String(number), name]);
  setChoices(channels, [["", "All channels"], ...each], named("channel"));
  channels.hidden = each.length < 2;
  byId("gate-form").hidden = facts.live;
  byId("all-ranges").hidden = !named("ranges");
  byId("clear-gate").hidden = !gateInForce;
  byId("log").ariaPressed = String(!named("linear"));
  showKeep();
}

function enlarge() {
  byId("enlarge").ariaPressed = String(byId("histogram").classList.toggle("large"));
  dispatchEvent(new Event("resize")); // which Plotly follows
}

export function startGate() {
  byId("gate-form").onsubmit = (event) => {
    event.preventDefault();
    applyField();
  };
  input.onblur = () =>
    look.subjects.length && input.value.trim() !== look.subjects[0].gateInForce && applyField();
  input.oninput = () => {
    showMistake("");
    showKeep();
  };
  byId("clear-gate").onclick = () => {
    input.value = "";
    applyField();
  };
  byId("keep-gate").onclick = keep;
  byId("all-ranges").onclick = () => zoomTo([]);
  byId("peak").onclick = zoomToPeak;
  byId("log").onclick = () => show({ linear: named("linear") ? "" : 1 });
  byId("enlarge").onclick = enlarge;
  channels.onchange = () => show({ channel: channels.value });
  onChange(["shown"], showControls);
  derive(element, "histogram", queries, draw);
}
