// A page outlives its credential.
import assert from "node:assert/strict";
import { test } from "node:test";
import { JWT, insert, mint, serve } from "./support/bridge.js";
import { becomes } from "./support/browser.js";
import { relay } from "./support/network.js";
import { eventually } from "./support/wait.js";
import { watch } from "./support/watch.js";

const ROTATED = "another-secret-of-at-least-thirty-two-bytes";

test("after the secret is rotated, a page tries once with a fresh token, and a bad one ends it", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT } });
  const network = await relay(t, bridge);
  let secret = JWT.secret;
  let cached = mint({ sub: "reader" });
  let refreshes = 0;
  const page = await watch(t, network.url, {
    token(need) {
      if (need?.refresh) cached = mint({ sub: "reader", jti: String(++refreshes) }, 3600, secret);
      return cached;
    },
  });

  secret = ROTATED;
  await bridge.redeploy({ auth: { jwt: { secret } } });
  await bridge.publish("orders/42", insert("after"));
  await becomes(page, "[phases, keys()]", [["live", "stale", "live"], ["after"]]);
  assert.equal(refreshes, 1);

  await bridge.redeploy({ auth: { jwt: JWT } });
  await becomes(page, "[phases.at(-1), keys(), client.getStatus().phase, client.getStatus().error.code]", ["failed", [], "closed", "unauthorized"]);
  assert.equal(refreshes, 2);
});

test("a store that only the newest token grants turns live, and the others notice nothing", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT }, topics: [{ name: "orders", reach: "consented", state: true }] });
  await bridge.publish("orders/joined", insert("first"));
  const grants = ["orders:42"];
  const page = await watch(t, bridge.url, { filter: { topic: "orders", subject: "42" }, token: () => mint({ sub: "reader", grants }) });
  grants.push("orders:joined");
  await page.evaluate("window.joined = client.state({ topic: 'orders', subject: 'joined' }), void joined.subscribe(() => {})");
  await becomes(page, "[joined.getStatus().phase, keys(joined), phases]", ["live", ["first"], ["live"]]);

  const refused = "new Promise((onError) => client.subscribe({ topic: 'orders', subject: 'other' }, { onEvent() {}, onError })).then(({ code }) => code)";
  assert.equal(await page.evaluate(refused), "rejected");
  await bridge.publish("orders/42", insert("still"));
  await becomes(page, "[keys(), phases]", [["still"], ["live"]]);
});

test("a token is replaced before it expires, and the store is never stale", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT } });
  const page = await watch(t, bridge.url, { token: () => mint({ sub: "reader" }, 5) });
  const expired = Date.now() + 6000;
  await eventually(() => assert.ok(Date.now() > expired));
  await bridge.publish("orders/42", insert("after"));
  await becomes(page, "[keys(), phases]", [["after"], ["live"]]);
});
