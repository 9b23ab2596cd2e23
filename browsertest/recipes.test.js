// docs/recipes.md, run as it is printed but for the bridge's address.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import { promisify } from "node:util";
import { JWT, mint, serve } from "./support/bridge.js";
import { html, open, shows, site } from "./support/browser.js";
import { at, run, sample } from "./support/manual.js";
import { binary, root } from "./support/paths.js";
import { scratch } from "./support/process.js";
import { eventually } from "./support/wait.js";

test("an app's own test passes against dev, and fails if the order goes elsewhere", async () => {
  const cwd = scratch();
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(join(root, "client"), join(cwd, "node_modules", "jetbridge"));
  symlinkSync(binary, join(cwd, "jetbridge"));
  writeFileSync(join(cwd, "jetbridge.yaml"), sample("docs/start.md", "topics:"));
  const nodeTest = (source) => {
    writeFileSync(join(cwd, "orders.test.mjs"), source);
    return promisify(execFile)(process.execPath, ["--test", "--test-reporter=tap"], { cwd, env: { PATH: cwd + delimiter + process.env.PATH } });
  };
  const recipe = sample("docs/recipes.md", "startBridge");
  assert.match((await nodeTest(recipe)).stdout, /# pass 1\n/);
  await assert.rejects(nodeTest(recipe.replace("/publish/orders/42", "/publish/orders/43")), { stdout: /deepStrictEqual/ });
});

test("a model's answer survives a reload after older answers have expired, and a loss of its own tokens", async (t) => {
  const apiKey = "the-key-of-the-answering-app";
  const bridge = await serve(t, {
    auth: { jwt: JWT },
    api_keys: [{ name: "app", key: apiKey, may: ["publish", "read"] }],
    topics: [{ name: "answers", reach: "consented", payload_schema: { type: "object" } }],
  });
  const db = new Map();
  const answer = await run(at(bridge.url, sample("docs/recipes.md", "async function answer")), { db, apiKey }, "answer");
  const app = await site(t, (request, response) => {
    if (request.url.startsWith("/api/answers/")) return response.end(JSON.stringify(db.get(request.url.split("/").pop())));
    html(`<p></p><script type="module">
      import { connect } from "${bridge.url}/client.js";
      const client = connect("${bridge.url}", { token: () => "${mint({ sub: "ann", grants: ["answers:7", "answers:8"] })}" });
      ${sample("docs/recipes.md", "async function show")}
      show(location.search.slice(1), document.querySelector("p"));
    </script>`)(request, response);
  });
  const begin = async (id, first) => {
    const model = new PassThrough({ objectMode: true });
    const finished = answer(id, model);
    model.write(first);
    await eventually(() => assert.ok(db.has(id)));
    const page = await open(t, `${app}/?${id}`);
    await shows(page, "p", [first]);
    return { page, say: (token) => model.write(token), finish: (token) => model.end(token) && finished };
  };
  const expire = (id) => bridge.nats("$JS.API.STREAM.PURGE.JETBRIDGE", JSON.stringify({ filter: `answers.${id}` }));

  await answer("6", ["An ", "older ", "answer"]);
  const { page, say, finish } = await begin("7", "Tea ");
  await expire("6");
  say("is ");
  await page.reload();
  await shows(page, "p", ["Tea is "]);
  await finish("<hot>");
  await shows(page, "p", ["Tea is <hot>"]);
  await page.reload();
  await shows(page, "p", ["Tea is <hot>"]);

  const next = await begin("8", "Soup ");
  await expire("8");
  next.say("is ");
  await Promise.all([next.page.reload(), next.page.waitForRequest(/api\/answers/).then(() => next.page.waitForRequest(/api\/answers/))]);
  await shows(next.page, "p", [""]);
  await next.finish("cold");
  await shows(next.page, "p", ["Soup is cold"]);
  assert.deepEqual([page.errors, next.page.errors], [[], []]);
});
