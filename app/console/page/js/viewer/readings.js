// The numbers beside the panes: the values under the cursor, and those of the box.

/** @import {Box} from "../types.js" */
/** @import {Layer} from "./layers.js" */
/** @import {Subject} from "./subject.js" */
import { all, byId, make, setRows, setText } from "../dom.js";
import { duration, percent, rounded, whole } from "../numbers.js";
import { goCloser } from "../setup.js";
import { show, shown } from "../shown.js";
import { derive } from "./derived.js";
import { isBar } from "./layers.js";
import { boxIn, commonBox, look, mark, onChange, pixelIn } from "./look.js";
import { layersShown } from "./panes.js";

/**
 * @typedef {{range_m: number, std_m: number | null, photons: number | null, reflectivity: number | null}} Return
 *
 * @typedef {object} Region
 * @property {number} measured
 * @property {number} photons
 * @property {Record<string, number | undefined>} means
 * @property {number | null} area_m2
 * @property {[number, number] | null} range_m The mean depth, and its bar.
 * @property {Return[]} returns Of a single pixel.
 */

const NONE = "–";
const HINT = "Click a pixel, or choose Box and drag, to measure a part or to go closer.";

/** @type {(id: string, rows: string[][]) => void} Each row has a name, and a value for each run. */
const fillTable = (id, rows) =>
  setRows(id, look.subjects.length > 1 ? [["", "A", "B"], ...rows] : rows);

const photonsName = () =>
  look.subjects.some(({ gateInForce }) => gateInForce) ? "Photons in the gate" : "Photons";

/** The measured counts are scaled to one dwell, and so are not the photons of every pixel. */
function countsName() {
  const [first, ...others] = look.subjects.map(({ facts }) => facts.dwell_s);
  const same = first && others.every((each) => each === first);
  return `Measured, in ${same ? duration(first) : "a dwell"}`;
}

/**
 * A row for each layer in view but the error bars, which stand beside their values.
 * @param {(subject: Subject, layer: Layer, index: number) => (number | undefined)[]} reading
 */
const layerRows = (reading) =>
  layersShown()
    .filter((layer) => !isBar(layer))
    .map((layer) => [
      layer.name === "counts" ? countsName() : layer.title,
      ...look.subjects.map((subject, index) => {
        const [value = NaN, std = NaN] = reading(subject, layer, index);
        if (Number.isNaN(value)) return NONE;
        const text = layer.unit === "m" ? value.toFixed(4) : rounded(value * layer.factor);
        const bar = std && look.subjects.length === 1 ? ` ± ${rounded(std * layer.factor, 2)}` : "";
        return `${text}${bar} ${layer.unit}`;
      }),
    ]);

function showCursor() {
  const { cursor, subjects } = look;
  /** @type {(subject: Subject, part: "measured" | "result", name: string) => number} */
  const at = (subject, part, name) =>
    cursor ? subject.valueAt(part, name, pixelIn(cursor, subject)) : NaN;
  const origins = subjects.map((subject) => {
    const share = at(subject, "measured", "mask");
    if (Number.isNaN(share)) return NONE;
    if (subject.tiles.measured?.step !== 1) return `${percent(share)} measured`;
    if (share) return "measured";
    return Number.isNaN(at(subject, "result", "intensity")) ? "not scanned" : "inferred";
  });
  const photons = subjects.map((subject, index) => {
    const { dwell_s: dwellS } = subject.facts;
    const dwells = dwellS ? at(subject, "measured", "exposure_s") / dwellS : 1;
    return origins[index] === "measured" ? whole(at(subject, "measured", "counts") * dwells) : NONE;
  });
  setText("cursor-place", cursor ? `row ${cursor[0]}, column ${cursor[1]}` : "");
  const values = layerRows((subject, { part, family }) =>
    family.map((each) => at(subject, part, each)),
  );
  fillTable("cursor-values", [
    ["This pixel is", ...origins],
    [photonsName(), ...photons],
    ...values,
  ]);
}

/** @type {(region: Region, box: Box, pitch: number | null) => string} */
function area({ area_m2: areaM2 }, box, pitch) {
  const pixels = box[2] * box[3];
  if (areaM2) return areaM2 < 0.1 ? `${rounded(areaM2 * 1e4)} cm²` : `${rounded(areaM2)} m²`;
  return pitch ? `${rounded(pixels * ((pitch * 180) / Math.PI) ** 2)} deg²` : `${whole(pixels)} px`;
}

/** @param {Box} box */
const inEach = (box) => look.subjects.map((subject) => boxIn(box, subject));

/** For each run the box, and then for each the reference. The layers decide the table's rows. */
function regionQueries() {
  const boxes = [
    shown.box ?? commonBox(),
    ...(shown.box && shown.reference ? [shown.reference] : []),
  ];
  const layers = layersShown()
    .map(({ name }) => name)
    .join();
  return boxes.flatMap((box) =>
    inEach(box).map(
      (own, index) => own && { ...look.subjects[index].query, box: own.join(), layers },
    ),
  );
}

/** @type {(to?: number[] | null, from?: number[] | null) => string} */
function difference(to, from) {
  if (!to || !from) return NONE;
  const [apartMm, barMm] = [1000 * (to[0] - from[0]), 1000 * Math.hypot(to[1], from[1])];
  const decimals = Math.min(3, Math.max(0, 1 - Math.floor(Math.log10(barMm))));
  return `${apartMm < 0 ? "" : "+"}${apartMm.toFixed(decimals)} ± ${barMm.toFixed(decimals)} mm`;
}

/** @param {Return[]} returns */
function showReturns(returns) {
  /** @param {number | null} value */
  const known = (value) => (value === null ? NONE : rounded(value));
  const rows = returns.map((each, index) => [
    String(index + 1),
    `${each.range_m.toFixed(4)}${each.std_m ? ` ± ${rounded(each.std_m, 1)}` : ""}`,
    known(each.photons),
    known(each.reflectivity),
  ]);
  setRows("returns", rows.length ? [["", "Range (m)", "Signal", "Reflect."], ...rows] : []);
  all(byId("returns"), "th").forEach((cell, number) => {
    if (!number) return;
    const ariaPressed = String(number === shown.surface);
    const onclick = () => show({ return: number === shown.surface ? "" : number });
    const ariaLabel = `Show return ${number}`;
    cell.replaceChildren(make("button", { ariaPressed, ariaLabel, onclick }, String(number)));
  });
}

/** @param {(Region | null)[]} answers */
function showRegion(answers) {
  const [{ subjects }, boxes] = [look, inEach(shown.box ?? commonBox())];
  /** @type {(name: string, text: (region: Region, box: Box, index: number) => string) => string[]} */
  const row = (name, text) => [
    name,
    ...boxes.map((box, index) =>
      box && answers[index] ? text(answers[index], box, index) : "outside",
    ),
  ];
  const apart = row("From the reference", ({ range_m: rangeM }, _, index) =>
    difference(rangeM, answers[subjects.length + index]?.range_m),
  );
  fillTable("region-values", [
    row("Area", (region, box, index) => area(region, box, subjects[index].facts.tangent_per_px)),
    row("Pixels measured", ({ measured }, box) => percent(measured / box[2] / box[3])),
    row(photonsName(), ({ photons }) => whole(photons)),
    ...layerRows((_, { name }, index) => [answers[index]?.means[name]]),
    ...(answers.length > subjects.length && String(shown.box) !== String(shown.reference)
      ? [apart]
      : []),
  ]);
  showReturns(subjects.length === 1 ? (answers[0]?.returns ?? []) : []);
}

function showBox() {
  const [{ box, reference }, { subjects }] = [shown, look];
  const single = box && box[2] * box[3] === 1;
  const name = single ? `Pixel ${box[0]}, ${box[1]}` : `Means in the box, ${box?.[2]}×${box?.[3]}`;
  const every = subjects.length > 1 ? "Means where both have looked" : "Means over the frame";
  setText("region-name", box ? name : every);
  byId("clear-box").hidden = !box;
  byId("region").hidden = Boolean(shown.line);
  const facts = subjects[0]?.facts;
  const obstacle = facts?.live ? "this scan is still running" : facts?.foreign;
  const wide = box && !single && subjects.length === 1;
  byId("go-closer").hidden = !wide || Boolean(obstacle);
  byId("reference").hidden = !(box || reference) || !facts?.timed;
  setText("reference", reference ? "Clear the reference" : "Measure range from here");
  const hints = [
    !box && HINT,
    box && String(box) === String(reference) && "Now click another pixel, or draw another box.",
    wide && obstacle && `You cannot go closer, as ${obstacle}.`,
  ];
  setText("region-hint", hints.filter(Boolean).join(" "));
}

function showAssumed() {
  const lines = look.subjects.flatMap(({ details }, index) =>
    (details?.assumed ?? []).map((line) =>
      look.subjects.length > 1 ? `${"AB"[index]}, ${line}` : line,
    ),
  );
  byId("assumed").hidden = !lines.length;
  byId("assumed-lines").replaceChildren(...lines.map((line) => make("li", {}, line)));
}

export function startReadings() {
  byId("zoom-in").onclick = () => goCloser("zoom");
  byId("add-time").onclick = () => goCloser("extend");
  byId("clear-box").onclick = () => mark({});
  byId("reference").onclick = () => show({ reference: shown.reference ? "" : String(shown.box) });
  onChange(["cursor", "shown"], showCursor);
  onChange(["pixels"], () => look.cursor && showCursor());
  onChange(["shown"], showBox);
  onChange(["shown"], showAssumed);
  derive(byId("region-numbers"), "region", () => (shown.line ? [] : regionQueries()), showRegion);
}
