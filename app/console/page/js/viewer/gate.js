// The histogram of the box or the frame, and the range gate that is dragged on it.

import { get, post } from "../api.js";
import { button, byId, colour, typed } from "../dom.js";
import { axis, plotHistogram } from "../plots.js";
import { changed, look, onChange } from "./look.js";

const input = typed("gate", HTMLInputElement);
/** @type {number[] | null} The ends of the gate that is being tried, in metres. */
let triedM = null;
let listening = false;
/** @type {number[]} The ranges that the histogram was zoomed to, if it was. */
let zoomedM = [];

export const histogramQuery = () => ({ within_m: zoomedM.join() });

/** @param {Plotly.PlotRelayoutEvent} change */
function onZoomed(change) {
  const [near, far] = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  if (near === undefined && !change["xaxis.autorange"]) return;
  zoomedM = near === undefined ? [] : [Number(near), Number(far)];
  changed("marks");
}

/** @param {string} gate */
async function tryGate(gate) {
  const [subject] = look.subjects;
  triedM = gate ? await get("gate", { ...subject.query, gate }) : null;
  subject.show({ gate });
}

/** @param {Plotly.PlotSelectionEvent | undefined} selection */
function onDragged(selection) {
  const ends = selection?.range?.x;
  if (!ends) return;
  const decimals = Math.max(2, 2 - Math.floor(Math.log10(Math.abs(ends[1] - ends[0]) || 1)));
  tryGate(
    [Math.min(...ends), Math.max(...ends)].map((end) => `${end.toFixed(decimals)}m`).join(":"),
  );
}

/** @param {import("../types.js").Histogram | null} histogram */
export async function showHistogram(histogram) {
  const [{ facts, gate, result }, element] = [look.subjects[0], byId("histogram-plot")];
  if (!histogram) {
    element.dataset.empty = "No photon was measured here.";
    return;
  }
  const endsM = gate ? triedM : facts.results.find(({ name }) => name === result)?.gate_m;
  const shade = { fillcolor: `${colour("select")}30`, line: { width: 1, color: colour("select") } };
  const drawn = await plotHistogram(element, histogram, {
    dragmode: facts.live ? false : "select",
    selectdirection: "h",
    xaxis: axis("Range (m)", zoomedM.length ? { range: [...zoomedM] } : {}),
    ...{ selections: [], selectionrevision: gate }, // the shape stands in for Plotly's outline
    shapes: endsM
      ? [{ type: "rect", x0: endsM[0], x1: endsM[1], yref: "paper", y0: 0, y1: 1, ...shade }]
      : [],
  });
  if (listening) return;
  drawn.on("plotly_selected", onDragged);
  drawn.on("plotly_relayout", onZoomed);
  listening = true;
}

function show() {
  const [subject, other] = look.subjects;
  byId("histogram").hidden = !subject?.facts.timed || Boolean(other);
  if (!subject) return;
  if (input !== document.activeElement) input.value = subject.gate;
  for (const id of ["gate-hint", "gate-form"]) byId(id).hidden = subject.facts.live;
  byId("all-ranges").hidden = !zoomedM.length;
  byId("clear-gate").hidden = !subject.gate;
  button("keep-gate").disabled = !subject.gate;
}

export function startGate() {
  byId("gate-form").onsubmit = (event) => {
    event.preventDefault();
    tryGate(input.value.trim());
  };
  byId("clear-gate").onclick = () => tryGate("");
  byId("keep-gate").onclick = () => {
    const [{ facts, gate }] = look.subjects;
    post("reconstruct", { run: facts.name, method: "pimae", gate });
  };
  byId("all-ranges").onclick = () => onZoomed({ "xaxis.autorange": true });
  onChange(["facts", "marks"], show);
  onChange(["runs"], () => (zoomedM = []));
}
