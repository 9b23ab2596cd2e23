// The code of the README and of the client's docs, run as it is printed but for the bridge's address.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { change, dev, insert } from "./support/bridge.js";
import { NETWORK, becomes, html, open, shows, site } from "./support/browser.js";
import { bundle } from "./support/bundle.js";
import { relay } from "./support/network.js";
import { root } from "./support/paths.js";
import { scratch } from "./support/process.js";
import { eventually } from "./support/wait.js";

const pages = ["README.md", "docs/client.md", "docs/react.md"].map((name) => readFileSync(join(root, name), "utf8")).join("\n");
const blocks = [...pages.matchAll(/^```\w+\n(.*?)^```/gms)].map((match) => match[1]);
const recipe = (start, url) => blocks.find((block) => block.startsWith(start)).replaceAll("127.0.0.1:8080", new URL(url).host);
const subscriptions = (bridge, want) => eventually(async () => assert.equal((await bridge.call("/admin/status", { key: "" })).subscriptions, want));

test("the ten-line page works from a file", async (t) => {
  const bridge = await dev(t);
  const file = join(scratch(), "orders.html");
  writeFileSync(file, recipe("<!doctype html>", bridge.url));
  const page = await open(t, pathToFileURL(file).href);
  await shows(page, "pre", ["[]"]);
  await bridge.publish("orders/42", insert("1", { item: "tea" }));
  await shows(page, "pre", [JSON.stringify(await bridge.entities("orders"), null, 2)]);
});

test("the React recipe follows a change of subject in strict mode, and lets go when unmounted", async (t) => {
  const bridge = await dev(t);
  await bridge.publish("orders/a", insert("1", { item: "tea" }));
  await bridge.publish("orders/b", insert("1", { item: "soup" }));
  const contents = `${recipe("import { JetbridgeProvider", bridge.url)}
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
  await page.addScriptTag({ type: "module", content: `${recipe("const parse", bridge.url)}
    import { connect } from "${bridge.url}/client.js";
    const state = connect("${bridge.url}", { parse }).state({ topic: "orders" });
    state.subscribe(() => (window.value = state.getSnapshot()[0]?.value));` });
  await becomes(page, "window.value", [9007199254740993n, 1.5, "7"]);
});

test("the plain WebSocket recipe resumes after a cut in mid-replay", { skip: NETWORK === "proxy" }, async (t) => {
  const bridge = await dev(t);
  const network = await relay(t, bridge);
  const page = await open(t, await site(t));
  await page.addScriptTag({ content: `${recipe("function follow", network.url)}; window.told = []` });
  const subscribed = page.waitForEvent("websocket").then((socket) => socket.waitForEvent("framereceived"));
  await page.evaluate("follow(({ id }) => told.push(id), () => told.push('truncated'))");
  await subscribed;
  network.down();
  const ids = await bridge.publish("orders/42", ...Array.from({ length: 500 }, (_, key) => insert(key)));
  network.up(30_000);
  await becomes(page, "told", ids);
});
