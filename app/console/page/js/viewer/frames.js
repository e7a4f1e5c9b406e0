// The slider through a movie's frames, and playing them.

import { byId, setText, typed } from "../dom.js";
import { onState } from "../link.js";
import { whole } from "../numbers.js";
import { show, shown } from "../shown.js";
import { look, onChange } from "./look.js";

const slider = typed("frame", HTMLInputElement);
const FRAME_MS = 100;
let playing = 0;

const reached = () => Math.max(1, ...look.subjects.map(({ facts }) => facts.frames_reached));

const frameShown = () => Math.min(shown.frame, reached() - 1);

/** It waits for each frame's pictures, however long they take. */
function playOn() {
  const waits = look.subjects.some((each) => each.outdated("measured") || each.outdated("result"));
  if (shown.tab === "scan" && !waits) show({ frame: ((frameShown() + 1) % reached()) + 1 });
}

/** @param {boolean} plays */
function play(plays) {
  clearInterval(playing);
  playing = plays ? setInterval(playOn, FRAME_MS) : 0;
  setText("play", plays ? "Pause" : "Play");
}

function showFrame() {
  const { subjects } = look;
  const scan = subjects[0]?.scan;
  const frame = scan?.frame ?? frameShown();
  byId("frames").hidden = scan ? subjects[0].facts.frames < 2 : reached() < 2;
  for (const each of [slider, byId("play")]) each.hidden = Boolean(scan);
  if (scan || reached() < 2) play(false);
  Object.assign(slider, { max: reached() - 1, value: frame });
  setText("frame-number", `Frame ${whole(frame + 1)}${scan ? "" : ` of ${whole(reached())}`}`);
}

export function startFrames() {
  slider.oninput = () => show({ frame: slider.valueAsNumber + 1 });
  byId("play").onclick = () => play(!playing);
  onChange(["shown"], showFrame);
  onState(showFrame);
}
