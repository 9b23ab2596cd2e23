// The client's side of conversations that a real bridge holds only by chance, or slowly.
import assert from "node:assert/strict";
import { test } from "node:test";
import { WebSocket } from "ws";
import { connect } from "../client/jetbridge.js";
import { EMPTY, answer, refuse, sinces, start, subscribed, tell } from "./support/script.js";

test("a ping moves only the cursors of subscriptions that were accepted before it", async (t) => {
  const { welcome, follow } = start(t);
  follow({ since: 5 });
  follow({ since: 5 });
  follow({ since: 95 });
  const socket = await welcome();
  tell(socket, 0, subscribed(100));
  tell(socket, 2, subscribed(100));
  socket.say({ type: "ping", cursor: 90 });
  socket.onclose();
  assert.deepEqual(sinces(await welcome()), [90, 5, 95]);
});

test("a new epoch is told as truncated, even after a drop before the bridge has answered", async (t) => {
  const { welcome, follow } = start(t);
  const told = follow({ since: 5, epoch: "one" });
  (await welcome("two")).onclose();
  const socket = await welcome("two");
  assert.deepEqual(sinces(socket), [undefined]);
  tell(socket, 0, subscribed(70));
  socket.onclose();
  assert.deepEqual(sinces(await welcome("two")), [70]);
  assert.deepEqual(told, ["truncated 70"]);
});

test("truncated with no handler for it is an error, and the subscription goes on", async (t) => {
  const logged = t.mock.method(console, "error", () => {});
  const { welcome, follow } = start(t);
  const told = follow({ since: 1 }, { onTruncated: undefined });
  const bare = follow({ since: 1 }, { onTruncated: undefined, onError: undefined });
  follow({ since: 1 }, { onTruncated: null, onError: null });
  const socket = await welcome();
  for (const index of [0, 1, 2]) tell(socket, index, subscribed(9, true), { id: 8 });
  assert.deepEqual([told, bare], [["truncated", 8], [8]]);
  assert.deepEqual(logged.mock.calls.map((call) => call.arguments[0].code), ["truncated", "truncated"]);
});

test("a handler that throws is reported, is not called again for that event, and stops nothing", async (t) => {
  const logged = t.mock.method(console, "error", () => {});
  const { client, welcome, follow } = start(t);
  client.watchStatus(() => assert.fail("from a watcher"));
  follow({}, { onEvent: ({ id }) => assert.fail(`from ${id}`) });
  const told = follow({});
  const socket = await welcome();
  for (const index of [0, 1]) tell(socket, index, subscribed(0), { id: 1 }, { id: 2 });
  assert.deepEqual(told, [1, 2]);
  assert.deepEqual(logged.mock.calls.map((call) => call.arguments[0].message), ["from a watcher", "from 1", "from 2"]);
  socket.onclose();
  assert.deepEqual(sinces(await welcome()), [2, 2]);
});

test("the back-off grows to a bound while sockets are accepted and sent away, and ends with one that lasts", async (t) => {
  t.mock.method(Math, "random", () => 0.5);
  const { welcome, clock } = start(t);
  const waits = [];
  async function sendAway(socket) {
    const before = clock.now;
    socket.say({ type: "disconnect", reason: "unavailable", reconnect: true });
    const next = await welcome();
    waits.push(clock.now - before);
    return next;
  }
  let socket = await welcome();
  for (let i = 0; i < 7; i++) socket = await sendAway(socket);
  clock.tick(15_000);
  await sendAway(socket);
  assert.deepEqual(waits, [250, 500, 1000, 2000, 4000, 5000, 5000, 250]);
});

test("a late timer does not end a socket, but two silent intervals do", async (t) => {
  const { client, welcome, clock } = start(t);
  const socket = await welcome();
  clock.jump(600_000);
  assert.equal(socket.closed, false);
  socket.say({ type: "ping", cursor: 0 });
  clock.tick(26_000);
  assert.equal(socket.closed, false);
  clock.tick(4000);
  assert.equal(socket.closed, true);
  assert.match(client.getStatus().error.message, /silent/);
});

test("a token function that fails or hangs is asked again, and each socket gets the newest token", async (t) => {
  const answers = [() => assert.fail("offline"), () => new Promise(() => {}), () => "first", () => "second"];
  const { welcome, sockets } = start(t, { token: () => answers.shift()() });
  (await welcome()).say({ type: "disconnect", reason: "token_expired", reconnect: true });
  await welcome();
  assert.deepEqual(sockets.map(({ protocols }) => protocols[1]), ["bearer.first", "bearer.second"]);
  assert.equal(sockets[0].url, "ws://bridge.test/realtime/events?ping=15&epoch=&renew=1&commits=1");
});

test("told not to come back, the client ends every subscription, later ones too", async (t) => {
  const { client, welcome, follow, clock } = start(t);
  const told = follow({});
  (await welcome()).say({ type: "disconnect", reason: "revoked", reconnect: false, detail: "access was revoked" });
  const late = follow({});
  await undefined;
  assert.deepEqual([told, late], [["revoked"], ["revoked"]]);
  assert.equal(client.getStatus().phase, "closed");
  assert.equal(client.getStatus().error.message, "jetbridge: access was revoked");
  assert.equal(clock.countTimers(), 0);
});

test("close from inside a handler is final", async (t) => {
  const { client, welcome, follow, clock } = start(t);
  const told = follow({ since: 0 }, { onTruncated: client.close, onSubscribed: () => told.push("subscribed") });
  const socket = await welcome();
  tell(socket, 0, subscribed(9, true), { id: 9 });
  socket.onclose();
  assert.deepEqual([told, socket.closed, clock.countTimers()], [[], true, 0]);
});

for (const limit of ["rate_limited", "limit_reached"]) {
  test(`a subscription that waits out ${limit} leaves no timer once it is stopped, or the client closed`, async (t) => {
    const { client, welcome, follow, clock } = start(t);
    const stop = client.subscribe({ topic: "orders" }, { onEvent() {} });
    follow({});
    const socket = await welcome();
    const before = clock.countTimers();
    for (const index of [0, 1]) refuse(socket, index, limit);
    stop();
    assert.equal(clock.countTimers(), before + 1);
    client.close();
    assert.equal(clock.countTimers(), 0);
  });
}

test("a state that takes longer than the deadline to arrive is loaded in the end", async (t) => {
  t.mock.method(globalThis, "fetch", () => new Promise((resolve) => setTimeout(resolve, 150_000, answer(200, EMPTY))));
  const { client, welcome, clock } = start(t);
  const socket = await welcome();
  client.state({ topic: "orders" }).subscribe(() => {});
  for (let step = 0; step < 20; step++) {
    socket.say({ type: "ping", cursor: 7 });
    await clock.tickAsync(20_000);
  }
  assert.deepEqual(sinces(socket), [7]);
});

test("a bridge that goes away between the reads without and with cookies is not taken for a refusal", async (t) => {
  let up = true;
  t.mock.method(globalThis, "fetch", async (_, { credentials }) => {
    if (!up) throw new TypeError("Failed to fetch");
    return credentials === "include" ? answer(200, EMPTY) : answer(403, { detail: "not for anonymous readers" });
  });
  const { client, welcome, clock } = start(t);
  const socket = await welcome();
  const state = client.state({ topic: "orders" });
  state.subscribe(() => {});
  while (!fetch.mock.callCount()) await undefined;
  up = false;
  await clock.tickAsync(1);
  assert.equal(state.getStatus().error.code, "unavailable");
  up = true;
  await clock.tickAsync(10_000);
  assert.deepEqual(sinces(socket), [7]);
});

test("a mistake in the arguments throws at once", (t) => {
  const { client } = start(t);
  const onEvent = () => {};
  for (const since of [NaN, -1, 1.5, "1e3", "abc", 2 ** 53, {}]) {
    assert.throws(() => client.subscribe({ topic: "orders", since }, { onEvent }), /since must be an event's id/);
  }
  assert.throws(() => client.subscribe("orders", { onEvent }), /topic must be/);
  assert.throws(() => client.subscribe({ topic: "orders" }, onEvent), /needs \{ onEvent \}/);
  assert.throws(() => client.state({ topic: "orders", subject: "x".repeat(20_000) }), /too long/);
  assert.throws(() => connect("http://bridge.test", { WebSocket, token: "abc" }), /token must be a function/);
  assert.throws(() => connect("http://bridge.test", { WebSocket, pingSeconds: 0 }), /pingSeconds/);
  assert.throws(() => connect("http://bridge.test", { WebSocket: null }), /WebSocket must be a class/);
  assert.throws(() => connect("http://bridge.test", { WebSocket, transport: "polling" }), /transport must be/);
  assert.throws(() => connect("localhost:8080", { WebSocket }), /must start with http/);
});
