// client.history, and subjects that a proxy would rewrite.
import assert from "node:assert/strict";
import { test } from "node:test";
import { JWT, ORDERS, insert, mint, serve } from "./support/bridge.js";
import { becomes, html, site } from "./support/browser.js";
import { strippingNginx } from "./support/nginx.js";
import { inNode } from "./support/node.js";
import { watch } from "./support/watch.js";

const idsOf = ({ events }) => events.map(({ id }) => id);

test("history pages back to the first event, and a subscription continues it with no gap", async (t) => {
  const bridge = await serve(t);
  const ids = await bridge.publish("orders/42", ...Array.from({ length: 25 }, (_, key) => insert(key)));
  await bridge.publish("orders/other", insert(1));
  const client = inNode(t, bridge.url);
  const filter = { topic: "orders", subject: "42" };

  const pages = [await client.history({ ...filter, limit: 10 })];
  while (pages[0].more) pages.unshift(await client.history({ ...filter, limit: 10, before: pages[0].events[0].id }));
  assert.deepEqual(pages.map(idsOf), [ids.slice(0, 5), ids.slice(5, 15), ids.slice(15)]);
  assert.deepEqual(idsOf(await client.history({ ...filter, since: 0, limit: 2 })), ids.slice(0, 2));
  assert.equal((await client.history({ ...filter, since: 0, epoch: "another" })).truncated, true);

  const [next] = await bridge.publish("orders/42", insert("next"));
  const { head, epoch } = pages.at(-1);
  assert.equal((await new Promise((onEvent, onError) => client.subscribe({ ...filter, since: head, epoch }, { onEvent, onError }))).id, next);
});

test("history says why it failed", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT }, topics: [ORDERS, { name: "secrets", reach: "consented" }] });
  let token = (need) => mint({ sub: "reader" }, need?.refresh ? 3600 : -3600);
  const client = inNode(t, bridge.url, { token: (need) => token(need) });
  assert.deepEqual(idsOf(await client.history({ topic: "orders" })), []);
  await assert.rejects(client.history({ topic: "secrets" }), { code: "rejected" });
  await assert.rejects(client.history({ topic: "orders", limit: 0 }), { code: "rejected", message: /limit/ });
  await assert.rejects(client.history({ topic: "orders", signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.throws(() => client.history({ topic: "orders", before: "soon" }), /before must be an event's id/);
  token = () => mint({ sub: "reader" }, -3600);
  await assert.rejects(client.history({ topic: "orders" }), { code: "unauthorized" });
  await bridge.kill();
  await assert.rejects(client.history({ topic: "orders" }), { code: "unavailable" });
  client.close();
  await assert.rejects(client.history({ topic: "orders" }), { code: "closed" });
});

test("history has the events addressed to a cookie's user, though the bridge would take the page as anonymous", async (t) => {
  const from = await site(t, (request, response) => {
    if (request.url === "/auth") response.end(JSON.stringify({ identity: "reader" }));
    else html("")(request, response.setHeader("Set-Cookie", "session=valid"));
  });
  const auth = { anonymous: true, callback: { url: `${from}/auth` }, allowed_origins: [from] };
  const bridge = await serve(t, { auth, topics: [ORDERS, { name: "news", reach: "published" }] });
  await bridge.call("/publish/news", { body: insert("personal"), headers: { "Jetbridge-Audience": "reader" } });
  const page = await watch(t, bridge.url, { from });
  assert.equal(await page.evaluate("client.history({ topic: 'news' }).then(({ events }) => events[0]?.data.key)"), "personal");
});

test("behind an nginx that strips its prefix, state and history are those of a subject that is an address", async (t) => {
  const bridge = await serve(t);
  const subject = "https://shop.test/books/1";
  await bridge.publish(`orders/${encodeURIComponent(subject)}`, insert("right"));
  await bridge.publish(`orders/${encodeURIComponent("https:/shop.test/books/1")}`, insert("wrong"));
  const url = await strippingNginx(t, bridge);
  const byPathAlone = await (await fetch(`${url}/state/orders/${encodeURIComponent(subject)}`)).json();
  assert.equal(byPathAlone.events[0].data.key, "wrong", "this nginx does not rewrite the path");

  const page = await watch(t, url, { filter: { topic: "orders", subject } });
  await becomes(page, "keys()", ["right"]);
  await becomes(page, `client.history({ topic: "orders", subject: "${subject}" }).then(({ events }) => events.map(({ data }) => data.key))`, ["right"]);
});
