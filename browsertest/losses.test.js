// What a store shows when events were lost, and how it comes right again.
import assert from "node:assert/strict";
import { test } from "node:test";
import { fetchState } from "../client/jetbridge.js";
import { ORDERS, change, insert, serve } from "./support/bridge.js";
import { relay } from "./support/network.js";
import { following, inNode, keysOf } from "./support/node.js";
import { eventually } from "./support/wait.js";

const typed = (type) => ({ topics: [{ ...ORDERS, types: { order: { type: "object", properties: { n: { type } } } } }] });
const reaches = (store, phase, values) => eventually(() => assert.deepEqual([store.getStatus().phase, store.getSnapshot().map(({ value }) => value.n)], [phase, values]));

test("a rejected update makes its subject incomplete, until the entity is written again or the schema is widened", async (t) => {
  const bridge = await serve(t, typed("integer"));
  const network = await relay(t, bridge);
  const client = inNode(t, network.url);
  await bridge.publish("orders/42", insert(1, { n: 1 }));
  const [store, other] = ["42", "other"].map((subject) => following(client, { topic: "orders", subject }));
  await reaches(store, "live", [1]);
  await reaches(other, "live", []);

  await bridge.nats("orders.42", JSON.stringify(insert(1, { n: 1.5 })));
  await reaches(store, "incomplete", [1]);
  await bridge.publish("orders/42", insert(1, { n: 2 }));
  await reaches(store, "live", [2]);
  assert.deepEqual(other.phases.filter((phase) => phase !== "loading"), ["live"]);

  await bridge.nats("orders.42", JSON.stringify(insert(1, { n: 2.5 })));
  await reaches(store, "incomplete", [2]);
  await bridge.redeploy(typed("number"));
  await reaches(store, "live", [2.5]);
});

test("after the data directory is restored and has grown past a cursor, subscriptions are told and stores end right", async (t) => {
  const bridge = await serve(t);
  const network = await relay(t, bridge);
  await bridge.publish("orders/42", insert("kept"));
  const restore = await bridge.backUp();
  const filter = { topic: "orders", subject: "42" };
  const pages = ["websocket", "sse"].map((transport) => {
    const client = inNode(t, network.url, { transport });
    const told = [];
    client.subscribe({ ...filter, since: 0 }, { onEvent: ({ data }) => told.push(data.key), onTruncated: () => told.push("truncated") });
    return { client, told, store: following(client, filter) };
  });
  await bridge.publish("orders/42", insert("lost"), change("delete", "kept"));
  const initial = await fetchState(bridge.url, filter);
  for (const { told, store } of pages) await eventually(() => assert.deepEqual([told, keysOf(store)], [["kept", "lost", "kept"], ["lost"]]));

  network.down();
  await restore();
  await bridge.publish("orders/42", insert("a"), insert("b"), insert("c"));
  network.up();
  const stores = [...pages.map(({ store }) => store), following(inNode(t, bridge.url), { ...filter, initial })];
  for (const store of stores) await eventually(() => assert.deepEqual(keysOf(store), ["kept", "a", "b", "c"]));
  for (const { told } of pages) assert.equal(told[3], "truncated");
});
