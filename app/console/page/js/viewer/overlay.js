// What is drawn over a picture: the scale, the box, the line, the cursor and the measured pixels.

/** @import {Tile} from "./tiles.js" */
/** @import {Viewport} from "./viewport.js" */
import { colour } from "../dom.js";
import { length, rounded, roundStep } from "../numbers.js";
import { shown } from "../shown.js";
import { look } from "./look.js";

const LONGEST_SCALE_PX = 70;
const DOTS_FROM_SCALE = 9;

/** @type {(context: CanvasRenderingContext2D, path: Path2D, ink: string) => void} */
function outline(context, path, ink) {
  for (const [strokeStyle, lineWidth] of [
    ["#000b", 3.5],
    [ink, 1.5],
  ]) {
    Object.assign(context, { strokeStyle, lineWidth }).stroke(path);
  }
}

/** @type {(context: CanvasRenderingContext2D, view: Viewport) => void} In the first run's pixels. */
export function drawMarks(context, { origin: [y, x], scale }) {
  /** @type {(box: import("../types.js").Box, ink: string) => void} */
  const frame = ([top, left, height, width], ink) => {
    const path = new Path2D();
    path.rect(x + left * scale, y + top * scale, width * scale, height * scale);
    outline(context, path, ink);
  };
  if (shown.reference) frame(shown.reference, colour("reference"));
  if (shown.box) frame(shown.box, colour("select"));
  if (look.cursor) frame([...look.cursor, 1, 1], "#fff");
  if (shown.line) {
    const path = new Path2D();
    for (const [row, column] of shown.line) {
      path.lineTo(x + (column + 0.5) * scale, y + (row + 0.5) * scale);
    }
    outline(context, path, colour("select"));
  }
}

/**
 * Once the pixels are large enough to carry one, each measured pixel gets a dot.
 * @type {(context: CanvasRenderingContext2D, view: Viewport, tile: Tile) => void}
 */
export function drawDots(context, { origin, scale, size }, { pictures, box, width }) {
  if (scale < DOTS_FROM_SCALE) return;
  const dots = new Path2D();
  pictures.get("mask")?.values.forEach((measured, index) => {
    const y = origin[0] + (box[0] + Math.floor(index / width) + 0.5) * scale;
    const x = origin[1] + (box[1] + (index % width) + 0.5) * scale;
    if (measured && y > 0 && y < size[0] && x > 0 && x < size[1]) dots.rect(x - 1, y - 1, 2, 2);
  });
  Object.assign(context, { strokeStyle: "#0009", lineWidth: 1.5 }).stroke(dots);
  Object.assign(context, { fillStyle: "#fff" }).fill(dots);
}

/**
 * A length at the typical range where that is known, else an angle, else pixels.
 * @type {(pitch: number | null, rangeM?: number) => [number, (size: number) => string]}
 */
function scaleUnit(pitch, rangeM) {
  if (!pitch) return [1, (size) => `${rounded(size)} px`];
  if (!rangeM) return [(Math.atan(pitch) * 180) / Math.PI, (size) => `${rounded(size)}°`];
  return [pitch * rangeM, (size) => `${length(size)} at ${length(Number(rangeM.toPrecision(2)))}`];
}

/** @type {(context: CanvasRenderingContext2D, view: Viewport, pitch: number | null, rangeM?: number) => void} */
export function drawScale(context, { origin, scale, size, shape }, pitch, rangeM) {
  const [perPixel, label] = scaleUnit(pitch, rangeM);
  const step = roundStep((LONGEST_SCALE_PX / scale) * perPixel);
  const x = Math.max(0, origin[1]) + 8;
  const y = Math.min(size[0], origin[0] + shape[0] * scale) - 8;
  const bar = new Path2D(`M${x} ${y}h${(step / perPixel) * scale}`);
  outline(context, bar, "#fff");
  context.font = `10px ${getComputedStyle(context.canvas).fontFamily}`;
  Object.assign(context, { strokeStyle: "#000b", lineWidth: 3, lineJoin: "round" });
  context.strokeText(label(step), x, y - 5);
  Object.assign(context, { fillStyle: "#fff" }).fillText(label(step), x, y - 5);
}
