// A pane's colour bar, which also sets its contrast and its colour map.

/** @import {Layer} from "./layers.js" */
/** @import {Subject} from "./subject.js" */
import { get, reason, welcome } from "../api.js";
import { make } from "../dom.js";
import { named, show } from "../shown.js";
import { changed, look } from "./look.js";

const MAPS = welcome.colour_maps;
const DIMMED_OPACITY = 0.3;

/** @param {string} name Of a colour map. */
export const colourStops = (name) =>
  Array.from({ length: 16 }, (_, stop) => `rgb(${MAPS[name].slice(68 * stop, 68 * stop + 3)})`);

const ENDS = ["low", "high"];

/** @type {(layer: Layer, end: string) => number} In the layer's shown unit, or NaN for none. */
const typedEnd = ({ name }, end) => Number(named(`${end}.${name}`) || NaN);

/**
 * What the address says of a layer's contrast and colours, and for the rest what suits its picture.
 * @type {(subject: Subject, layer: Layer) => {low: number, high: number, colours: string}}
 */
export function scaleOf(subject, layer) {
  // Side by side, both runs take the first's, unless their counts are for different dwells.
  const [first] = look.subjects;
  const alike = layer.unit !== "counts" || first.facts.dwell_s === subject.facts.dwell_s;
  const { tiles } = alike && first.tiles[layer.part]?.pictures.has(layer.name) ? first : subject;
  // The counts take the reconstruction's scale, so that one colour means one value in both.
  const filled = layer.name === "counts" && tiles.result?.pictures.get("intensity");
  const picture = filled || tiles[layer.part]?.pictures.get(layer.name);
  const [low, high] = [picture?.low ?? 0, picture?.high ?? 1].map((own, index) => {
    const typed = typedEnd(layer, ENDS[index]);
    return Number.isFinite(typed) ? typed / layer.factor : own;
  });
  const chosen = named(`colours.${layer.name}`);
  return { low, high, colours: Object.hasOwn(MAPS, chosen) ? chosen : layer.colours };
}

export class ColourBar {
  /** @param {Layer} layer */
  constructor(layer) {
    this.layer = layer;
    this.ends = ["Low", "High"].map((end, index) => {
      const ariaLabel = `${end} end of ${layer.title}`;
      const input = make("input", { ariaLabel, title: "Type a value to set the contrast" });
      input.onchange = () => this.#read(input, ENDS[index]);
      input.onfocus = () => input.select();
      return input;
    });
    const options = Object.keys(MAPS).map((name) => new Option(name));
    this.map = make("select", { ariaLabel: `Colour map of ${layer.title}` }, ...options);
    this.map.title = "Choose a colour map";
    this.map.onchange = () => show({ [`colours.${layer.name}`]: this.map.value });
    this.auto = make("button", { className: "quiet", hidden: true }, "Auto");
    this.auto.onclick = () =>
      this.ends.forEach((input, index) => this.#set(input, ENDS[index], ""));
    this.mistake = make("p", { className: "mistake", role: "alert", hidden: true });
    const parts = [this.ends[0], this.map, this.ends[1], make("span", {}, layer.unit), this.auto];
    this.element = make("div", { className: "colourbar" }, ...parts, this.mistake);
  }

  /** @type {(input: HTMLInputElement, end: string) => Promise<void>} As the command line would. */
  async #read(input, end) {
    const text = input.value.trim();
    input.ariaInvalid = "false"; // a redraw leaves it alone meanwhile
    try {
      this.#set(input, end, text && (await get("quantity", { text, unit: this.layer.unit })));
    } catch (failure) {
      input.ariaInvalid = "true";
      Object.assign(this.mistake, { textContent: reason(failure), hidden: false });
      this.auto.hidden = false;
    }
  }

  /** @type {(input: HTMLInputElement, end: string, value: number | string) => void} */
  #set(input, end, value) {
    [input.ariaInvalid, this.mistake.hidden] = [null, true];
    input.value = value === "" ? "" : String(Number(Number(value).toPrecision(12)));
    show({ [`${end}.${this.layer.name}`]: input.value });
    changed("view");
  }

  /** @type {(scale: ReturnType<typeof scaleOf>, hasPicture: boolean) => void} */
  show({ low, high, colours }, hasPicture) {
    const { factor } = this.layer;
    const width = Math.abs(high - low) * factor;
    const decimals = width ? Math.min(6, Math.max(0, 1 - Math.floor(Math.log10(width / 2)))) : 0;
    const typed = ENDS.map((end) => typedEnd(this.layer, end));
    this.ends.forEach((input, index) => {
      const own = hasPicture ? String(Number(([low, high][index] * factor).toFixed(decimals))) : "";
      const text = Number.isFinite(typed[index]) ? String(typed[index]) : own;
      const inUse = input === document.activeElement || input.ariaInvalid;
      if (!inUse && input.value !== text) input.value = text;
    });
    this.auto.hidden = this.mistake.hidden && !typed.some(Number.isFinite);
    if (this.map.dataset.shows !== colours) {
      this.map.value = this.map.dataset.shows = colours;
      this.map.style.background = `linear-gradient(90deg, ${colourStops(colours)})`;
    }
  }
}

/**
 * Clear where there is no value, and dim where `measured` is given and zero.
 * @param {Float32Array} values
 * @param {number} width
 * @param {{low: number, high: number, colours: string}} scale
 * @param {Float32Array | undefined} measured
 */
export function coloured(values, width, { low, high, colours }, measured) {
  const image = new ImageData(width, values.length / width);
  const table = new Uint32Array(Uint8Array.from(MAPS[colours]).buffer);
  const [pixels, gain] = [new Uint32Array(image.data.buffer), 256 / (high - low || 1)];
  for (let index = 0; index < values.length; index++) {
    const level = (values[index] - low) * gain;
    if (Number.isNaN(level)) continue;
    pixels[index] = table[level < 0 ? 0 : level > 255 ? 255 : level | 0];
    if (measured) {
      image.data[4 * index + 3] *= DIMMED_OPACITY + (1 - DIMMED_OPACITY) * measured[index];
    }
  }
  return image;
}
