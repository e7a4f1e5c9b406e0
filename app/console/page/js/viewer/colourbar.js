// A pane's colour bar, which also sets its contrast and its colour map.

/** @import {Layer} from "./layers.js" */
/** @import {Picture} from "./tiles.js" */
import { welcome } from "../api.js";
import { make } from "../dom.js";
import { changed } from "./look.js";

const MAPS = welcome.colour_maps;
const DIMMED_OPACITY = 0.3;

/** @param {string} name Of a colour map. */
export const colourStops = (name) =>
  Array.from({ length: 16 }, (_, stop) => `rgb(${MAPS[name].slice(68 * stop, 68 * stop + 3)})`);

export class ColourBar {
  /** @type {(number | null)[]} The ends that the operator has typed, as stored values. */
  #typed = [null, null];

  /** @param {Layer} layer */
  constructor(layer) {
    this.layer = layer;
    this.ends = ["Low", "High"].map((end, index) => {
      const ariaLabel = `${end} end of ${layer.title}`;
      const input = make("input", { ariaLabel, title: "Type a value to set the contrast" });
      input.onchange = () => this.#set(index, Number.parseFloat(input.value) / layer.factor);
      return input;
    });
    const options = Object.keys(MAPS).map((name) => new Option(name));
    this.map = make("select", { ariaLabel: `Colour map of ${layer.title}` }, ...options);
    this.map.title = "Choose a colour map";
    this.map.onchange = () => {
      layer.colours = this.map.value;
      changed("view");
    };
    this.auto = make("button", { className: "quiet", hidden: true }, "Auto");
    this.auto.onclick = () => [0, 1].forEach((index) => this.#set(index, NaN));
    const parts = [this.ends[0], this.map, this.ends[1], make("span", {}, layer.unit), this.auto];
    this.element = make("div", { className: "colourbar" }, ...parts);
  }

  /** @type {(index: number, value: number) => void} */
  #set(index, value) {
    this.#typed[index] = Number.isFinite(value) ? value : null;
    this.auto.hidden = this.#typed.every((end) => end === null);
    changed("view");
  }

  /**
   * Shows the scale for a picture, and returns it.
   * @param {Picture | undefined} picture
   */
  scale(picture) {
    const { colours, factor } = this.layer;
    const span = [this.#typed[0] ?? picture?.low ?? 0, this.#typed[1] ?? picture?.high ?? 1];
    const width = Math.abs(span[1] - span[0]) * factor;
    const decimals = width ? Math.min(6, Math.max(0, 1 - Math.floor(Math.log10(width / 2)))) : 0;
    this.ends.forEach((input, index) => {
      const text = picture ? String(Number((span[index] * factor).toFixed(decimals))) : "";
      if (input !== document.activeElement && input.value !== text) input.value = text;
    });
    if (this.map.dataset.shows !== colours) {
      this.map.value = this.map.dataset.shows = colours;
      this.map.style.background = `linear-gradient(90deg, ${colourStops(colours)})`;
    }
    return { low: span[0], high: span[1], colours };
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
