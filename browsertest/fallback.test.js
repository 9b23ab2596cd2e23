// Server-Sent Events and the choice of transport, on a fake clock.
import assert from "node:assert/strict";
import { test } from "node:test";
import { refuse, sinces, start, subscribed, tell } from "./support/script.js";

const kinds = (sockets) => sockets.map(({ url }) => url.split(":")[0]);

test("a socket that fails before its first frame is followed at once by Server-Sent Events, and the next loss by a socket", async (t) => {
  const { client, clock, sockets, socket, welcome, turn } = start(t, { transport: "auto", token: () => "jwt" });
  (await socket()).onerror();
  const stream = await welcome();
  assert.deepEqual([clock.now, client.getStatus().transport, stream.headers.Authorization], [0, "sse", "Bearer jwt"]);
  stream.onclose();
  await turn();
  (await welcome()).onclose();
  await welcome();
  assert.deepEqual([kinds(sockets), client.getStatus().transport], [["ws", "http", "ws", "ws"], "websocket"]);
});

for (const pingSeconds of [undefined, 7, 60]) {
  test(`a handshake that hangs is given 5 s, and longer if Server-Sent Events fail too (pingSeconds: ${pingSeconds})`, async (t) => {
    const { clock, sockets, socket, turn } = start(t, { transport: "auto", pingSeconds });
    await socket();
    await clock.tickAsync(4999);
    assert.deepEqual(kinds(sockets), ["ws"]);
    await clock.tickAsync(1);
    assert.deepEqual(kinds(sockets), ["ws", "http"]);
    sockets[1].onclose();
    await turn();
    const second = await socket();
    await clock.tickAsync(9999);
    assert.equal(second.closed, false);
    await clock.tickAsync(1);
    assert.equal(second.closed, true);
  });
}

test("a socket outlasts the time for its handshake, also one that answers while the page is busy", async (t) => {
  const { clock, sockets, socket, welcome } = start(t, { transport: "auto" });
  await socket();
  clock.jump(6000);
  await welcome();
  await clock.tickAsync(20_000);
  assert.deepEqual([kinds(sockets), sockets[0].closed], [["ws"], false]);
});

test("a forced socket never falls back", async (t) => {
  t.mock.method(globalThis, "fetch", () => assert.fail("a request"));
  const { sockets, socket } = start(t, { transport: "websocket" });
  for (let round = 0; round < 3; round++) (await socket()).onerror();
  assert.deepEqual([kinds(sockets), fetch.mock.callCount()], [["ws", "ws", "ws"], 0]);
});

test("changes that come together make one new request, which the other subscriptions do not notice", async (t) => {
  const { client, clock, sockets, welcome, follow, turn } = start(t, { transport: "sse" });
  const told = follow({}, { onSubscribed: () => told.push("subscribed") });
  const first = await welcome();
  client.watchStatus(() => told.push("status"));
  tell(first, 0, subscribed(5), { id: 6 });
  await turn();
  for (const since of [1, 2]) follow({ since });
  await clock.tickAsync(1000);
  const second = await welcome();
  tell(second, 0, subscribed(7), { id: 7 });
  await clock.tickAsync(1000);
  assert.deepEqual([sockets.length, first.closed, sinces(second), told], [2, true, [6, 1, 2], ["subscribed", 6, 7]]);
});

test("an event may be cut at any byte, and have several lines, an id and comments around it", async (t) => {
  const { welcome, follow, turn } = start(t, { transport: "sse" });
  const told = follow({ since: 0 }, { onEvent: ({ data }) => told.push(data) });
  const stream = await welcome();
  const identifier = JSON.stringify(stream.commands[0].identifier);
  const text = `retry: 1000\n\n: comment\n\nid: 1\ndata: {"identifier":${identifier},\ndata:"message":{"id":1,"data":"é😀\u2028"}}\n\ndata: {"identifier":${identifier},"message":{"id":2}}\n`;
  for (const byte of Buffer.from(text)) stream.write(Uint8Array.of(byte));
  stream.onclose();
  await turn();
  assert.deepEqual([told, sinces(await welcome())], [["é😀\u2028"], [1]]);
});

test("parse is given the same text as on a socket, without the space that may follow data:", async (t) => {
  const texts = [];
  const { welcome, follow, turn } = start(t, { transport: "sse", parse: (text) => texts.push(text) && JSON.parse(text) });
  follow({ since: 0 });
  const stream = await welcome();
  const frames = [1, 2].map((id) => JSON.stringify({ identifier: stream.commands[0].identifier, message: { id, data: "data: x" } }));
  stream.write(Buffer.from(`data: ${frames[0]}\n\ndata:${frames[1]}\n\n`));
  await turn();
  assert.deepEqual(texts, frames);
});

test("a proxy's refusal does not end the client", async (t) => {
  const { client, clock } = start(t, { transport: "sse", token: () => "jwt" });
  const answers = [[405, '{"detail":"not allowed"}'], [403, "<h1>Blocked</h1>"], [401, '{"code":"revoked"}']];
  globalThis.fetch = async () => {
    const [status, text] = answers.shift();
    return { status, json: async () => JSON.parse(text) };
  };
  await clock.tickAsync(20_000);
  assert.deepEqual([answers, client.getStatus().error.code], [[], "revoked"]);
});

test("a cursor that was left out for an epoch which has passed is sent after all", async (t) => {
  const { welcome, follow, turn } = start(t, { transport: "sse" });
  (await welcome("one")).onclose();
  await turn();
  follow({ since: 5, epoch: "two" });
  const first = await welcome("two");
  assert.deepEqual([sinces(first), first.closed, sinces(await welcome("two"))], [[undefined], true, [5]]);
});

test("steady changes do not replace a request before the bridge has answered each of its subscriptions", async (t) => {
  const { clock, sockets, welcome, follow, turn } = start(t, { transport: "sse" });
  const told = follow({ since: 0 });
  follow({ topic: "private" });
  const first = await welcome();
  follow({ since: 3 });
  await clock.tickAsync(500);
  tell(first, 0, subscribed(1), { id: 1 });
  await clock.tickAsync(500);
  assert.deepEqual([sockets.length, told], [1, [1]]);
  refuse(first, 1, "forbidden");
  await turn();
  await clock.tickAsync(500);
  assert.deepEqual([first.closed, sinces(sockets[1])], [true, [1, 3]]);
});
