import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { chownSync, existsSync, readdirSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { findProgram } from "./paths.js";
import { launch, scratch } from "./process.js";

const DEBIAN = "/usr/lib/postgresql";

/** Starts a Postgres server that listens only on a socket in its own directory. */
export async function postgres(t) {
  const bin = existsSync(DEBIAN) ? join(DEBIAN, readdirSync(DEBIAN).at(-1), "bin") : dirname(realpathSync(findProgram("initdb")));
  const dir = scratch();
  // Postgres refuses to run as root.
  const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
  if (user.uid) chownSync(dir, user.uid, user.gid);
  execFileSync(join(bin, "initdb"), ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"], { cwd: dir, ...user });
  const settings = ["listen_addresses=", `unix_socket_directories=${dir}`, "wal_level=logical", "max_slot_wal_keep_size=1GB", "fsync=off"];
  const server = launch(join(bin, "postgres"), ["-D", "data", ...settings.flatMap((setting) => ["-c", setting])], { cwd: dir, ...user });
  t.after(() => server.kill("SIGQUIT"));
  assert.ok(await server.printed(/(ready to accept connections)/));

  const url = `postgres:///postgres?host=${dir}&user=postgres`;
  const psql = [join(bin, "psql"), ["-Xq", "-v", "ON_ERROR_STOP=1", url]];
  return {
    url,
    /** Runs a script. */
    run: (input) => execFileSync(...psql, { input }),
    /** Runs statements as one transaction. */
    transaction: (sql) => promisify(execFile)(psql[0], [...psql[1], "-c", sql]),
  };
}
