// A line chart of the last two minutes.

import { make, swatch } from "./dom.js";

export const WINDOW_MS = 120_000;
const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [560, 190, 66, 8, 168];

/** @typedef {{ name: string, points: [number, number][] }} Series Each point is a time and a value, which may be NaN. */

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => Element} */
function draw(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @type {(most: number) => number} */
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(most || 1));
  return power * ([1, 2, 4, 6, 8].find((factor) => factor * power >= most) ?? 10);
}

/** @type {(title: string, all: Series[], format: (value: number | undefined) => string) => HTMLElement} */
export function chart(title, all, format) {
  const now = all[0].points.at(-1)?.[0] ?? 0;
  const top = ceiling(Math.max(0, ...all.flatMap(({ points }) => points.map(([, value]) => value || 0))));
  /** @type {(ms: number) => number} */
  const x = (ms) => WIDTH - 2 - ((now - ms) / WINDOW_MS) * (WIDTH - 2 - LEFT);
  /** @type {(value: number) => number} */
  const y = (value) => BOTTOM - (value / top) * (BOTTOM - TOP);
  const grid = [0, top / 2, top].flatMap((value) => [
    draw("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    draw("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const axis = [
    draw("text", { x: LEFT, y: HEIGHT - 4 }, "2 min ago"),
    draw("text", { x: WIDTH, y: HEIGHT - 4, "text-anchor": "end" }, "now"),
  ];
  const lines = all.map(({ points }, number) => {
    const steps = points.map(([ms, value], at) => {
      if (Number.isNaN(value)) return "";
      return `${at === 0 || Number.isNaN(points[at - 1][1]) ? "M" : "L"}${x(ms)},${y(value)}h0`;
    });
    return draw("path", { d: steps.join(""), stroke: `var(--series-${number})` });
  });
  const legend = all.map(({ name, points }, number) => swatch(`series-${number}`, `${name} ${format(points.at(-1)?.[1])}`));
  const picture = draw("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title }, ...grid, ...axis, ...lines);
  return make("figure", { className: "card" }, make("figcaption", {}, make("b", {}, title), ...legend), picture);
}
