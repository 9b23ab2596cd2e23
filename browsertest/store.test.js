// Stores and unknown topics, on a fake clock.
import assert from "node:assert/strict";
import { test } from "node:test";
import { EMPTY, answer, refuse, sinces, start, subscribed, tell } from "./support/script.js";

const event = (id, operation, key, subject = "42") => ({ id, subject, data: { type: "order", key, value: id, headers: { operation } } });
const UNKNOWN = { code: "unknown_topic", detail: 'there is no topic "orders" with state: true' };
const FILTER = { topic: "orders", subject: "42" };
const seen = (state) => [state.getStatus().phase, ...state.getSnapshot().map(({ key }) => key)];

/** Answers each read with `reply.next`, and silences the log. */
function reads(t, next) {
  const reply = { next };
  t.mock.method(globalThis, "fetch", async () => reply.next);
  for (const level of ["warn", "error"]) t.mock.method(console, level, () => {});
  return reply;
}

/** Lets time pass with a ping each second, and has `respond` look at the open socket after each. */
async function pass({ clock, socket }, seconds, respond) {
  for (let second = 0; second < seconds; second++) {
    await clock.tickAsync(1000);
    const open = await socket();
    if (!open.welcomed) open.say({ type: "welcome", epoch: "one" });
    open.welcomed = true;
    open.say({ type: "ping", cursor: 0 });
    respond?.(open);
  }
}

test("stores of one filter share a read and a subscription, until the last listener goes", async (t) => {
  reads(t, answer(200, { ...EMPTY, events: [event(1, "insert", "a")] }));
  const { client, commit, welcome, turn } = start(t);
  const socket = await welcome();
  const [first, second] = [client.state(FILTER), client.state({ topic: "orders", subject: 42 })];
  const stops = [first, second].map((state) => state.subscribe(() => {}));
  await turn();
  tell(socket, 0, subscribed(7), event(8, "upsert", "b"));
  await commit(socket, 8, 0);

  const late = client.state(FILTER);
  const drawn = [];
  const stopLate = late.subscribe(() => drawn.push(seen(late)));
  await turn();
  assert.deepEqual(drawn, [["live", "a", "b"]]);
  assert.equal(first.getSnapshot(), second.getSnapshot());

  for (const stop of stops) stop();
  assert.deepEqual([fetch.mock.callCount(), socket.commands.length, seen(late)], [1, 1, ["live", "a", "b"]]);
  stopLate();
  assert.equal(socket.commands[1].command, "unsubscribe");
  assert.deepEqual(seen(client.state(FILTER)), ["loading"]);
});

test("a failed store starts again at retry, and a new store does not inherit the failure", async (t) => {
  const reply = reads(t, answer(403, { detail: "not allowed" }));
  const { client, commit, welcome, turn } = start(t);
  const socket = await welcome();
  const state = client.state(FILTER);
  const phases = [];
  state.subscribe(() => phases.push(state.getStatus().phase));
  await turn();
  assert.deepEqual(seen(client.state(FILTER)), ["loading"]);

  reply.next = answer(200, { ...EMPTY, events: [event(1, "insert", "a")] });
  state.retry();
  await turn();
  tell(socket, 0, subscribed(7));
  await commit(socket, 7, 0);
  state.retry();
  await turn();
  assert.deepEqual([[...new Set(phases)], seen(state), socket.commands.length], [["failed", "loading", "live"], ["live", "a"], 1]);
});

test("a store outlasts replicas that do not know its topic, at the read and on the socket", async (t) => {
  const reply = reads(t, answer(404, UNKNOWN));
  const script = start(t);
  const state = script.client.state(FILTER);
  state.subscribe(() => {});
  await pass(script, 15);
  assert.deepEqual(seen(state), ["loading"]);
  assert.match(state.getStatus().error.message, /no topic/);

  reply.next = answer(200, EMPTY);
  await pass(script, 11);
  const [old] = script.sockets;
  refuse(old, 0, "unknown_topic");
  await pass(script, 6);
  assert.deepEqual([old.closed, sinces(script.sockets[1])], [true, [7]]);
  tell(script.sockets[1], 0, subscribed(7));
  await script.commit(script.sockets[1], 7, 0);
  assert.deepEqual(seen(state), ["live"]);
});

test("a topic that stays unknown is given up after half a minute, and the other subscriptions notice nothing", async (t) => {
  reads(t, answer(404, UNKNOWN));
  const script = start(t);
  const state = script.client.state(FILTER);
  state.subscribe(() => {});
  const other = script.follow({}, { onSubscribed: () => other.push("subscribed") });
  const typo = script.follow({ topic: "ordres" });
  const respond = (socket) => {
    for (; socket.commands.length; socket.commands.shift()) {
      if (socket.commands[0].topic === "orders") tell(socket, 0, subscribed(7));
      else refuse(socket, 0, "unknown_topic");
    }
  };
  await pass(script, 29, respond);
  assert.deepEqual([seen(state), typo, console.warn.mock.callCount()], [["loading"], [], 1]);
  await pass(script, 12, respond);
  assert.deepEqual([seen(state), state.getStatus().error.code, typo, other], [["failed"], "rejected", ["rejected"], ["subscribed"]]);
});

test("an empty store that is incomplete notices that its topic was marked complete", async (t) => {
  const reply = reads(t, answer(200, { ...EMPTY, complete: false }));
  const script = start(t);
  const state = script.client.state(FILTER);
  state.subscribe(() => {});
  await pass(script, 1);
  const [socket] = script.sockets;
  tell(socket, 0, subscribed(7));
  await script.commit(socket, 7, 0);
  await pass(script, 120);
  const asked = fetch.mock.callCount();
  assert.ok(asked > 8 && asked < 17, `${asked} reads in two minutes`);
  assert.deepEqual(seen(state), ["incomplete"]);
  reply.next = answer(200, EMPTY);
  await pass(script, 31);
  assert.deepEqual(seen(state), ["live"]);
  await pass(script, 90);
  assert.deepEqual([fetch.mock.callCount(), socket.commands.length], [asked + 2, 1]);
});

test("the reads during a long load do not lengthen the wait for its end", async (t) => {
  const reply = reads(t, answer(200, { ...EMPTY, complete: false }));
  const script = start(t);
  const state = script.client.state(FILTER);
  state.subscribe(() => {});
  await pass(script, 1);
  const [socket] = script.sockets;
  tell(socket, 0, subscribed(7));
  for (let id = 8; id < 38; id++) {
    reply.next = answer(200, { ...EMPTY, cursor: id, complete: false, events: [event(id, "insert", "a")] });
    tell(socket, 0, event(id, "insert", "a"));
    await script.commit(socket, id, 0);
    await pass(script, 1);
  }
  // One more read comes after the last row, and before the topic is marked complete.
  await pass(script, 3);
  assert.deepEqual(seen(state), ["incomplete", "a"]);
  reply.next = answer(200, { ...EMPTY, cursor: 37 });
  await pass(script, 8);
  assert.deepEqual(seen(state), ["live"]);
});

test("a store with no listener is cleared too when someone else logs in", async (t) => {
  reads(t, answer(200, { ...EMPTY, who: "ann", events: [event(1, "insert", "a")] }));
  const { client, welcome, turn } = start(t);
  const socket = await welcome("one", { renew: true, who: "ann" });
  const state = client.state(FILTER);
  const stop = state.subscribe(() => {});
  await turn();
  stop();
  assert.deepEqual(seen(state), ["stale", "a"]);
  socket.onclose();
  await welcome("one", { renew: true, who: "bob" });
  assert.deepEqual([state.getSnapshot(), state.getStatus().phase, state.getStatus().error?.code], [[], "failed", "identity_changed"]);
});
