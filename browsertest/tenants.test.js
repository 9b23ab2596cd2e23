// The walk through a tenant's live view in docs/login.md, as it is printed but for the ports.
import assert from "node:assert/strict";
import { once } from "node:events";
import { symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { delimiter, join } from "node:path";
import { test } from "node:test";
import { open, shows } from "./support/browser.js";
import { at, section } from "./support/manual.js";
import { binary } from "./support/paths.js";
import { launch, scratch } from "./support/process.js";

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

test("the guide to many tenants ends in an admin's live view", async (t) => {
  const dir = scratch();
  const url = `http://127.0.0.1:${await freePort()}`;
  const blocks = section("docs/login.md", "A tenant's live view");
  const next = (language) => {
    const block = blocks.shift();
    assert.equal(block.language, language);
    return at(url, block.text);
  };
  symlinkSync(binary, join(dir, "jetbridge"));
  writeFileSync(join(dir, "shell"), "");
  const env = { PATH: dir + delimiter + process.env.PATH, JETBRIDGE_NATS_EMBEDDED_LISTEN: "127.0.0.1:0" };
  // Each block runs in a new shell, which takes over the last one's variables and functions.
  const run = (block) => {
    const shell = launch("bash", ["-ec", `source ./shell; set -a\n${block}\n{ export -p; declare -f; } >shell\necho '<end>'`], { cwd: dir, env });
    t.after(() => shell.kill());
    return shell.printed(/^(.*)<end>/s);
  };

  writeFileSync(join(dir, "tenants.yaml"), next("yaml"));
  await run(next("sh"));
  const ids = (await run(next("sh"))).match(/(?<="ids":\[)\d+(?=\])/g);
  assert.deepEqual(ids.map((id) => id - ids[0]), [0, 1, 2]);
  const checks = next("sh");
  assert.deepEqual((await run(checks)).trim().split("\n"), checks.match(/(?<=# )\d+$/gm));

  writeFileSync(join(dir, "admin.html"), next("html"));
  const page = await open(t, (await run(next("sh"))).trim());
  const issues = ["acme.p7: Fix the login", "acme.p8: Write the changelog"];
  await shows(page, "li", issues);
  await run(next("sh"));
  await shows(page, "li", [...issues, "acme.p9: Start the redesign"]);
  await run(next("sh"));
  await shows(page, "li", []);
  assert.deepEqual([blocks, page.errors], [[], []]);
});
