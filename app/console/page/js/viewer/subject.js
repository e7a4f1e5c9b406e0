// A run in view: its facts, and the part of its pictures that the panes need.

/** @import {Facts, Pixel} from "../types.js" */
/** @import {Cut, Tile} from "./tiles.js" */
import { paced, reason, request } from "../api.js";
import { scanOf, state } from "../link.js";
import { named, shown } from "../shown.js";
import { layersOf } from "./layers.js";
import { changed, look } from "./look.js";
import { sameCut, unpack } from "./tiles.js";

/** @typedef {"measured" | "result"} Part */

/** @type {Part[]} */
const PARTS = ["measured", "result"];

export class Subject {
  /** @type {Cut | null} */
  cut = null;
  /** @type {Partial<Record<Part, Tile>>} */
  tiles = {};
  /** @type {Partial<Record<Part, {choice: string, text: string}>>} Why a part has no tile. */
  faults = {};
  #loads = PARTS.map((part) => paced(() => this.#load(part), 1));
  #growing = paced(() => this.#grow());

  /**
   * @param {Facts} facts
   * @param {"result" | "beside_result"} resultKey Its result's name in the address.
   */
  constructor(facts, resultKey) {
    this.facts = facts;
    this.resultKey = resultKey;
  }

  get result() {
    return this.facts.live ? "" : named(this.resultKey) || (this.facts.latest ?? "");
  }

  get details() {
    return this.facts.results.find(({ name }) => name === this.result);
  }

  /** The one that is being tried. */
  get gate() {
    return this.facts.live || look.subjects.length > 1 ? "" : named("gate");
  }

  /** That one, or else the one that its result was stored with. */
  get gateInForce() {
    return this.gate || (this.details?.gate_m?.map((end) => `${end}m`).join(":") ?? "");
  }

  /** Whether the reconstruction in view is a stored one, and no preview. */
  get stored() {
    return Boolean(this.result && !this.gate);
  }

  /** A shorter movie stays on its last frame. */
  get frame() {
    return this.facts.live ? 0 : Math.min(shown.frame, this.facts.frames_reached - 1);
  }

  /** What every request about this run says. */
  get query() {
    const { facts, frame, result, gate } = this;
    return { run: facts.name, frame, result, gate, surface: facts.live ? 0 : shown.surface };
  }

  /** It changes when the same request would get another answer. */
  get version() {
    return this.facts.live ? "live" : this.facts.visits;
  }

  get scan() {
    const scan = scanOf(state);
    return scan?.run === this.facts.name ? scan : null;
  }

  /** Then a preview would only repeat the work that is being done. */
  get awaitsResult() {
    const { name, frames } = this.facts;
    return !this.result && !this.gate && frames === 1 && state.reconstructing.includes(name);
  }

  get #choice() {
    return JSON.stringify([this.query, this.version, this.#layers]);
  }

  get #layers() {
    return ["mask", ...layersOf(this.facts).map(({ name }) => name)].join();
  }

  /** @param {Part} part Whether its tile, or its fault, belongs to an earlier choice. */
  outdated(part) {
    const held = this.tiles[part] ?? this.faults[part];
    return this.scan ? !this.tiles[part]?.stamp : held?.choice !== this.#choice;
  }

  /** @param {Cut} cut */
  need(cut) {
    if (sameCut(this.cut, cut)) return;
    this.cut = cut;
    this.refresh();
  }

  refresh() {
    for (const load of this.scan ? [this.#growing] : this.#loads) load();
  }

  /** @param {Part} part */
  async #load(part) {
    const [{ cut }, choice] = [this, this.#choice];
    if (!cut || this.scan || this.facts.live || !look.subjects.includes(this)) return;
    if (this.tiles[part]?.choice === choice && sameCut(this.tiles[part], cut)) return;
    if (part === "result" && this.awaitsResult) return;
    const where = { part, layers: this.#layers, box: cut.box.join(), step: cut.step };
    try {
      const [tile] = unpack(await request("layers", { ...this.query, ...where }), cut);
      [this.tiles[part], this.faults[part]] = [{ ...tile, choice }, undefined];
    } catch (failure) {
      [this.tiles[part], this.faults[part]] = [undefined, { choice, text: reason(failure) }];
    }
    changed("pixels");
  }

  /** The server answers when there is news, so this asks again as soon as that is on the screen. */
  async #grow() {
    const { cut, tiles } = this;
    if (!cut || shown.tab !== "scan" || !look.subjects.includes(this)) return;
    const held = PARTS.map((part) =>
      tiles[part]?.stamp && sameCut(tiles[part], cut) ? tiles[part] : undefined,
    );
    const [measured, result] = held.map((tile) => tile?.stamp ?? 0);
    const query = {
      run: this.facts.name,
      layers: this.#layers,
      box: cut.box.join(),
      step: cut.step,
    };
    let buffer = await request("growth", { ...query, measured, result });
    if (!buffer.byteLength || !this.scan) return;
    PARTS.forEach((part, index) => ([tiles[part], buffer] = unpack(buffer, cut, held[index])));
    if (tiles.measured?.stamp !== measured || tiles.result?.stamp !== result) {
      changed("pixels");
      await new Promise(requestAnimationFrame);
    }
    this.#growing();
  }

  /**
   * NaN where there is none, or only one that is out of date.
   * @type {(part: Part, name: string, pixel: Pixel) => number}
   */
  valueAt(part, name, pixel) {
    const tile = this.tiles[part];
    if (!tile || this.outdated(part)) return NaN;
    const [row, column] = pixel.map((at, axis) => Math.floor((at - tile.box[axis]) / tile.step));
    if (column < 0 || column >= tile.width) return NaN;
    return tile.pictures.get(name)?.values[row * tile.width + column] ?? NaN;
  }
}
