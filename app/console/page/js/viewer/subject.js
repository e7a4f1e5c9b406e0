// A run in view: its facts, and the part of its pictures that the panes need.

/** @import {Box, Facts, Pixel} from "../types.js" */
import { get, paced, request } from "../api.js";
import { state } from "../link.js";
import { LAYERS } from "./layers.js";
import { changed } from "./look.js";

/**
 * @typedef {{box: Box, step: number}} Cut Each value is the mean of `step` by `step` pixels.
 * @typedef {{values: Float32Array, low: number, median: number, high: number}} Picture
 * @typedef {Cut & {width: number, pictures: Map<string, Picture>, visits: number, choice: string}} Tile
 * @typedef {"measured" | "result"} Part
 */

const LIVE_REST_MS = 60;

/** @type {(buffer: ArrayBuffer, cut: Cut) => Omit<Tile, "visits" | "choice">} */
function unpack(buffer, cut) {
  const headerBytes = new DataView(buffer).getUint32(0, true);
  /** @type {Record<string, number[]>} */
  const spans = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, headerBytes)));
  const [height, width] = cut.box.slice(2).map((side) => Math.ceil(side / cut.step));
  const pictures = new Map();
  for (const [name, [low, median, high]] of Object.entries(spans)) {
    const offset = 4 + headerBytes + 4 * height * width * pictures.size;
    const values = new Float32Array(buffer, offset, height * width);
    pictures.set(name, { values, low, median, high });
  }
  return { ...cut, width, pictures };
}

export class Subject {
  frame = 0;
  gate = "";
  /** @type {Cut | null} */
  cut = null;
  /** @type {Partial<Record<Part, Tile>>} */
  tiles = {};
  /** While the reconstruction in view belongs to an earlier choice. */
  get outdated() {
    const shown = this.tiles.result?.choice;
    return Boolean(shown) && shown !== this.#choice;
  }

  get #choice() {
    return `${this.result} ${this.gate}`;
  }

  /** @param {Facts} facts */
  constructor(facts) {
    this.facts = facts;
    this.result = facts.latest ?? "";
    this.refresh = {
      measured: paced(() => this.#load("measured"), 1, LIVE_REST_MS),
      result: paced(() => this.#load("result"), 1, LIVE_REST_MS),
    };
  }

  /** What every request about this run says. */
  get query() {
    return { run: this.facts.name, frame: this.frame, result: this.result, gate: this.gate };
  }

  get scan() {
    const { activity } = state;
    return activity?.kind === "scan" && activity.run === this.facts.name ? activity : null;
  }

  /** Then a preview would only repeat the work that is being done. */
  get awaitsResult() {
    const { name, frames } = this.facts;
    return !this.result && !this.gate && frames === 1 && state.reconstructing.includes(name);
  }

  async reload() {
    const before = this.facts;
    this.facts = await get("run", { run: before.name });
    if (this.facts.latest !== before.latest || this.facts.live) {
      [this.result, this.gate] = [this.facts.live ? "" : (this.facts.latest ?? ""), ""];
    }
    this.show({});
  }

  /** @param {Partial<Pick<Subject, "frame" | "result" | "gate">>} choice */
  show(choice) {
    Object.assign(this, choice);
    changed("facts");
    this.refresh.measured();
    this.refresh.result();
  }

  /** @param {Cut} cut */
  need(cut) {
    if (JSON.stringify(cut) === JSON.stringify(this.cut)) return;
    this.cut = cut;
    this.refresh.measured();
    this.refresh.result();
  }

  /** @param {Part} part */
  async #load(part) {
    const { cut, scan } = this;
    if (!cut || (part === "result" && this.awaitsResult)) return;
    const layers = ["mask", ...LAYERS.map(({ name }) => name)].join();
    const query = { ...this.query, part, layers, box: cut.box.join(), step: cut.step };
    const visits = (part === "result" ? scan?.previewed_visits : scan?.visits) ?? Infinity;
    const choice = this.#choice;
    const buffer = await request("layers", query);
    this.tiles[part] = { ...unpack(buffer, cut), visits, choice };
    changed("pixels");
  }

  /**
   * NaN where there is none.
   * @type {(part: Part, name: string, pixel: Pixel) => number}
   */
  valueAt(part, name, pixel) {
    const tile = this.tiles[part];
    if (!tile) return NaN;
    const [row, column] = pixel.map((at, axis) => Math.floor((at - tile.box[axis]) / tile.step));
    if (column < 0 || column >= tile.width) return NaN;
    return tile.pictures.get(name)?.values[row * tile.width + column] ?? NaN;
  }
}
