// A panel whose content the server derives from what is shown.

/** @import {Query} from "../api.js" */
import { get, paced, reason } from "../api.js";
import { onState } from "../link.js";
import { named, shown } from "../shown.js";
import { look, onChange } from "./look.js";

const LIVE_REST_SHARE = 6;
const LIVE_REST_MS = 1000;

/**
 * The panel is marked as busy while it is out of date, and an answer that comes too late is
 * dropped. After a failure it holds only the reason.
 * @param {HTMLElement} panel
 * @param {string} name Of the request.
 * @param {() => (Query | null)[]} queries None, if the panel is not in use.
 * @param {(answers: any[]) => unknown} render
 */
export function derive(panel, name, queries, render) {
  let [drawn, drawnRun] = ["", ""];
  const wanted = () => (look.subjects.length && shown.tab === "scan" ? queries() : []);
  const key = () => JSON.stringify([wanted(), look.subjects.map(({ version }) => version)]);
  const live = () => look.subjects.some(({ scan }) => scan);

  const load = paced(async () => {
    const [asked, askedKey] = [wanted(), key()];
    if (!asked.length || (askedKey === drawn && !live())) return;
    if (look.subjects.some(({ awaitsResult }) => awaitsResult)) return;
    try {
      const answers = await Promise.all(asked.map((query) => query && get(name, query)));
      if (askedKey !== key()) return;
      delete panel.dataset.fault;
      await render(answers);
      [drawn, drawnRun] = [askedKey, named("run")];
    } catch (failure) {
      if (askedKey !== key()) return;
      [panel.dataset.fault, drawn] = [reason(failure), ""];
    }
    panel.ariaBusy = String(askedKey !== key());
  }, 1);

  onChange(["shown"], () => {
    if (drawnRun !== named("run")) [panel.dataset.fault, drawn] = ["Loading…", ""];
    panel.ariaBusy = String(key() !== drawn);
    load();
  });
  const loadGrowth = paced(load, LIVE_REST_SHARE, LIVE_REST_MS);
  onState(() => live() && loadGrowth());
}
