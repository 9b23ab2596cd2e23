// The console's list of rejected messages.
import { test } from "node:test";
import { dev } from "./support/bridge.js";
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
