// Server-Sent Events in a browser with many tabs, or behind a proxy that leaves upgrades unanswered.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { pipeline } from "node:stream";
import { test } from "node:test";
import { JWT, ORDERS, insert, mint, serve } from "./support/bridge.js";
import { NETWORK, becomes, open, site } from "./support/browser.js";
import { eventually } from "./support/wait.js";

const start = (page, url, options) => page.evaluate(async ([base, { jwt, ...rest }]) => {
  window.client = (await import(`${base}/client.js`)).connect(base, { token: () => jwt, ...rest });
  window.state = window.client.state({ topic: "orders" });
  window.state.subscribe(() => {});
}, [url, options]);

/** A headless browser's tabs are always visible. */
const setHidden = (page, hidden) => page.evaluate((value) => {
  Object.defineProperty(document, "hidden", { value, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}, hidden);

const SHOWN = "[state.getStatus().phase, state.getSnapshot().length]";

test("hidden tabs give their connections back and resume when shown, unless they keep their user present", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT }, topics: [ORDERS, { name: "online", reach: "published", presence: true }] });
  const connections = (want) => eventually(async () => assert.equal((await bridge.call("/admin/status")).connections, want));
  const origin = await site(t);
  const tabs = [await open(t, origin)];
  for (;;) {
    const tab = tabs.at(-1);
    await start(tab, bridge.url, { transport: "sse", jwt: mint({ sub: "ann" }) });
    if (tabs.length === 1) await tab.evaluate("void client.presence({ topic: 'online', subject: 'room' }).subscribe(() => {})");
    await becomes(tab, SHOWN, ["live", 0]);
    if (tabs.length === 8) break;
    await setHidden(tab, true);
    tabs.push(await tab.context().newPage());
    await tabs.at(-1).goto(origin);
  }
  await connections(2);

  await bridge.publish("orders/42", insert(1));
  for (const tab of [tabs[0], tabs[7]]) await becomes(tab, SHOWN, ["live", 1]);
  assert.deepEqual(await tabs[1].evaluate(SHOWN), ["stale", 0]);
  await setHidden(tabs[1], false);
  await becomes(tabs[1], SHOWN, ["live", 1]);
  // A hidden tab that waits for its own write connects for as long as that takes.
  assert.deepEqual(await tabs[2].evaluate(`client.caughtUp().then(() => ${SHOWN})`), ["live", 1]);
  await connections(3);
});

test("only a tab's first page waits for an upgrade that is never answered", { skip: NETWORK !== "open" }, async (t) => {
  const bridge = await serve(t);
  const upgrades = [];
  const proxy = createServer((request, response) => {
    const upstream = forward(bridge.url + request.url, { method: request.method, headers: request.headers }, (answer) => pipeline(answer, response.writeHead(answer.statusCode, answer.headers), () => {}));
    pipeline(request, upstream, () => {});
  }).on("upgrade", (_, socket) => upgrades.push(socket.on("error", () => {})));
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    upgrades.forEach((socket) => socket.destroy());
    proxy.close().closeAllConnections();
  });

  const page = await open(t, await site(t));
  for (let load = 0; load < 3; load++) {
    await page.reload();
    await start(page, `http://127.0.0.1:${proxy.address().port}`, {});
    await becomes(page, "[state.getStatus().phase, client.getStatus().transport]", ["live", "sse"]);
  }
  assert.equal(upgrades.length, 1);
});
