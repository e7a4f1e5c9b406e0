// Plotly, in the page's colours. It is large, so it is loaded only when a plot is needed.

/** @import {Histogram} from "./types.js" */
import { address } from "./api.js";
import { colour, make } from "./dom.js";

/** @typedef {typeof import("plotly.js")} Library */
/** @typedef {Partial<Plotly.Layout>} Layout */

/** @type {Promise<Library> | undefined} */
let loading;

/** Loading it freezes the page for a moment, which is better done before a scan than during it. */
export function loadPlots() {
  loading ??= new Promise((resolve, reject) => {
    const onload = () => resolve(Reflect.get(window, "Plotly"));
    document.head.append(make("script", { src: address("plotly.js"), onload, onerror: reject }));
  });
  return loading;
}

/** @type {(text: string, more?: object) => object} */
export const axis = (text, more = {}) => ({
  title: { text, standoff: 6 },
  gridcolor: colour("raised"),
  zeroline: false,
  automargin: true,
  ...more,
});

/**
 * Plotly reads markup in its labels, so no text of a user's may be among them.
 * @type {(element: HTMLElement, traces: Plotly.Data[], layout: Layout) => Promise<Plotly.PlotlyHTMLElement>}
 */
export async function plot(element, traces, layout) {
  const style = {
    paper_bgcolor: colour("panel"),
    plot_bgcolor: colour("panel"),
    font: { color: colour("muted"), size: 10, family: getComputedStyle(element).fontFamily },
    margin: { l: 36, r: 8, t: 4, b: 30 },
    showlegend: false,
  };
  const config = { displayModeBar: false, responsive: true, scrollZoom: true, showTips: false };
  const drawn = await (await loadPlots()).react(element, traces, { ...style, ...layout }, config);
  delete element.dataset.empty;
  return drawn;
}

/** @type {(element: HTMLElement, histogram: Histogram, layout: Layout, linear?: boolean) => ReturnType<plot>} */
export function plotHistogram(element, { counts, edges_m: edges, model = [] }, layout, linear) {
  const most = Math.max(...counts, ...model.map(Number));
  const floor = linear ? 0 : 0.5; // below one photon, as a logarithm has no zero
  const scale = linear
    ? { type: "linear", range: [0, 1.05 * most] }
    : { type: "log", range: [-0.2, Math.log10(most) + 0.2], dtick: 1 };
  return plot(
    element,
    [
      {
        x: edges,
        y: [...counts, 0].map((count) => count || floor),
        text: [...counts, 0].map(String),
        mode: "lines",
        line: { shape: "hv", width: 1, color: colour("accent") },
        fill: "tozeroy",
        fillcolor: `${colour("accent")}33`,
        hovertemplate: "%{text} at %{x:.3f} m<extra></extra>",
      },
      {
        x: model.map((_, bin) => (edges[bin] + edges[bin + 1]) / 2),
        y: model.map((count) => (count === null ? null : Math.max(count, floor))),
        mode: "lines",
        line: { width: 1.2, color: colour("text") },
        hoverinfo: "skip",
      },
    ],
    {
      xaxis: axis("Range (m)"),
      yaxis: axis("Photons", { ...scale, fixedrange: true }),
      ...layout,
    },
  );
}
