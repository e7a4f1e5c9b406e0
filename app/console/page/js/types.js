/**
 * What the server sends.
 *
 * @typedef {[number, number, number, number]} Box Top row, left column, height and width.
 * @typedef {[number, number]} Pixel Row and column.
 * @typedef {{counts: number[], edges_m: number[], model?: (number | null)[]}} Histogram
 * @typedef {{id: number, level: string, text: string}} Notice
 *
 * @typedef {object} Scanning
 * @property {"scan"} kind
 * @property {string | null} run Once it exists.
 * @property {number} frame
 * @property {boolean} continuous
 * @property {number} visits
 * @property {number} done_share
 * @property {number | null} left_s
 * @property {boolean} stopping
 *
 * @typedef {object} Load Of one detector.
 * @property {string} name
 * @property {number} rate_hz
 * @property {number} live_share
 * @property {number} dead_time_s
 * @property {boolean} assumed Whether that is, for lack of a calibration.
 *
 * @typedef {object} Aligning
 * @property {"align"} kind
 * @property {string} scene
 * @property {boolean} timing
 * @property {[number, number]} place From -1 to 1, with y upwards.
 * @property {[number, number]} command
 * @property {[number, number][]} trace Seconds, and counts a second.
 * @property {Load[]} channels
 * @property {Histogram | null} histogram
 *
 * @typedef {object} Calibrating
 * @property {"calibrate"} kind
 * @property {string[]} prompts
 * @property {boolean} waiting
 * @property {number} done_share
 *
 * @typedef {object} State
 * @property {Scanning | Aligning | Calibrating | {kind: "preparing"} | null} activity
 * @property {"open" | "closed" | "none" | "unknown"} shutter
 * @property {"untouched" | "moving" | "parked" | "failed"} mirror
 * @property {string | null} latest_run
 * @property {string[]} reconstructing
 * @property {number} revision
 * @property {Notice[]} notices
 *
 * @typedef {object} Welcome
 * @property {"simulator" | "emulators" | "rig"} source
 * @property {string | null} rig
 * @property {string} folder
 * @property {boolean} times_photons
 * @property {Record<string, string>} draft
 * @property {string[]} scenes
 * @property {string[]} methods
 * @property {string[]} without_percentage
 * @property {Record<string, number[]>} colour_maps
 *
 * @typedef {object} Card
 * @property {string} name
 * @property {string} [fault] A run that cannot be read has only this, its name and its state.
 * @property {string} when
 * @property {string} about
 * @property {"" | "Unfinished" | "Scanning" | "Damaged"} state
 * @property {string} source
 * @property {boolean} complete
 * @property {string} note
 * @property {string[]} tags
 *
 * @typedef {object} Result
 * @property {string} name
 * @property {number[] | null} gate_m
 * @property {boolean} movie
 * @property {string} method
 * @property {boolean} pooling
 * @property {string | null} ratio
 * @property {boolean} calibrated
 * @property {string[]} assumed What it assumed about the receiver.
 * @property {string[]} layers
 * @property {boolean} stale
 *
 * @typedef {object} Details
 * @property {boolean} live
 * @property {Pixel} shape
 * @property {number[] | null} field In the mirror's commands: its top, its left, and a pixel.
 * @property {number} frames
 * @property {number} visits
 * @property {boolean} timed
 * @property {string[]} channels
 * @property {string[][]} ratios Those of two channels, each with its words.
 * @property {boolean} calibrated
 * @property {string} choice What the automatic pattern chose, and why.
 * @property {number} frames_reached
 * @property {number | null} dwell_s
 * @property {number | null} tangent_per_px
 * @property {boolean} previews Whether it is small enough to be reconstructed at a glance.
 * @property {string | null} foreign Why this console cannot go on from it.
 * @property {string | null} earlier The run that it zooms into or adds time to.
 * @property {string | null} latest
 * @property {import("./viewer/layers.js").Layer[]} layers Of the measurement and of all results.
 * @property {Result[]} results
 *
 * @typedef {Card & Details} Facts
 */
export {};
