// The timing of a token's renewal, on a fake clock.
import assert from "node:assert/strict";
import { test } from "node:test";
import { mint } from "./support/bridge.js";
import { sinces, start, subscribed, tell } from "./support/script.js";

/** Lets time pass, with a ping each second from a bridge whose clock is `ahead` by so many seconds. */
async function pass({ clock, sockets }, seconds, ahead = 0) {
  for (let second = 0; second < seconds; second++) {
    await clock.tickAsync(1000);
    sockets.at(-1).say({ type: "ping", message: clock.now / 1000 + ahead, cursor: 7 });
  }
}

test("an embedder that does not offer renewal is sent no new command, but a new socket", async (t) => {
  const script = start(t, { token: () => mint({ sub: "reader" }, 300) });
  const told = script.follow({}, { onSubscribed: () => told.push("subscribed") });
  const first = await script.welcome();
  script.client.watchStatus(() => told.push("status"));
  tell(first, 0, subscribed(5));
  await pass(script, 239);
  assert.equal(first.closed, false);
  await pass(script, 2);
  const second = await script.welcome();
  tell(second, 0, subscribed(9), { id: 8 });
  assert.deepEqual([first.closed, first.commands.length, sinces(second), told], [true, 1, [7], ["subscribed", 8]]);
  assert.notEqual(second.protocols[1], first.protocols[1]);
});

for (const ahead of [-3600, 3600]) {
  test(`a token is renewed in time when the bridge's clock is ${ahead} s ahead of the page's`, async (t) => {
    const script = start(t, { token: () => mint({ sub: "reader" }, 300 + ahead) });
    await script.welcome();
    await pass(script, 230, ahead);
    assert.equal(script.sockets.length, 1);
    await pass(script, 20, ahead);
    assert.equal(script.sockets.length, 2);
  });
}

test("a token function that fails or has nothing new is asked again at half the time left, while the socket serves on", async (t) => {
  const asked = [];
  let jwt;
  const token = (need) => {
    if (need?.refresh && asked.push(Math.round(Date.now() / 1000)) % 2) throw new Error("offline");
    return (jwt ??= mint({ sub: "reader" }, 64));
  };
  const script = start(t, { token });
  const socket = await script.welcome();
  await pass(script, 62);
  assert.deepEqual([asked, socket.closed], [[32, 48, 56, 60, 62], false]);
});
