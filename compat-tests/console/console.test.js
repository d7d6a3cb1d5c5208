// Uses every page of the console as a person would. No page may log an error, or ask for anything but its own broker.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";
import { chromium } from "playwright-core";
import { freePort, startBroker } from "./brokers.js";

const MARKUP = `<img src=x onerror="document.title='hacked'"><script>document.title='hacked'</script></td>"'&amp;`;
const HOUR_MS = 3_600_000;
const NOW_MS = Math.floor(Date.now() / 1000) * 1000;
const QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"];

let browser, broker, page;
const faults = [];

async function newPage(options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 860 }, timezoneId: "UTC", ...options });
  await context.route("**", (route) => {
    const isOwn = new URL(route.request().url()).hostname === "127.0.0.1";
    if (!isOwn) faults.push(`asked for ${route.request().url()}`);
    return isOwn ? route.continue() : route.abort();
  });
  const opened = await context.newPage();
  opened.on("pageerror", (error) => faults.push(error.message));
  opened.on("console", (line) => line.type() === "error" && !line.text().startsWith("Failed to load") && faults.push(line.text()));
  return opened;
}

const lines = (count, of) => Array.from({ length: count }, (_, number) => `${of(number)}\n`).join("");
const column = (number) => page.locator(`table >> nth=0 >> tbody td:nth-child(${number})`).allTextContents();
const picture = (name, on = page) => process.env.SCREENSHOTS && on.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });

async function eventually(read, expected) {
  const deadline = Date.now() + 60_000;
  for (;;) {
    try {
      return assert.deepEqual(await read(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await page.waitForTimeout(50);
  }
}

async function open(route, heading, of = broker) {
  await page.goto(`${of.url}#/${route}`);
  await page.getByRole("heading", { name: heading, exact: true }).waitFor();
}

before(async () => {
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: QUIET });
  page = await newPage();
  broker = await startBroker("mappedFileSizeCommitLog=4194304", "log.cleaner.backoff.ms=50");
  broker.run(["topic", "create", "-"], lines(5000, (it) => `tenant-${String(it).padStart(4, "0")}`));
  broker.run(["topic", "create", "orders", "-p", "3"]);
  broker.run(["topic", "create", "profiles", "-p", "120", "-c", "cleanup.policy=compact"]);
  broker.run(["topic", "create", "paid-orders", "-p", "3", "-c", "view.source=orders", "-c", "view.filter=paid"]);
  for (let round = 0; round < 5; round++) {
    for (const [topic, count] of [["clicks", 1800], ["audit", 900], ["scratch", round < 2 ? 1500 : 300], [`tenant-000${round}`, 200]]) {
      broker.run(["produce", topic], lines(count, () => "x".repeat(1000)));
    }
  }
  broker.run(["topic", "delete", "scratch"]);
  const order = (it) => ({ timestamp: NOW_MS - (120 - it) * HOUR_MS, key: `order-${it % 40}`, value: `{"number": ${it}}`, headers: [{ key: "tag", value: "paid" }] });
  broker.run(["produce", "orders", "--input", "json"], lines(120, (it) => JSON.stringify(order(it))));
  const odd = [{ key: MARKUP, value: MARKUP, headers: [{ key: MARKUP, value: MARKUP }] }, { key: { base64: "//4=" }, value: null }, { value: "a\u202e\u001b[2J" }, { value: lines(40, () => MARKUP) }];
  broker.run(["produce", "markup", "--input", "json"], lines(odd.length, (it) => JSON.stringify(odd[it])));
  broker.run(["group", "seek", "billing", "-t", "orders", "--to", "-10h30m"]);
  broker.run(["group", "seek", MARKUP, "-t", "markup", "--to", "1"]);
});

afterEach(async () => {
  assert.deepEqual(faults.splice(0), []);
  assert.equal(await page.locator("main img, main script").count(), 0);
});

after(() => Promise.all([browser?.close(), broker?.stop()]));

test("the charts follow a load", async () => {
  await open("", "Overview");
  await page.getByText("5,007", { exact: true }).waitFor();
  const producer = broker.spawn(["produce", "tenant-4000"]);
  const load = setInterval(() => producer.stdin.write(lines(1 + Math.floor(Math.random() * 9), () => "y".repeat(200))), 20);
  try {
    await page.getByText(/^in [\d.]+ kB\/s$/).waitFor();
    await page.getByText(/^p99 [\d.]+ m?s$/).waitFor();
    await eventually(async () => (await page.locator("svg path").first().getAttribute("d")).split("L").length > (process.env.SCREENSHOTS ? 30 : 2), true);
    await picture("overview");
  } finally {
    clearInterval(load);
    producer.stdin.end();
  }
});

test("topics are paged and searched", async () => {
  await open("topics", "Topics");
  await picture("topics");
  assert.equal((await column(1)).length, 50);
  await page.getByRole("searchbox").fill("TENANT-49");
  await eventually(async () => (await column(1))[0], "tenant-4900");
  await page.getByRole("button", { name: "Next" }).click();
  await eventually(async () => (await column(1)).at(-1), "tenant-4999");
  assert.ok(await page.getByRole("button", { name: "Next" }).isDisabled());
  await page.getByRole("button", { name: "Previous" }).click();
  await page.getByRole("link", { name: "tenant-4900" }).click();
  await page.getByText("No records here.").waitFor();
  await page.goBack();
  await eventually(() => page.getByRole("searchbox").inputValue(), "TENANT-49");
});

test("a topic shows its partitions and configs", async () => {
  await open("topic?name=profiles&tab=Partitions", "profiles");
  await page.getByRole("button", { name: "Next" }).click();
  await eventually(async () => (await column(1))[0], "50");
  await picture("partitions");
  await page.getByRole("link", { name: "Configs" }).click();
  await eventually(async () => [(await column(1))[0], (await column(2))[0]], ["cleanup.policy", "compact"]);
  await picture("configs");
});

test("records are browsed from either end, sought by time and found by key", async () => {
  const numbers = async () => (await column(5)).map((it) => JSON.parse(it).number);
  await open("topic?name=orders", "orders");
  assert.equal((await numbers())[0], 119);
  await picture("records");
  for (const from of ["newest", "oldest"]) {
    await page.goto(`${broker.url}#/topic?name=orders&from=${from}`);
    await eventually(async () => (await numbers())[0], from === "newest" ? 119 : 0);
    await eventually(async () => {
      await page.locator("button:enabled", { hasText: "More" }).click({ timeout: 200 }).catch(() => {});
      return (await numbers()).toSorted((one, other) => one - other);
    }, Array.from({ length: 120 }, (_, it) => it));
  }
  await page.getByLabel("Start from").selectOption("time");
  await page.getByLabel("Time", { exact: true }).fill(new Date(NOW_MS - 3 * HOUR_MS).toISOString().slice(0, 19).replace(/:00$/, ""));
  await page.getByRole("button", { name: "Show" }).click();
  await eventually(numbers, [117, 118, 119]);
  await page.getByLabel("Start from").selectOption("oldest");
  await page.getByLabel("Key").fill("order-7");
  await page.getByRole("button", { name: "Show" }).click();
  await eventually(numbers, [7, 47, 87]);
  await picture("key");
});

test("markup in keys, values, headers and names stays text", async () => {
  await open("topic?name=markup&from=oldest", "markup");
  assert.deepEqual((await column(4)).slice(0, 2), [MARKUP, "base64 //4="]);
  assert.deepEqual((await column(5)).slice(0, 3), [MARKUP, "null", "a\\u{202e}\\u{1b}[2J"]);
  assert.equal((await column(6))[0], `${MARKUP} = ${MARKUP}`);
  await page.locator("summary").click();
  await eventually(() => page.locator("details > .data").textContent(), lines(40, () => MARKUP));
  await picture("markup");
  assert.equal(await page.locator("main img, main script").count(), 0);
  await open("groups", "Groups");
  await page.getByRole("link", { name: MARKUP }).click();
  await eventually(() => page.title(), `${MARKUP} · Trunkline`);
  await page.goto(`${broker.url}#/topic?name=${encodeURIComponent(MARKUP)}`);
  await eventually(() => page.getByRole("alert").textContent(), "The topic does not exist.");
});

test("a group shows its lag, and leads to the records that it has yet to read", async () => {
  await open("groups", "Groups");
  assert.deepEqual(await column(5), ["3", "10"]);
  // A batch is as old as its latest record, so this depends on how the orders were batched.
  assert.match((await column(6))[1], /^([5-9]|10)(\.\d+)? h$/);
  await picture("groups");
  await page.getByRole("link", { name: "billing" }).click();
  await page.getByText("It has no members.").waitFor();
  await picture("group");
  await page.locator("td.number a").first().click();
  await page.getByText(/"number": 11\d/).first().waitFor();
});

test("the map of the log shows topics, dead data and clustering", async () => {
  await eventually(async () => {
    await page.goto(`${broker.url}#/groups`);
    await open("log", "CommitLog");
    return (await column(3)).some((it) => it.startsWith("clustered"));
  }, true);
  await eventually(async () => (await column(6)).includes("…"), false);
  const topics = (await column(6)).join();
  assert.ok(/clicks [\d.]+ MB/.test(topics) && topics.includes("dead") && !topics.includes("scratch"), topics);
  await picture("log");
  const dark = await newPage({ colorScheme: "dark", viewport: { width: 600, height: 860 } });
  await dark.goto(`${broker.url}#/log`);
  await dark.locator(".contents").nth(2).waitFor();
  assert.ok(await dark.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  await picture("log-dark-narrow", dark);
  await dark.close();
});

test("the cluster's page follows the loss of a node", async () => {
  await open("cluster", "Cluster");
  await page.getByText("1, lone broker", { exact: true }).waitFor();
  const ports = [await freePort(), await freePort(), await freePort()];
  const voters = `controller.quorum.voters=${ports.map((port, at) => `${at + 1}@127.0.0.1:${port}`)}`;
  const nodes = await Promise.all([1, 2, 3].map((id) => startBroker(`node.id=${id}`, "cluster.id=console", voters)));
  try {
    await open("cluster", "Cluster", nodes[0]);
    await eventually(() => column(4), ["in sync", "in sync", "in sync"]);
    await nodes.pop().stop();
    await eventually(async () => [await column(4), (await column(3)).includes("master")], [["in sync", "in sync", "down"], true]);
    await picture("cluster");
  } finally {
    await Promise.all(nodes.map((it) => it.stop()));
  }
  await page.getByText("The broker does not answer.").waitFor();
});

test("a browser logs in with a password", async () => {
  const secured = await startBroker(
    "listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT",
    "sasl.enabled.mechanisms=SCRAM-SHA-256",
    "sasl.scram.initial.users=SCRAM-SHA-256=[name=ann,password=secret]",
  );
  const own = await newPage({ httpCredentials: { username: "ann", password: "secret" } });
  try {
    await own.goto(`${secured.url}#/topics`);
    await own.getByText("There are no topics yet.").waitFor();
  } finally {
    await own.close();
    await secured.stop();
  }
});
