// The runs in view, and the pan, zoom and cursor that link their panes.

/** @import {Box, Pixel} from "../types.js" */
/** @import {Subject} from "./subject.js" */
import { named, show } from "../shown.js";

/**
 * `shown`: the address has changed, or what is known of its runs. `pixels`: new pictures have come.
 * `view`: pan or zoom. `fit`: all is in view again.
 * @typedef {"shown" | "pixels" | "view" | "fit" | "cursor"} Change
 */

export const look = {
  /** @type {Subject[]} The address's runs, once they are open. Pixels are counted in the first. */
  subjects: [],
  /** The place in the panes' middle, as shares of the frame's height and width. */
  centre: [0.5, 0.5],
  zoom: 1,
  tool: "pan",
  /** @type {Pixel | null} */
  cursor: null,
  marksMeasured: false,
};

export const inSpace = () =>
  Boolean(named("space")) && look.subjects.length === 1 && look.subjects[0].facts.timed;

const changes = new EventTarget();

/** @param {...Change} kinds */
export function changed(...kinds) {
  for (const kind of kinds) changes.dispatchEvent(new Event(kind));
}

/** @type {(kinds: Change[], listener: () => void) => void} */
export function onChange(kinds, listener) {
  for (const kind of kinds) changes.addEventListener(kind, listener);
}

/** @param {import("../shown.js").Changes} what In place of the earlier box or line. */
export const mark = (what) => show({ box: "", line: "", along: "", ...what });

/**
 * Where a run's corner lies among the first run's pixels, and how many of them one of its own
 * spans. Runs of one bench go by where the mirror pointed, and others are centred on each other.
 * @param {Subject} subject
 */
export function placement({ facts: own }) {
  const { field, shape, source } = look.subjects[0].facts;
  if (field && own.field && source === own.source) {
    const corner = own.field.slice(0, 2).map((at, axis) => (at - field[axis]) / field[2]);
    return { corner, span: own.field[2] / field[2] };
  }
  const span = Math.min(shape[0] / own.shape[0], shape[1] / own.shape[1]);
  return { corner: shape.map((side, axis) => (side - span * own.shape[axis]) / 2), span };
}

/**
 * The same place in that run, which may lie outside its frame.
 * @type {(pixel: Pixel, subject: Subject) => Pixel}
 */
export function pixelIn(pixel, subject) {
  const { corner, span } = placement(subject);
  const [row, column] = pixel.map((at, axis) => Math.floor((at + 0.5 - corner[axis]) / span));
  return [row, column];
}

/** @type {(one: Pixel, other: Pixel) => Box} */
export const boxAround = (one, other) => [
  Math.min(one[0], other[0]),
  Math.min(one[1], other[1]),
  Math.abs(one[0] - other[0]) + 1,
  Math.abs(one[1] - other[1]) + 1,
];

/**
 * The same part of the scene in that run, or null unless it holds all of it.
 * @type {(box: Box, subject: Subject) => Box | null}
 */
export function boxIn(box, subject) {
  if (subject === look.subjects[0]) return box;
  const { corner, span } = placement(subject);
  const [[top, bottom], [left, right]] = corner.map((edge, axis) => {
    const [start, end] = [box[axis], box[axis] + box[axis + 2]].map((at) => (at - edge) / span);
    const middle = Math.floor((start + end) / 2);
    return end - start < 1 ? [middle, middle + 1] : [Math.round(start), Math.round(end)];
  });
  const [height, width] = subject.facts.shape;
  const inside = top >= 0 && left >= 0 && bottom <= height && right <= width;
  return inside ? [top, left, bottom - top, right - left] : null;
}

/** @returns {Box} All that the runs in view have in common, or the first if that is nothing. */
export function commonBox() {
  const [{ shape }, last] = [look.subjects[0].facts, look.subjects[look.subjects.length - 1]];
  const { corner, span } = placement(last);
  const [[top, bottom], [left, right]] = corner.map((edge, axis) => [
    Math.max(0, Math.ceil(edge - 1e-6)),
    Math.min(shape[axis], Math.floor(edge + span * last.facts.shape[axis] + 1e-6)),
  ]);
  return bottom > top && right > left ? [top, left, bottom - top, right - left] : [0, 0, ...shape];
}
