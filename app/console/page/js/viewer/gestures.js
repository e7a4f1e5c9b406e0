// The mouse and the keys in a pane.

/** @import {Pixel} from "../types.js" */
/** @import {Pane} from "./pane.js" */
import { ARROWS } from "../dom.js";
import { clamp } from "../numbers.js";
import { named } from "../shown.js";
import { boxAround, changed, look, mark } from "./look.js";
import { fit } from "./viewport.js";

const CLICK_PX = 4;
const KEY_ZOOM = 1.5;
const KEY_STEPS_ACROSS = 64;

/** @type {(shares: number[]) => Pixel} */
function pixelAt(shares) {
  const { shape } = look.subjects[0].facts;
  const [row, column] = shape.map((side, axis) =>
    clamp(Math.floor(shares[axis] * side), 0, side - 1),
  );
  return [row, column];
}

/** @type {(pane: Pane, start: Pixel, end: Pixel) => void} */
function markBetween(pane, start, end) {
  const layer = pane.layer.part === "result" ? pane.layer.family[0] : "intensity";
  if (look.tool === "line") mark({ line: [...start, ...end].join(), along: layer });
  else mark({ box: boxAround(start, end).join() });
}

/** @param {Pane} pane */
export function followPointer(pane) {
  const { canvas } = pane;
  /** @type {{start: Pixel, last: number[], moved: boolean} | null} */
  let drag = null;
  let dragged = false;
  /** @type {Record<string, string>} What a click replaced, in case it is half of a double one. */
  let replaced = {};
  /** @param {MouseEvent} event */
  const sharesAt = (event) => pane.viewport().shares([event.offsetY, event.offsetX]);
  canvas.onpointerdown = (event) => {
    if (event.button === 2) return;
    canvas.setPointerCapture(event.pointerId);
    drag = { start: pixelAt(sharesAt(event)), last: [event.offsetY, event.offsetX], moved: false };
  };
  canvas.onpointermove = (event) => {
    const shares = sharesAt(event);
    look.cursor = shares.every((share) => share >= 0 && share < 1) ? pixelAt(shares) : null;
    changed("cursor");
    if (!drag) return;
    const step = [event.offsetY - drag.last[0], event.offsetX - drag.last[1]];
    if (!drag.moved && Math.hypot(...step) < CLICK_PX) return;
    Object.assign(drag, { moved: true, last: [event.offsetY, event.offsetX] });
    const pans = event.buttons === 4 || (look.tool === "pan" && !event.shiftKey);
    if (pans) pane.viewport().pan(step);
    else markBetween(pane, drag.start, pixelAt(shares));
  };
  canvas.onpointerup = () => {
    [dragged, drag] = [Boolean(drag?.moved), null];
  };
  canvas.onclick = ({ detail }) => {
    if (dragged || detail > 1) return;
    replaced = Object.fromEntries(["box", "line", "along", "closer"].map((n) => [n, named(n)]));
    mark({ box: look.cursor && [...look.cursor, 1, 1].join() });
  };
  canvas.onpointerleave = () => {
    look.cursor = null;
    changed("cursor");
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    pane.viewport().zoomBy(2 ** clamp(-event.deltaY / 240, -0.5, 0.5), sharesAt(event));
  };
  canvas.ondblclick = () => {
    if (!dragged) mark(replaced);
    fit();
  };
}

/** @param {Pane} pane */
export function followKeys(pane) {
  /** @type {Pixel | null} */
  let anchor = null;
  pane.canvas.onkeydown = (event) => {
    const { shape } = look.subjects[0].facts;
    const [arrow, cursor] = [ARROWS[event.key], look.cursor ?? pixelAt(look.centre)];
    const shares = cursor.map((at, axis) => (at + 0.5) / shape[axis]);
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (arrow) {
      const step = Math.ceil(Math.max(...shape) / look.zoom / KEY_STEPS_ACROSS);
      look.cursor = pixelAt(
        shares.map((share, axis) => share + (step * arrow[axis]) / shape[axis]),
      );
      anchor = event.shiftKey ? (anchor ?? cursor) : null;
      if (anchor) markBetween(pane, anchor, look.cursor);
      look.centre = shares;
      pane.viewport().pan([0, 0]);
    } else if (event.key === "Enter") {
      mark({ box: [...cursor, 1, 1].join() });
    } else if ("+=-".includes(event.key)) {
      pane.viewport().zoomBy(event.key === "-" ? 1 / KEY_ZOOM : KEY_ZOOM, shares);
    } else return;
    event.preventDefault();
    changed("cursor");
  };
}
