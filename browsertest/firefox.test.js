// The client's main jobs in Firefox, driven over WebDriver BiDi.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { after, test } from "node:test";
import { launch } from "puppeteer-core";
import { JWT, change, insert, mint, serve } from "./support/bridge.js";
import { relay } from "./support/network.js";
import { findProgram } from "./support/paths.js";
import { scratch } from "./support/process.js";
import { html, site } from "./support/site.js";
import { PATIENCE_MS, eventually } from "./support/wait.js";

const deadEnd = createServer((socket) => socket.destroy()).unref();
await once(deadEnd.listen(0, "127.0.0.1"), "listening");

const browser = await launch({
  browser: "firefox",
  executablePath: findProgram("firefox-esr", "firefox"),
  userDataDir: scratch(),
  timeout: PATIENCE_MS,
  // Puppeteer turns off updates, telemetry and the like. Whatever remains goes to a proxy that hangs up,
  // while loopback is reached directly.
  extraPrefsFirefox: {
    "network.proxy.type": 1,
    "network.proxy.socks": "127.0.0.1",
    "network.proxy.socks_port": deadEnd.address().port,
    "network.proxy.socks5_remote_dns": true,
    "network.proxy.failover_direct": false,
    "network.proxy.allow_bypass": false,
    "network.dns.disablePrefetch": true,
    "network.trr.mode": 5,
    "network.connectivity-service.enabled": false,
    "network.captive-portal-service.enabled": false,
  },
});
after(() => browser.close());

const becomes = (page, expression, want) => eventually(async () => assert.deepEqual(await page.evaluate(expression), want));

/** Opens a page with a store and a subscription from 0. It takes its token from `window.jwt`. */
async function follow(t, from, url, transport, jwt) {
  const page = await browser.newPage();
  t.after(() => page.close());
  await page.goto(from);
  await page.evaluate(async (base, options, token) => {
    const { connect } = await import(`${base}/client.js`);
    Object.assign(window, { jwt: token, told: [] });
    const client = (window.client = connect(base, { ...options, token: () => window.jwt }));
    const state = client.state({ topic: "orders", subject: "42" });
    state.subscribe(() => (window.shown = [state.getStatus().phase, ...state.getSnapshot().map(({ key }) => key)]));
    client.subscribe({ topic: "orders", since: 0 }, { onEvent: ({ id }) => window.told.push(id), onError: ({ code }) => window.told.push(code) });
  }, url, { transport }, jwt);
  return page;
}

for (const transport of ["websocket", "sse"]) {
  test(`${transport}: events come once and state stays right across kill -9, a cut in mid-replay and a new token, until a revocation`, async (t) => {
    const bridge = await serve(t, { auth: { jwt: JWT } });
    const network = await relay(t, bridge);
    const ids = await bridge.publish("orders/42", insert("kept"), insert("dropped"));
    const page = await follow(t, await site(t), network.url, transport, mint({ sub: "reader" }));
    await becomes(page, "[window.shown, told]", [["live", "kept", "dropped"], ids]);

    network.down();
    await becomes(page, "shown", ["stale", "kept", "dropped"]);
    await bridge.kill();
    await bridge.start();
    ids.push(...await bridge.publish("orders/bulk", ...Array.from({ length: 500 }, (_, key) => insert(key, "é".repeat(100)))));
    ids.push(...await bridge.publish("orders/42", change("delete", "dropped"), insert("added")));
    await page.evaluate((jwt) => (window.jwt = jwt), mint({ sub: "reader", jti: "second" }));
    await network.cutAfter(100_000, () => becomes(page, "told.length > 2", true));
    await becomes(page, "[shown, told]", [["live", "kept", "added"], ids]);

    await bridge.call("/admin/revoke", { body: { identity: "reader" } });
    await becomes(page, "[shown, told.at(-1)]", [["failed"], "revoked"]);
  });

  test(`${transport}: a page on another origin connects by cookie`, async (t) => {
    const origin = await site(t, (request, response) => {
      if (request.url !== "/auth") html("")(request, response.setHeader("Set-Cookie", "session=valid; HttpOnly; SameSite=Lax"));
      else if (request.headers.cookie !== "session=valid") response.writeHead(401).end();
      else response.end(JSON.stringify({ identity: "reader" }));
    });
    const bridge = await serve(t, { auth: { callback: { url: `${origin}/auth` }, allowed_origins: [origin] } });
    const page = await follow(t, origin, bridge.url, transport);
    const ids = await bridge.publish("orders/42", insert("first"));
    await becomes(page, "[window.shown, told]", [["live", "first"], ids]);
  });
}
