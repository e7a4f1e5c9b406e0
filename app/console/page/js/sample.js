// A corner of the pattern, with the beam's route through it.

/** @import {Pixel} from "./types.js" */
import { colour, freshContext } from "./dom.js";

/** @type {(canvas: HTMLCanvasElement, sample?: Pixel[]) => void} */
export function drawSample(canvas, sample) {
  const context = freshContext(canvas);
  if (!sample) return;
  const scale = canvas.clientWidth / (Math.max(...sample.flat()) + 1);
  context.scale(scale, scale);
  context.strokeStyle = colour("line");
  context.lineWidth = 1 / scale;
  for (const [row, column] of sample) context.lineTo(column + 0.5, row + 0.5);
  context.stroke();
  context.fillStyle = colour("accent");
  const side = 1 - Math.min(0.3, 1 / scale);
  for (const [row, column] of sample) context.fillRect(column, row, side, side);
}
