// The manual's samples that need no browser, run with the names that their pages take for granted.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createCollection } from "@tanstack/react-db";
import { fetchState } from "../client/jetbridge.js";
import { jetbridgeCollectionOptions } from "../client/tanstack.js";
import { JWT, ORDERS, insert, mint, serve } from "./support/bridge.js";
import { at, run, sample } from "./support/manual.js";
import { inNode, keysOf } from "./support/node.js";
import { site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const topics = [ORDERS, { ...ORDERS, name: "issues" }, { name: "chat", reach: "published" }, { name: "online", reach: "published", presence: true }];
const jwt = mint({ sub: "ann" });

async function start(t) {
  const bridge = await serve(t, { auth: { jwt: JWT }, topics });
  await bridge.publish("issues/acme", ...[["open", 1], ["done", 3], ["open", 2]].map(([status, priority], id) => insert(id, { id, status, priority })));
  const logged = [];
  const client = inNode(t, bridge.url, { token: () => jwt });
  return { bridge, logged, scope: { client, console: { log: (...values) => logged.push(values) } } };
}

test("a query, a read of one's own write, and a state from the server", async (t) => {
  const { bridge, scope } = await start(t);
  const issues = await run(sample("docs/page.md", "const issues = client.state"), scope, "issues");
  issues.subscribe(() => {});
  await eventually(() => assert.deepEqual(keysOf(issues), ["2", "0"]));

  const fetch = (_, { body }) => bridge.publish("issues/acme", insert(7, body));
  await run(sample("docs/page.md", "client.caughtUp()"), { ...scope, fetch, body: { status: "open", priority: 9 } });
  assert.deepEqual(keysOf(issues), ["7", "2", "0"]);

  const filter = { topic: "issues", subject: "acme", where: { status: "done" } };
  const store = await run(at(bridge.url, sample("docs/page.md", "fetchState(")), { ...scope, fetchState, filter, jwt }, "store");
  assert.deepEqual([keysOf(store), store.getStatus().phase], [["1"], "stale"]);
});

test("events, history and presence", async (t) => {
  const { bridge, logged, scope } = await start(t);
  await bridge.nats("$JS.API.STREAM.PURGE.JETBRIDGE");
  const [id] = await bridge.publish("orders/42", insert("tea"));
  await run(sample("docs/page.md", "onTruncated: ("), scope);
  await eventually(() => assert.deepEqual(logged, [["missed events up to", id], [id, "tea"]]));

  const ids = await bridge.publish("chat/lobby", ...Array.from({ length: 25 }, (_, key) => insert(key)));
  const live = [];
  const past = await run(sample("docs/page.md", "client.history("), { ...scope, onEvent: (event) => live.push(event) }, "[...older.events, ...newest.events]");
  ids.push(...(await bridge.publish("chat/lobby", insert("new"))));
  await eventually(() => assert.deepEqual([...past, ...live].map((event) => event.id), ids));

  await run(sample("docs/state.md", "client.presence("), scope);
  await eventually(() => assert.deepEqual(logged.at(-1), [["ann"]]));
});

test("the collection keeps a write that the app makes, and undoes one that it refuses", async (t) => {
  const { bridge, scope } = await start(t);
  const fetch = async (path, { body }) => {
    const { status } = JSON.parse(body);
    if (status === "lost") return new Response("no such status", { status: 422 });
    const id = Number(path.split("/").pop());
    await bridge.publish("issues/acme", insert(id, { id, status, priority: 5 }));
    return new Response();
  };
  const source = sample("docs/page.md", "createCollection(").replace(/^import .*/gm, "");
  const issues = await run(source, { ...scope, fetch, createCollection, jetbridgeCollectionOptions }, "issues");
  t.after(() => issues.cleanup());
  await issues.preload();
  const save = (status) => issues.update(2, (issue) => void (issue.status = status)).isPersisted.promise;
  await save("done");
  await assert.rejects(save("lost"), /no such status/);
  assert.deepEqual([issues.get(2).status, issues.get(2).priority], ["done", 5]);
});

test("the callback's route names a user to the bridge, and refuses a stranger", async (t) => {
  const routes = {};
  await run(sample("docs/login.md", "app.post("), { app: { post: (path, route) => (routes[path] = route) } });
  const app = await site(t, (request, response) => routes[request.url]({ user: request.headers.cookie === "session=7" && { id: 7 } }, {
    json: (body) => response.end(JSON.stringify(body)),
    sendStatus: (status) => response.writeHead(status).end(),
  }));
  const bridge = await serve(t, { auth: { callback: { url: `${app}/realtime/auth` } }, topics: [{ name: "inbox", owner: "subject" }] });
  const status = async (subject, cookie) => (await fetch(`${bridge.url}/history/inbox/${subject}`, { headers: { cookie } })).status;
  assert.deepEqual([await status(7, "session=7"), await status(8, "session=7"), await status(7, "session=8")], [200, 403, 401]);
});
