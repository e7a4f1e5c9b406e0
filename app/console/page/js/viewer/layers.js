// The layers that a run offers, as the server describes them.

/** @import {Facts} from "../types.js" */

/**
 * @typedef {object} Layer
 * @property {string} name As in a run.
 * @property {string} title
 * @property {"measured" | "result"} part
 * @property {string} colours Its colour map, unless the address names another.
 * @property {string} unit
 * @property {number} factor From the stored value to that unit.
 * @property {string[]} family The names of the values and of their error bar. It is one of them.
 * @property {boolean} minor Whether it is offered only as a download.
 */

/** @param {Pick<Facts, "layers">} facts Those that get a pane. */
export const layersOf = ({ layers }) => layers.filter(({ minor }) => !minor);

/** @type {(facts: Facts, name: string) => Layer | undefined} */
export const layerNamed = (facts, name) => facts.layers.find((each) => each.name === name);

/** @param {Layer} layer */
export const isBar = ({ name, family }) => name !== family[0];
