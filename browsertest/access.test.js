// Credentials as a browser presents them, from another origin than the bridge's.
import assert from "node:assert/strict";
import { test } from "node:test";
import { JWT, insert, mint, serve } from "./support/bridge.js";
import { NETWORK, becomes, html, open, site } from "./support/browser.js";

const topics = [{ name: "orders", reach: "consented", state: true }];

/** Reads one subject twice in the page: by a plain WebSocket, and by the client's state(). */
function read(page, url, token) {
  return page.evaluate(async ([base, jwt]) => {
    const socket = new WebSocket(`${base.replace("http", "ws")}/events?topic=orders:42&since=0`, jwt ? ["jetbridge", `bearer.${jwt}`] : []);
    window.plain = [];
    socket.onmessage = ({ data }) => window.plain.push(JSON.parse(data).id ?? JSON.parse(data).type);
    socket.onclose = ({ code }) => window.plain.push(`closed ${code}`);
    const { connect } = await import(`${base}/client.js`);
    window.state = connect(base, { transport: window.transport, token: () => jwt }).state({ topic: "orders", subject: "42" });
    window.state.subscribe(() => {});
  }, [url, token]);
}

/** Waits for what the two have seen. Behind the proxy, the plain socket never opens. */
const sees = (page, [plain, ...ofState]) =>
  becomes(page, "[plain, state.getStatus().phase, state.getSnapshot().map(({ key }) => key)]", [NETWORK === "proxy" ? ["closed 1006"] : plain, ...ofState]);

async function cookieApp(t, anonymous = false) {
  const origin = await site(t, (request, response) => {
    if (request.url === "/login") response.setHeader("Set-Cookie", "session=valid; HttpOnly; SameSite=Lax");
    if (request.url !== "/auth") html("")(request, response);
    else if (request.headers.cookie !== "session=valid") response.writeHead(anonymous ? 204 : 401).end();
    else response.setHeader("Content-Type", "application/json").end(JSON.stringify({ identity: "reader", grants: ["orders:42"] }));
  });
  const bridge = await serve(t, { base_path: "/realtime", topics, auth: { anonymous, callback: { url: `${origin}/auth` }, allowed_origins: [origin] } });
  await bridge.publish("orders/42", insert("first"));
  return { origin, bridge };
}

test("a page connects by cookie", async (t) => {
  const { origin, bridge } = await cookieApp(t);
  const page = await open(t, `${origin}/login`);
  await read(page, bridge.url);
  await sees(page, [["subscribed", 1], "live", ["first"]]);
  await bridge.publish("orders/42", insert("second"));
  await sees(page, [["subscribed", 1, 2], "live", ["first", "second"]]);
});

test("states that load together all get the cookie, though the bridge would take them as anonymous", async (t) => {
  const { origin, bridge } = await cookieApp(t, true);
  const page = await open(t, `${origin}/login`);
  await page.evaluate(async (base) => {
    const client = (await import(`${base}/client.js`)).connect(base, { transport: window.transport });
    window.states = [1, 2, 3].map(() => client.state({ topic: "orders", subject: "42" }));
    for (const state of window.states) state.subscribe(() => {});
  }, bridge.url);
  await becomes(page, "states.map((state) => state.getStatus().phase)", ["live", "live", "live"]);
});

test("an anonymous page on any origin is told which state it may not read, and still reads the rest", async (t) => {
  const bridge = await serve(t, { topics: [...topics, { name: "menu", reach: "published", state: true }] });
  await bridge.publish("menu", insert("tea"));
  const page = await open(t, await site(t));
  await page.evaluate(async (base) => {
    const client = (await import(`${base}/client.js`)).connect(base, { transport: window.transport });
    window.states = ["orders", "menu"].map((topic) => client.state({ topic }));
    window.states[0].subscribe(() => window.states[1].subscribe(() => {}));
  }, bridge.url);
  await becomes(page, "states.map((state) => state.getStatus().phase)", ["failed", "live"]);
});

test("a page without the cookie, or with it on a foreign origin, gets nothing", async (t) => {
  const { origin, bridge } = await cookieApp(t);
  const page = await open(t, origin);
  await read(page, bridge.url);
  await sees(page, [["closed 4401"], "failed", []]);

  await page.goto(`${origin}/login`);
  await page.goto(await site(t));
  await read(page, bridge.url);
  // Over HTTP the browser withholds the refusal from a foreign origin, so it looks like an outage.
  await becomes(page, "state.getStatus().error?.code", NETWORK === "open" ? "unauthorized" : "unavailable");
  await sees(page, [["closed 4401"], NETWORK === "open" ? "failed" : "loading", []]);
});

for (const [revocation, frames, code] of [
  [{ identity: "reader", topic: "orders", subject: "42" }, ["unsubscribed", "closed 4403"], "reach_revoked"],
  [{ identity: "reader" }, ["closed 4401"], "revoked"],
]) {
  test(`a page connects by subprotocol token, and its state empties on ${code}`, async (t) => {
    const bridge = await serve(t, { topics, auth: { jwt: JWT } });
    await bridge.publish("orders/42", insert("first"));
    const page = await open(t, await site(t));
    await read(page, bridge.url, mint({ sub: "reader", grants: ["orders:42"] }));
    await sees(page, [["subscribed", 1], "live", ["first"]]);

    await bridge.call("/admin/revoke", { body: revocation });
    await sees(page, [["subscribed", 1, ...frames], "failed", []]);
    assert.equal(await page.evaluate("state.getStatus().error.code"), code);
  });
}
