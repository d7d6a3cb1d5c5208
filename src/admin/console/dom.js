// Building the page. Whatever a user wrote becomes a text node, and never markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {{ title: string, style?: "number" | "whole" }} Column */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[Tag], "style">>} properties
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/** @type {(page: string, parameters?: Record<string, string>) => string} */
export const route = (page, parameters = {}) => `#/${page}?${new URLSearchParams(parameters)}`;

/** @type {(href: string, text: string) => HTMLElement} */
export const link = (href, text) => make("a", { href }, make("bdi", {}, text));

/** @type {(text: string, isBad?: boolean) => HTMLElement} */
export const badge = (text, isBad = false) => make("span", { className: isBad ? "badge bad" : "badge" }, text);

/** @type {(...children: Child[]) => HTMLElement} */
export const note = (...children) => make("p", { className: "faint" }, ...children);

/** @type {(error: unknown) => HTMLElement} */
export const problem = (error) =>
  make("p", { className: "problem", role: "alert" }, error instanceof Error ? error.message : String(error));

/** @type {(name: string, input: HTMLElement) => HTMLElement} */
export const field = (name, input) => make("label", {}, name, input);

/** @type {(title: string) => Column} */
export const numeric = (title) => ({ title, style: "number" });

/** @type {(colour: string, text: string) => HTMLElement} */
export function swatch(colour, text) {
  const square = make("i", { className: colour === "dead" ? "swatch dead" : "swatch" });
  square.style.backgroundColor = `var(--${colour})`;
  return make("span", {}, square, make("bdi", {}, text));
}

/** @type {(pairs: [string, Child][]) => HTMLElement} */
export function facts(pairs) {
  const cards = pairs.map(([name, value]) => make("div", { className: "card" }, make("dt", {}, name), make("dd", {}, value)));
  return make("dl", { className: "facts" }, ...cards);
}

/**
 * @param {(string | Column)[]} titles
 * @param {Child[][]} rows
 * @param {string} ifEmpty
 * @returns {HTMLElement}
 */
export function table(titles, rows, ifEmpty) {
  if (rows.length === 0) return make("p", { className: "card faint" }, ifEmpty);
  /** @type {Column[]} */
  const columns = titles.map((title) => (typeof title === "string" ? { title } : title));
  const head = columns.map(({ title, style }) => make("th", { className: style ?? "", scope: "col" }, title));
  const body = rows.map((row) => make("tr", {}, ...row.map((cell, at) => make("td", { className: columns[at].style ?? "" }, cell))));
  return make("div", { className: "card table" }, make("table", {}, make("thead", {}, make("tr", {}, ...head)), make("tbody", {}, ...body)));
}

/**
 * Pages that are each found from the one before.
 * @param {(from: string | undefined) => Promise<{ content: Node, next: string | number | null }>} load
 * @returns {Promise<HTMLElement>}
 */
export async function pages(load) {
  const box = make("div", {});
  /** @type {(trail: string[]) => Promise<void>} */
  async function show(trail) {
    const { content, next } = await load(trail.at(-1));
    /** @type {(text: string, to: string[], disabled: boolean) => HTMLElement} */
    const button = (text, to, disabled) =>
      make("button", { disabled, onclick: () => show(to).catch((error) => box.append(problem(error))) }, text);
    const turning = make(
      "div",
      { className: "controls", hidden: trail.length === 0 && next === null },
      button("Previous", trail.slice(0, -1), trail.length === 0),
      button("Next", [...trail, String(next)], next === null),
    );
    fill(box, content, turning);
  }
  await show([]);
  return box;
}

/**
 * A search field over a list, which follows as one types. The text is kept in the address.
 * @param {string} page
 * @param {URLSearchParams} parameters
 * @param {(search: string) => Promise<Node>} list
 * @returns {Promise<Node[]>}
 */
export async function searchable(page, parameters, list) {
  const input = make("input", { type: "search", placeholder: `Search ${page}`, ariaLabel: "Search", value: parameters.get("search") ?? "" });
  const results = make("div", {}, await list(input.value));
  let timer = 0;
  async function refresh() {
    const search = input.value;
    const found = await list(search).catch(problem);
    if (search !== input.value || !input.isConnected) return;
    history.replaceState(null, "", route(page, { search }));
    fill(results, found);
  }
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(refresh, 150);
  });
  return [make("div", { className: "controls" }, input), results];
}
