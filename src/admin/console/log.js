// The map of the CommitLog: all segments in a strip, and then each with its topics.

import { get } from "./api.js";
import { badge, facts, fill, make, note, numeric, pages, problem, swatch, table } from "./dom.js";
import { bytes, count, percent, time } from "./format.js";

/**
 * @typedef {object} Segment
 * @property {number} position
 * @property {boolean} is_open
 * @property {boolean} is_clustered
 * @property {boolean} is_damaged
 * @property {number} bytes
 * @property {number} dead_bytes
 * @property {number} scattered_bytes
 * @property {number} batches
 * @property {number} newest_ms
 */
/** @typedef {{ topics: { name: string, bytes: number }[], other_topics: number, other_bytes: number, internal_bytes: number }} Contents */
/** @typedef {{ colour: string, size: number, text: string }} Part */

const PAGE = 20;
const STRIP_CELLS = 200;
const PALETTE = Array.from({ length: 8 }, (_, number) => `series-${number}`);

/** @type {(segments: Segment[], of: (segment: Segment) => number) => number} */
const total = (segments, of) => segments.reduce((sum, it) => sum + of(it), 0);

/** @type {(part: Part) => HTMLElement} */
function block({ colour, size, text }) {
  const element = make("span", { className: colour === "dead" ? "dead" : "", title: `${text}: ${bytes(size)}` });
  Object.assign(element.style, { flex: `${size} 1 0`, backgroundColor: `var(--${colour})` });
  return element;
}

/** @type {(segments: Segment[]) => Part[]} */
function layers(segments) {
  /** @type {(isWanted: (segment: Segment) => boolean) => number} */
  const live = (isWanted) => total(segments.filter(isWanted), (it) => it.bytes - it.dead_bytes);
  return [
    { colour: "series-0", text: "clustered", size: live((it) => it.is_clustered) },
    { colour: "series-2", text: "as written", size: live((it) => !it.is_clustered && !it.is_open) },
    { colour: "series-1", text: "open", size: live((it) => it.is_open) },
    { colour: "dead", text: "dead", size: total(segments, (it) => it.dead_bytes) },
  ];
}

/** @type {(segments: Segment[]) => HTMLElement} */
function strip(segments) {
  const each = Math.ceil(segments.length / STRIP_CELLS);
  const cells = Array.from({ length: Math.ceil(segments.length / each) }, (_, at) => {
    const some = segments.slice(at * each, (at + 1) * each);
    const cell = make("span", {}, ...layers(some).map(block));
    cell.style.flex = `${total(some, (it) => it.bytes)} 1 2px`;
    return cell;
  });
  const legend = layers(segments).map(({ colour, text, size }) => swatch(colour, `${text} ${bytes(size)}`));
  const caption = make("p", { className: "legend" }, make("span", { className: "faint" }, "Oldest on the left."), ...legend);
  return make("div", { className: "card" }, make("div", { className: "strip" }, ...cells), caption);
}

/** @type {(segment: Segment, contents: Contents, colours: Map<string, string>) => Node[]} */
function composition(segment, { topics, other_topics, other_bytes, internal_bytes }, colours) {
  const taken = new Set();
  const named = topics.map(({ name, bytes: size }) => {
    // A topic keeps its colour from segment to segment, unless a larger one here has the same.
    const usual = colours.get(name) ?? PALETTE[colours.size % PALETTE.length];
    const colour = [usual, ...PALETTE].find((it) => !taken.has(it)) ?? usual;
    colours.set(name, usual);
    taken.add(colour);
    return { colour, size, text: name };
  });
  const others = [
    { colour: "other", size: other_bytes, text: `${count(other_topics)} other topics` },
    { colour: "internal", size: internal_bytes, text: "the broker's own" },
  ];
  const dead = segment.bytes - [...named, ...others].reduce((sum, { size }) => sum + size, 0);
  const parts = [...named, ...others, { colour: "dead", size: dead, text: "dead" }].filter(({ size }) => size > 0);
  const legend = parts.map(({ colour, text, size }) => swatch(colour, `${text} ${bytes(size)}`));
  return [make("div", { className: "contents" }, ...parts.map(block)), make("div", { className: "legend" }, ...legend)];
}

/** @type {(segment: Segment) => HTMLElement} */
function layoutOf({ is_open, is_clustered, is_damaged, scattered_bytes, bytes: size }) {
  const layout = is_clustered ? "clustered" : is_open ? "open" : "as written";
  const scattered = !is_clustered && scattered_bytes > 0 && make("div", { className: "faint" }, `${percent(scattered_bytes / size)} scattered`);
  return make("span", {}, badge(layout), is_damaged && badge("damaged", true), scattered);
}

/** @type {(segments: Segment[], colours: Map<string, string>) => Node} */
function list(segments, colours) {
  // The broker reads one segment's directory at a time, and none for a page that has been left.
  let turn = new Promise((resolve) => setTimeout(resolve));
  const rows = segments.map((segment) => {
    const cell = make("div", { className: "faint" }, segment.bytes > 0 ? "…" : "empty");
    turn = turn
      .then(async () => {
        if (!cell.isConnected || segment.bytes === 0) return;
        const contents = await get("v1/segment", { position: segment.position });
        cell.className = "";
        fill(cell, ...composition(segment, contents, colours));
      })
      .catch((error) => fill(cell, problem(error)));
    const written = segment.batches > 0 ? time(segment.newest_ms).slice(0, 16) : "–";
    return [count(segment.position), written, layoutOf(segment), bytes(segment.bytes), percent(segment.dead_bytes / segment.bytes), cell];
  });
  /** @type {import("./dom.js").Column[]} */
  const fixed = [{ title: "Last written", style: "whole" }, { title: "Layout", style: "whole" }];
  return table([numeric("Position"), ...fixed, numeric("Size"), numeric("Dead"), "Topics"], rows, "");
}

/** @type {() => Promise<Node[]>} */
export async function log() {
  /** @type {{ segments: Segment[] }} */
  const { segments } = await get("v1/segments");
  const [size, colours] = [total(segments, (it) => it.bytes), new Map()];
  const summary = facts([
    ["Segments", count(segments.length)],
    ["Size", bytes(size)],
    ["Batches", count(total(segments, (it) => it.batches))],
    ["Dead", percent(total(segments, (it) => it.dead_bytes) / size)],
    ["Clustered", percent(total(segments, (it) => (it.is_clustered ? it.bytes : 0)) / size)],
  ]);
  const details = await pages(async (from) => {
    const first = Number(from ?? 0);
    return { content: list(segments.toReversed().slice(first, first + PAGE), colours), next: first + PAGE < segments.length ? first + PAGE : null };
  });
  const legend = note("All topics share these segments. The cleaner rewrites one to drop its dead data, and clusters it: each partition's batches then lie together.");
  return [make("h1", {}, "CommitLog"), summary, strip(segments), make("h2", {}, "Segments, newest first"), legend, details];
}
