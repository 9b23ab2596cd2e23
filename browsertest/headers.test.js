// Headers that a browser or a library adds to a page's requests.
import assert from "node:assert/strict";
import { test } from "node:test";
import { JWT, insert, mint, serve } from "./support/bridge.js";
import { NETWORK, becomes, open, site } from "./support/browser.js";

test("a page whose tracing library adds headers to fetch loads its state", async (t) => {
  const bridge = await serve(t);
  await bridge.publish("orders/42", insert("first"));
  const page = await open(t, await site(t));
  const status = await page.evaluate(async (base) => {
    const untraced = window.fetch;
    const tracing = { traceparent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", baggage: "a=1", "sentry-trace": "1" };
    window.fetch = (url, options) => untraced(url, { ...options, headers: { ...options?.headers, ...tracing } });
    window.state = (await import(`${base}/client.js`)).connect(base, { transport: window.transport }).state({ topic: "orders" });
    window.state.subscribe(() => {});
    return (await fetch(`${base}/client.js`)).status;
  }, bridge.url);
  assert.equal(status, 200);
  await becomes(page, "[state.getStatus().phase, state.getSnapshot().length]", ["live", 1]);
});

test("a socket that offers only its token gets events, or the reason why not", { skip: NETWORK === "proxy" }, async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT } });
  const page = await open(t, await site(t));
  await page.evaluate(([base, tokens]) => {
    window.told = [];
    for (const [i, token] of tokens.entries()) {
      const socket = new WebSocket(`${base.replace("http", "ws")}/events?topic=orders`, `bearer.${token}`);
      socket.onmessage = ({ data }) => (window.told[i] = JSON.parse(data).type);
      socket.onclose = ({ code }) => (window.told[i] = code);
    }
  }, [bridge.url, [mint({ sub: "reader" }), mint({ sub: "reader" }, -1)]]);
  await becomes(page, "told", ["subscribed", 4408]);
});
