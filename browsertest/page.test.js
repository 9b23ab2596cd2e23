// What a page goes through: a lost network, a dead link, Back, and a deploy.
import { test } from "node:test";
import { JWT, ORDERS, insert, mint, serve } from "./support/bridge.js";
import { becomes, site } from "./support/browser.js";
import { relay } from "./support/network.js";
import { watch } from "./support/watch.js";

test("a store is stale in the instant that the browser goes offline, and catches up when it is back", async (t) => {
  const bridge = await serve(t);
  const page = await watch(t, bridge.url, { pingSeconds: 60 });
  await page.evaluate("addEventListener('offline', () => (window.atOffline = state.getStatus().phase))");
  await page.context().setOffline(true);
  await becomes(page, "window.atOffline", "stale");
  await bridge.publish("orders/42", insert("missed"));
  await page.context().setOffline(false);
  await becomes(page, "[state.getStatus().phase, state.getSnapshot().length]", ["live", 1]);
});

test("a store notices a dead link, and catches up on a new one", async (t) => {
  const bridge = await serve(t);
  const network = await relay(t, bridge);
  const page = await watch(t, network.url, { pingSeconds: 2 });
  const silenced = Date.now();
  network.silence();
  await bridge.publish("orders/42", insert("missed"));
  await becomes(page, "phases[1]", "stale");
  t.diagnostic(`with a ping every 2 s, stale after ${await page.evaluate("changedAt") - silenced} ms`);
  await becomes(page, "[state.getStatus().phase, state.getSnapshot().length]", ["live", 1]);
});

test("after Back, from the back/forward cache, a store is stale until access is confirmed or refused", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT } });
  await bridge.publish("orders/42", insert("kept"));
  const jwt = mint({ sub: "reader" });
  const page = await watch(t, bridge.url, { token: () => jwt });
  await page.evaluate("window.shown = [], addEventListener('pageshow', () => shown.push(state.getStatus().phase), true)");
  const elsewhere = await site(t);
  async function leaveAndReturn(meanwhile) {
    await page.goto(elsewhere);
    await meanwhile?.();
    await page.evaluate("history.back()");
  }

  await leaveAndReturn();
  await becomes(page, "[shown, phases]", [["stale"], ["live", "stale", "live"]]);
  await leaveAndReturn(() => bridge.call("/admin/revoke", { body: { identity: "reader" } }));
  await becomes(page, "[shown, phases.slice(3), state.getSnapshot()]", [["stale", "stale"], ["stale", "failed"], []]);
});

test("a store of a topic that a deploy is about to add turns live with the deploy", async (t) => {
  const bridge = await serve(t);
  const network = await relay(t, bridge);
  const page = await watch(t, network.url);
  await page.evaluate("window.menu = client.state({ topic: 'menu' }), void menu.subscribe(() => {})");
  await becomes(page, "[menu.getStatus().phase, menu.getStatus().error?.code]", ["loading", "rejected"]);
  await bridge.redeploy({ topics: [ORDERS, { ...ORDERS, name: "menu" }] });
  await bridge.publish("menu", insert("tea"));
  await becomes(page, "[menu.getStatus().phase, menu.getSnapshot().length]", ["live", 1]);
});
