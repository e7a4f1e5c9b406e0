/**
 * What the server sends.
 *
 * @typedef {[number, number, number, number]} Box Top row, left column, height and width.
 * @typedef {[number, number]} Pixel Row and column.
 * @typedef {{counts: number[], edges_m: number[]}} Histogram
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
 * @typedef {object} Aligning
 * @property {"align"} kind
 * @property {[number, number]} place From -1 to 1, with y upwards.
 * @property {[number, number]} command
 * @property {[number, number][]} trace Seconds, and counts a second.
 * @property {[string, number][]} channels With several detectors, each one's name and rate.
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
 * @property {string} [fault] A run that cannot be read has only this and its name.
 * @property {string} created
 * @property {Pixel} shape
 * @property {number} frames
 * @property {boolean} continuous
 * @property {string} source
 * @property {string | null} pattern
 * @property {boolean} timed
 * @property {boolean} complete
 * @property {string} note
 * @property {string[]} tags
 *
 * @typedef {object} Result
 * @property {string} name
 * @property {number[] | null} gate_m
 * @property {boolean} movie
 * @property {string[]} layers
 * @property {boolean} stale
 *
 * @typedef {object} Details
 * @property {boolean} live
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
