// client.presence.
import assert from "node:assert/strict";
import { test } from "node:test";
import { JWT, ORDERS, mint, serve } from "./support/bridge.js";
import { becomes } from "./support/browser.js";
import { eventually } from "./support/wait.js";
import { watch } from "./support/watch.js";

test("presence lists each identity once with its info, also from two bridges, until its last page has gone", async (t) => {
  const settings = { auth: { jwt: JWT }, topics: [ORDERS, { name: "online", reach: "published", presence: true }] };
  const first = await serve(t, settings);
  const second = await serve(t, { ...settings, nats: { url: first.natsURL } });
  async function join([sub, bridge]) {
    const page = await watch(t, bridge.url, { token: () => mint({ sub, info: { name: sub.toUpperCase() } }) });
    await page.evaluate("window.online = client.presence({ topic: 'online', subject: 'room' }), window.leave = online.subscribe(() => {}), 0");
    return page;
  }
  const ONLINE = "online.getSnapshot().map(({ value }) => value.identity + ' ' + value.info.name).sort()";
  const [ann, annAgain, bob] = await Promise.all([["ann", first], ["ann", second], ["bob", second]].map(join));
  // The bridges keep an entity each for ann.
  await eventually(async () => assert.equal((await first.call("/state/online/room", { key: mint({ sub: "watcher" }) })).events.length, 3));
  for (const page of [ann, annAgain, bob]) await becomes(page, ONLINE, ["ann ANN", "bob BOB"]);
  await annAgain.close();
  await bob.evaluate("leave()");
  await becomes(ann, ONLINE, ["ann ANN"]);
});
