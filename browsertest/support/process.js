import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PATIENCE_MS } from "./wait.js";

// Undone newest first, even when the tests crash or are interrupted.
const leftovers = [];
process.once("exit", () => leftovers.reverse().forEach((undo) => undo()));
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

/** A directory that lasts until the test file ends. */
export function scratch() {
  const dir = mkdtempSync(join(tmpdir(), "jetbridge-test-"));
  leftovers.push(() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  return dir;
}

/** Starts a process in a group of its own, so that a signal reaches its children as Ctrl-C would. */
export function launch(command, args, options) {
  const child = spawn(command, args, { ...options, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  let output = "";
  let running = true;
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", (text) => (output += text));
  const closed = once(child, "close").finally(() => (running = false));
  const send = (signal) => running && process.kill(-child.pid, signal);
  leftovers.push(() => send("SIGKILL"));
  return {
    pid: child.pid,
    output: () => output,
    signal: send,
    /** Waits until the output matches, and returns the first group. */
    printed: (pattern) => new Promise((resolve, reject) => {
      const look = () => pattern.test(output) && resolve(output.match(pattern)[1]);
      for (const stream of [child.stdout, child.stderr]) stream.on("data", look);
      closed.then(() => reject(new Error(`${command} ended before it printed ${pattern}:\n${output}`)), reject);
      setTimeout(() => reject(new Error(`${command} has not printed ${pattern}:\n${output}`)), 5 * PATIENCE_MS).unref();
      look();
    }),
    async kill(signal = "SIGKILL") {
      send(signal);
      await closed;
    },
  };
}
