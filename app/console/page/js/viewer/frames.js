// The slider through a movie's frames, and playing them.

import { byId, setText, typed } from "../dom.js";
import { onState } from "../link.js";
import { whole } from "../numbers.js";
import { look, onChange } from "./look.js";

const slider = typed("frame", HTMLInputElement);
const FRAME_MS = 100;
let playing = 0;

const reached = () => Math.max(1, ...look.subjects.map(({ facts }) => facts.frames_reached));

/** @param {number} frame */
function goTo(frame) {
  for (const subject of look.subjects) {
    subject.show({ frame: Math.min(frame, subject.facts.frames_reached - 1) });
  }
}

/** @param {boolean} plays */
function play(plays) {
  clearInterval(playing);
  const next = () => byId("scan").hidden || goTo((slider.valueAsNumber + 1) % reached());
  playing = plays ? setInterval(next, FRAME_MS) : 0;
  setText("play", plays ? "Pause" : "Play");
}

function show() {
  const { subjects } = look;
  const scan = subjects[0]?.scan;
  const frame = scan?.frame ?? Math.max(0, ...subjects.map((subject) => subject.frame));
  byId("frames").hidden = scan ? subjects[0].facts.frames < 2 : reached() < 2;
  for (const each of [slider, byId("play")]) each.hidden = Boolean(scan);
  if (scan) play(false);
  Object.assign(slider, { max: reached() - 1, value: frame });
  setText("frame-number", `Frame ${whole(frame + 1)}${scan ? "" : ` of ${whole(reached())}`}`);
}

export function startFrames() {
  slider.oninput = () => goTo(slider.valueAsNumber);
  byId("play").onclick = () => play(!playing);
  onChange(["facts"], show);
  onChange(["layout"], () => reached() < 2 && play(false));
  onState(show);
}
