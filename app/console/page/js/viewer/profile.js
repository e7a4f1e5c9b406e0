// The values along the line: the reconstruction with its error bar, and the measured pixels.

/** @import {Layer} from "./layers.js" */
import { byId, colour } from "../dom.js";
import { axis, plot } from "../plots.js";
import { named, shown } from "../shown.js";
import { derive } from "./derived.js";
import { layerNamed } from "./layers.js";
import { look, mark, onChange, pixelIn, placement } from "./look.js";

/** @typedef {Record<string, (number | null)[] | undefined>} Along */

/**
 * The outline of each stretch that has values and bars, with a break between two of them.
 * @type {(x: number[], y: (number | null)[], stds: (number | null)[]) => (number | null)[][]}
 */
function band(x, y, stds) {
  /** @type {number[][]} */
  const stretches = [[]];
  y.forEach((value, index) => {
    if (value === null || typeof stds[index] !== "number") stretches.push([]);
    else stretches[stretches.length - 1].push(index);
  });
  /** @type {(sign: number) => (index: number) => number[]} */
  const edge = (sign) => (index) => [x[index], Number(y[index]) + sign * Number(stds[index])];
  return stretches
    .filter((stretch) => stretch.length)
    .flatMap((stretch) => [
      ...stretch.map(edge(1)),
      ...stretch.toReversed().map(edge(-1)),
      [null, null],
    ]);
}

/** @type {(along: Along, index: number, layer: Layer) => Plotly.Data[]} */
function traces(along, index, { name, family, factor }) {
  const [{ span }, ink] = [placement(look.subjects[index]), colour(index ? "select" : "accent")];
  const x = along.distance_px?.map((distance) => (distance ?? 0) * span) ?? [];
  const [y = [], stds = []] = family.map((each) => along[each]?.map((at) => at && at * factor));
  const scanned = y.map((at, step) => (along.mask?.[step] ? at : null));
  const measured = name === "intensity" ? along.counts : scanned;
  const dots = { size: 3, color: look.subjects.length > 1 ? ink : "#fff" };
  const outline = band(x, y, stds);
  return [
    {
      ...{ x: outline.map(([at]) => at), y: outline.map(([, at]) => at) },
      ...{ mode: "lines", line: { width: 0 }, hoverinfo: "skip" },
      ...{ fill: "toself", fillcolor: `${ink}38` },
    },
    { x, y, mode: "lines", line: { width: 1.5, color: ink }, hoverinfo: "y" },
    { x, y: measured, mode: "markers", marker: dots, hoverinfo: "y" },
  ];
}

function queries() {
  const { line } = shown;
  if (!line) return [];
  return look.subjects.map((subject) => ({
    ...subject.query,
    line: line.flatMap((end) => pixelIn(end, subject)).join(),
    along: named("along"),
  }));
}

/** @param {Along[]} answers */
function draw(answers) {
  const [{ facts }] = look.subjects;
  const layer = layerNamed(facts, named("along")) ?? layerNamed(facts, "intensity");
  if (!layer) return;
  const { title, unit } = layer;
  const drawn = answers.flatMap((along, index) => traces(along, index, layer));
  return plot(byId("profile-plot"), drawn, {
    xaxis: axis("Pixels; dots are measured"),
    // A channel's title is the user's text, in which Plotly would read markup.
    yaxis: axis(unit === "counts" ? "Counts" : unit ? `${title} (${unit})` : title),
  });
}

export function startProfile() {
  byId("clear-line").onclick = () => mark({});
  onChange(["shown"], () => (byId("profile").hidden = !shown.line));
  derive(byId("profile-plot"), "profile", queries, draw);
}
