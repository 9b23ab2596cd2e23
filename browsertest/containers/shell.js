// The tests in this folder run inside .ci/containers, which gives them Podman, the images and a release.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

assert.ok(process.env.JETBRIDGE_CONTAINERS, "run these tests with .ci/containers");

export const ROOT = join(fileURLToPath(import.meta.url), "../../..");

/** Runs a command line in the checkout, and returns its output. It throws unless the command succeeds. */
export async function sh(line, options = {}) {
  const { stdout } = await promisify(execFile)("bash", ["-euo", "pipefail", "-c", `exec </dev/null; ${line}`], { cwd: ROOT, timeout: 300_000, ...options });
  return stdout.trim();
}

export const order = (key) => JSON.stringify({ type: "order", key, value: { total: 42 }, headers: { operation: "insert" } });
