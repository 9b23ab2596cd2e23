// Runs Postgres, the bridge and the app, on data that is thrown away at the end.

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import pg from "pg";
import { build } from "vite";
import { createApp } from "../server/app.js";
import { buildBridge, migration, startBridge } from "./bridge.js";
import { Children } from "./children.js";
import { startPostgres } from "./postgres.js";

const { PORT = "3000", JETBRIDGE_BIN, INIT_CWD = "." } = process.env;
delete process.env.JETBRIDGE_BIN; // The bridge would warn that this is no setting.
const dir = mkdtempSync(join(tmpdir(), "tracker-"));
chmodSync(dir, 0o711); // Postgres may run as another user.
const children = new Children();

/** @param {number} code */
async function stop(code) {
  await children.stop();
  rmSync(dir, { recursive: true, force: true });
  process.exit(code);
}

async function start() {
  const server = createServer().listen(Number(PORT), "127.0.0.1");
  await once(server, "listening").catch((error) => Promise.reject(new Error(`${error.message}; choose another port with PORT`)));
  const origin = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;

  const database = await startPostgres(join(dir, "postgres"), children);
  const db = new pg.Pool({ connectionString: database });
  db.on("error", (error) => children.stopping || console.error(`Postgres: ${error.message}`));
  for (const file of ["../schema.sql", "seed.sql"]) await db.query(readFileSync(join(import.meta.dirname, file), "utf8"));

  const secret = randomBytes(32).toString("hex");
  const env = {
    JETBRIDGE_POSTGRES_URL: database,
    JETBRIDGE_AUTH_JWT_SECRET: secret,
    JETBRIDGE_AUTH_ALLOWED_ORIGINS: `${origin},${origin.replace("127.0.0.1", "localhost")}`,
    JETBRIDGE_NATS_EMBEDDED_DATA_DIR: join(dir, "events"),
    JETBRIDGE_NATS_EMBEDDED_LISTEN: "127.0.0.1:0",
    JETBRIDGE_LOG_LEVEL: "warn",
  };
  const binary = JETBRIDGE_BIN ? resolve(INIT_CWD, JETBRIDGE_BIN) : buildBridge(dir);
  await db.query(migration(binary, env));
  console.log("Loading 100,000 issues.");
  const bridge = await startBridge(binary, env, children);

  const pages = join(dir, "pages");
  await build({
    root: join(import.meta.dirname, "../web"),
    build: { outDir: pages, emptyOutDir: true },
    resolve: { preserveSymlinks: true }, // The client is a link into this repository, and must find this app's React.
    logLevel: "error",
  });
  server.on("request", createApp({ db, bridge, secret, pages }));
  console.log(`The tracker is at ${origin}\nOpen it in a private window too, to be someone else.\n\n  Bridge    ${bridge}\n  Database  psql '${database}'\n`);
}

for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => stop(0));
await start().catch((error) => {
  if (children.stopping) return;
  console.error(`tracker: ${error.message}`);
  return stop(1);
});
