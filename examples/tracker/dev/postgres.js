// A Postgres server that lasts for one run.

import { execFileSync, spawn } from "node:child_process";
import { chownSync, existsSync, mkdirSync, readdirSync, realpathSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";

const DEBIAN = "/usr/lib/postgresql";
const NOBODY = 65534;

function findPrograms() {
  const debian = existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, "bin")).reverse() : [];
  const initdb = [...(process.env.PATH ?? "").split(delimiter), ...debian].map((dir) => join(dir, "initdb")).find(existsSync);
  if (!initdb) throw new Error("Postgres's initdb is not on the PATH; install Postgres, or add its bin directory");
  return dirname(realpathSync(initdb));
}

/**
 * Starts a server in a new directory. It listens only on a socket there.
 * @param {string} dir
 * @param {import("./children.js").Children} children
 */
export async function startPostgres(dir, children) {
  const bin = findPrograms();
  // Postgres refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  mkdirSync(dir, { mode: 0o700 });
  if (user) chownSync(dir, user.uid, user.gid);
  execFileSync(join(bin, "initdb"), ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"], { cwd: dir, ...user });

  const settings = ["wal_level=logical", "max_slot_wal_keep_size=1GB", "listen_addresses=", `unix_socket_directories=${dir}`, "port=5432", "fsync=off"];
  const server = spawn(join(bin, "postgres"), ["-D", "data", ...settings.flatMap((setting) => ["-c", setting])], { cwd: dir, ...user });
  children.add(server, "SIGQUIT");
  let log = "";
  for await (const line of createInterface(server.stderr)) {
    log += `${line}\n`;
    if (!line.includes("ready to accept connections")) continue;
    setImmediate(() => server.stderr.resume());
    return `postgres:///postgres?host=${encodeURIComponent(dir)}&port=5432&user=postgres`;
  }
  throw new Error(`Postgres did not start:\n${log}`);
}
