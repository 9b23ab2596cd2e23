// The console's credentials, and how it follows a bridge that restarts or stops answering.
import assert from "node:assert/strict";
import { test } from "node:test";
import { API_KEY, JWT, ORDERS, dev, insert, mint, serve } from "./support/bridge.js";
import { shows } from "./support/browser.js";
import { openConsole, press, says, signIn, tab } from "./support/console.js";
import { relay } from "./support/network.js";

test("a missing key, a wrong key and a key in curly quotes each get their own words", async (t) => {
  const page = await openConsole(t, await serve(t, { console: true }));
  await says(page, "#trouble", /needs the API key/);
  await signIn(page, { key: "not-the-key-of-this-bridge" });
  await says(page, "#trouble", /does not know this API key/);
  await press(page, "Publish");
  await says(page, "#publish-result", /does not know this API key/);

  await signIn(page, { key: `“${API_KEY}”`, token: "Bearer a.b.c" });
  await says(page, "#key-problem", /cannot contain “ \(U\+201C\)/);
  await says(page, "#token-problem", /cannot contain a space/);
  await page.getByLabel("Token").fill("");
  await page.getByLabel("API key").fill(API_KEY);
  await press(page, "Use these");
  await says(page, "#stats", /3 days/);
});

test("a new token continues the tail where the old one expired, and another identity starts its own", async (t) => {
  const bridge = await serve(t, { console: true, auth: { jwt: JWT }, topics: [{ name: "inbox", owner: "subject" }] });
  await bridge.publish("inbox/ann", insert("before"));
  await bridge.publish("inbox/bob", insert("for bob"));
  const page = await openConsole(t, bridge);
  await signIn(page, { token: mint({ sub: "ann" }) });
  await shows(page, "#tail-rows .key", ["before"]);
  await signIn(page, { token: mint({ sub: "ann" }, 1) });
  await says(page, "#connection", /Token expired/);

  // A tail that started again would now lack "before".
  await bridge.nats("$JS.API.STREAM.PURGE.JETBRIDGE");
  await bridge.publish("inbox/ann", insert("between"));
  await signIn(page, { token: mint({ sub: "ann" }) });
  await shows(page, "#tail-rows .key", ["between", "before"]);

  await bridge.publish("inbox/bob", insert("also for bob"));
  await signIn(page, { token: mint({ sub: "bob" }) });
  await shows(page, "#tail-rows .key", ["also for bob"]);
});

test("a key that may read shows every identity's events and state, and a token narrows that", async (t) => {
  const [key, awkward] = ["the-key-of-the-support-desk", "a/key/that/is/no/subprotocol=="];
  const api_keys = [{ name: "support", key, may: ["read", "inspect"] }, { name: "awkward", key: awkward, may: ["read"] }];
  const bridge = await serve(t, { console: true, api_keys, auth: { jwt: JWT }, topics: [{ name: "inbox", owner: "subject", state: true }] });
  for (const name of ["ann", "bob"]) await bridge.publish(`inbox/${name}`, insert(name));
  const page = await openConsole(t, bridge);
  await signIn(page, { key: awkward });
  await says(page, "#tail-empty", /a browser cannot send it/);
  await signIn(page, { key: API_KEY });
  await says(page, "#tail-empty", /or an API key that may read/);

  await signIn(page, { key });
  await shows(page, "#tail-rows .key", ["bob", "ann"]);
  await says(page, "#connection", /Connected by key/);
  await tab(page, "State");
  await shows(page, "#state-rows .key", ["bob", "ann"]);
  await signIn(page, { token: mint({ sub: "ann" }) });
  await shows(page, "#state-rows .key", ["ann"]);
});

test("the topics follow a restart with other settings", async (t) => {
  const first = await serve(t, { console: true });
  const second = await serve(t, { console: true, topics: [{ ...ORDERS, name: "chat" }] });
  const target = { port: first.port };
  const page = await openConsole(t, await relay(t, target));
  await says(page, "#tail-empty", /Waiting for events on orders/);
  target.port = second.port;
  await first.kill();
  await shows(page, "#topics strong", ["chat"]);
  await says(page, "#no-topic", /no topic “orders”/);
});

test("a frozen bridge is not shown as connected, and a publish to it can be retried", async (t) => {
  const bridge = await dev(t);
  const page = await openConsole(t, bridge);
  await says(page, "#tail-empty", /Waiting/);
  bridge.signal("SIGSTOP");
  const frozenAt = Date.now();
  await press(page, "Publish");
  await says(page, "#connection", /Reconnecting/);
  assert.ok(Date.now() - frozenAt < 25_000, "at the client's default ping interval, this takes 30 s or more");
  await says(page, "#publish-result", /does not answer.*may have been stored/);

  bridge.signal("SIGCONT");
  await says(page, "#connection", /^Connected/);
  await press(page, "Retry");
  await says(page, "#publish-result", /ublished as id 1/);
  assert.equal((await bridge.call("/admin/status")).messages, 1);
});
