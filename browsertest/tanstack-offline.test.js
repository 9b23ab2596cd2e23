// On-demand collections, when TanStack DB asks again for rows that it has.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createCollection, createLiveQueryCollection, eq } from "@tanstack/db";
import { WebSocket } from "ws";
import { connect } from "../client/jetbridge.js";
import { jetbridgeCollectionOptions } from "../client/tanstack.js";
import { change, insert, serve } from "./support/bridge.js";
import { relay } from "./support/network.js";
import { eventually } from "./support/wait.js";

for (const size of [3, 40]) {
  test(`with ${size} rows and the bridge out of reach, a window of 5 shows each optimistic write and its rollback`, async (t) => {
    t.mock.method(console, "warn", () => {});
    const bridge = await serve(t);
    const order = (id) => insert(id, { id, open: true });
    const ids = Array.from({ length: size }, (_, index) => size - index);
    await bridge.publish("orders/42", ...ids.map(order));
    const network = await relay(t, bridge);
    const client = connect(network.url, { WebSocket });
    const refuse = () => Promise.reject(new Error("offline"));
    const orders = createCollection(jetbridgeCollectionOptions({ client, topic: "orders", subject: "42", syncMode: "on-demand", onInsert: refuse, onUpdate: refuse }));
    const query = createLiveQueryCollection((q) => q.from({ o: orders }).where(({ o }) => eq(o.open, true)).orderBy(({ o }) => o.id, { direction: "desc", nulls: "last" }).limit(5));
    t.after(async () => {
      for (const collection of [query, orders]) await collection.cleanup();
      client.close();
    });
    query.subscribeChanges(() => {});
    const shown = () => query.toArray.map(({ id }) => id);
    const shows = (...all) => eventually(() => assert.deepEqual(shown(), all.slice(0, 5)));
    await query.preload();

    // This moves the window's edge to a row whose ties have not been read.
    await bridge.publish("orders/42", order(50));
    await shows(50, ...ids);
    network.down();
    await eventually(() => assert.equal(client.getStatus().phase, "connecting"));
    for (const id of [100, 101]) {
      const { isPersisted } = orders.insert({ id, open: true });
      assert.equal(shown()[0], id);
      await assert.rejects(isPersisted.promise, /offline/);
      await shows(50, ...ids);
    }
    await assert.rejects(orders.update(50, (draft) => void (draft.open = false)).isPersisted.promise, /offline/);
    await shows(50, ...ids);

    network.up();
    await bridge.publish("orders/42", change("delete", "50"), order(60));
    await shows(60, ...ids);
  });
}
