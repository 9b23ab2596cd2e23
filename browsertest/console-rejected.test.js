// The console's list of rejected messages.
import { test } from "node:test";
import { dev, insert } from "./support/bridge.js";
import { shows } from "./support/browser.js";
import { openConsole, press, range, says } from "./support/console.js";

test("all of 139 rejections can be reached and searched, and a fault deep in a body is marked", async (t) => {
  const bridge = await dev(t);
  await bridge.nats("orders.first", `{"type":"order","key":"${"é".repeat(1525)}",?"value":1}`);
  await Promise.all(range(2, 139).map(() => bridge.nats("orders.42", "{}")));
  const page = await openConsole(t, bridge, "#view=rejected");
  await shows(page, "#rejected-rows .id", range(139, 40));
  await press(page, "Older");
  await shows(page, "#rejected-rows .id", range(39, 1));

  await page.getByLabel("Search").fill("orders.first");
  await shows(page, "#rejected-count", ["1 of 139 rejected messages"]);
  await says(page, "#rejected-rows .reason", /at byte 3075/);
  await page.locator("#rejected-rows summary").click();
  await shows(page, "#rejected-rows mark", ["?"]);
  await says(page, "#rejected-rows pre", /"value":1\}$/);
});

test("after a restart, rejections from before the last 1,000 messages are still found, with their whole body", async (t) => {
  const bridge = await dev(t);
  await bridge.nats("orders.long", `{"type":"order","key":"${"k".repeat(40_000)}",?"value":1}`);
  await Promise.all(range(2, 251).map(() => bridge.nats("orders.42", "{}")));
  for (let i = 0; i < 2; i++) await bridge.publish("orders/42", ...range(1, 625).map((key) => insert(key)));
  await bridge.kill();
  await bridge.start();

  const page = await openConsole(t, bridge, "#view=rejected&search=orders.long");
  await shows(page, "#rejected-count", ["0 of 250 rejected messages"]);
  await says(page, "#rejected-searched", /^Messages before id 2 were not searched/);
  await press(page, "Search further back");
  await says(page, "#rejected-searched", /^The whole stream was searched/);
  await page.locator("#rejected-rows summary").click();
  await shows(page, "#rejected-rows mark", ["?"]);
});
