import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { WebSocket } from "ws";
import { API_KEY, JWT, ORDERS, change, dev, insert, mint, serve } from "./support/bridge.js";
import { becomes, shows } from "./support/browser.js";
import { keys, openConsole, publish, says, signIn, tab } from "./support/console.js";
import { eventually } from "./support/wait.js";

const MARKUP = '<img src=x onerror="window.ran=true">';

test("publishing shows the event and changes the state; a bad message shows its reason; markup stays text", async (t) => {
  const bridge = await dev(t);
  const page = await openConsole(t, bridge);
  await says(page, "#tail-empty", /Waiting for events on orders/);

  await page.getByRole("button", { name: "Publish" }).click();
  await says(page, "#publish-result", /Published as id \d+/);
  await says(page, "#tail-rows", /insert42order\/1001.*espresso/);
  await tab(page, "State");
  await says(page, "#state-rows", /1001.*"status":"new"/s);
  await page.getByRole("button", { name: "update" }).click();
  await page.getByRole("button", { name: "Publish" }).click();
  await says(page, "#state-rows", /1001.*"status":"ready"/s);

  await publish(page, [change("delete", "1001"), insert(MARKUP, MARKUP)]);
  await shows(page, "#state-rows :is(.subject, .type, .key, .preview)", ["42", "order", MARKUP, JSON.stringify(MARKUP)]);
  await tab(page, "Live tail");
  await page.locator("#tail-rows summary").filter({ hasText: MARKUP }).click();
  await says(page, "#tail-rows pre", /"key": "<img src=x/);

  await publish(page, { type: "order", key: "1", headers: { operation: "insert" } });
  await says(page, "#publish-result", /value/);
  assert.equal(await page.locator("#message").getAttribute("aria-invalid"), "true");
  await publish(page, "{");
  await says(page, "#publish-result", /JSON/);

  await bridge.nats("orders.42", JSON.stringify({ ...insert("1"), [MARKUP]: 1 }));
  await says(page, "#rejected-total", /^1$/);
  await tab(page, "Rejected");
  const { rejected: [{ reason, body }] } = await bridge.call("/admin/rejected", { key: "" });
  assert.match(reason, /<img/);
  await shows(page, "#rejected-rows :is(.reason, .preview)", [reason, body]);
  await says(page, "#stats", /5 messages.*Connections11 subscription/s);

  assert.deepEqual([await page.locator("main img").count(), await page.evaluate("window.ran"), page.errors], [0, undefined, []]);
  assert.deepEqual(page.requests.filter((url) => !url.startsWith(bridge.url)), []);
  await assert.rejects(page.evaluate("document.body.innerHTML = '<b>markup</b>'"), /TrustedHTML/);
  await eventually(() => assert.match(page.errors.pop(), /TrustedHTML/));
});

test("the tail filters by subject, replays from since, says truncated, and works by keyboard", async (t) => {
  const bridge = await dev(t, "orders", "stock");
  const ids = await bridge.publish("orders/a", insert("gone"), insert("kept"));
  await bridge.publish("orders/b", insert("other"));
  await bridge.publish("stock/a", insert("beans"));
  const page = await openConsole(t, bridge);
  await shows(page, "#tail-rows .key", ["other", "kept", "gone"]);

  await keys(page, "Tab", "Tab", "Tab", "Tab", "a", "Tab", "0", "Enter");
  await shows(page, "#tail-rows .key", ["kept", "gone"]);
  await keys(page, "Shift+Tab", "Shift+Tab", "ArrowRight");
  await shows(page, "#state-rows .key", ["kept", "gone"]);
  await keys(page, "Shift+Tab", "ArrowDown");
  await shows(page, "#state-rows .key", ["beans"]);
  await page.locator("#message").press("Control+Enter");
  await shows(page, "#state-rows .key", ["1001", "beans"]);
  await page.reload();
  await shows(page, "#state-rows .key", ["1001", "beans"]);

  await bridge.nats("$JS.API.STREAM.PURGE.JETBRIDGE", JSON.stringify({ seq: ids[1] }));
  await bridge.kill();
  await bridge.start();
  await page.goto(`${bridge.url}/console#topic=orders&subject=a&since=0`);
  await says(page, "#tail-notice", /Truncated/);
  await shows(page, "#tail-rows .key", ["kept"]);
});

test("under a base path, the console shows nothing until it is given credentials", async (t) => {
  const bridge = await serve(t, { base_path: "/realtime", console: true, auth: { jwt: JWT }, topics: [{ ...ORDERS, reach: "role", roles: ["staff"] }] });
  const page = await openConsole(t, bridge, "/");
  await says(page, "#connection", /Not signed in/);
  await says(page, "#trouble", /needs the API key/);
  await says(page, "#tail-empty", /Cannot follow orders/);
  await page.getByRole("button", { name: "Publish" }).click();
  await says(page, "#publish-result", /needs the API key/);

  await signIn(page, { key: API_KEY, token: ` ${mint({ sub: "operator", role: "staff" })} ` });
  await says(page, "#tail-empty", /Waiting for events/);
  await page.getByRole("button", { name: "Publish" }).click();
  await says(page, "#tail-rows", /espresso/);
  await says(page, "#stats", /3 days/);
  assert.equal(await page.evaluate("localStorage.length + sessionStorage.length + document.cookie.length"), 0);

  await page.setViewportSize({ width: 320, height: 640 });
  await becomes(page, "document.documentElement.scrollWidth", 320);
});

test("at 5,000 events a second the console takes them all, answers a click, and draws a bounded number of rows", async (t) => {
  const bridge = await dev(t);
  const page = await openConsole(t, bridge);
  await says(page, "#tail-empty", /Waiting/);
  await page.evaluate(() => {
    window.added = 0;
    const observer = new MutationObserver((records) => records.forEach(({ addedNodes }) => (window.added += addedNodes.length)));
    for (const id of ["tail-rows", "state-rows"]) observer.observe(document.getElementById(id), { childList: true });
  });

  const sending = bridge.flood(10_000, 5000);
  await says(page, "#tail-count", /^[\d,]{3,} events/);
  await tab(page, "State");
  await sending;
  await shows(page, "#tail-count", ["10,000 events received"]);
  await says(page, "#state-count", /^10,000 entities/);

  const { added, seconds } = await page.evaluate("({ added, seconds: performance.now() / 1000 })");
  assert.ok(added <= 200 + 400 * seconds, `${added} rows were drawn in ${seconds} s`);
  assert.deepEqual([await page.locator("#tail-rows li").count(), await page.locator("#state-rows li").count(), page.errors], [100, 100, []]);
});

test("the charts show the activity from before the page was opened", async (t) => {
  const bridge = await dev(t);
  const socket = new WebSocket(`ws://127.0.0.1:${bridge.port}/events?topic=orders`);
  await once(socket, "message");
  await eventually(async () => {
    await bridge.publish("orders/a", insert(1));
    const points = (await bridge.call("/admin/activity")).streams.JETBRIDGE ?? [];
    assert.ok(points.some(({ rate, connections, lag_seconds }) => rate > 0 && connections === 1 && lag_seconds > 0));
  });
  socket.terminate();

  const page = await openConsole(t, bridge);
  await says(page, "#peak-rate", /^peak (?!0\/)[\d.]+\/s$/);
  await says(page, "#peak-lag", /^peak [\d.]+ (ms|seconds?)$/);
  // Each line touches the top of its chart at the peak.
  for (const chart of ["rate", "connections", "lag"]) assert.match(await page.locator(`#chart-${chart}`).getAttribute("d"), /,0\.0/);
});

test("with several streams, the figures, the charts and the tail follow the chosen topic's", async (t) => {
  const bridge = await serve(t, { console: true, streams: [{ name: "AUDIT", max_age: "30d" }], topics: [ORDERS, { ...ORDERS, name: "audit", stream: "AUDIT" }] });
  for (const topic of ["orders", "audit"]) await bridge.nats(`${topic}.a`, `bad for ${topic} ${"x".repeat(20_000)} end of ${topic}`);
  await bridge.publish("audit/a", insert("first"), insert("second"));
  const page = await openConsole(t, bridge, "#topic=orders");
  await signIn(page, { key: API_KEY });
  await says(page, "#stats", /Head of JETBRIDGE11 message.*3 days/s);

  await page.getByRole("radio", { name: "audit" }).check();
  await says(page, "#stats", /Head of AUDIT33 messages.*30 days/s);
  await shows(page, "#tail-rows .key", ["second", "first"]);
  await eventually(async () => {
    await bridge.publish("audit/a", insert("live"));
    assert.match(await page.locator("#peak-lag").textContent(), /^peak/);
  });
  await page.getByRole("radio", { name: "orders" }).check();
  await says(page, "#peak-lag", /^none/);

  await tab(page, "Rejected");
  await shows(page, "#rejected-rows .id", ["AUDIT 1", "JETBRIDGE 1"]);
  await says(page, "#rejected-searched", /All streams were searched/);
  await page.locator("#rejected-rows summary").first().click();
  await says(page, "#rejected-rows pre", /end of audit$/);
});
