// The list of topics, and the page of one.

import { get } from "./api.js";
import { badge, facts, link, make, note, numeric, pages, route, searchable, table } from "./dom.js";
import { bytes, count, duration } from "./format.js";
import { browser } from "./records.js";

/**
 * @typedef {object} Summary
 * @property {string} name
 * @property {number} partitions
 * @property {string} kind
 * @property {string | null} link
 * @property {boolean} is_compacted
 * @property {number | null} retention_ms
 * @property {number | null} offsets
 */
/** @typedef {{ partition: number, set: number, start_offset: number | null, end_offset: number | null, bytes: number | null }} Partition */
/** @typedef {{ name: string, value: string | null, is_override: boolean }} Config */
/** @typedef {Summary & { configs: Config[] | null, page: Partition[], next: number | null }} Topic */

/** @type {(name: string) => HTMLElement} */
export const topicLink = (name) => link(route("topic", { name }), name);

/** @type {(topic: Summary) => HTMLElement} */
function kindOf({ kind, link: other, is_compacted }) {
  const words = kind === "view" ? "view of " : "delays to ";
  return make("span", {}, make("span", {}, other ? make("span", {}, words, topicLink(other)) : kind), is_compacted && badge("compacted"));
}

/** @type {(topic: Summary) => string} */
const retentionOf = ({ retention_ms }) => (retention_ms === null ? "for ever" : duration(retention_ms));

/** @type {(parameters: URLSearchParams) => Promise<Node[]>} */
export async function topics(parameters) {
  /** @type {(search: string) => Promise<Node>} */
  const list = (search) =>
    pages(async (from) => {
      /** @type {{ topics: Summary[], next: string | null }} */
      const { topics: page, next } = await get("v1/topics", { search, from });
      const rows = page.map((it) => [topicLink(it.name), kindOf(it), count(it.partitions), count(it.offsets), retentionOf(it)]);
      const columns = ["Topic", "Kind", numeric("Partitions"), numeric("Offsets"), numeric("Retention")];
      return { content: table(columns, rows, search ? "No topic matches." : "There are no topics yet. `trunkline topic create` makes one."), next };
    });
  return [make("h1", {}, "Topics"), ...(await searchable("topics", parameters, list))];
}

/** @type {(topic: Topic) => Promise<Node>} */
const partitions = ({ name }) =>
  pages(async (from) => {
    /** @type {Topic} */
    const { page, next } = await get("v1/topic", { name, from });
    const rows = page.map((it) => [
      link(route("topic", { name, partition: String(it.partition) }), String(it.partition)),
      count(it.set),
      count(it.start_offset),
      count(it.end_offset),
      bytes(it.bytes),
    ]);
    return { content: table(["Partition", ...["Replica set", "Start", "End", "Size"].map(numeric)], rows, ""), next };
  });

/** @type {(topic: Topic) => Node} */
function configs({ configs: all }) {
  if (!all) return note("You lack the right DescribeConfigs on this topic.");
  const sorted = all.toSorted((one, other) => Number(other.is_override) - Number(one.is_override) || one.name.localeCompare(other.name));
  const rows = sorted.map((it) => [it.name, make("span", { className: "data" }, it.value), it.is_override && badge("set on the topic")]);
  return table(["Config", "Value", ""], rows, "");
}

/** @type {(parameters: URLSearchParams) => Promise<Node[]>} */
export async function topic(parameters) {
  const [name, shown] = [parameters.get("name") ?? "", parameters.get("tab") ?? "Records"];
  /** @type {Topic} */
  const found = await get("v1/topic", { name });
  const tabs = ["Records", "Partitions", "Configs"].map((tab) =>
    make("a", { href: route("topic", { name, tab }), ariaCurrent: tab === shown ? "page" : null }, tab),
  );
  const content = shown === "Configs" ? configs(found) : await (shown === "Partitions" ? partitions(found) : browser(found, parameters));
  const summary = facts([
    ["Kind", kindOf(found)],
    ["Partitions", count(found.partitions)],
    ["Offsets", count(found.offsets)],
    ["Retention", retentionOf(found)],
  ]);
  return [make("h1", {}, name), summary, make("nav", { className: "tabs" }, ...tabs), make("p", {}), content];
}
