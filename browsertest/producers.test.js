// What the helpers of @durable-streams/state make, published over NATS to a real bridge.
import assert from "node:assert/strict";
import { test } from "node:test";
import { MaterializedState, createStateSchema } from "@durable-streams/state";
import { WebSocket } from "ws";
import { connect } from "../client/jetbridge.js";
import { ORDERS, serve } from "./support/bridge.js";
import { eventually } from "./support/wait.js";

const anything = { "~standard": { version: 1, vendor: "test", validate: (value) => ({ value }) } };
const { orders } = createStateSchema({ orders: { schema: anything, type: "order", primaryKey: "id" } });
const types = { order: { type: "object", required: ["total"] } };

const lenientOnly = [
  orders.upsert({ value: { id: "1", total: 1 } }),
  orders.insert({ value: { id: "2", total: 2 }, headers: { from: "till-3" } }),
  orders.update({ value: { id: "2", total: 20 }, oldValue: { id: "2", total: 2 }, headers: { offset: "0_17" } }),
  orders.upsert({ value: { id: "3", total: 3 }, headers: { txid: "t1", timestamp: "2026-03-01T10:00:00Z" } }),
  orders.upsert({ value: { id: "1", total: 10 } }),
  orders.delete({ key: "3", headers: { from: "till-3" } }),
];

async function publishAll(bridge, messages) {
  for (const message of messages) await bridge.nats("orders.42", JSON.stringify(message));
}

test("on a lenient topic they reach subscribers unchanged, and upsert updates the state", async (t) => {
  const bridge = await serve(t, { topics: [{ ...ORDERS, types, lenient: true }] });
  const client = connect(bridge.url, { WebSocket });
  t.after(client.close);
  const received = [];
  client.subscribe({ topic: "orders", since: 0 }, { onEvent: ({ data }) => received.push(data) });
  const store = client.state({ topic: "orders", subject: "42" });
  store.subscribe(() => {});
  await eventually(() => assert.equal(store.getStatus().phase, "live"));

  await publishAll(bridge, lenientOnly);
  await eventually(() => assert.deepEqual(received, JSON.parse(JSON.stringify(lenientOnly))));

  const theirs = new MaterializedState();
  theirs.applyBatch(lenientOnly);
  const want = Object.fromEntries(theirs.getType("order"));
  assert.deepEqual(Object.keys(want), ["1", "2"]);
  const byKey = (entities) => Object.fromEntries(entities.map(({ key, value }) => [key, value]));
  await eventually(() => assert.deepEqual(byKey(store.getSnapshot()), want));
  assert.deepEqual(byKey(await bridge.entities("orders/42")), want);

  await bridge.kill();
  await bridge.start();
  assert.deepEqual(byKey(await eventually(() => bridge.entities("orders/42"))), want);
});

test("on a strict topic each is rejected with a reason that names the setting", async (t) => {
  const bridge = await serve(t, { topics: [{ ...ORDERS, types }] });
  await publishAll(bridge, lenientOnly);
  await eventually(async () => {
    const { rejected } = await bridge.call("/admin/rejected");
    assert.equal(rejected.length, lenientOnly.length);
    for (const { reason } of rejected) assert.match(reason, /set lenient: true on the topic/);
  });
});
