// Other people's clients, unmodified, against a real bridge.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { test } from "node:test";
import { createCable } from "@anycable/core";
import { MaterializedState } from "@durable-streams/state";
import fc from "fast-check";
import { WebSocket } from "ws";
import { change, dev, insert, serve } from "./support/bridge.js";
import { becomes, open, site } from "./support/browser.js";
import { binary } from "./support/paths.js";
import { eventually } from "./support/wait.js";

const events = (bridge, query) => `ws://127.0.0.1:${bridge.port}/events?${query}`;

test("a plain WebSocket in Chromium gets an event from dev", async (t) => {
  const bridge = await dev(t);
  const page = await open(t, await site(t));
  await page.evaluate((url) => {
    window.got = [];
    new WebSocket(url).onmessage = ({ data }) => window.got.push(JSON.parse(data));
  }, events(bridge, "topic=orders:42"));
  await becomes(page, "got.map(({ type }) => type)", ["subscribed"]);
  const message = insert("1", { item: "tea" });
  const id = Number(execFileSync(binary, ["pub", "--nats", `nats://127.0.0.1:${bridge.natsPort}`, "orders.42", JSON.stringify(message)]));
  await becomes(page, "got.slice(1).map(({ id, subject, data }) => ({ id, subject, data }))", [{ id, subject: "42", data: message }]);
});

test("@rails/actioncable and @anycable/core subscribe, receive and stay connected with ping=3", async (t) => {
  const bridge = await serve(t);
  const url = events(bridge, "ping=3");

  const page = await open(t, await site(t));
  const railsSockets = [];
  page.on("websocket", (socket) => railsSockets.push(socket));
  await page.addScriptTag({ path: createRequire(import.meta.url).resolve("@rails/actioncable") });
  await page.evaluate((address) => {
    const told = (window.told = []);
    window.ActionCable.createConsumer(address).subscriptions.create({ channel: "KioskEvents", topic: "orders", subject: "42" }, {
      connected: () => told.push("connected"),
      disconnected: () => told.push("disconnected"),
      received: (message) => told.push(message.id ?? message.type),
    });
  }, url);

  const cable = createCable(url, { websocketImplementation: WebSocket });
  t.after(() => cable.disconnect());
  const channel = cable.subscribeTo("KioskEvents", { topic: "orders", subject: "42" });
  const told = [];
  let pings = 0;
  cable.on("keepalive", (message) => message && pings++);
  channel.on("connect", () => told.push("connected"));
  channel.on("disconnect", () => told.push("disconnected"));
  channel.on("message", (message) => message.id && told.push(message.id));

  await becomes(page, "told.includes('connected')", true);
  await eventually(() => assert.deepEqual(told, ["connected"]));
  const [first] = await bridge.publish("orders/42", insert(1));
  // Both give up after 6 s without a ping, and Rails' client looks for that at least every 12 s.
  await eventually(() => assert.ok(pings >= 5));
  const [second] = await bridge.publish("orders/42", insert(2));

  await becomes(page, "told.filter((entry) => entry !== 'subscribed')", ["connected", first, second]);
  await eventually(() => assert.deepEqual(told, ["connected", first, second]));
  assert.equal(railsSockets.length, 1);
});

test("/state and then the socket, fed to MaterializedState, give the model's entities", async (t) => {
  const bridge = await serve(t);
  const changes = fc.array(fc.tuple(
    fc.constantFrom("insert", "update", "delete"),
    fc.constantFrom("1", "2", "3", "a b", "ключ"),
    fc.jsonValue({ maxDepth: 2 }).map((value) => JSON.parse(JSON.stringify(value))),
    fc.constantFrom("order", "note"),
  ).map((parts) => change(...parts)), { minLength: 1, maxLength: 40, size: "max" });

  let run = 0;
  await fc.assert(fc.asyncProperty(changes, changes, changes, async (before, between, after) => {
    const subject = `shop${run++}`;
    const model = {};
    for (const { type, key, value, headers } of [...before, ...between, ...after]) {
      if (headers.operation === "delete") delete model[`${type}/${key}`];
      else model[`${type}/${key}`] = value;
    }

    const state = new MaterializedState();
    await bridge.publish(`orders/${subject}`, ...before);
    const read = await bridge.call(`/state/orders/${subject}`, { key: "" });
    state.applyBatch(read.events.map(({ data }) => data));
    await bridge.publish(`orders/${subject}`, ...between);
    const socket = new WebSocket(events(bridge, `topic=orders:${subject}&since=${read.cursor}&epoch=${read.epoch}`));
    let last;
    socket.on("message", (text) => {
      const { id, data } = JSON.parse(text);
      if (id) state.apply(data);
      last = id;
    });
    const ids = await bridge.publish(`orders/${subject}`, ...after);
    await eventually(() => assert.equal(last, ids.at(-1)));
    socket.terminate();

    const entities = state.types.flatMap((type) => [...state.getType(type)].map(([key, value]) => [`${type}/${key}`, value]));
    assert.deepEqual(Object.fromEntries(entities), model);
  }), { seed: Number(process.env.SEED ?? 1), numRuns: 20, endOnFailure: true });
});
