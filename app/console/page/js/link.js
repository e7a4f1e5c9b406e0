// The socket on which the server tells its state. The page keeps none of the bench's own.

/** @import {State} from "./types.js" */
import { address } from "./api.js";
import { byId } from "./dom.js";

const SILENCE_MS = 5000;
const RETRY_MS = 1000;

/** @type {State} */
export let state = {
  activity: null,
  shutter: "none",
  mirror: "untouched",
  latest_run: null,
  reconstructing: [],
  revision: 0,
  notices: [],
};
/** @type {((before: State) => void)[]} */
const listeners = [];
/** @type {WebSocket} */
let socket;

/** @param {State} of */
export const scanOf = (of) => (of.activity?.kind === "scan" ? of.activity : null);

/** @param {(before: State) => void} listener */
export const onState = (listener) => listeners.push(listener);

export function stopBench() {
  if (socket.readyState === WebSocket.OPEN) socket.send("stop");
}

/** @param {boolean} lost */
function showLost(lost) {
  const back = !lost && !byId("lost").hidden;
  byId("lost").hidden = !lost;
  if (back) document.dispatchEvent(new Event("back"));
  document.body.classList.toggle("lost", lost);
  if (lost) document.dispatchEvent(new Event("lost"));
}

export function connect() {
  let watchdog = 0;
  socket = new WebSocket(address("api/socket").replace("http", "ws"));
  socket.onmessage = (message) => {
    const before = state;
    state = JSON.parse(message.data);
    showLost(false);
    clearTimeout(watchdog);
    watchdog = setTimeout(showLost, SILENCE_MS, true); // a cut tunnel closes nothing
    for (const listener of listeners) listener(before);
  };
  socket.onclose = () => {
    clearTimeout(watchdog);
    showLost(true);
    setTimeout(connect, RETRY_MS);
  };
}
