// Finding and making elements. Text is only ever set as text, never as markup.

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function typed(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no ${kind.name} #${id}`);
  return found;
}

/** @param {string} id */
export const byId = (id) => typed(id, HTMLElement);
/** @param {string} id */
export const button = (id) => typed(id, HTMLButtonElement);

/**
 * @param {ParentNode} parent
 * @param {string} selector
 */
export const all = (parent, selector) =>
  /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(selector)]);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/**
 * Only if it differs, or a screen reader would repeat it and a selection be lost.
 * @param {string} id
 * @param {string} text
 */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/**
 * Only if they differ, or a list that is open would close.
 * @type {(select: HTMLSelectElement, choices: string[][], value: string) => void}
 */
export function setChoices(select, choices, value) {
  if (select.dataset.choices !== JSON.stringify(choices)) {
    select.replaceChildren(...choices.map(([each, text]) => new Option(text, each)));
    select.dataset.choices = JSON.stringify(choices);
  }
  select.value = value;
}

/** @type {(id: string, rows: string[][]) => void} The first of each row's cells names it. */
export function setRows(id, rows) {
  byId(id).replaceChildren(
    ...rows.map(([name, ...values]) =>
      make("tr", {}, make("th", {}, name), ...values.map((value) => make("td", {}, value))),
    ),
  );
}

/** @type {(canvas: HTMLCanvasElement, width: number, height: number) => void} */
export function resize(canvas, width, height) {
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
}

/**
 * Sizes a canvas to the screen's own pixels, and clears it. Drawing is then in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function freshContext(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
    Math.round(side * devicePixelRatio),
  );
  resize(canvas, width, height);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** @param {string} name One of the style sheet's. */
export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/**
 * Whether a key is meant for a field or for the browser, and so is no shortcut.
 * @param {KeyboardEvent} event
 */
export const isTyping = (event) =>
  event.ctrlKey ||
  event.metaKey ||
  event.altKey ||
  (event.target instanceof Element && event.target.matches("input:not([type=checkbox]), select"));

/** @type {Record<string, [number, number] | undefined>} Steps down and across. */
export const ARROWS = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};
