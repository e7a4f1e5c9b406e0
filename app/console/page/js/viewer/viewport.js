// Between a pane's pixels and a frame's, under the shared pan and zoom.

/** @import {Pixel} from "../types.js" */
import { clamp } from "../numbers.js";
import { changed, commonBox, look, placement } from "./look.js";

const FEWEST_PIXELS_SHOWN = 4;
const SENT_WHOLE_PIXELS = 2 ** 16;
const SNAP_BLOCKS = 64;

export class Viewport {
  /**
   * @param {HTMLElement} element
   * @param {Pixel} shape
   */
  constructor(element, shape) {
    this.element = element;
    this.shape = shape;
    /** Down, then across, as all pairs here. */
    this.size = [element.clientHeight, element.clientWidth];
    /** Screen pixels to one of the frame's. */
    this.scale = look.zoom * Math.min(this.size[0] / shape[0], this.size[1] / shape[1]);
    this.origin = this.size.map(
      (side, axis) => side / 2 - look.centre[axis] * shape[axis] * this.scale,
    );
  }

  /** @param {import("./subject.js").Subject} subject The same view, in that run's own pixels. */
  of(subject) {
    const { corner, span } = placement(subject);
    return Object.assign(new Viewport(this.element, subject.facts.shape), {
      scale: this.scale * span,
      origin: this.origin.map((at, axis) => at + corner[axis] * this.scale),
    });
  }

  /** @param {number[]} screen */
  shares(screen) {
    return screen.map((at, axis) => (at - this.origin[axis]) / this.scale / this.shape[axis]);
  }

  /** @param {number[]} screen How far the picture moves. */
  pan(screen) {
    look.centre = look.centre.map((share, axis) => {
      const extent = this.scale * this.shape[axis];
      const margin = Math.min(0.5, this.size[axis] / 2 / extent);
      return clamp(share - screen[axis] / extent, margin, 1 - margin);
    });
    changed("view");
  }

  /** @type {(factor: number, fixed: number[]) => void} `fixed` stays in place, given in shares. */
  zoomBy(factor, fixed) {
    const most = Math.max(1, Math.max(...this.shape) / FEWEST_PIXELS_SHOWN);
    const gain = clamp(look.zoom * factor, 1, most) / look.zoom;
    look.zoom *= gain;
    this.scale *= gain;
    look.centre = look.centre.map((share, axis) => fixed[axis] + (share - fixed[axis]) / gain);
    this.pan([0, 0]);
  }

  /**
   * The part to ask the server for: what is in view and a margin, no finer than the screen.
   * @returns {import("./tiles.js").Cut}
   */
  cut() {
    const [height, width] = this.shape;
    if (height * width <= SENT_WHOLE_PIXELS) return { box: [0, 0, height, width], step: 1 };
    const step = 2 ** Math.max(0, Math.floor(-Math.log2(this.scale * devicePixelRatio)));
    const snap = SNAP_BLOCKS * step;
    const [[top, bottom], [left, right]] = this.shape.map((side, axis) => {
      const [first, seen] = [-this.origin[axis] / this.scale, this.size[axis] / this.scale];
      const start = snap * Math.floor(clamp(first - seen / 4, 0, side - 1) / snap);
      return [start, clamp(snap * Math.ceil((first + 1.25 * seen) / snap), start + 1, side)];
    });
    return { box: [top, left, bottom - top, right - left], step };
  }
}

/** All that the runs in view have in common. */
export function fit() {
  Object.assign(look, { zoom: 1, centre: [0.5, 0.5] });
  if (look.subjects.length > 1) {
    const [box, { shape }] = [commonBox(), look.subjects[0].facts];
    look.centre = shape.map((side, axis) => (box[axis] + box[axis + 2] / 2) / side);
    look.zoom = Math.min(shape[0] / box[2], shape[1] / box[3]);
  }
  changed("fit", "view");
}
