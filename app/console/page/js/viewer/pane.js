// One layer of one run, with its caption and colour bar.

/** @import {Layer} from "./layers.js" */
/** @import {Subject} from "./subject.js" */
/** @import {Picture, Tile} from "./tiles.js" */
import { colour, freshContext, make, resize } from "../dom.js";
import { duration } from "../numbers.js";
import { shown } from "../shown.js";
import { ColourBar, coloured, scaleOf } from "./colourbar.js";
import { followKeys, followPointer } from "./gestures.js";
import { look } from "./look.js";
import { drawDots, drawMarks, drawScale } from "./overlay.js";
import { sameCut } from "./tiles.js";
import { Viewport } from "./viewport.js";

export const OF_A_RETURN = ["depth_m", "reflectivity"];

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

  /** In the first run's pixels, as are the cursor and the marks. */
  viewport() {
    return new Viewport(this.canvas, look.subjects[0].facts.shape);
  }

  /** What the picture is, beyond its title. */
  #remarks() {
    const { layer, subject } = this;
    const { facts, details, scan, query, tiles } = subject;
    const [step, made] = [tiles[layer.part]?.step ?? 1, layer.part === "result"];
    if (subject.outdated(layer.part)) {
      return [tiles[layer.part] && (subject.awaitsResult ? "preview, working…" : "out of date")];
    }
    const [, ratio] = facts.ratios.find(([key]) => key === (details?.ratio ?? "1/0")) ?? [];
    return [
      look.subjects.length > 1 && subject.frame < shown.frame && `frame ${subject.frame + 1}`,
      made && !subject.stored && (scan?.frame ? "preview, partly an earlier frame" : "preview"),
      made && subject.stored && details?.stale && "out of date",
      subject.gateInForce && layer.name !== "exposure_s" && "gated",
      query.surface && OF_A_RETURN.includes(layer.family[0]) && `return ${query.surface}`,
      layer.family[0] === "ratio" && ratio,
      layer.unit === "counts" && facts.dwell_s && `in ${duration(facts.dwell_s)}`,
      step > 1 && `means of ${step}×${step}`,
    ];
  }

  draw() {
    const { subject, layer } = this;
    const [view, tile] = [this.viewport().of(subject), subject.tiles[layer.part]];
    if (!(view.scale > 0)) return;
    const [picture, scale] = [tile?.pictures.get(layer.name), scaleOf(subject, layer)];
    this.bar.show(scale, Boolean(picture));
    const text = this.#remarks().filter(Boolean).join(", ");
    if (this.remark.textContent !== text) this.remark.textContent = this.remark.title = text;
    this.element.ariaBusy = String(subject.outdated(layer.part));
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
    const dotted = layer.part === "result" && measured?.choice === tile.choice;
    if (dotted && measured?.step === 1) drawDots(context, view, measured);
    drawMarks(context, this.viewport());
    const rangeM = layer.name === "depth_m" ? picture.median : undefined;
    drawScale(context, view, subject.facts.tangent_per_px, rangeM);
    this.element.dataset.visits = String(tile.visits);
  }

  #excuse() {
    const { tiles, faults, scan, awaitsResult, facts } = this.subject;
    const { part, name } = this.layer;
    if (scan && name === "reflectivity") return "This comes when the scan has ended.";
    if (scan) return scan.visits ? "Starting the preview…" : "Waiting for the first pixels…";
    if (awaitsResult) return "Reconstructing…";
    if (this.subject.outdated(part)) return "Loading…";
    if (!tiles[part]) return faults[part]?.text ?? "";
    if (!facts.visits) return "No pixel was scanned.";
    return facts.previews || this.subject.stored
      ? "Not in this result."
      : "Too large to preview. Press Reconstruct.";
  }

  /** @type {(tile: Tile, picture: Picture, scale: ReturnType<typeof scaleOf>) => HTMLCanvasElement} */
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
