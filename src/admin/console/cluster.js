// This node, and the sets and controllers of its cluster.

import { get, poll } from "./api.js";
import { badge, facts, fill, make, note, numeric, problem, table } from "./dom.js";
import { bytes, count, duration } from "./format.js";

/** @typedef {{ version: string, cluster_id: string, node_id: number, set: number | null, is_master: boolean, flush: string, started_ms: number }} Own */
/**
 * @typedef {object} Member
 * @property {number} node
 * @property {string} role
 * @property {string | null} address
 * @property {boolean} is_alive
 * @property {boolean} is_in_sync
 * @property {number | null} end_position
 * @property {number | null} lag_bytes
 * @property {string | null} trouble
 */
/** @typedef {{ set: number, epoch: number | null, is_serving: boolean, ack: string, quorum: number, lossy_elections: number, members: Member[] }} ReplicaSet */
/** @typedef {{ controllers: { node: number, address: string, standing: string }[], sets: ReplicaSet[] }} Status */

/** @type {(own: Own) => string} */
export const roleOf = ({ set, is_master }) => (set === null ? "lone broker" : `${is_master ? "master" : "replica"} of set ${set}`);

/** @type {(member: Member) => HTMLElement} */
function stateOf({ is_alive, is_in_sync, trouble }) {
  const state = is_alive ? badge(is_in_sync ? "in sync" : "out of sync", !is_in_sync) : badge("down", true);
  return make("span", {}, state, trouble && make("div", { className: "bad" }, trouble));
}

/** @type {(set: ReplicaSet) => Node[]} */
function describe({ set, epoch, is_serving, ack, quorum, lossy_elections, members }) {
  const heading = make(
    "h2",
    {},
    `Set ${set} `,
    badge(epoch === null ? `waiting for ${quorum} nodes` : `epoch ${epoch}`),
    epoch !== null && badge(`${ack}, quorum of ${quorum}`),
    !is_serving && badge("not serving", true),
    lossy_elections > 0 && badge(`${lossy_elections} lossy elections`, true),
  );
  const rows = members.map((it) => [String(it.node), it.address, it.role, stateOf(it), count(it.end_position), bytes(it.lag_bytes)]);
  return [heading, table(["Node", "Address", "Role", "State", numeric("Log end"), numeric("Lag")], rows, "It has no members.")];
}

/** @type {() => Promise<Node[]>} */
async function view() {
  /** @type {Own} */
  const own = await get("v1/node");
  const summary = facts([
    ["This node", `${own.node_id}, ${roleOf(own)}`],
    ["Flush", own.flush],
    ["Open for", duration(Math.max(0, Date.now() - own.started_ms))],
    ["Version", own.version],
  ]);
  const id = note("Cluster id ", make("span", { className: "data" }, own.cluster_id));
  if (own.set === null) return [summary, id, note("It holds the only copy of its data. `trunkline cluster local` runs a replica set on this machine.")];
  /** @type {Status} */
  const { controllers, sets } = await get("v1/cluster");
  const voters = controllers.map((it) => [String(it.node), it.address, badge(it.standing.toLowerCase(), /silent/i.test(it.standing))]);
  const none = "There are none. A master is changed with `trunkline cluster promote`.";
  return [summary, id, ...sets.flatMap(describe), make("h2", {}, "Controllers"), table(["Node", "Address", "Standing"], voters, none)];
}

/** @type {() => Promise<Node[]>} */
export async function cluster() {
  const attempt = () => view().catch((error) => [problem(error)]);
  const box = make("div", {}, ...(await attempt()));
  poll(box, async () => fill(box, ...(await attempt())));
  return [make("h1", {}, "Cluster"), box];
}
