// Starts brokers on loopback for the console's tests, and runs commands against them.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const program = process.env.TRUNKLINE_BIN;

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

export async function startBroker(...settings) {
  const data = mkdtempSync(join(tmpdir(), "trunkline-console-"));
  const overrides = ["listeners=PLAINTEXT://127.0.0.1:0", "admin.listener=127.0.0.1:0", ...settings].flatMap((it) => ["--override", it]);
  const child = spawn(program, ["serve", "--log-format", "json", "--data-dir", data, ...overrides], { env: {}, stdio: ["ignore", "ignore", "pipe"] });
  const exit = once(child, "exit");
  const { address, admin } = await new Promise((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      const entry = JSON.parse(line);
      if (entry.message === "ready") resolve(entry);
      if (entry.level === "ERROR") reject(new Error(entry.message));
    });
  });
  const env = { TRUNKLINE_BOOTSTRAP_SERVER: address };
  return {
    url: `http://${admin}/`,
    run: (words, input = "") => execFileSync(program, words, { env, input, maxBuffer: 1 << 28 }).toString(),
    spawn: (words) => spawn(program, words, { env, stdio: ["pipe", "ignore", "inherit"] }),
    async stop() {
      child.kill("SIGKILL");
      await exit;
      rmSync(data, { recursive: true, force: true });
    },
  };
}
