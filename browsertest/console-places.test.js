// The console shows the place that was asked for, or says why it cannot.
import assert from "node:assert/strict";
import { test } from "node:test";
import { API_KEY, JWT, ORDERS, dev, insert, mint, serve } from "./support/bridge.js";
import { shows } from "./support/browser.js";
import { openConsole, press, range, says, signIn, tab } from "./support/console.js";
import { relay } from "./support/network.js";
import { PHONE, outOfView, screenshot } from "./support/screen.js";

const inserts = (from, to) => range(from, to).map((key) => insert(key));

test("a reload shows the page that Older reached, though newer rows have come", async (t) => {
  const bridge = await dev(t);
  await bridge.publish("orders/a", ...inserts(1, 250));
  const page = await openConsole(t, bridge);
  await shows(page, "#tail-rows .id", range(250, 151));
  await press(page, "Older");
  await shows(page, "#tail-rows .id", range(150, 51));
  await page.locator('#tail-rows [data-key="140"] summary').click();
  await page.waitForURL(/open=/); // The browser fires toggle some time after the click.
  await bridge.publish("orders/a", ...inserts(251, 260));
  await page.reload();
  await says(page, "#tail-rows details[open] pre", /"key": "140"/);
  await shows(page, "#tail-rows .id", range(150, 51));
  await page.getByRole("button", { name: "Resume" }).click();
  await shows(page, "#tail-rows .id", range(260, 161));
  assert.doesNotMatch(page.url(), /page=/);

  await tab(page, "State");
  await shows(page, "#state-rows .key", range(260, 161));
  await press(page, "Older");
  await shows(page, "#state-rows .key", range(160, 61));
  const link = page.url();
  await page.goto("about:blank");
  await bridge.publish("orders/a", ...inserts(261, 270));
  await page.goto(link);
  await shows(page, "#state-rows .key", range(160, 61));
});

test("Since does not follow the user to another stream", async (t) => {
  const bridge = await serve(t, { console: true, streams: [{ name: "AUDIT" }], topics: [ORDERS, { ...ORDERS, name: "audit", stream: "AUDIT" }] });
  await bridge.publish("orders/a", ...inserts(1, 5));
  await bridge.publish("audit/a", insert("audited"));
  const page = await openConsole(t, bridge, "#topic=orders&since=4");
  await shows(page, "#tail-rows .key", ["5"]);
  await page.getByRole("radio", { name: "audit" }).check();
  await shows(page, "#tail-rows .key", ["audited"]);
  assert.deepEqual([await page.getByLabel("Since").inputValue(), await page.locator("#tail-notice").isHidden()], ["", true]);
});

test("a token that has expired and a key that may not read are named as the cause", async (t) => {
  const page = await openConsole(t, await serve(t, { console: true, auth: { jwt: JWT } }));
  await signIn(page, { key: API_KEY });
  await says(page, "#tail-empty", /The API key lacks the read right/);
  await says(page, "#connection", /Key may not read/);
  await signIn(page, { token: mint({ sub: "ann" }, -600) });
  await says(page, "#tail-empty", /Cannot follow orders.*expired.*enter a valid token/);
  await tab(page, "State");
  await says(page, "#state-empty", /expired.*enter a valid token/);
  await tab(page, "Live tail");
  await signIn(page, { token: mint({ sub: "ann" }) });
  await says(page, "#tail-empty", /Waiting for events/);
});

test("a link finds an old rejected message, or an old page of them", async (t) => {
  const bridge = await dev(t);
  await bridge.nats("orders.old", "the oldest");
  await Promise.all(range(2, 251).map(() => bridge.nats("orders.42", "{}")));
  for (let i = 0; i < 2; i++) await bridge.publish("orders/42", ...inserts(1, 625));
  await bridge.kill();
  await bridge.start();
  await says(await openConsole(t, bridge, "#view=rejected&open=JETBRIDGE.1"), "#rejected-rows details[open] pre", /the oldest/);
  await shows(await openConsole(t, bridge, "#view=rejected&page=JETBRIDGE.1"), "#rejected-rows .id", ["1"]);
});

test("after the stream was replaced, the events from before the reconnect are there", async (t) => {
  const bridge = await serve(t, { console: true });
  await bridge.publish("orders/a", insert("of the old stream"));
  const network = await relay(t, bridge);
  const page = await openConsole(t, network);
  await shows(page, "#tail-rows .key", ["of the old stream"]);
  network.down();
  await bridge.replaceStream();
  await bridge.publish("orders/a", ...inserts(1, 120));
  network.up();
  await says(page, "#tail-notice", /was replaced/);
  await shows(page, "#tail-rows .key", range(120, 21));
  await press(page, "Older");
  await shows(page, "#tail-rows .key", range(20, 1));
});

test("times are in UTC and say so; on a phone, Ask comes before a long body, and no labels collide", async (t) => {
  const bridge = await dev(t);
  await bridge.publish("orders/a", { ...insert(1, { note: "word ".repeat(20_000) }), headers: { operation: "insert", timestamp: "2020-01-01T23:30:00Z" } });
  const page = await openConsole(t, bridge);
  await (await page.context().newCDPSession(page)).send("Emulation.setTimezoneOverride", { timezoneId: "Asia/Tokyo" });
  await page.setViewportSize(PHONE);
  await page.reload();
  await says(page, "#tail-rows time", /Jan 1, 2020.*23:30:00 UTC/);
  await page.locator("#tail-rows summary").click();
  await says(page, "#tail-rows pre", /word/);
  assert.deepEqual(await outOfView(page, ".delivery"), []);
  await screenshot(page, "console-phone");
  for (const width of [PHONE.width, 320]) {
    await page.setViewportSize({ ...PHONE, width });
    const spilling = await page.locator("#stats :is(dt, dd), [role=tab], #filter label").evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.textContent));
    assert.deepEqual(spilling, [], `at ${width} px`);
  }
});
