// The manual's samples for a browser, run as they are printed but for the bridge's address.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { ORDERS, change, dev, insert, serve } from "./support/bridge.js";
import { NETWORK, becomes, html, open, shows, site } from "./support/browser.js";
import { bundle } from "./support/bundle.js";
import { at, sample } from "./support/manual.js";
import { relay } from "./support/network.js";
import { scratch } from "./support/process.js";
import { eventually } from "./support/wait.js";

const subscriptions = (bridge, want) => eventually(async () => assert.equal((await bridge.call("/admin/status", { key: "" })).subscriptions, want));

test("the ten-line page works from a file", async (t) => {
  const bridge = await dev(t);
  const file = join(scratch(), "orders.html");
  writeFileSync(file, at(bridge.url, sample("README.md", "<!doctype html>")));
  const page = await open(t, pathToFileURL(file).href);
  await shows(page, "pre", ["[]"]);
  await bridge.publish("orders/42", insert("1", { item: "tea" }));
  await shows(page, "pre", [JSON.stringify(await bridge.entities("orders"), null, 2)]);
});

test("the page of the largest orders keeps them sorted", async (t) => {
  const bridge = await dev(t);
  await bridge.publish("orders/42", ...Array.from({ length: 12 }, (_, total) => insert(total, { total })));
  const page = await open(t, await site(t, html(at(bridge.url, sample("docs/page.md", "<!doctype html>")))));
  const largest = [11, 10, 9, 8, 7, 6, 5, 4, 3, 2].map((total) => `Order ${total}: ${total}`);
  await shows(page, "li", largest);
  await bridge.publish("orders/42", change("update", "0", { total: 99 }));
  await shows(page, "li", ["Order 0: 99", ...largest.slice(0, 9)]);
});

test("the short samples of the promise, the protocol and the Postgres guide", { skip: NETWORK === "proxy" }, async (t) => {
  const bridge = await serve(t, { topics: ["orders", "chat", "issues"].map((name) => ({ ...ORDERS, name })) });
  const page = await open(t, `${bridge.url}/healthz`); // The EventSource's address is relative.
  await page.evaluate(`(async () => {
    const { connect } = await import("/client.js");
    const console = { log: (message) => (window.logged = message.data?.key) };
    const reload = () => (window.reloaded = true);
    const render = (rows) => (window.rows = rows.map(({ key }) => key));
    ${at(bridge.url, sample("docs/promise.md", "new WebSocket") + sample("docs/protocol.md", "new EventSource") + sample("docs/postgres.md", "connect("))}
    window.cursor = () => since;
  })()`);
  await eventually(async () => assert.equal((await bridge.call("/admin/status")).subscriptions, 4));
  const [id] = await bridge.publish("orders/42", insert("tea"));
  await bridge.publish("issues/acme", insert("bug"));
  await becomes(page, "[cursor(), window.logged, window.rows, window.reloaded]", [id, "tea", ["bug"], undefined]);
  await bridge.lose("orders/42");
  await becomes(page, "window.reloaded", true);
});

test("the React recipe follows a change of subject in strict mode, and lets go when unmounted", async (t) => {
  const bridge = await dev(t);
  await bridge.publish("orders/a", insert("1", { item: "tea" }));
  await bridge.publish("orders/b", insert("1", { item: "soup" }));
  const contents = `${at(bridge.url, sample("docs/page.md", "JetbridgeProvider"))}
    import { StrictMode } from "react";
    import { createRoot } from "react-dom/client";
    const app = createRoot(document.querySelector("div"));
    window.show = (shop) => app.render(shop && <StrictMode><App shop={shop} /></StrictMode>);`;
  const page = await open(t, await site(t, html("<div></div>")));
  page.on("console", (message) => message.type() === "error" && NETWORK === "open" && page.errors.push(message.text()));
  await page.addScriptTag({ content: await bundle(contents) });

  await page.evaluate("show('a')");
  await shows(page, ".live li", ["tea"]);
  await bridge.publish("orders/a", change("update", "1", { item: "coffee" }));
  await shows(page, ".live li", ["coffee"]);
  await page.evaluate("show('b')");
  await shows(page, ".live li", ["soup"]);
  await subscriptions(bridge, 1);
  await page.evaluate("show()");
  await subscriptions(bridge, 0);
  assert.deepEqual(page.errors, []);
});

test("the parser recipe keeps the digits of a large integer", async (t) => {
  const bridge = await dev(t);
  await bridge.nats("orders.42", JSON.stringify(insert(1, [0, 1.5, "7"])).replace("[0", "[9007199254740993"));
  const page = await open(t, await site(t));
  await page.addScriptTag({ type: "module", content: `${sample("docs/page.md", "const parse")}
    import { connect } from "${bridge.url}/client.js";
    const state = connect("${bridge.url}", { parse }).state({ topic: "orders" });
    state.subscribe(() => (window.value = state.getSnapshot()[0]?.value));` });
  await becomes(page, "window.value", [9007199254740993n, 1.5, "7"]);
});

test("the plain WebSocket recipe resumes after a cut in mid-replay", { skip: NETWORK === "proxy" }, async (t) => {
  const bridge = await dev(t);
  const network = await relay(t, bridge);
  const page = await open(t, await site(t));
  await page.addScriptTag({ content: `${at(network.url, sample("docs/page.md", "function follow"))}; window.told = []` });
  const subscribed = page.waitForEvent("websocket").then((socket) => socket.waitForEvent("framereceived"));
  await page.evaluate("follow(({ id }) => told.push(id), () => told.push('truncated'))");
  await subscribed;
  network.down();
  const ids = await bridge.publish("orders/42", ...Array.from({ length: 500 }, (_, key) => insert(key)));
  network.up(30_000);
  await becomes(page, "told", ids);
});
