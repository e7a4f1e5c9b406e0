// The Runs tab: the folder's runs, newest first.

/** @import {Card} from "./types.js" */
import { address, get, paced, welcome } from "./api.js";
import { button, byId, make, setText, typed } from "./dom.js";
import { onState, scanOf, state } from "./link.js";
import { currentTab, linkTo, onRoute } from "./route.js";

const PAGE = 48;
const search = typed("search", HTMLInputElement);
/** @type {Set<string>} */
const ticked = new Set();
let most = PAGE;

/** @param {Card} run */
export const describe = (run) =>
  [
    run.shape.join("×"),
    run.frames > 1 && (run.continuous ? "continuous" : `${run.frames} frames`),
    run.pattern ?? run.source,
    run.timed && "timed",
  ]
    .filter(Boolean)
    .join(" · ");

/** @param {Card} run */
export const isCutShort = (run) => !run.complete && !run.continuous;

/** @param {string} name */
export const stem = (name) => name.replace(/\.zarr$/, "");

function showTicked() {
  button("compare").disabled = ticked.size !== 2;
  setText("compare", ticked.size === 2 ? "Compare side by side" : "Tick two runs to compare");
}

/** @param {Card} run */
function card(run) {
  const { name, fault, note, tags } = run;
  /** @type {(className: string, text: string) => HTMLElement} */
  const line = (className, text) => make("p", { className, title: text }, text);
  const title = make("strong", { title: name }, stem(name));
  if (fault) return make("li", { className: "card" }, make("a", {}, title, line("mistake", fault)));
  const src = address("api/thumbnail", { run: name, revision: state.revision });
  const created = new Date(run.created).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "short",
  });
  const link = make("a", { href: linkTo([name]) }, make("img", { loading: "lazy", src, alt: "" }));
  link.append(title, line("muted", describe(run)), line("muted", created));
  link.append(line("", note), line("tags", tags.join(", ")));
  if (scanOf(state)?.run === name)
    link.append(make("span", { className: "chip real" }, "Scanning"));
  else if (isCutShort(run)) link.append(make("span", { className: "chip" }, "Unfinished"));
  const tick = make("input", { type: "checkbox", ariaLabel: `Compare ${name}` });
  tick.checked = ticked.has(name);
  tick.onchange = () => {
    if (!ticked.delete(name)) ticked.add(name);
    showTicked();
  };
  return make("li", { className: "card" }, link, tick);
}

const list = paced(async () => {
  if (currentTab() !== "runs") return;
  const words = search.value;
  /** @type {Card[]} */
  const runs = await get("runs", { words, most: most + 1 });
  byId("cards").replaceChildren(...runs.slice(0, most).map(card));
  byId("more").hidden = runs.length <= most;
  byId("no-runs").hidden = runs.length > 0;
  setText("no-runs-title", words ? "No run matches" : "No runs in this folder yet");
  setText(
    "no-runs-hint",
    words
      ? "A run is listed if its name, note, tags, pattern or date hold every word."
      : "Each scan is kept here under a name of its own, and nothing is ever overwritten.",
  );
});

export function startRuns() {
  setText("folder", welcome.folder);
  search.oninput = () => {
    most = PAGE;
    list();
  };
  byId("more").onclick = () => {
    most *= 2;
    list();
  };
  byId("compare").onclick = () => {
    location.hash = linkTo([...ticked]);
    ticked.clear();
    showTicked();
  };
  onRoute(list);
  onState((before) => {
    const turned = scanOf(before)?.run !== scanOf(state)?.run;
    if (turned || before.revision !== state.revision || before.latest_run !== state.latest_run)
      list();
  });
}
