// The frame's points in space, and the boxes of the objects among them.

import { get, paced } from "../api.js";
import { button, byId, colour, setText } from "../dom.js";
import { percent, whole } from "../numbers.js";
import { axis, plot } from "../plots.js";
import { look, onChange } from "./look.js";

/**
 * @typedef {{x: number[], y: number[], z: number[], measured: number[]}} Points
 * @typedef {{name: string, probability: number, centre_m: number[], size_m: number[]}} Found
 */

/** One stroke along all twelve edges of a box. Each bit of a corner is a side of one axis. */
const CORNERS = [0, 1, 3, 2, 0, 4, 5, 1, 5, 7, 3, 7, 6, 2, 6, 4];
/** @type {{of: string, objects: Found[]}} */
let found = { of: "", objects: [] };

/** @type {(points: Points, measured: number) => Plotly.Data} */
function dots(points, measured) {
  const [x, y, z] = [points.x, points.y, points.z].map((values) =>
    values.filter((_, index) => points.measured[index] === measured),
  );
  const name = measured ? "Measured" : "Inferred";
  const marker = { size: measured ? 2 : 1.5, color: measured ? colour("accent") : "#5b7fb0" };
  return { type: "scatter3d", mode: "markers", name, x, y, z, marker };
}

/** @type {(object: Found) => Plotly.Data} */
function cage({ name, probability, centre_m: centre, size_m: size }) {
  const [x, y, z] = centre.map((middle, bit) =>
    CORNERS.map((corner) => middle + (((corner >> bit) & 1) - 0.5) * size[bit]),
  );
  const label = name === "unknown" ? name : `${name}, ${percent(probability)}`;
  const text = CORNERS.map((_, index) => (index === CORNERS.length - 1 ? label : ""));
  const style = { line: { color: "#fff", width: 2 }, textfont: { color: "#fff", size: 13 } };
  return { type: "scatter3d", mode: "text+lines", x, y, z, text, showlegend: false, ...style };
}

const draw = paced(async () => {
  const [subject] = look.subjects;
  if (!look.inSpace || subject.awaitsResult) return;
  if (subject.scan && !subject.tiles.result?.pictures.size) return;
  /** @type {Points} */
  const points = await get("points", subject.query);
  const objects = found.of === JSON.stringify(subject.query) ? found.objects : null;
  const stored = subject.result && !subject.gate;
  button("find-objects").disabled = !stored;
  const count = objects ? `, ${objects.length} object${objects.length === 1 ? "" : "s"}` : "";
  setText("cloud-note", `${whole(points.x.length)} points${count}. Drag to turn, scroll to zoom.`);
  /** @param {string} title */
  const side = (title) => axis(title, { gridcolor: colour("line"), showspikes: false });
  const traces = [dots(points, 0), dots(points, 1), ...(objects ?? []).map(cage)];
  await plot(byId("cloud-plot"), traces, {
    scene: {
      aspectmode: "data",
      camera: { eye: { x: 1.1, y: -1.9, z: 0.6 } },
      xaxis: side("Right (m)"),
      yaxis: side("Away (m)"),
      zaxis: side("Up (m)"),
    },
    uirevision: subject.facts.name,
    margin: { l: 0, r: 0, t: 0, b: 0 },
    showlegend: true,
    legend: { x: 0, y: 1, itemsizing: "constant", font: { size: 12 } },
  });
}, 3);

async function findObjects() {
  const [{ query }] = look.subjects;
  setText("cloud-note", "Looking for objects…");
  try {
    found = { of: JSON.stringify(query), objects: await get("objects", query) };
  } finally {
    draw();
  }
}

export function startCloud() {
  byId("find-objects").onclick = findObjects;
  onChange(["layout", "facts"], draw);
  onChange(["pixels"], () => look.subjects[0]?.scan && draw());
}
