// The record browser. A page takes a few records from each chosen partition, and shows them by time.

import { find, get } from "./api.js";
import { badge, field, fill, make, note, numeric, problem, route, table } from "./dom.js";
import { count, time } from "./format.js";

/** @typedef {import("./api.js").Found} Found */
/** @typedef {import("./topics.js").Topic} Topic */
/** @typedef {() => Promise<{ records: Found[], hasMore: boolean }>} Reader Each call gives the next page. */

const PAGE = 50;
const MAX_MATCHES = 500;
const MAX_ROUNDS = 10;
const PREVIEW_CHARACTERS = 160;

/** Control characters, and those that reorder text, are spelt out. @type {(text: string) => string} */
const visible = (text) => text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (it) => `\\u{${it.charCodeAt(0).toString(16)}}`);

/** @type {(data: import("./api.js").Data) => HTMLElement} */
function shown(data) {
  if (data === null) return badge("null");
  const text = visible(typeof data === "string" ? data : data.base64);
  const kind = typeof data !== "string" && make("span", {}, badge("base64"), " ");
  const preview = make("span", { className: "data" }, text.slice(0, PREVIEW_CHARACTERS).replace(/\s*\n\s*/g, " "));
  if (text.length <= PREVIEW_CHARACTERS && !text.includes("\n")) return make("span", {}, kind, preview);
  const details = make("details", {}, make("summary", {}, kind, preview, "…"));
  details.addEventListener("toggle", () => details.append(make("span", { className: "data" }, text)), { once: true });
  return details;
}

/** @type {(record: Found) => import("./dom.js").Child[]} */
const row = ({ id, partition, offset, timestamp, key, value, headers }) => [
  time(timestamp),
  String(partition),
  make("span", { title: id }, count(offset)),
  shown(key),
  shown(value),
  make("div", {}, ...headers.map((header) => make("div", {}, shown(header.key), " = ", shown(header.value)))),
];

/** @type {(one: Found, other: Found) => number} */
const byTime = (one, other) => one.timestamp - other.timestamp || one.partition - other.partition || one.offset - other.offset;

/**
 * @param {string} topic
 * @param {import("./topics.js").Partition[]} partitions
 * @param {{ isBackwards: boolean, offset: number, since: number | null }} seek
 * @returns {Reader}
 */
function browse(topic, partitions, { isBackwards, offset, since }) {
  let unread = partitions.map((it) => {
    if (it.start_offset === null || it.end_offset === null) throw new Error(`The master of partition ${it.partition} does not answer.`);
    return { partition: it.partition, start: Math.max(it.start_offset, offset), end: it.end_offset };
  });
  unread = unread.filter(({ start, end }) => start < end);
  /** Takes each partition's share of a page. Going backwards, it looks `reach` times as far. @type {(reach: number) => Promise<Found[]>} */
  async function round(reach) {
    const share = Math.ceil(PAGE / unread.length);
    const reads = unread.map(async ({ partition, start, end }) => {
      const limit = isBackwards ? Math.min(share * reach, MAX_MATCHES) : share;
      const first = isBackwards ? Math.max(start, end - limit) : start;
      const found = (await find({ topic, partition, offset: first, since, limit })).filter((it) => it.offset < end);
      const records = found.slice(-share);
      if (isBackwards) return { records, rest: { partition, start, end: found.length > share ? records[0].offset : first } };
      return { records, rest: { partition, start: records.length < share ? end : records[share - 1].offset + 1, end } };
    });
    const results = await Promise.all(reads);
    unread = results.map(({ rest }) => rest).filter(({ start, end }) => start < end);
    return results.flatMap((it) => it.records).toSorted(byTime);
  }
  return async () => {
    let records = await round(1);
    // The last offsets may hold only markers, or records that are aborted, expired or filtered out.
    for (let rounds = 1; rounds < MAX_ROUNDS && records.length === 0 && unread.length > 0; rounds++) records = await round(2 ** rounds);
    return { records: isBackwards ? records.toReversed() : records, hasMore: unread.length > 0 };
  };
}

/** @type {(topic: Topic, wanted: Record<string, string>) => Promise<[Reader, string | null]>} */
async function reader({ name, page, partitions }, { from, time: when, offset, key, partition }) {
  const since = from === "time" && when ? new Date(when).getTime() : null;
  const first = from === "offset" ? Number(offset) : 0;
  if (key) {
    const place = partition ? { partition, offset: first } : {};
    const records = (await find({ topic: name, key, since, limit: MAX_MATCHES, ...place })).filter((it) => it.offset >= first);
    const sorted = from === "newest" ? records.toSorted(byTime).toReversed() : records.toSorted(byTime);
    const remark = records.length < MAX_MATCHES ? null : `These are the first ${MAX_MATCHES} that were found. \`trunkline find\` gives all.`;
    return [async () => ({ records: sorted, hasMore: false }), remark];
  }
  const chosen = partition ? /** @type {Topic} */ (await get("v1/topic", { name, from: partition, limit: 1 })).page : page;
  if (chosen.length === 0) throw new Error(`The topic has partitions 0 to ${partitions - 1}.`);
  const remark = partition || page.length === partitions ? null : `From the first ${page.length} partitions. Name one to see another; a key is found in all.`;
  return [browse(name, chosen, { isBackwards: from === "newest", offset: first, since }), remark];
}

/** @type {(topic: Topic, wanted: Record<string, string>) => HTMLElement} */
function form({ name, partitions }, wanted) {
  const options = Object.entries({ newest: "Newest", oldest: "Oldest", time: "A time", offset: "An offset" });
  const from = make("select", { name: "from" }, ...options.map(([value, text]) => make("option", { value, selected: value === wanted.from }, text)));
  const when = field("Time", make("input", { name: "time", type: "datetime-local", step: "1", value: wanted.time }));
  const offset = field("Offset", make("input", { name: "offset", type: "number", min: "0", value: wanted.offset }));
  const adapt = () => ([when.hidden, offset.hidden] = [from.value !== "time", from.value !== "offset"]);
  from.addEventListener("change", adapt);
  adapt();
  const element = make(
    "form",
    { className: "controls" },
    field("Start from", from),
    when,
    offset,
    field("Partition", make("input", { name: "partition", type: "number", min: "0", max: String(partitions - 1), placeholder: "all", value: wanted.partition })),
    field("Key", make("input", { name: "key", type: "search", placeholder: "any", value: wanted.key })),
    make("button", { type: "submit" }, "Show"),
  );
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const values = [...new FormData(element)].map(([input, value]) => [input, String(value)]).filter(([, value]) => value);
    history.pushState(null, "", route("topic", { name, ...Object.fromEntries(values) }));
    dispatchEvent(new HashChangeEvent("hashchange"));
  });
  return element;
}

/** @type {(topic: Topic, parameters: URLSearchParams) => Promise<Node>} */
export async function browser(topic, parameters) {
  const wanted = { from: "newest", time: "", offset: "", key: "", partition: "", ...Object.fromEntries(parameters) };
  const results = make("div", {});
  /** @type {import("./dom.js").Child[][]} */
  const rows = [];
  /** @type {(read: Reader, remark: string | null) => Promise<void>} */
  async function extend(read, remark) {
    const { records, hasMore } = await read();
    rows.push(...records.map(row));
    const more = make("button", {}, "More");
    more.addEventListener("click", () => {
      more.disabled = true;
      extend(read, remark).catch((error) => results.append(problem(error)));
    });
    /** @type {import("./dom.js").Column} */
    const when = { title: "Time", style: "whole" };
    const list = table([when, numeric("Partition"), numeric("Offset"), "Key", "Value", "Headers"], rows, "No records here.");
    fill(results, remark && note(remark), list, hasMore && make("div", { className: "controls" }, more));
  }
  await reader(topic, wanted)
    .then(([read, remark]) => extend(read, remark))
    .catch((error) => fill(results, problem(error)));
  return make("div", {}, form(topic, wanted), results);
}
