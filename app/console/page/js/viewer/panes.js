// The grid of panes, and the tools above it.

/** @import {Layer} from "./layers.js" */
import { all, byId, isTyping, make, setChoices, typed } from "../dom.js";
import { named, show, shown } from "../shown.js";
import { isBar, layersOf } from "./layers.js";
import { changed, inSpace, look, onChange } from "./look.js";
import { Pane } from "./pane.js";
import { fit } from "./viewport.js";

const CAPTION_AND_BAR_PX = 60;
const BUTTON_HINT = "Show or hide this pane. With Shift, show it alone";
/** @type {Pane[]} */
let panes = [];
let drawing = 0;

const surfaces = typed("surface", HTMLSelectElement);

const offered = () =>
  layersOf(look.subjects[0]?.facts ?? { layers: [] }).filter(({ name }) =>
    look.subjects.every(({ facts }) => facts.layers.some((each) => each.name === name)),
  );

/** Two runs, or several channels, leave room for only some layers until more are asked for. */
const crowded = () => look.subjects.length > 1 || look.subjects[0]?.facts.channels.length > 1;
const showsBars = () => (named("bars") ? named("bars") === "1" : !crowded());

/** @param {Layer} layer */
function isUsual({ name }) {
  if (look.subjects.length > 1) return ["counts", "intensity", "depth_m"].includes(name);
  return name !== "reflectivity" && !(name === "exposure_s" && crowded());
}

/** Those that have a pane, with their error bars last. */
export function layersShown() {
  const values = offered().filter((layer) => !isBar(layer));
  const chosen = values.filter((layer) => {
    const said = named(`pane.${layer.name}`);
    return said ? said === "1" : isUsual(layer);
  });
  const names = (chosen.length ? chosen : values.filter(isUsual)).map(({ name }) => name);
  return offered().filter(
    (layer) => names.includes(layer.family[0]) && (showsBars() || !isBar(layer)),
  );
}

/** Takes the number of columns that makes the pictures largest. Two runs get a row each. */
function arrange() {
  if (!panes.length) return;
  const { clientWidth, clientHeight } = byId("panes");
  const [height, width] = look.subjects[0].facts.shape;
  const scales = panes.map((_, index) => {
    const rows = Math.ceil(panes.length / (index + 1));
    const tall = (clientHeight / rows - CAPTION_AND_BAR_PX) / height;
    return Math.min(clientWidth / (index + 1) / width, tall);
  });
  const paired = look.subjects.length > 1 && panes.length > 2;
  const columns = paired ? panes.length / 2 : scales.indexOf(Math.max(...scales)) + 1;
  byId("panes").style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
  draw();
}

function draw() {
  drawing ||= requestAnimationFrame(() => {
    drawing = 0;
    for (const subject of look.subjects) {
      const view = panes
        .find((pane) => pane.subject === subject)
        ?.viewport()
        .of(subject);
      if (view && view.scale > 0) subject.need(view.cut());
    }
    for (const pane of panes) pane.draw();
    showSurfaces();
  });
}

function build() {
  const [{ subjects }, layers] = [look, layersShown()];
  const wanted = subjects.flatMap((subject, index) =>
    layers.map((layer) => {
      const kept = panes.find((pane) => pane.subject === subject && pane.layer.name === layer.name);
      return kept ?? new Pane(subject, layer, subjects.length > 1 ? `${"AB"[index]} · ` : "");
    }),
  );
  if (wanted.length !== panes.length || wanted.some((pane, index) => pane !== panes[index])) {
    byId("panes").replaceChildren(...wanted.map((pane) => pane.element));
  }
  panes = wanted;
  const values = offered().filter((layer) => !isBar(layer));
  const titles = values.map(({ name, title }) => name + title).join();
  if (byId("layers").dataset.shows !== titles)
    byId("layers").replaceChildren(...values.map(layerButton));
  byId("layers").dataset.shows = titles;
  for (const each of all(byId("layers"), "button")) {
    each.ariaPressed = String(layers.some(({ name }) => name === each.dataset.layer));
  }
  showTools();
  arrange();
}

function showSurfaces() {
  const most = Math.max(
    shown.surface,
    ...look.subjects.map(({ tiles }) => tiles.result?.surfaces ?? 0),
  );
  const numbered = Array.from({ length: most }, (_, index) => [
    String(index + 1),
    index ? `Return ${index + 1}` : "Return 1, nearest",
  ]);
  setChoices(surfaces, [["", "Main return"], ...numbered], String(shown.surface || ""));
  surfaces.hidden = (most < 2 && !shown.surface) || inSpace();
}

function showTools() {
  for (const each of all(byId("tools"), "button")) {
    each.ariaPressed = String(each.dataset.tool === look.tool);
  }
  byId("mark").ariaPressed = String(look.marksMeasured);
  byId("bars").ariaPressed = String(showsBars());
  byId("three-d").ariaPressed = String(inSpace());
  byId("three-d").hidden = look.subjects.length !== 1 || !look.subjects[0].facts.timed;
  for (const each of all(byId("viewer"), ".group button, #bars"))
    each.toggleAttribute("disabled", inSpace());
  byId("panes").hidden = inSpace();
  byId("cloud").hidden = !inSpace();
}

/** @param {Layer} layer */
function layerButton({ name, title }) {
  const each = make("button", { title: BUTTON_HINT }, title);
  each.dataset.layer = name;
  each.onclick = ({ shiftKey }) => {
    const [values, now] = [offered(), layersShown()].map((some) =>
      some.filter((one) => !isBar(one)),
    );
    const isOn = now.some((layer) => layer.name === name);
    if (shiftKey) {
      const alone = values.map((layer) => [`pane.${layer.name}`, Number(layer.name === name)]);
      show({ ...Object.fromEntries(alone), bars: 0 });
    } else if (!isOn || now.length > 1) show({ [`pane.${name}`]: Number(!isOn) });
  };
  return each;
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (shown.tab !== "scan" || isTyping(event)) return;
  const meant = all(byId("scan"), "[aria-keyshortcuts]").find(
    (each) => each.ariaKeyShortcuts === event.key.toUpperCase() && each.checkVisibility(),
  );
  if (!meant) return;
  event.preventDefault();
  if (meant instanceof HTMLInputElement) meant.focus();
  else meant.click();
}

export function startPanes() {
  for (const each of all(byId("tools"), "button")) {
    each.onclick = () => {
      look.tool = each.dataset.tool ?? "pan";
      showTools();
    };
  }
  byId("fit").onclick = fit;
  byId("mark").onclick = () => {
    look.marksMeasured = !look.marksMeasured;
    showTools();
    changed("view");
  };
  byId("three-d").onclick = () => show({ space: inSpace() ? "" : 1 });
  byId("bars").onclick = () => show({ bars: Number(!showsBars()) });
  surfaces.onchange = () => show({ return: surfaces.value });
  addEventListener("keydown", onKey);
  new ResizeObserver(arrange).observe(byId("panes"));
  onChange(["shown"], build);
  onChange(["pixels", "view", "cursor"], draw);
}
