// One layer of one run, with its caption and colour bar.

/** @import {Layer} from "./layers.js" */
/** @import {Subject} from "./subject.js" */
/** @import {Picture, Tile} from "./tiles.js" */
import { colour, freshContext, make, resize } from "../dom.js";
import { ColourBar, coloured } from "./colourbar.js";
import { followKeys, followPointer } from "./gestures.js";
import { remark } from "./layers.js";
import { look } from "./look.js";
import { drawDots, drawMarks, drawScale } from "./overlay.js";
import { sameCut } from "./tiles.js";
import { Viewport } from "./viewport.js";

export class Pane {
  /** The picture in colours, and all that it was made from. */
  #painted = { canvas: make("canvas"), from: /** @type {unknown[]} */ ([]) };

  /**
   * @param {Subject} subject
   * @param {Layer} layer
   * @param {string} prefix Tells two runs apart.
   */
  constructor(subject, layer, prefix) {
    this.subject = subject;
    this.layer = layer;
    this.bar = new ColourBar(layer);
    const title = prefix + layer.title;
    this.canvas = make("canvas", { tabIndex: 0, role: "application", ariaLabel: title });
    this.stage = make("div", { className: "plot" }, this.canvas);
    this.remark = make("span", { className: "muted" });
    const caption = make("div", { className: "caption" }, make("strong", {}, title), this.remark);
    this.element = make("div", { className: "pane" }, caption, this.stage, this.bar.element);
    this.element.dataset.layer = layer.name;
    followPointer(this);
    followKeys(this);
  }

  viewport() {
    return new Viewport(this.canvas, this.subject.facts.shape);
  }

  draw() {
    const { subject, layer } = this;
    const [view, tile] = [this.viewport(), subject.tiles[layer.part]];
    if (!(view.scale > 0)) return;
    const picture = tile?.pictures.get(layer.name);
    // The counts take the reconstruction's scale, so that one colour means one value in both.
    const filled = layer.name === "counts" && subject.tiles.result?.pictures.get("intensity");
    const scale = this.bar.scale(filled || picture);
    const averaged = tile && tile.step > 1 ? `means of ${tile.step}×${tile.step}` : "";
    const working = layer.part === "result" && subject.outdated;
    const remarks = working ? ["working…"] : [remark(layer, subject.facts), averaged];
    const text = remarks.filter(Boolean).join(", ");
    if (this.remark.textContent !== text) this.remark.textContent = text;
    if (!tile || !picture) {
      this.stage.dataset.empty = this.#excuse();
      return;
    }
    delete this.stage.dataset.empty;
    const context = freshContext(this.canvas);
    context.save();
    context.translate(view.origin[1], view.origin[0]);
    context.scale(view.scale, view.scale);
    context.rect(0, 0, view.shape[1], view.shape[0]);
    context.fillStyle = colour("unscanned");
    context.fill();
    context.clip();
    context.imageSmoothingEnabled = view.scale * tile.step * devicePixelRatio < 1;
    const image = this.#paint(tile, picture, scale);
    const [top, left] = tile.box;
    context.drawImage(image, left, top, image.width * tile.step, image.height * tile.step);
    context.restore();
    const { measured } = subject.tiles;
    if (layer.part === "result" && measured?.step === 1) drawDots(context, view, measured);
    drawMarks(context, view, subject);
    const rangeM = layer.name === "depth_m" ? picture.median : undefined;
    drawScale(context, view, subject.facts.tangent_per_px, rangeM);
    this.element.dataset.visits = String(tile.visits);
  }

  #excuse() {
    const { tiles, scan, awaitsResult, facts } = this.subject;
    if (scan) return scan.visits ? "Starting the preview…" : "Waiting for the first pixels…";
    if (awaitsResult) return "Reconstructing…";
    if (!tiles[this.layer.part]) return "Loading…";
    return facts.previews ? "Not in this result." : "Too large to preview. Press Reconstruct.";
  }

  /** @type {(tile: Tile, picture: Picture, scale: ReturnType<ColourBar["scale"]>) => HTMLCanvasElement} */
  #paint(tile, picture, scale) {
    const { measured } = this.subject.tiles;
    const dims = look.marksMeasured && this.layer.part === "result" && sameCut(measured, tile);
    const mask = dims ? measured?.pictures.get("mask")?.values : undefined;
    const [{ canvas }, from] = [this.#painted, [picture, mask, ...Object.values(scale)]];
    if (from.some((each, index) => each !== this.#painted.from[index])) {
      const image = coloured(picture.values, tile.width, scale, mask);
      resize(canvas, image.width, image.height);
      canvas.getContext("2d")?.putImageData(image, 0, 0);
      this.#painted.from = from;
    }
    return canvas;
  }
}
