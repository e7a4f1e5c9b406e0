// The part of a frame's pictures that the page holds, and how the server sends it.

/** @import {Box} from "../types.js" */

/**
 * @typedef {{box: Box, step: number}} Cut Each value is the mean of `step` by `step` pixels.
 * @typedef {{values: Float32Array, low: number, median: number, high: number}} Picture
 *
 * @typedef {object} Held
 * @property {number} width
 * @property {Map<string, Picture>} pictures
 * @property {number} stamp Of a running scan's last change that is in it, or else 0.
 * @property {number} visits How many of the scan's it shows.
 * @property {number} surfaces The most returns that a pixel of the frame has.
 * @property {string} [choice] What it was asked for as.
 *
 * @typedef {Cut & Held} Tile
 */

/** @type {(one: Cut | null | undefined, other: Cut) => boolean} */
export const sameCut = (one, other) =>
  one?.step === other.step && String(one.box) === String(other.box);

/**
 * Writes the rows that were sent over those of `before`. Returns the rest of the buffer too.
 * @type {(buffer: ArrayBuffer, cut: Cut, before?: Tile) => [Tile, ArrayBuffer]}
 */
export function unpack(buffer, cut, before) {
  let offset = 4 + new DataView(buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(buffer.slice(4, offset)));
  const [height, width] = cut.box.slice(2).map((side) => Math.ceil(side / cut.step));
  const pictures = new Map();
  for (const [name, [low, median, high]] of Object.entries(header.spans)) {
    const sent = new Float32Array(buffer, offset, Math.ceil(header.height / cut.step) * width);
    const values = before?.pictures.get(name)?.values ?? new Float32Array(height * width).fill(NaN);
    values.set(sent, ((header.top - cut.box[0]) / cut.step) * width);
    pictures.set(name, { values, low, median, high });
    offset += sent.byteLength;
  }
  const { stamp = 0, visits = Infinity, surfaces = 0 } = header;
  return [{ ...cut, width, pictures, stamp, visits, surfaces }, buffer.slice(offset)];
}
