// The menu of downloads. Each holds what is shown, and is named after it.

/** @import {Subject} from "./subject.js" */
import { request } from "../api.js";
import { byId, make, setChoices, setText, typed } from "../dom.js";
import { stem } from "../runs.js";
import { scaleOf } from "./colourbar.js";
import { layerNamed } from "./layers.js";
import { look, onChange } from "./look.js";
import { OF_A_RETURN } from "./pane.js";

const layerChoice = typed("export-layer", HTMLSelectElement);
const everyFrame = typed("every-frame", HTMLInputElement);
const CLOUDS = ["ply", "las", "laz"];
const FIGURES = ["pdf", "svg"];
const PICTURES = ["tif", "png", "gif"];
const FORMATS = {
  tif: "The layer's values",
  png: "The layer in its colours and contrast",
  gif: "The layer as a grey movie",
  pdf: "A figure, with scales and colour bars",
  svg: "The same, to edit",
  npz: "The result and raw data, for NumPy",
  csv: "The raw visits, without any gate",
  ply: "The 3D points",
  las: "The 3D points, for survey programs",
  laz: "The same, compressed",
};

/** @param {Subject} subject Which of each pixel's returns the chosen layer shows, or 0. */
function chosenReturn({ facts, query }) {
  return OF_A_RETURN.includes(layerNamed(facts, layerChoice.value)?.family[0] ?? "")
    ? query.surface
    : 0;
}

/** @param {string} format */
async function download(format) {
  const [subject] = look.subjects;
  const { facts, frame, stored, result, gateInForce } = subject;
  const raw = format === "csv";
  const layer = [...PICTURES, ...FIGURES].includes(format) ? layerChoice.value : "";
  const every = format === "gif" || (everyFrame.checked && ["tif", "npz", "csv"].includes(format));
  const described = layerNamed(facts, layer);
  const query = {
    ...subject.query,
    ...(raw && { gate: "" }),
    format,
    layer,
    every: every ? 1 : "",
  };
  const name = [
    stem(facts.name),
    !raw && (stored ? result : described?.part === "result" && "preview"),
    !raw && gateInForce && `gate-${gateInForce.replace(":", "-").replace(/\s/g, "")}`,
    facts.frames > 1 && (every ? "all-frames" : `frame-${frame + 1}`),
    layer && chosenReturn(subject) && `return-${chosenReturn(subject)}`,
    layer,
  ];
  byId("export").hidePopover();
  setText("export-open", "Preparing…");
  try {
    const file = await request("export", {
      ...query,
      ...(described && scaleOf(subject, described)),
    });
    const href = URL.createObjectURL(new Blob([file]));
    make("a", { href, download: `${name.filter(Boolean).join("-")}.${format}` }).click();
    setTimeout(URL.revokeObjectURL, 60_000, href);
  } finally {
    setText("export-open", "Download…");
  }
}

/** @type {(format: string, subject: Subject) => boolean} Whether it can hold what is shown. */
function canHold(format, subject) {
  const [{ facts, gate, stored }, layer] = [subject, layerChoice.value];
  if (PICTURES.includes(format)) return layer !== "overview";
  if (CLOUDS.includes(format)) return stored;
  if (!FIGURES.includes(format)) return format === "csv" || !gate;
  const made = layerNamed(facts, layer)?.part === "result";
  return !gate && (stored || !made) && layer !== "reflectivity" && !chosenReturn(subject);
}

function listFormats() {
  const [subject] = look.subjects;
  const { timed, frames } = subject.facts;
  byId("formats").replaceChildren(
    ...Object.entries(FORMATS).map(([format, text]) => {
      const hidden = CLOUDS.includes(format) ? !timed : format === "gif" && frames < 2;
      const [disabled, onclick] = [!canHold(format, subject), () => download(format)];
      const label = make("b", {}, format.toUpperCase());
      return make("button", { hidden, disabled, onclick }, label, text);
    }),
  );
}

function fillMenu() {
  const [{ facts, stored, gate, details }] = look.subjects;
  const held = [...(details?.layers ?? []), "reflectivity"];
  const layers = facts.layers.filter(
    ({ name, part }) => part === "measured" || (stored ? held.includes(name) : facts.previews),
  );
  const choices = [
    ...layers.map(({ name, title }) => [name, title]),
    ["overview", "An overview of all"],
  ];
  const [chosen] = [layerChoice.value, "intensity", "counts"].filter((name) =>
    choices.some(([each]) => each === name),
  );
  setChoices(layerChoice, choices, chosen);
  byId("frames-choice").hidden = facts.frames < 2;
  byId("export-note").hidden = stored;
  setText(
    "export-note",
    `This is a preview. For the other formats, press ${gate ? "Keep" : "Reconstruct"} first.`,
  );
  listFormats();
}

export function startDownloads() {
  byId("export-open").onclick = fillMenu;
  layerChoice.onchange = listFormats;
  onChange(["shown"], () => {
    if (byId("export").matches(":popover-open") && look.subjects.length) fillMenu();
    if (look.subjects.length) return;
    for (const id of ["export", "reconstruct"]) byId(id).togglePopover(false);
  });
}
