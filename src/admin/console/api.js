// Asking the admin listener.

/** @typedef {Record<string, string | number | null | undefined>} Query */
/** @typedef {string | { base64: string } | null} Data */
/**
 * @typedef {object} Found
 * @property {string} id
 * @property {number} partition
 * @property {number} offset
 * @property {number} timestamp
 * @property {Data} key
 * @property {Data} value
 * @property {{ key: Data, value: Data }[]} headers
 */
/** @typedef {Map<string, Map<string, number>>} Samples By name, and then by the text of the labels. */

/** @type {(path: string, query: Query) => Promise<Response>} */
async function ask(path, query) {
  // An address that was opened with a user and a password in it may not be fetched.
  const url = new URL(path, location.origin + location.pathname);
  for (const [name, value] of Object.entries(query)) {
    if (value !== null && value !== undefined) url.searchParams.set(name, String(value));
  }
  const response = await fetch(url).catch(() => Promise.reject(new Error("The broker does not answer.")));
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/** @type {<Reply>(path: string, query?: Query) => Promise<Reply>} */
export const get = async (path, query = {}) => (await ask(path, query)).json();

/** @type {(query: Query) => Promise<Found[]>} */
export async function find(query) {
  const lines = (await (await ask("v1/records", query)).text()).split("\n").filter(Boolean);
  const records = lines.map((line) => JSON.parse(line));
  if (records.at(-1)?.error) throw new Error(records.at(-1).error);
  return records;
}

/** @type {() => Promise<Samples>} */
export async function scrape() {
  /** @type {Samples} */
  const samples = new Map();
  const text = await (await ask("metrics", { groups: "false" })).text();
  for (const [, name, labels, value] of text.matchAll(/^trunkline_(\w+)(?:\{(.*)\})? (\S+)$/gm)) {
    samples.set(name, (samples.get(name) ?? new Map()).set(labels ?? "", Number(value)));
  }
  return samples;
}

/**
 * Runs `step` again and again, for as long as `element` is on the page.
 * @type {(element: Element, step: () => Promise<void>) => void}
 */
export function poll(element, step) {
  setTimeout(async () => {
    if (!element.isConnected) return;
    if (!document.hidden) await step();
    poll(element, step);
  }, 1000);
}
