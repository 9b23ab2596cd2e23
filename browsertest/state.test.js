// state() in Chromium, against a real bridge's /state.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { change, control, insert, serve } from "./support/bridge.js";
import { becomes, open, site } from "./support/browser.js";
import { relay } from "./support/network.js";
import { eventually } from "./support/wait.js";

/** Opens a page whose only code draws the state: `shown` is what its listener last saw. */
async function watch(t, url, filter) {
  const page = await open(t, await site(t));
  page.reads = 0;
  page.on("request", (request) => request.url().includes("/state/") && page.reads++);
  await page.evaluate(async ([base, of]) => {
    const { connect } = await import(`${base}/client.js`);
    window.client = connect(base, { transport: window.transport, pingSeconds: 1 });
    const state = (window.state = window.client.state(of));
    window.shown = state.getSnapshot();
    window.phase = state.getStatus().phase;
    window.draws = 0;
    window.unwatch = state.subscribe(() => {
      window.shown = state.getSnapshot();
      window.phase = state.getStatus().phase;
      window.draws++;
    });
  }, [url, filter]);
  return page;
}

async function agrees(page, bridge, of, keys) {
  const entities = await bridge.entities(of);
  if (keys) assert.deepEqual(entities.map(({ key }) => key), keys);
  await becomes(page, "shown", entities);
}

test("after an absence longer than retention, state() equals the server's", async (t) => {
  const bridge = await serve(t, { stream: { max_age: "2s" } });
  const network = await relay(t, bridge);
  await bridge.publish("orders/42", insert("kept"), insert("changed"), insert("deleted"));
  const page = await watch(t, network.url, { topic: "orders", subject: "42" });
  await becomes(page, "phase", "live");
  await agrees(page, bridge, "orders/42", ["kept", "changed", "deleted"]);

  network.down();
  await becomes(page, "[phase, shown.length]", ["stale", 3]);
  await bridge.publish("orders/42", change("update", "changed", { n: 2 }), change("delete", "deleted"), insert("added"));
  await eventually(async () => assert.equal((await bridge.call("/admin/status")).messages, 0));
  await bridge.kill();
  await bridge.start();
  network.up();
  await agrees(page, bridge, "orders/42", ["kept", "changed", "added"]);
  await becomes(page, "phase", "live");
  await bridge.publish("orders/42", insert("later"));
  await agrees(page, bridge, "orders/42", ["kept", "changed", "added", "later"]);
  assert.deepEqual(page.errors, []);
});

for (const away of [false, true]) {
  test(`after the stream is replaced ${away ? "in the page's absence" : "under the page"}, state() equals the server's`, async (t) => {
    const bridge = await serve(t);
    const network = await relay(t, bridge);
    await bridge.publish("orders/42", insert("old"), insert("older"));
    const page = await watch(t, network.url, { topic: "orders", subject: "42" });
    await becomes(page, "phase", "live");

    if (away) network.down();
    await bridge.replaceStream();
    await bridge.publish("orders/42", insert("new"), change("delete", "older"), insert("newer"));
    network.up();
    await agrees(page, bridge, "orders/42");
    await becomes(page, "phase", "incomplete");

    await bridge.publish("orders/42", control("snapshot-start"), insert("whole"), control("snapshot-end"));
    await agrees(page, bridge, "orders/42", ["whole"]);
    await becomes(page, "phase", "live");
    assert.equal((await bridge.call("/state/orders/42", { key: "" })).complete, true);
  });
}

test("resets and snapshots are followed, and only an end with an unseen start reads again", async (t) => {
  const bridge = await serve(t);
  await bridge.publish("orders/b", insert("other"));
  await bridge.publish("orders/a", insert("dropped"), control("snapshot-start"), insert("kept"));
  const page = await watch(t, bridge.url, { topic: "orders" });
  await becomes(page, "[phase, shown.length]", ["live", 3]);

  await bridge.publish("orders/a", control("snapshot-end"));
  await agrees(page, bridge, "orders", ["other", "kept"]);
  await becomes(page, "phase", "live");
  await bridge.publish("orders/a", control("snapshot-start"), insert("fresh"), control("snapshot-end"));
  await agrees(page, bridge, "orders", ["other", "fresh"]);
  await bridge.publish("orders/b", control("reset"));
  await agrees(page, bridge, "orders", ["fresh"]);
  assert.equal(page.reads, 2);
});

test("under random changes, controls and cuts, state() equals the server's", async (t) => {
  const bridge = await serve(t);
  const network = await relay(t, bridge);
  const odd = "é/?#%.x";
  const pages = {
    orders: await watch(t, network.url, { topic: "orders" }),
    [`orders/${encodeURIComponent(odd)}`]: await watch(t, network.url, { topic: "orders", subject: odd }),
  };
  const message = fc.oneof(
    { weight: 5, arbitrary: fc.tuple(fc.constantFrom("insert", "update", "delete"), fc.constantFrom("1", "2", "__proto__", '","'), fc.nat(), fc.constantFrom("order", "note")).map((parts) => change(...parts)) },
    { weight: 2, arbitrary: fc.constantFrom("snapshot-start", "snapshot-start", "snapshot-end", "reset").map(control) },
  );
  const round = fc.array(fc.tuple(fc.constantFrom("orders", "orders/a", `orders/${encodeURIComponent(odd)}`), message), { minLength: 15, maxLength: 25 });
  for (const [index, steps] of fc.sample(round, { seed: Number(process.env.SEED ?? 1), numRuns: 12 }).entries()) {
    if (index % 6 === 5) network.cut();
    for (const [to, body] of steps) await bridge.publish(to, body);
    for (const [of, page] of Object.entries(pages)) await agrees(page, bridge, of);
  }
});

test("the snapshot is one array until it changes, a burst is drawn in few steps, and no listener means no subscription", async (t) => {
  const bridge = await serve(t);
  const page = await watch(t, bridge.url, { topic: "orders" });
  await becomes(page, "phase", "live");
  await bridge.publish("orders/1", ...Array.from({ length: 1000 }, (_, key) => insert(key)));
  await becomes(page, "shown.length", 1000);
  assert.ok(await page.evaluate("draws") < 500);

  const draws = await page.evaluate("window.before = shown, draws");
  await bridge.publish("orders/1", change("delete", "never there"));
  assert.deepEqual(await page.evaluate("client.caughtUp().then(() => [draws, before === state.getSnapshot()])"), [draws, true]);

  await page.evaluate("unwatch()");
  await eventually(async () => assert.equal((await bridge.call("/admin/status")).subscriptions, 0));
  assert.equal(await page.evaluate("state.getStatus().phase"), "stale");
  await bridge.publish("orders/1", control("reset"));
  await page.evaluate("void state.subscribe(() => {})");
  await becomes(page, "[state.getStatus().phase, state.getSnapshot()]", ["live", []]);
});

test("a topic that keeps no state fails with the bridge's reason", async (t) => {
  const bridge = await serve(t, { topics: [{ name: "orders", reach: "published" }] });
  const page = await watch(t, bridge.url, { topic: "orders" });
  await becomes(page, "[phase, state.getStatus().error?.code]", ["loading", "rejected"]);
  // The client allows half a minute for a deploy.
  await page.evaluate("{ const { now } = Date; Date.now = () => now() + 30_000; }");
  await becomes(page, "[phase, state.getStatus().error?.code]", ["failed", "rejected"]);
  assert.match(await page.evaluate("state.getStatus().error.message"), /cannot read the state of orders: .*state/);
});
