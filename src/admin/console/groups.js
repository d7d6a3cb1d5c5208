// The list of groups, and the page of one.

import { get } from "./api.js";
import { badge, facts, link, make, note, numeric, pages, route, searchable, table } from "./dom.js";
import { count, duration } from "./format.js";
import { topicLink } from "./topics.js";

/**
 * @typedef {object} Summary
 * @property {string} id
 * @property {string} type
 * @property {string} state
 * @property {number} partitions
 * @property {number} unmeasured_partitions
 * @property {number} lag_records
 * @property {number} lag_ms
 */
/** @typedef {import("./format.js").Figure} Figure */
/** @typedef {{ topic: string, partition: number, offset: Figure, end_offset: Figure, lag_records: Figure, lag_ms: Figure }} Partition */
/** @typedef {Summary & { member_count: number, members: { id: string, client_id: string, host: string }[], page: Partition[], next: string | null }} Group */

/** @type {(group: Summary) => HTMLElement} */
const lagOf = ({ lag_records, unmeasured_partitions }) =>
  make("span", {}, count(lag_records), unmeasured_partitions > 0 && badge(`${count(unmeasured_partitions)} partitions unknown`, true));

/** @type {(parameters: URLSearchParams) => Promise<Node[]>} */
export async function groups(parameters) {
  /** @type {(search: string) => Promise<Node>} */
  const list = (search) =>
    pages(async (from) => {
      /** @type {{ groups: Summary[], next: string | null }} */
      const { groups: page, next } = await get("v1/groups", { search, from });
      const rows = page.map((it) => [link(route("group", { id: it.id }), it.id || '""'), it.type, it.state, count(it.partitions), lagOf(it), duration(it.lag_ms)]);
      const columns = ["Group", "Type", "State", ...["Partitions", "Lag in records", "Lag in time"].map(numeric)];
      return { content: table(columns, rows, search ? "No group matches." : "There are no groups yet."), next };
    });
  /** @type {{ set: number | null }} */
  const { set } = await get("v1/node");
  const scope = set === null ? [] : [note(`Those that replica set ${set} coordinates.`)];
  return [make("h1", {}, "Groups"), ...scope, ...(await searchable("groups", parameters, list))];
}

/** @type {(parameters: URLSearchParams) => Promise<Node[]>} */
export async function group(parameters) {
  const id = parameters.get("id") ?? "";
  /** @type {Group} */
  const found = await get("v1/group", { id });
  const offsets = await pages(async (from) => {
    /** @type {Group} */
    const { page, next } = from ? await get("v1/group", { id, from }) : found;
    const rows = page.map(({ topic, partition, offset, end_offset, lag_records, lag_ms }) => {
      const place = route("topic", { name: topic, partition: String(partition), from: "offset", offset: String(offset) });
      return [topicLink(topic), String(partition), lag_records ? link(place, count(offset)) : count(offset), count(end_offset), count(lag_records), duration(lag_ms)];
    });
    const columns = ["Topic", ...["Partition", "Offset", "End", "Lag in records", "Lag in time"].map(numeric)];
    return { content: table(columns, rows, "It has no offsets."), next };
  });
  const summary = facts([
    ["Type", found.type],
    ["State", found.state],
    ["Members", count(found.member_count)],
    ["Lag in records", lagOf(found)],
    ["Lag in time", duration(found.lag_ms)],
  ]);
  const members = table(["Member", "Client id", "Host"], found.members.map((it) => [it.id, it.client_id, it.host]), "It has no members.");
  return [make("h1", {}, id), summary, make("h2", {}, "Offsets"), offsets, make("h2", {}, "Members"), members];
}
