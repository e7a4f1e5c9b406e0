// The frame's points in space, and the boxes of the objects among them.

import { get, reason } from "../api.js";
import { ARROWS, button, byId, colour, setRows, setText } from "../dom.js";
import { clamp, percent, whole } from "../numbers.js";
import { axis, loadPlots, plot } from "../plots.js";
import { colourStops, scaleOf } from "./colourbar.js";
import { derive } from "./derived.js";
import { layerNamed } from "./layers.js";
import { changed, inSpace, look, onChange } from "./look.js";

/**
 * @typedef {{x: number[], y: number[], z: number[], measured: number[], span_m: number[]}} Points
 * @typedef {{centre_m: number[], axes: number[][], sides_m: number[]}} Box
 * @typedef {{name: string, probability: number, centre_m: number[], size_m: number[], box: Box}} Found
 */

/** One stroke along all twelve edges of a box. Each bit of a corner is a side of one axis. */
const CORNERS = [0, 1, 3, 2, 0, 4, 5, 1, 5, 7, 3, 7, 6, 2, 6, 4];
/** Nearly from the scanner, so that the scene looks as it does in the panes. */
const FIRST_EYE = { x: -0.3, y: -1.8, z: 0.16 };
const [TURN_RAD, STEEPEST_RAD] = [0.15, 1.5];
const COLOUR_BAR = {
  title: { text: "Range (m)" },
  thickness: 9,
  len: 0.5,
  outlinewidth: 0,
  x: 0.9,
};
const element = byId("cloud-plot");
/** @type {{of: string, objects: Found[]}} */
let found = { of: "", objects: [] };
/** Plotly keeps the camera where the mouse has put it, until one of these changes. */
let [eye, fits] = [FIRST_EYE, 0];

/** @type {(points: Points, measured: number) => Plotly.Data} */
function dots(points, measured) {
  const [x, y, z] = [points.x, points.y, points.z].map((values) =>
    values.filter((_, index) => points.measured[index] === measured),
  );
  const depth = layerNamed(look.subjects[0].facts, "depth_m");
  const colours = depth ? scaleOf(look.subjects[0], depth).colours : "turbo";
  // A map's darkest ends would vanish against the page.
  const stops = colourStops(colours).slice(2, -2);
  /** @type {[number, string][]} */
  const colorscale = stops.map((stop, index) => [index / (stops.length - 1), stop]);
  const ranges = x.map((right, index) => Math.hypot(right, y[index], z[index]));
  const color = look.marksMeasured && !measured ? colour("line") : ranges;
  const [cmin, cmax] = points.span_m;
  const marker = { size: measured ? 2.6 : 1.6, color, colorscale, cmin, cmax };
  if (measured) Object.assign(marker, { colorbar: COLOUR_BAR });
  const name = measured ? "Measured" : "Inferred";
  return { type: "scatter3d", mode: "markers", name, x, y, z, marker };
}

/** @type {(object: Found) => Plotly.Data} */
function cage({ box: { centre_m: centre, axes, sides_m: sides } }) {
  const [x, y, z] = centre.map((middle, along) =>
    CORNERS.map((corner) =>
      axes.reduce(
        (sum, axis, bit) => sum + (((corner >> bit) & 1) - 0.5) * sides[bit] * axis[along],
        middle,
      ),
    ),
  );
  const line = { color: colour("text"), width: 2 };
  return { type: "scatter3d", mode: "lines", x, y, z, line, hoverinfo: "skip" };
}

/** @param {Found} object */
const nameOf = ({ name, probability }) =>
  name === "unknown" ? name : `${name}, ${percent(probability)}`;

/** @type {(object: Found, index: number) => object} Over the scene, where no point can hide it. */
const label = ({ name, centre_m: [x, y, z], size_m: size }, index) => ({
  ...{ x, y: y - size[1] / 2, z: z + size[2] / 2 },
  text: `${index + 1} ${name}`,
  ...{ showarrow: false, yshift: 12, borderpad: 3, bgcolor: `${colour("back")}d0` },
  font: { color: colour("text"), size: 12 },
});

/** @param {Found[]} objects */
function listObjects(objects) {
  const rows = objects.map((each, index) => [
    `${index + 1} ${nameOf(each)}`,
    ...[0, 2, 1].map((side) => whole(1000 * each.box.sides_m[side])),
    Math.hypot(...each.centre_m).toFixed(3),
  ]);
  const heading = ["Object", "Width (mm)", "Height (mm)", "Depth (mm)", "Range (m)"];
  setRows("objects", rows.length ? [heading, ...rows] : []);
}

/** All returns are drawn, whichever one the panes show. */
const cloudQuery = () => ({ ...look.subjects[0].query, surface: 0 });
const objectsFound = () => (found.of === JSON.stringify(cloudQuery()) ? found.objects : null);

function queries() {
  if (!inSpace()) return [];
  const manner = [look.marksMeasured, fits, Boolean(objectsFound())].join();
  return [{ ...cloudQuery(), manner }];
}

/** @param {Points[]} answers */
async function draw([points]) {
  const [{ stored }, objects] = [look.subjects[0], objectsFound()];
  listObjects(objects ?? []);
  const title = stored ? "" : "This needs a stored reconstruction, not a preview";
  Object.assign(button("find-objects"), { disabled: !stored, title });
  const count = objects ? `, ${objects.length} object${objects.length === 1 ? "" : "s"}` : "";
  const hint = "Large dots were measured. Drag to turn, scroll to zoom.";
  setText("cloud-note", `${whole(points.x.length)} points${count}. ${hint}`);
  /** @param {string} title */
  const side = (title) => axis(title, { gridcolor: colour("line"), showspikes: false, nticks: 6 });
  const traces = [dots(points, 0), dots(points, 1), ...(objects ?? []).map(cage)];
  await plot(element, traces, {
    scene: {
      aspectmode: "data",
      camera: { eye: { ...eye }, center: { x: 0, y: 0, z: -0.05 } },
      xaxis: side("Right (m)"),
      yaxis: side("Away (m)"),
      zaxis: side("Up (m)"),
      annotations: (objects ?? []).map(label),
    },
    uirevision: String(fits),
    margin: { l: 0, r: 0, t: 0, b: 0 },
  });
}

/** @param {KeyboardEvent} event */
function turn(event) {
  const [arrow, from] = [ARROWS[event.key], Reflect.get(element, "layout")?.scene.camera.eye];
  if (!arrow || !from) return;
  event.preventDefault();
  const distance = Math.hypot(from.x, from.y, from.z);
  const around = Math.atan2(from.y, from.x) + TURN_RAD * arrow[1];
  const up = clamp(Math.asin(from.z / distance) - TURN_RAD * arrow[0], -STEEPEST_RAD, STEEPEST_RAD);
  const level = distance * Math.cos(up);
  eye = { x: level * Math.cos(around), y: level * Math.sin(around), z: distance * Math.sin(up) };
  const change = /** @type {object} */ ({ "scene.camera.eye": { ...eye } });
  loadPlots().then((plots) => plots.relayout(element, change));
}

async function findObjects() {
  const query = cloudQuery();
  setText("cloud-note", "Looking for objects…");
  try {
    found = { of: JSON.stringify(query), objects: await get("objects", query) };
    changed("shown");
  } catch (failure) {
    setText("cloud-note", reason(failure));
  }
}

export function startCloud() {
  byId("find-objects").onclick = findObjects;
  element.onkeydown = turn;
  onChange(["fit"], () => ([eye, fits] = [FIRST_EYE, fits + 1]));
  onChange(["view"], () => inSpace() && changed("shown"));
  onChange(["shown"], () => inSpace() && !objectsFound() && listObjects([]));
  derive(element, "points", queries, draw);
}
