// Where the console opens, what its URL keeps, and what it says when that cannot be shown.
import assert from "node:assert/strict";
import { test } from "node:test";
import { JWT, ORDERS, dev, insert, serve } from "./support/bridge.js";
import { becomes, shows } from "./support/browser.js";
import { openConsole, press, range, says, tab } from "./support/console.js";

test("the console opens on the first topic that dev was given, with its recent events", async (t) => {
  const bridge = await dev(t, "orders", "chat");
  await bridge.nats("orders.42", JSON.stringify(insert("before the page opened")));
  const page = await openConsole(t, bridge);
  await shows(page, "#tail-rows .key", ["before the page opened"]);
  await shows(page, "#topics label:has(:checked) strong", ["orders"]);
  assert.ok(await page.locator("#tail-notice").isHidden());
});

test("a link opens the same row in a new tab or an open one, and never another topic", async (t) => {
  const bridge = await dev(t, "chat", "orders");
  await bridge.publish("orders/a", insert("shared"));
  await bridge.nats("orders.a", "not JSON");
  const page = await openConsole(t, bridge, "#topic=orders");
  const links = {};
  for (const [list, name] of [["tail", "Live tail"], ["state", "State"], ["rejected", "Rejected"]]) {
    await tab(page, name);
    await page.locator(`#${list}-rows summary`).click();
    await page.locator(`#${list}-rows pre`).waitFor();
    links[list] = new URL(page.url()).hash;
  }
  for (const from of [0, 600]) await bridge.publish("orders/a", ...range(from, from + 599).map((key) => insert(key)));

  const other = await openConsole(t, bridge, links.tail);
  await says(other, "#tail-rows details[open] pre", /"key": "shared"/);
  await other.goto(`${bridge.url}/console${links.state}`);
  await says(other, "#state-rows details[open] pre", /"key": "shared"/);
  await other.goto(`${bridge.url}/console${links.rejected}`);
  await says(other, "#rejected-rows details[open] pre", /not JSON/);

  await other.goto(`${bridge.url}/console#topic=ordres`);
  await says(other, "#no-topic", /has no topic “ordres”/);
  await press(other, "Publish");
  await says(other, "#publish-result", /Choose a topic/);
  await other.getByRole("radio", { name: "chat" }).check();
  await says(other, "#tail-empty", /Waiting for events on chat/);
  await other.goBack();
  await says(other, "#no-topic", /ordres/);
  await becomes(other, "document.querySelector('#topics :checked')", null);
});

test("the advice fits the cause", async (t) => {
  const topics = [{ ...ORDERS, state: false }, { name: "staff", reach: "role", roles: ["staff"], state: true }];
  const bridge = await serve(t, { console: true, auth: { anonymous: true, jwt: JWT }, topics });
  await bridge.publish("orders/a", insert(1));
  const page = await openConsole(t, bridge);
  for (const [hash, selector, advice] of [
    ["topic=orders&subject=*", "#tail-empty", /wildcard.*\. Correct the subject, or leave it empty for the whole topic\.$/],
    ["topic=orders&subject=a b", "#tail-empty", /whitespace.*\. Correct the subject[^.]*\.$/],
    ["topic=orders&since=99", "#tail-notice", /^Since is 99, but the newest id is 1\./],
    ["topic=orders&since=soon", "#tail-empty", /not soon\. Correct Since[^.]*\.$/],
    ["topic=orders&view=state", "#state-empty", /^orders keeps no state.*set state: true/],
    ["topic=staff", "#tail-empty", /enter a token under Credentials/],
    ["topic=staff&view=state", "#state-empty", /enter a token under Credentials/],
    ["topic=staff&view=state&subject=*", "#state-empty", /Correct the subject[^.]*\.$/],
  ]) {
    await page.goto(`${bridge.url}/console#${hash}`);
    await says(page, selector, advice);
  }
});
