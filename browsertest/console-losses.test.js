// The State view says why a state is incomplete.
import assert from "node:assert/strict";
import { test } from "node:test";
import { API_KEY, ORDERS, insert, serve } from "./support/bridge.js";
import { shows } from "./support/browser.js";
import { openConsole, says, signIn } from "./support/console.js";

const LOSSES = "#state-losses";

test("an incomplete state lists its losses with their reasons, until they are repaired", async (t) => {
  const bridge = await serve(t, { console: true, topics: [{ ...ORDERS, types: { order: { type: "object", required: ["total"] } } }] });
  await bridge.nats("orders.a", JSON.stringify(insert("<b>1</b>")));
  await bridge.lose("orders/b");
  const page = await openConsole(t, bridge, "#topic=orders&view=state");
  await says(page, LOSSES, /^Cannot list the losses\. This needs the API key/);
  await signIn(page, { key: API_KEY });
  await says(page, LOSSES, /^order\/<b>1<\/b> of a, at id 1: rejected: .*total.*All of b, at id 2: declared lost: a test says so$/);

  await page.evaluate('location.hash = "topic=orders&subject=b&view=state"');
  await shows(page, `${LOSSES} li`, ["All of b, at id 2: declared lost: a test says so"]);
  await bridge.lose("orders");
  await says(page, LOSSES, /^Any subject may have missed changes/);
  await bridge.call("/admin/state/orders/complete", { body: {} });
  await says(page, "#state-phase", /^live$/);
  assert.equal(await page.locator(LOSSES).isVisible(), false);
});
