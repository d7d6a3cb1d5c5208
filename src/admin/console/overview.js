// The first page: this node's size, and charts of what it is doing.

import { poll, scrape } from "./api.js";
import { WINDOW_MS, chart } from "./chart.js";
import { facts, fill, make, problem } from "./dom.js";
import { bytes, count, duration, rate } from "./format.js";

/** @typedef {import("./api.js").Samples} Samples */
/** @typedef {{ ms: number, samples: Samples }} Moment */
/** @typedef {(grown: (name: string) => Map<string, number>, seconds: number) => number} Measure */

/** It is kept while other pages are shown. @type {Moment[]} */
let moments = [];

/** @type {(values: Map<string, number> | undefined) => number} */
const sum = (values) => [...(values?.values() ?? [])].reduce((total, value) => total + value, 0);

/** @type {(name: string) => Measure} */
const perSecond = (name) => (grown, seconds) => sum(grown(name)) / seconds;

/** @type {(name: string) => Measure} */
const mean = (name) => (grown) => sum(grown(`${name}_sum`)) / sum(grown(`${name}_count`));

/** @type {(name: string, share: number) => Measure} */
const quantile = (name, share) => (grown) => {
  const rank = sum(grown(`${name}_count`)) * share;
  let [low, below] = [0, 0];
  for (const [labels, upTo] of rank > 0 ? grown(`${name}_bucket`) : []) {
    const high = Number(labels.split('"')[1]);
    if (upTo >= rank) return Number.isFinite(high) ? low + ((high - low) * (rank - below)) / (upTo - below) : low;
    [low, below] = [high, upTo];
  }
  return NaN;
};

/** @type {(name: string, measure: Measure) => import("./chart.js").Series} */
function series(name, measure) {
  /** @type {(after: Moment, at: number) => [number, number]} */
  function point(after, at) {
    const before = moments[at];
    /** @type {(metric: string) => Map<string, number>} */
    const grown = (metric) =>
      new Map([...(after.samples.get(metric) ?? [])].map(([labels, value]) => [labels, value - (before.samples.get(metric)?.get(labels) ?? 0)]));
    // The counters begin again with the broker.
    const isSameRun = sum(grown("start_time_seconds")) === 0;
    return [after.ms, isSameRun ? measure(grown, (after.ms - before.ms) / 1000) : NaN];
  }
  return { name, points: moments.slice(1).map(point) };
}

/** @type {() => Promise<Node[]>} */
async function view() {
  const samples = await scrape();
  const ms = performance.now();
  moments = [...moments.filter((it) => it.ms > ms - WINDOW_MS), { ms, samples }];
  /** @type {(name: string) => number} */
  const gauge = (name) => sum(samples.get(name));
  /** @type {(value: number | undefined) => string} */
  const flow = (value) => (value === undefined || Number.isNaN(value) ? "–" : `${bytes(value)}/s`);
  const charts = [
    chart("Throughput", [series("in", perSecond("produced_bytes_total")), series("out", perSecond("fetched_bytes_total"))], flow),
    chart("Time of an fsync", [series("mean", mean("fsync_seconds")), series("p99", quantile("fsync_seconds", 0.99))], (seconds) =>
      duration(seconds === undefined ? null : seconds * 1000),
    ),
    chart("Each second", [series("requests", perSecond("request_seconds_count")), series("fsyncs", perSecond("fsync_seconds_count"))], rate),
    chart("Size of a commit group", [series("mean", mean("commit_group_bytes"))], bytes),
    chart("Records written each second", [series("records", perSecond("produced_records_total"))], rate),
    chart("Other work of the disk", [series("cold reads", perSecond("cold_read_bytes_total")), series("cleaner", perSecond("cleaner_written_bytes_total"))], flow),
  ];
  const troubles = [
    gauge("disk_low") > 0 && "The disk is nearly full, and producers are refused.",
    gauge("stalled") > 0 && "Too few replicas are in sync to commit.",
    gauge("ready") === 0 && "This node has yet to catch up with its set, and takes no clients.",
  ];
  const size = facts([
    ["Topics", count(gauge("topics"))],
    ["Partitions", count(gauge("partitions"))],
    ["Connections", count(gauge("connections"))],
    ["Live data", bytes(gauge("log_live_bytes"))],
    ["Dead data", bytes(gauge("log_dead_bytes"))],
    ["Free disk", bytes(gauge("disk_free_bytes"))],
  ]);
  return [...troubles.filter(Boolean).map(problem), size, make("div", { className: "charts" }, ...charts)];
}

/** @type {() => Promise<Node[]>} */
export async function overview() {
  const box = make("div", {}, ...(await view()));
  poll(box, async () => fill(box, ...(await view().catch((error) => [problem(error)]))));
  return [make("h1", {}, "Overview"), box];
}
