// The bridge beside the app. In production, a container runtime or systemd runs it.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fetchState } from "jetbridge";
import { signToken } from "../server/login.js";

/** @import { AddressInfo } from "node:net" */

const example = join(import.meta.dirname, "..");

/** @param {string} dir */
export function buildBridge(dir) {
  console.log("Building jetbridge.");
  execFileSync("go", ["build", "-o", dir, "."], { cwd: join(example, "../.."), stdio: "inherit" });
  return join(dir, "jetbridge");
}

/** @type {(binary: string, env: NodeJS.ProcessEnv) => string} */
export const migration = (binary, env) => execFileSync(binary, ["sql", "--config", "jetbridge.yaml"], { cwd: example, env: { ...process.env, ...env }, encoding: "utf8" });

async function freeAddress() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

/**
 * Starts the bridge, and again whenever it ends. Returns its URL once it has loaded the tables.
 * @type {(binary: string, env: NodeJS.ProcessEnv, children: import("./children.js").Children) => Promise<string>}
 */
export async function startBridge(binary, env, children) {
  const address = await freeAddress();
  const run = () => children.add(spawn(binary, ["serve", "--config", "jetbridge.yaml"], {
    cwd: example, env: { ...process.env, ...env, JETBRIDGE_LISTEN: address }, stdio: ["ignore", "ignore", "inherit"],
  }), "SIGTERM");

  const url = `http://${address}`;
  const token = () => signToken(String(env.JETBRIDGE_AUTH_JWT_SECRET), { name: "ann", tenant: "acme" });
  /** @param {string} topic */
  const isLoaded = (topic) => fetchState(url, { topic, subject: "acme", limit: 1 }, { token })
    .then(({ complete }) => complete, (error) => (error.code === "unavailable" ? false : Promise.reject(error)));
  let ended = false;
  const first = run().then(() => (ended = true));
  while (!((await isLoaded("comments")) && (await isLoaded("issues")))) {
    if (ended) throw new Error("jetbridge did not start");
    await sleep(500);
  }
  first.then(async () => {
    for (await sleep(1000); !children.stopping; await sleep(1000)) {
      console.error("jetbridge has ended; starting it again");
      await run();
    }
  });
  return url;
}
