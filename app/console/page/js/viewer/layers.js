// The layers that a pane can show, with their units.

/** @import {Facts} from "../types.js" */
import { duration } from "../numbers.js";

/**
 * @typedef {object} Layer
 * @property {string} name As in a run.
 * @property {string} title
 * @property {string} short
 * @property {"measured" | "result"} part
 * @property {string} colours Its colour map, which the operator may change.
 * @property {string} unit
 * @property {number} factor From the stored value to that unit.
 * @property {boolean} timed Whether it needs photon timing.
 */

/** @type {[string, string, string, Layer["part"], string, string, number][]} */
const ROWS = [
  ["counts", "Measured", "Measured", "measured", "inferno", "counts", 1],
  ["intensity", "Reconstruction", "Reconstruction", "result", "inferno", "counts", 1],
  ["depth_m", "Depth", "Depth", "result", "turbo", "m", 1],
  ["exposure_s", "Exposure", "Exposure", "measured", "cividis", "ms", 1000],
  ["intensity_std", "Error bar", "Error", "result", "viridis", "counts", 1],
  ["depth_std_m", "Depth error bar", "Depth error", "result", "viridis", "mm", 1000],
];

/** @type {Layer[]} */
export const LAYERS = ROWS.map(([name, title, short, part, colours, unit, factor]) => {
  return { name, title, short, part, colours, unit, factor, timed: name.startsWith("depth") };
});

/** @param {Facts} facts */
export const layersOf = (facts) =>
  LAYERS.filter(({ name, timed }) =>
    name === "exposure_s" ? facts.dwell_s : facts.timed || !timed,
  );

/** @type {(layer: Layer, facts: Facts) => string} */
export const remark = (layer, { dwell_s: dwellS }) =>
  layer.unit === "counts" && dwellS ? `in ${duration(dwellS)}` : "";
