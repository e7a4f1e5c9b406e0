// Requests to the server. The token is part of every address, this script's too.

/** @typedef {Record<string, string | number>} Query */

const LONGEST_REST_MS = 1500;

/**
 * @param {string} path
 * @param {Query} query
 */
export function address(path, query = {}) {
  const url = new URL(`../../${path}`, import.meta.url);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, String(value));
  return url.href;
}

/** The server's answer that it will not do something, with its reason. */
export class Refusal extends Error {}

/** No answer at all. The banner of the lost connection tells the operator. */
export class Silence extends Error {}

/** @param {ArrayBuffer} body */
const text = (body) => new TextDecoder().decode(body);

/** @type {(name: string, query?: Query, options?: RequestInit) => Promise<ArrayBuffer>} */
export async function request(name, query, options) {
  let response, body;
  try {
    response = await fetch(address(`api/${name}`, query), options);
    body = await response.arrayBuffer();
  } catch (cause) {
    throw new Silence(name, { cause });
  }
  if (response.ok) return body;
  const isJson = response.headers.get("Content-Type")?.includes("json");
  throw new Refusal(isJson ? JSON.parse(text(body)).error : text(body));
}

/** @type {(name: string, query?: Query) => Promise<any>} */
export const get = async (name, query) => JSON.parse(text(await request(name, query)));

/** @type {Map<string, Promise<any>>} */
const posting = new Map();

/**
 * An order that is given again while it is under way is sent only once.
 * @type {(name: string, values: object) => Promise<any>}
 */
export function post(name, values) {
  const body = JSON.stringify(values);
  const answer =
    posting.get(name + body) ??
    request(name, {}, { method: "POST", body })
      .then((reply) => JSON.parse(text(reply)))
      .finally(() => posting.delete(name + body));
  posting.set(name + body, answer);
  return answer;
}

/** @param {unknown} failure Of a request, as a sentence for the operator. */
export function reason(failure) {
  if (failure instanceof Silence) return "The console did not answer.";
  if (failure instanceof Refusal) return failure.message;
  throw failure;
}

/**
 * Runs `job` when asked, but never twice at once: all that is asked meanwhile makes one more run.
 * After each it rests for a share of the time it took, which the scan gets instead.
 * @param {() => Promise<unknown>} job
 * @param {number} restShare
 */
export function paced(job, restShare = 0, leastRestMs = 0) {
  let [running, wanted] = [false, false];
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      const startMs = performance.now();
      await job().catch(reportError);
      const earnedMs = Math.min(restShare * (performance.now() - startMs), LONGEST_REST_MS);
      const restMs = Math.max(leastRestMs, earnedMs);
      await new Promise((wake) => setTimeout(wake, restMs));
    }
    running = false;
  };
}

/** @type {import("./types.js").Welcome} */
export const welcome = await get("welcome");
