// The Runs tab: the folder's runs, newest first.

/** @import {Card} from "./types.js" */
import { address, get, paced, reason, Refusal, request, welcome } from "./api.js";
import { button, byId, make, setText, typed } from "./dom.js";
import { onState, scanOf, state } from "./link.js";
import { linkTo, onShown, show, shown } from "./shown.js";

const PAGE = 48;
const search = typed("search", HTMLInputElement);
/** @type {Set<string>} */
const ticked = new Set();
let most = PAGE;

/** @param {string} name */
export const stem = (name) => name.replace(/\.zarr$/, "");

function showTicked() {
  button("compare").disabled = ticked.size !== 2;
  setText("compare", ticked.size === 2 ? "Compare side by side" : "Tick two runs to compare");
}

/**
 * @param {Card} run
 * @returns {HTMLElement}
 */
function card(run) {
  const { name, fault, note, tags } = run;
  /** @type {(className: string, text: string) => HTMLElement} */
  const line = (className, text) => make("p", { className, title: text }, text);
  const title = make("strong", { title: name }, stem(name));
  const className = run.state === "Scanning" ? "chip real" : "chip";
  const chip = make("span", { className, hidden: !run.state }, run.state);
  if (fault) {
    ticked.delete(name);
    showTicked();
    const told = make("a", {}, chip, title, line("mistake", fault));
    return make("li", { className: "card damaged" }, told);
  }
  const src = address("api/thumbnail", { run: name, revision: state.revision });
  // Only now is the run read in full, which may show that it is damaged.
  const onerror = () =>
    request("thumbnail", { run: name }).catch((failure) => {
      if (failure instanceof Refusal)
        item.replaceWith(card({ ...run, state: "Damaged", fault: failure.message }));
    });
  const picture = make("img", { loading: "lazy", src, alt: "", onerror });
  const link = make("a", { href: linkTo({ tab: "scan", run: name, beside: "" }) }, picture, title);
  link.append(line("muted", run.about), line("muted", run.when), line("", note));
  link.append(line("tags", tags.join(", ")), chip);
  const tick = make("input", { type: "checkbox", ariaLabel: `Compare ${name}` });
  tick.checked = ticked.has(name);
  tick.onchange = () => {
    if (!ticked.delete(name)) ticked.add(name);
    showTicked();
  };
  const item = make("li", { className: "card" }, link, tick);
  return item;
}

const list = paced(async () => {
  if (shown.tab !== "runs") return;
  const words = search.value;
  let fault = "";
  /** @type {Card[]} */
  const runs = await get("runs", { words, most: most + 1 }).catch((failure) => {
    fault = reason(failure);
    return [];
  });
  byId("cards").replaceChildren(...runs.slice(0, most).map(card));
  byId("more").hidden = runs.length <= most;
  byId("no-runs").hidden = runs.length > 0;
  setText(
    "no-runs-title",
    fault ? "The runs cannot be listed" : words ? "No run matches" : "No runs in this folder yet",
  );
  setText(
    "no-runs-hint",
    fault ||
      (words
        ? "A run is listed if its card holds every word."
        : "Each scan is kept here under a name of its own, and nothing is ever overwritten."),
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
    const [run, beside] = ticked;
    show({ tab: "scan", run, beside, beside_result: "", gate: "", space: "" }, true);
    ticked.clear();
    showTicked();
  };
  onShown(list);
  onState((before) => {
    const turned = scanOf(before)?.run !== scanOf(state)?.run;
    if (turned || before.revision !== state.revision || before.latest_run !== state.latest_run)
      list();
  });
}
