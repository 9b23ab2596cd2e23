// A page outlives its credential.
import assert from "node:assert/strict";
import { test } from "node:test";
import { JWT, insert, mint, serve } from "./support/bridge.js";
import { becomes, html, site } from "./support/browser.js";
import { relay } from "./support/network.js";
import { eventually } from "./support/wait.js";
import { watch } from "./support/watch.js";

const ROTATED = "another-secret-of-at-least-thirty-two-bytes";

/** An app with one valid session, which a page gets by loading any of its pages. */
async function cookieApp(t) {
  const app = { session: "first", identity: "ann" };
  const from = await site(t, (request, response) => {
    if (request.url !== "/auth") html("")(request, response.setHeader("Set-Cookie", `session=${app.session}; HttpOnly`));
    else if (request.headers.cookie === `session=${app.session}` || request.headers.cookie === `session=${app.previous}`) response.end(JSON.stringify({ identity: app.identity }));
    else response.writeHead(401).end();
  });
  const bridge = await serve(t, { auth: { callback: { url: `${from}/auth` }, allowed_origins: [from], recheck_every: "1s" } });
  await bridge.publish("orders/42", insert("before"));
  const page = await watch(t, bridge.url, { from });
  /** Gives the page a new cookie, and then ends the old session. */
  async function renew(changes) {
    Object.assign(app, { previous: app.session, session: "second" });
    await page.evaluate("fetch('/').then(() => {})");
    Object.assign(app, { previous: undefined }, changes);
  }
  return { app, bridge, page, renew };
}

const ENDED = "[phases.at(-1), keys(), client.getStatus().phase, client.getStatus().error?.code]";

test("a renewed cookie costs one reconnect with nothing missed, and a session that has ended ends the client", async (t) => {
  const { app, bridge, page, renew } = await cookieApp(t);
  await renew();
  await becomes(page, "phases[1]", "stale");
  await bridge.publish("orders/42", insert("after"));
  await becomes(page, "[phases, keys()]", [["live", "stale", "live"], ["before", "after"]]);
  app.session = "a cookie that the page does not have";
  await becomes(page, ENDED, ["failed", [], "closed", "unauthorized"]);
});

test("when the new cookie is someone else's, the client clears its stores and closes", async (t) => {
  const { page, renew } = await cookieApp(t);
  await renew({ identity: "bob" });
  await becomes(page, ENDED, ["failed", [], "closed", "identity_changed"]);
});

test("when the new token is someone else's, the client clears its stores and closes", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT } });
  await bridge.publish("orders/42", insert("before"));
  let sub = "ann";
  const page = await watch(t, bridge.url, { token: () => mint({ sub }, 5) });
  sub = "bob";
  await becomes(page, ENDED, ["failed", [], "closed", "identity_changed"]);
});

test("a rotation with previous_secrets needs no new token", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT } });
  const network = await relay(t, bridge);
  const jwt = mint({ sub: "reader" });
  const page = await watch(t, network.url, { token: (need) => (need?.refresh ? "unwanted" : jwt) });
  await bridge.redeploy({ auth: { jwt: { secret: ROTATED, previous_secrets: [JWT.secret] } } });
  await bridge.publish("orders/42", insert("after"));
  await becomes(page, "[phases, keys()]", [["live", "stale", "live"], ["after"]]);
});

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
  await becomes(page, ENDED, ["failed", [], "closed", "unauthorized"]);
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

test("a token is replaced before it expires, on the same socket, and the store is never stale", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT } });
  const page = await watch(t, bridge.url, { token: () => mint({ sub: "reader" }, 5) });
  let sockets = 0;
  page.on("websocket", () => sockets++);
  const expired = Date.now() + 6000;
  await eventually(() => assert.ok(Date.now() > expired));
  await bridge.publish("orders/42", insert("after"));
  await becomes(page, "[keys(), phases]", [["after"], ["live"]]);
  assert.equal(sockets, 0);
});

test("a token that is too large for a frame is renewed by a reconnect", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT }, limits: { max_frame_bytes: 2048 } });
  const page = await watch(t, bridge.url, { token: () => mint({ sub: "reader", padding: "x".repeat(2048) }, 5) });
  const expired = Date.now() + 5000;
  await eventually(() => assert.ok(Date.now() > expired));
  await bridge.publish("orders/42", insert("after"));
  await becomes(page, "[keys(), phases.at(-1)]", [["after"], "live"]);
});
