// Reading and filling a form as text, and naming its mistakes beside their fields.

import { welcome } from "./api.js";
import { all, make } from "./dom.js";

/** @type {(form: HTMLFormElement, name: string) => HTMLInputElement} */
export const field = (form, name) =>
  /** @type {HTMLInputElement} */ (form.elements.namedItem(name));

/** @param {HTMLInputElement} input */
function textOf(input) {
  if (input.type === "checkbox") return input.checked ? input.value : "";
  return input.list ? input.value || input.placeholder : input.value;
}

/** @param {HTMLFormElement} form */
export const readForm = (form) =>
  Object.fromEntries(
    /** @type {HTMLInputElement[]} */ (all(form, "[name]")).map((each) => [
      each.name,
      textOf(each),
    ]),
  );

/** @type {(form: HTMLFormElement, values: Record<string, string>) => void} */
export function fillForm(form, values) {
  for (const [name, value] of Object.entries(values)) {
    const each = field(form, name);
    if (!each) continue;
    if (each.type === "checkbox") each.checked = Boolean(value);
    else each.value = value;
  }
}

/** @param {HTMLFormElement} form */
export function offerTiming(form) {
  if (welcome.times_photons) return;
  const tick = Object.assign(field(form, "timing"), { disabled: true });
  tick.closest("label")?.setAttribute("title", "This rig's detector is not set up to time photons");
}

/**
 * A browser lists only the choices that match a field's text, so a click sets that aside.
 * @param {HTMLElement} element
 */
export function offerAllChoices(element) {
  const input = /** @type {HTMLInputElement} */ (element);
  const restore = () => (input.value ||= input.placeholder);
  input.onpointerdown = () => {
    if (input === document.activeElement) return;
    [input.placeholder, input.value] = [textOf(input), ""];
  };
  input.onblur = restore;
  input.onkeydown = ({ key }) => void (key === "Enter" && restore());
}

/**
 * Returns the mistakes that have no field in view.
 * @type {(form: HTMLFormElement, mistakes: Record<string, string>) => string[]}
 */
export function showMistakes(form, mistakes) {
  for (const old of all(form, "label .mistake")) old.remove();
  for (const each of all(form, "[aria-invalid]")) each.ariaInvalid = null;
  const homeless = [];
  for (const [name, text] of Object.entries(mistakes)) {
    const label = field(form, name)?.closest("label");
    if (label && !label.hidden) {
      field(form, name).ariaInvalid = "true";
      label.append(make("span", { className: "mistake", role: "alert" }, text));
    } else homeless.push(text);
  }
  return homeless;
}
