// Numbers as an operator likes to read them.

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** @param {number} value */
export const whole = (value) => Math.round(value).toLocaleString("en");

/**
 * To so many significant digits, but with all that stand before the point.
 * @param {number} value
 */
export const rounded = (value, digits = 3) =>
  Math.abs(value) >= 10 ** digits ? whole(value) : String(Number(value.toPrecision(digits)));

/** @param {number} share */
export const percent = (share) => `${rounded(100 * share)}%`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds >= 7200) return `${rounded(seconds / 3600, 2)} h`;
  if (seconds >= 120) return `${rounded(seconds / 60, 2)} min`;
  if (seconds >= 1) return `${rounded(seconds, 2)} s`;
  return seconds >= 1e-3 ? `${rounded(seconds * 1e3)} ms` : `${rounded(seconds * 1e6)} µs`;
}

/** @param {number} metres */
export const length = (metres) =>
  metres >= 1 ? `${rounded(metres)} m` : `${rounded(metres * 1000)} mm`;

/**
 * The largest of 1, 2, 5, 10, 20 and so on that is no more than `most`.
 * @param {number} most
 */
export function roundStep(most) {
  const decade = 10 ** Math.floor(Math.log10(most));
  return decade * ([5, 2].find((factor) => factor * decade <= most) ?? 1);
}
