// The console's answer to "why did she not get it?".
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { WebSocket } from "ws";
import { API_KEY, JWT, insert, mint, serve } from "./support/bridge.js";
import { shows } from "./support/browser.js";
import { openConsole, says, signIn, tab } from "./support/console.js";
import { relay } from "./support/network.js";
import { PHONE, screenshot } from "./support/screen.js";
import { eventually } from "./support/wait.js";

const ORDERS = { name: "orders", reach: "consented", grant_from_claims: ["{/org_id}"] };

/** Starts a bridge and a console, with ann's means to connect and the operator's to ask about her. */
async function desk(t, settings = {}) {
  const bridge = await serve(t, { console: true, auth: { jwt: JWT }, topics: [ORDERS], ...settings });
  const page = await openConsole(t, bridge, "#topic=orders&view=identity&identity=ann");
  await signIn(page, { key: API_KEY });
  await page.locator("#identity-connections").waitFor();
  return {
    bridge,
    page,
    administer: (action, subject) => bridge.call(`/admin/${action}`, { body: { identity: "ann", topic: "orders", subject } }),
    publish: async (subject) => (await bridge.publish(`orders/${subject}`, insert(1)))[0],
    allClosed: () => eventually(async () => assert.deepEqual((await bridge.call("/admin/connections?identity=ann")).connections, [])),
    async listen(query, url = bridge.url) {
      const socket = new WebSocket(`${url}/events?topic=${query}`, ["jetbridge", `bearer.${mint({ sub: "ann" })}`]);
      t.after(() => socket.terminate());
      await Promise.race([once(socket, "message"), once(socket, "close")]);
      return socket;
    },
    async wantVerdict(id, verdict, detail = /./) {
      await page.getByLabel("Enter the id").fill(String(id));
      await page.keyboard.press("Enter");
      await shows(page, "#identity .answer .badge", [verdict]);
      await says(page, "#identity .answer", detail);
    },
  };
}

test("the verdict is the cause at the time of the event, with advice and a link", async (t) => {
  const { page, administer, publish, listen, allClosed, wantVerdict } = await desk(t);
  for (const subject of ["42", "7"]) await administer("grant", subject);
  (await listen("orders:42")).close();
  await allClosed();
  const whileAway = await publish("42");
  await listen("orders:7");
  const whileElsewhere = await publish("42");
  await administer("revoke", "42");
  const whileRevoked = await publish("42");
  await administer("grant", "42");
  await listen("orders:42");
  const last = await publish("42");

  await wantVerdict(whileAway, "offline", /had closed at .* UTC/);
  await wantVerdict(whileElsewhere, "not subscribed", /followed "orders:7"/);
  await wantVerdict(last, "sent");
  await page.getByRole("button", { name: "Look up" }).click();
  await says(page, "#identity-connections li:has-text('orders:7')", /is caught up to id 4/);
  await wantVerdict(whileRevoked, "revoked", /"orders:42" was revoked.*grant it again/);
  assert.match(await page.getByRole("link", { name: "Read more in the manual" }).getAttribute("href"), /\/docs\/troubleshoot\.md#revoked$/);
  await screenshot(page, "console-verdict");
  await page.setViewportSize(PHONE);
  await page.locator("#identity").scrollIntoViewIfNeeded();
  await screenshot(page, "console-verdict-phone");
});

test("after a silent drop an event is unconfirmed, also once the socket has timed out, until she resumes past it", async (t) => {
  const { bridge, administer, publish, listen, allClosed, wantVerdict } = await desk(t, { limits: { pong_timeout: "4s" } });
  await administer("grant", "42");
  const network = await relay(t, bridge);
  await listen("orders:42", network.url);
  network.silence();
  const id = await publish("42");
  await wantVerdict(id, "unconfirmed");
  await allClosed();
  await wantVerdict(id, "unconfirmed", /pong_timeout/);
  await listen(`orders:42&since=${id}`);
  await wantVerdict(id, "sent", /came with the cursor/);
});

test("the console with her token is no evidence, and does not make her present", async (t) => {
  const { bridge, page, administer, publish, listen, wantVerdict } = await desk(t, { topics: [ORDERS, { name: "online", reach: "published", presence: true }] });
  await administer("grant", "42");
  await page.goto(`${bridge.url}/console#topic=orders&subject=42&identity=ann`);
  await signIn(page, { token: mint({ sub: "ann" }) });
  await says(page, "#tail-empty", /Waiting/);
  const id = await publish("42");
  await shows(page, "#tail-rows .id", [String(id)]);
  await tab(page, "Identity");
  await shows(page, "#identity-connections .badge", ["observer"]);
  await wantVerdict(id, "offline");

  await page.goto(`${bridge.url}/console#topic=online&subject=watched`);
  await says(page, "#tail-empty", /Waiting for events on online/);
  await listen("online:entered");
  await eventually(async () => assert.deepEqual((await bridge.call("/state/online", { key: mint({ sub: "bob" }) })).events.map(({ subject }) => subject), ["entered"]));
});

test("a refusal names the claim that her token lacks", async (t) => {
  const { publish, listen, allClosed, wantVerdict } = await desk(t);
  await listen("orders:42");
  await allClosed();
  await wantVerdict(await publish("42"), "refused", /lacks the claim \/org_id/);
});
