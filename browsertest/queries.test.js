// Query stores.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { fetchState } from "../client/jetbridge.js";
import { change, control, insert, serve } from "./support/bridge.js";
import { relay } from "./support/network.js";
import { SEED, enabled, following, inNode, keysOf } from "./support/node.js";
import { root } from "./support/paths.js";
import { EMPTY, answer, start, subscribed, tell } from "./support/script.js";
import { PATIENCE_MS, eventually } from "./support/wait.js";

const cases = JSON.parse(readFileSync(join(root, "internal", "query", "testdata", "cases.json"), "utf8"));

for (const parse of [undefined, (text) => ({ message: { data: { ...JSON.parse(text).message.data, value: "hidden" } } })]) {
  test(`the client passes the bridge's cases${parse ? ", whatever a parser makes of the values" : ""}`, async (t) => {
    t.mock.method(globalThis, "fetch", async () => answer(200, { ...EMPTY, total: 0, more: false }));
    const { client, commit, welcome, turn } = start(t, { parse: parse && ((text) => (text.includes('"events"') ? {} : parse(text))) });
    const socket = await welcome();
    for (const [index, { name, state, params, keys, total }] of cases.queries.entries()) {
      // The store starts empty, so every row is judged by the client.
      const store = following(client, { topic: "rows", ...params, limit: params.limit && Number(params.limit), count: true });
      await turn();
      tell(socket, -1, subscribed(7));
      for (const [id, { subject, type, key, value }] of cases.states[state].entries()) {
        const frame = { identifier: socket.commands.at(-1).identifier, message: { id: 8 + id, subject, data: change("insert", key, "VALUE", type) } };
        socket.onmessage({ data: JSON.stringify(frame).replace('"VALUE"', () => value) });
      }
      await commit(socket, 100 + index, -1);
      assert.deepEqual([keysOf(store), store.getStatus().total], [keys, total], name);
      store.stop();
    }
    assert.ok(cases.queries.length > 50);
  });
}

const scalar = fc.oneof(fc.nat(6), fc.constantFrom(null, true, "a", "B", "😀", "～", 1.5));
const field = fc.constantFrom("a", "b", "/c/d");
const condition = fc.oneof(
  fc.tuple(fc.constantFrom("$ne", "$ne", "$gt", "$lte", "$eq"), scalar).map(([operator, operand]) => ({ [operator]: operand })),
  fc.record({ $in: fc.array(scalar, { minLength: 3, maxLength: 8 }) }),
  fc.constant({ $not: { $ilike: "b%" } }),
);
const member = fc.tuple(field, condition).map(([name, holds]) => ({ [name]: holds }));
const query = fc.record({
  where: fc.oneof(member, fc.record({ $or: fc.tuple(member, member) }), fc.record({ $not: member })),
  order: fc.uniqueArray(field, { maxLength: 2 }).chain((fields) => fc.tuple(...fields.map((name) => fc.constantFrom(name, `-${name}`)))),
  limit: fc.integer({ min: 1, max: 8 }),
  type: fc.constant("order"),
}, { requiredKeys: ["order"] });
const value = fc.record({ a: scalar, b: scalar, c: fc.record({ d: scalar }) }, { requiredKeys: [] });
const write = fc.tuple(fc.constantFrom("update", "update", "update", "delete"), fc.nat(79).map(String), value, fc.constantFrom("order", "order", "note")).map((parts) => change(...parts));
const step = fc.tuple(
  fc.constantFrom(..."write write write write write open open more more cut settle settle dropWindow dropWindow snapshot-start snapshot-end reset loss".split(" ")),
  fc.nat(100), fc.array(write, { minLength: 1, maxLength: 40, size: "max" }), query,
);

for (const transport of ["websocket", "sse"]) {
  test(`${transport}: at each commit, every query store equals the bridge's answer to its query`, async (t) => {
    const bridge = await serve(t);
    const network = await relay(t, bridge);
    const client = inNode(t, network.url, { transport, pingSeconds: 1 });
    const filter = { topic: "orders", subject: "42" };
    const publish = (...messages) => bridge.publish("orders/42", ...messages);
    const rowsOf = (entities) => entities.map(({ id }) => id).join();

    // The bridge is the reference: its answers are recorded for each state that the subject has had.
    const open = [];
    const history = new Map();
    const record = async () => {
      const state = rowsOf((await fetchState(bridge.url, filter)).events);
      for (const { asked, answers } of open) answers.set(state, (await fetchState(bridge.url, { ...asked, limit: undefined, where: asked.where ?? {} })).events);
      history.set(state, true);
    };
    const whole = following(client, filter);
    const seen = [];
    const steps = {
      write: (_, messages) => publish(...messages),
      async open(n, _, drawn) {
        if (open.length > 3) open.shift().stop();
        const asked = { ...filter, where: {}, ...drawn };
        const store = client.state({ ...asked, initial: n % 3 ? undefined : await fetchState(bridge.url, asked) });
        const entry = { asked, store, limits: [asked.limit ?? Infinity], answers: new Map(), mirror: new Map() };
        open.push(entry);
        await record();
        entry.stop = store.watchChanges(({ set, removed }) => {
          for (const { type, key } of removed) assert.ok(entry.mirror.delete(type + key));
          for (const entity of set) entry.mirror.set(entity.type + entity.key, entity);
          const { phase, more } = store.getStatus();
          const current = [phase, whole.getStatus().phase].every((name) => ["live", "incomplete"].includes(name));
          seen.push({ entry, more, rows: store.getSnapshot(), mirror: [...entry.mirror.values()], state: current ? rowsOf(whole.getSnapshot()) : undefined });
        });
      },
      more(n) {
        const entry = open[n % open.length];
        entry?.store.loadMore(1 + (n % 20));
        entry?.limits.push(entry.limits.at(-1) + 1 + (n % 20));
      },
      async dropWindow(n) {
        const { asked } = open[n % open.length] ?? {};
        const { events } = await fetchState(bridge.url, { ...filter, ...asked, limit: 25 });
        if (events.length) await publish(...events.map(({ data }) => change("delete", data.key, undefined, data.type)));
      },
      cut: () => network.cut(),
      loss: (n) => bridge.lose("orders/42", `order,${n % 80}`),
      async settle() {
        await client.caughtUp({ signal: AbortSignal.timeout(PATIENCE_MS) });
        for (const { asked, store, limits } of open) {
          const { events } = await fetchState(bridge.url, { ...asked, limit: asked.limit && limits.at(-1) });
          await eventually(() => assert.equal(rowsOf(store.getSnapshot()), rowsOf(events)));
        }
      },
    };
    for (const name of ["snapshot-start", "snapshot-end", "reset"]) steps[name] = (_, messages) => publish(control(name), ...messages);
    for (const [name, ...parts] of fc.sample(step, { seed: SEED, numRuns: enabled("long") ? 3000 : 200 })) {
      await steps[name](...parts);
      await record();
      if (parts[0] % 2) await client.caughtUp({ signal: AbortSignal.timeout(PATIENCE_MS) });
    }
    await steps.settle();

    let compared = 0;
    for (const { entry, more, rows, mirror, state } of seen) {
      assert.deepEqual(new Set(mirror), new Set(rows), "the changes do not add up to the snapshot");
      if (state === undefined) continue;
      assert.ok(history.has(state), "the whole store shows a state that never was");
      const all = entry.answers.get(state);
      // The store may be a moment older than its first recorded answer.
      if (!all) continue;
      const limit = entry.limits.find((each) => Math.min(each, all.length) === rows.length);
      assert.equal(rowsOf(rows), rowsOf(all.slice(0, limit ?? 0)), JSON.stringify(entry.asked));
      assert.ok(limit, `${rows.length} rows of ${all.length}, with the limits ${entry.limits}`);
      assert.equal(Boolean(more), all.length > rows.length);
      compared++;
    }
    t.diagnostic(`${compared} of ${seen.length} snapshots compared`);
    assert.ok(compared > 100);
  });
}

test("stores with different queries share a subscription, and read little more than they show", async (t) => {
  const bridge = await serve(t);
  await bridge.publish("orders/42", ...Array.from({ length: 500 }, (_, n) => insert(n, { n, even: n % 2 === 0 })));
  const reads = t.mock.method(globalThis, "fetch");
  const limits = () => reads.mock.calls.map(({ arguments: [url] }) => /state.*limit=(\d+)/.exec(url)?.[1]).filter(Boolean);
  const client = inNode(t, bridge.url);
  const [even, odd] = [true, false].map((wanted) => following(client, { topic: "orders", subject: "42", where: { even: wanted }, order: "-n", limit: 2 }));
  await client.caughtUp();
  await bridge.publish("orders/42", insert(498, { n: 498, even: false }));
  await client.caughtUp();
  assert.deepEqual([keysOf(even), keysOf(odd), limits()], [["496", "494"], ["499", "498"], ["13", "13"]]);
  assert.equal((await bridge.call("/admin/status")).subscriptions, 1);
});

test("an integer that a number cannot hold is a string to the page, and a number to a query, also from initial", async (t) => {
  const bridge = await serve(t);
  const publish = (key, n) => bridge.nats("orders.42", JSON.stringify(insert(key, { n: 0, text: ":9007199254740993" })).replace(":0", `: ${n}`));
  await publish("large", "10000000000000000001");
  await publish("negative", "-9007199254740993");
  const asked = { topic: "orders", where: { n: { $ne: 9007199254740992n } }, order: "n" };
  const client = inNode(t, bridge.url);
  const stores = [following(client, { ...asked, limit: 9, initial: JSON.parse(JSON.stringify(await fetchState(bridge.url, asked))) }), following(client, asked)];
  await client.caughtUp();
  for (const n of ["9007199254740993", "9007199254740995.00", "9007199254740992", "9007199254740991", "0.30000000000000004"]) await publish(n, n);
  await client.caughtUp();
  const want = ["-9007199254740993", 0.30000000000000004, 9007199254740991, "9007199254740993", "9007199254740995.00", "10000000000000000001"].map((n) => ({ n, text: ":9007199254740993" }));
  for (const store of stores) assert.deepEqual(store.getSnapshot().map((entity) => entity.value), want);
  assert.equal((await client.history({ topic: "orders" })).events[0].data.value.n, "10000000000000000001");
  assert.equal((await new Promise((onEvent) => client.subscribe({ topic: "orders", since: 0 }, { onEvent }))).data.value.n, "10000000000000000001");
});

test("a bad query fails its store, and names the place", async (t) => {
  t.mock.method(console, "error", () => {});
  const client = inNode(t, (await serve(t)).url);
  const store = following(client, { topic: "orders", where: { n: { $near: 1 } } });
  await client.caughtUp();
  assert.equal(store.getStatus().error.code, "rejected");
  assert.match(store.getStatus().error.message, /where\/n\/\$near/);
  assert.throws(() => client.state({ topic: "orders", limit: 0 }), /limit must be/);
  assert.throws(() => client.state({ topic: "orders", initial: [] }), /initial must be/);
});
