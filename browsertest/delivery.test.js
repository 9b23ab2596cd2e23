// The client in Chromium, on another origin than a real bridge.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { JWT, insert, mint, serve } from "./support/bridge.js";
import { NETWORK, becomes, open, site } from "./support/browser.js";
import { relay } from "./support/network.js";
import { eventually } from "./support/wait.js";

/** Opens a page that follows a filter, and waits until it is subscribed. */
async function follow(t, url, from, { token, pingSeconds = 1 } = {}) {
  const page = await open(t, await site(t));
  if (token) await page.exposeFunction("token", token);
  await page.evaluate(async ([base, filter, seconds]) => {
    const { connect } = await import(`${base}/client.js`);
    const client = connect(base, { transport: window.transport, pingSeconds: seconds, token: window.token });
    const seen = (window.seen = { ids: [], truncated: 0, subscribed: 0, losses: [] });
    client.watchStatus(() => {
      const { error } = client.getStatus();
      if (error) seen.losses.push({ code: error.code, message: error.message, after: seen.ids.length });
    });
    await new Promise((resolve, reject) => client.subscribe(filter, {
      onEvent: ({ id }) => seen.ids.push(id),
      onTruncated: () => seen.truncated++,
      onSubscribed: () => resolve(seen.subscribed++),
      onError: reject,
    }));
    window.client = client;
  }, [url, from, pingSeconds]);
  return page;
}

const lost = (page, matches) => eventually(async () => {
  const losses = await page.evaluate("seen.losses");
  assert.ok(losses.some(matches), JSON.stringify(losses));
});
const many = (count, value) => Array.from({ length: count }, (_, key) => insert(key, value));

test("every event comes exactly once across kill -9, a cut in mid-replay, silence and token expiry", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT } });
  const network = await relay(t, bridge);
  let token = () => mint({ sub: "reader" });
  const page = await follow(t, network.url, { topic: "orders" }, { token: () => token() });

  const acknowledged = [];
  let publishing = true;
  t.after(() => (publishing = false));
  const publisher = (async () => {
    for (; publishing; await sleep(10)) acknowledged.push(...await bridge.publish("orders/steady", insert(acknowledged.length)));
  })();
  async function catchesUp() {
    const [id] = await bridge.publish("orders/mark", insert("mark"));
    acknowledged.push(id);
    await becomes(page, `seen.ids.includes(${id})`, true);
  }

  await catchesUp();
  await bridge.kill();
  await lost(page, ({ code }) => code === "unavailable");
  await bridge.start();
  await catchesUp();

  network.down();
  const backlog = await bridge.publish("orders/backlog", ...many(1000, { padding: "x".repeat(400) }));
  acknowledged.push(...backlog);
  await network.cutAfter(300_000, () => becomes(page, `seen.ids.includes(${backlog[1]})`, true));
  await catchesUp();
  const ids = await page.evaluate("seen.ids");
  await lost(page, ({ after }) => after > ids.indexOf(backlog[0]) && after < ids.indexOf(backlog.at(-1)));

  await page.evaluate("seen.losses = []");
  // An app that cannot get a new token for a while.
  let last;
  token = () => (last ??= mint({ sub: "reader" }, 3));
  network.silence();
  await lost(page, ({ message }) => message.includes("silent"));
  await lost(page, ({ code }) => code === "token_expired");
  token = () => mint({ sub: "reader" });
  await catchesUp();

  publishing = false;
  await publisher;
  await becomes(page, "seen.ids", acknowledged.sort((a, b) => a - b));
  assert.deepEqual([await page.evaluate("seen.truncated"), page.errors], [0, []]);
  t.diagnostic(`${acknowledged.length} events over ${await page.evaluate("seen.subscribed")} subscriptions`);
});

test("a quiet subscription on a busy stream reconnects with no false truncated", async (t) => {
  const bridge = await serve(t, { stream: { max_msgs: 100 } });
  const network = await relay(t, bridge);
  const page = await follow(t, network.url, { topic: "orders", subject: "quiet" });
  // This notes each ping's cursor, on either transport.
  await page.evaluate(() => {
    const { parse } = JSON;
    JSON.parse = (text) => {
      const frame = parse(text);
      window.cursor = frame.cursor ?? window.cursor;
      return frame;
    };
  });
  network.cut();
  const [first] = await bridge.publish("orders/quiet", insert(1));
  await becomes(page, "seen.ids", [first]);
  await becomes(page, "seen.subscribed", 2);

  // Each batch fits in the retention, but together they push the quiet event far out of it.
  for (let batch = 0; batch < 3; batch++) {
    const busy = await bridge.publish("orders/busy", ...many(80));
    await becomes(page, "window.cursor", busy.at(-1));
  }
  assert.ok((await bridge.call("/admin/status")).first_id > first + 1);
  // A restart empties the bridge's memory, so that only the stream can serve the cursor.
  await bridge.kill();
  await bridge.start();
  const [second] = await bridge.publish("orders/quiet", insert(2));
  await becomes(page, "seen.ids", [first, second]);
  assert.equal(await page.evaluate("seen.truncated"), 0);
});

test("a quiet subscription that has had no ping is not told truncated after a deploy", async (t) => {
  const bridge = await serve(t, { stream: { max_msgs: 100 } });
  const network = await relay(t, bridge);
  const page = await follow(t, network.url, { topic: "orders", subject: "quiet" }, { pingSeconds: 60 });
  for (let batch = 0; batch < 3; batch++) {
    await bridge.publish("orders/busy", ...many(80));
    // The answer waits until the bridge has read the batch, so retention never overtakes it.
    await bridge.entities("orders/quiet");
  }
  await bridge.redeploy();
  const ids = await bridge.publish("orders/quiet", insert(1));
  await becomes(page, "[seen.ids, seen.truncated, seen.losses[0].code]", [ids, 0, "server_restart"]);
});

test("after truncated, a cut in mid-replay loses nothing that remains", async (t) => {
  const bridge = await serve(t, { stream: { max_msgs: 500 } });
  const network = await relay(t, bridge);
  const page = await follow(t, network.url, { topic: "orders" });
  network.down();
  const ids = await bridge.publish("orders/1", ...many(800, { padding: "x".repeat(400) }));
  await bridge.kill();
  await bridge.start();
  await network.cutAfter(100_000, () => becomes(page, "seen.ids.length > 0", true));
  await becomes(page, "seen.ids", ids.slice(-500));
  await lost(page, ({ after }) => after > 0 && after < 500);
  assert.equal(await page.evaluate("seen.truncated"), 1);
});

for (const [target, type] of [["window", "online"], ["document", "visibilitychange"]]) {
  test(`the client reconnects at once on ${type}`, async (t) => {
    const bridge = await serve(t);
    const network = await relay(t, bridge);
    const page = await follow(t, network.url, { topic: "orders" });
    // This stretches the back-off to hours, so that only the event can end it.
    await page.evaluate("Math.random = () => 20000");
    network.cut();
    await becomes(page, "client.getStatus().phase", "connecting");
    const ids = await bridge.publish("orders/1", insert(1));
    await page.evaluate(`${target}.dispatchEvent(new Event("${type}"))`);
    await becomes(page, "seen.ids", ids);
  });
}

test("many subscriptions share one connection, of the kind that the network allows", async (t) => {
  const bridge = await serve(t);
  const page = await follow(t, bridge.url, { topic: "orders" }, { pingSeconds: 15 });
  await page.evaluate(() => {
    window.got = 0;
    window.stops = Array.from({ length: 20 }, () => window.client.subscribe({ topic: "orders", since: 0 }, { onEvent: () => window.got++ }));
  });
  const holds = (want) => eventually(async () => {
    const { connections, subscriptions } = await bridge.call("/admin/status");
    assert.deepEqual([connections, subscriptions], [1, want]);
  });
  await holds(21);
  const ids = await bridge.publish("orders/1", insert(1));
  await becomes(page, "got", 20);
  await page.evaluate("stops.forEach((stop) => stop())");
  await holds(1);
  await becomes(page, "[seen.ids, seen.subscribed, client.getStatus().transport]", [ids, 1, NETWORK === "open" ? "websocket" : "sse"]);
});

test("a page with a bad token is told so and stops", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT } });
  await assert.rejects(follow(t, bridge.url, { topic: "orders" }, { token: () => `${mint({ sub: "reader" })}x` }), /jetbridge: .*token/);
});
