// The tab and the runs in view. They stand in the address, so reloading and Back both work.

import { all, byId } from "./dom.js";

const TABS = ["scan", "align", "runs", "calibrate"];
const hash = () => new URLSearchParams(location.hash.slice(1));

export const currentTab = () => TABS.find((tab) => tab === hash().get("tab")) ?? "scan";
export const chosenRuns = () => hash().getAll("run").slice(0, 2);

/** @param {string[]} runs */
export const linkTo = (runs, tab = "scan") =>
  `#${new URLSearchParams([["tab", tab], ...runs.map((run) => ["run", run])])}`;

/** @param {() => void} listener Is called now too. */
export function onRoute(listener) {
  addEventListener("hashchange", listener);
  listener();
}

export function startTabs() {
  onRoute(() => {
    for (const tab of TABS) byId(tab).hidden = tab !== currentTab();
    for (const link of all(byId("tabs"), "a")) {
      link.setAttribute("href", linkTo(chosenRuns(), link.dataset.tab));
      link.ariaCurrent = link.dataset.tab === currentTab() ? "page" : null;
    }
  });
}
