// Topics on several streams.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ORDERS, insert, serve } from "./support/bridge.js";
import { becomes } from "./support/browser.js";
import { relay } from "./support/network.js";
import { eventually } from "./support/wait.js";
import { watch } from "./support/watch.js";

const TWO_STREAMS = { streams: [{ name: "AUDIT" }], topics: [ORDERS, { ...ORDERS, name: "audit", stream: "AUDIT" }] };
const connections = (bridge, want) => eventually(async () => assert.equal((await bridge.call("/admin/status")).connections, want));

/** Adds a subscription to the page, whose events and notices go to `told[topic]`. */
const subscribe = (page, from) => page.evaluate((of) => {
  const told = ((window.told ??= {})[of.topic] = []);
  window.stop = window.client.subscribe(of, { onEvent: ({ data }) => told.push(data.key), onError: ({ code }) => told.push(code) });
}, from);

test("each stream in use has a connection and cursors of its own, across kill -9", async (t) => {
  const bridge = await serve(t, TWO_STREAMS);
  const network = await relay(t, bridge);
  await bridge.publish("orders", insert("o1"), insert("o2"), insert("o3"));
  const [first] = await bridge.publish("audit", insert("a1"), insert("a2"));
  const page = await watch(t, network.url, { pingSeconds: 2 });
  await subscribe(page, { topic: "orders", since: 0 });
  await subscribe(page, { topic: "audit", since: first });
  await becomes(page, "told", { orders: ["o1", "o2", "o3"], audit: ["a2"] });
  await connections(bridge, 2);

  network.down();
  await bridge.kill();
  await bridge.start();
  await bridge.publish("audit", insert("a3"));
  await bridge.publish("orders", insert("o4"));
  network.up();
  await becomes(page, "[told, client.getStatus().phase]", [{ orders: ["o1", "o2", "o3", "o4"], audit: ["a2", "a3"] }, "open"]);
  await page.evaluate("stop()");
  await connections(bridge, 1);
});

test("replacing one stream disturbs no store of another", async (t) => {
  const bridge = await serve(t, TWO_STREAMS);
  await bridge.publish("audit", insert("before"));
  const page = await watch(t, bridge.url, { filter: { topic: "audit" } });
  await subscribe(page, { topic: "orders", since: 0 });
  await bridge.publish("orders", insert("old"));
  await becomes(page, "told.orders", ["old"]);
  await bridge.replaceStream();
  await becomes(page, "told.orders.slice(0, 2)", ["old", "truncated"]);
  await bridge.publish("audit", insert("after"));
  await becomes(page, "[keys(), phases]", [["before", "after"], ["live"]]);
});

test("a page reaches one stream while the default one is gone", async (t) => {
  const bridge = await serve(t, TWO_STREAMS);
  await bridge.publish("audit", insert("kept"));
  await bridge.redeploy({ stream: { manage: false } });
  await bridge.nats("$JS.API.STREAM.DELETE.JETBRIDGE");
  await eventually(async () => assert.equal((await bridge.call("/admin/status")).streams[0].ready, false));
  const page = await watch(t, bridge.url, { filter: { topic: "audit" } });
  await becomes(page, "[keys(), client.getStatus().phase]", [["kept"], "open"]);
});

test("a store outlasts a bridge that does not know its stream, as during a deploy", async (t) => {
  const bridge = await serve(t, TWO_STREAMS);
  const older = await serve(t, { nats: { url: bridge.natsURL } });
  const target = { port: bridge.port };
  const network = await relay(t, target);
  const page = await watch(t, network.url, { filter: { topic: "audit" } });
  target.port = older.port;
  network.cut();
  await becomes(page, "[phases, /no stream/.test(state.getStatus().error?.message)]", [["live", "stale"], true]);
  await connections(older, 1);
  await bridge.publish("audit", insert("missed"));
  target.port = bridge.port;
  await becomes(page, "[phases, keys()]", [["live", "stale", "live"], ["missed"]]);
});
