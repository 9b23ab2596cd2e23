// Finding out in the console why someone did not get an update.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { WebSocket } from "ws";
import { API_KEY, JWT, insert, mint, serve } from "./support/bridge.js";
import { shows } from "./support/browser.js";
import { openConsole, press, range, says, signIn } from "./support/console.js";

const SETTINGS = { console: true, auth: { jwt: JWT }, topics: [{ name: "orders", reach: "consented" }] };
const ANN = "ann+<b>@shop&co";

async function listen(t, bridge, identity, topic) {
  const socket = new WebSocket(`ws://127.0.0.1:${bridge.port}/events?topic=${topic}`, ["jetbridge", `bearer.${mint({ sub: identity })}`]);
  t.after(() => socket.terminate());
  await Promise.race([once(socket, "message"), once(socket, "close")]);
  return socket;
}

test("from an event, the console says who got it, and leads to their connections, closes and grants", async (t) => {
  const bridge = await serve(t, SETTINGS);
  for (const subject of ["42", "7"]) await bridge.call("/admin/grant", { body: { identity: ANN, topic: "orders", subject } });
  const [staying, revoked] = [await listen(t, bridge, ANN, "orders:42"), await listen(t, bridge, ANN, "orders:7")];
  await Promise.all([once(revoked, "close"), bridge.call("/admin/revoke", { body: { identity: ANN, topic: "orders", subject: "7" } })]);
  await Promise.all([once(staying, "message"), bridge.publish("orders/42", insert(1))]);

  const page = await openConsole(t, bridge);
  await signIn(page, { key: API_KEY, token: mint({ sub: "operator", grants: ["orders"] }) });
  await page.locator("#tail-rows summary").click();
  for (const [identity, verdict] of [["bob", "offline"], [ANN, "sent"]]) {
    await page.getByLabel("Enter their identity").fill(identity);
    await page.keyboard.press("Enter");
    await shows(page, "#tail-rows .answer .badge", [verdict]);
  }

  await page.getByRole("link", { name: "See their connections" }).click();
  await shows(page, "#identity-connections li :is(strong, code)", [ANN, "orders:42"]);
  await says(page, "#identity-connections li", /after id 0, and is caught up to id 1/);
  await says(page, "#identity-closed li", /forbidden.*orders:7/);
  await shows(page, "#identity-grants code", ["orders:42"]);
  await shows(page, "#identity-revocations code", ["orders:7"]);
  await page.getByLabel("Enter the id").fill("99");
  await page.keyboard.press("Enter");
  await shows(page, "#identity .answer .badge", ["no such event"]);

  await page.getByPlaceholder("everyone on this topic").fill("");
  await press(page, "Look up");
  await shows(page, "#identity-connections strong", ["operator", ANN]);
});

test("the identity view pages, needs the key, and names a bridge that is missing", async (t) => {
  const bridge = await serve(t, SETTINGS);
  await Promise.all(range(1, 120).map((subject) => bridge.call("/admin/grant", { body: { identity: "ann", topic: "orders", subject } })));
  const page = await openConsole(t, bridge, "#view=identity&identity=ann");
  await says(page, "#identity-report", /needs the API key/);
  await signIn(page, { key: API_KEY });
  await press(page, "Show more");
  await page.locator("#identity-grants li").nth(119).waitFor();
  assert.equal(new Set(await page.locator("#identity-grants code").allTextContents()).size, 120);

  const other = await serve(t, { ...SETTINGS, nats: { url: `nats://${API_KEY}@127.0.0.1:${bridge.natsPort}` } });
  await listen(t, other, "ann", "orders:1");
  await press(page, "Look up");
  await shows(page, "#identity-connections code", ["orders:1"]);
  await other.kill();
  await press(page, "Look up");
  await says(page, "#identity-report", /The bridge \S+ is missing from this answer/);
});
