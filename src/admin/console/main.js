// Shows the page that the address names.

import { get } from "./api.js";
import { cluster, roleOf } from "./cluster.js";
import { fill, problem } from "./dom.js";
import { group, groups } from "./groups.js";
import { log } from "./log.js";
import { overview } from "./overview.js";
import { topic, topics } from "./topics.js";

/** @type {Map<string, (parameters: URLSearchParams) => Promise<Node[]>>} */
const PAGES = new Map(Object.entries({ "": overview, topics, topic, groups, group, cluster, log }));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let latest = 0;

async function show() {
  const [, name, query] = location.hash.match(/^#\/(\w*)\??(.*)$/) ?? ["", "", ""];
  const turn = ++latest;
  main.ariaBusy = "true";
  for (const tab of document.querySelectorAll("header nav a")) {
    tab.ariaCurrent = [`#/${name}`, `#/${name}s`].includes(tab.getAttribute("href") ?? "") ? "page" : null;
  }
  const page = PAGES.get(name) ?? (() => Promise.reject(new Error("There is no such page.")));
  const content = await page(new URLSearchParams(query)).catch((error) => [problem(error)]);
  if (turn !== latest) return;
  fill(main, ...content);
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1")?.textContent ?? "Error"} · Trunkline`;
  /** @type {import("./cluster.js").Own | null} */
  const own = await get("v1/node").catch(() => null);
  fill(/** @type {Element} */ (document.getElementById("node")), own && `node ${own.node_id}, ${roleOf(own)}`);
}

addEventListener("hashchange", show);
await show();
