// What one change costs a page's stores in Chromium, with 100,000 rows in the subject.
import assert from "node:assert/strict";
import { test } from "node:test";
import { insert, serve } from "./support/bridge.js";
import { becomes, open, site } from "./support/browser.js";

const ROWS = 100_000;
const CHANGES = 300;
const row = (id, turn = 0) => insert(id, { id, status: id % 3 ? "open" : "done", priority: (id * 7 + turn) % 5, title: `Issue ${(id * 7919 + turn) % ROWS}` });

test("the cost of a change", async (t) => {
  const bridge = await serve(t);
  for (let from = 0; from < ROWS; from += 1000) await bridge.publish("orders/42", ...Array.from({ length: 1000 }, (_, n) => row(from + n)));
  const query = { where: { status: "open" }, order: ["-priority", "title"] };
  let turn = 0;
  for (const [name, filter, budget] of [["the first 50, filtered and sorted", { ...query, limit: 50 }, 1], ["all rows", {}, 5], ["all open rows, sorted", query, 5]]) {
    const page = await open(t, await site(t));
    await page.evaluate(async ([base, of]) => {
      window.client = (await import(`${base}/client.js`)).connect(base);
      window.state = window.client.state({ topic: "orders", subject: "42", ...of });
      window.state.watchChanges(() => window.state.getSnapshot());
    }, [bridge.url, filter]);
    await becomes(page, "state.getStatus().phase", "live");

    const session = await page.context().newCDPSession(page);
    await session.send("Performance.enable", { timeDomain: "threadTicks" });
    const busy = async () => (await session.send("Performance.getMetrics")).metrics.find((metric) => metric.name === "TaskDuration").value * 1000;
    const shown = await page.evaluate("state.getSnapshot().slice(0, 50).map(({ value }) => value.id)");
    const before = await busy();
    for (let change = 0; change < CHANGES; change++) {
      // Every other change is to a row that was on the screen. Each is a commit in a frame of its own.
      await bridge.publish("orders/42", row(change % 2 ? shown[change % 50] : (change * 331) % ROWS, ++turn * 5));
      await new Promise((resolve) => setTimeout(resolve, 20));
    }
    await page.evaluate("client.caughtUp()");
    const cost = ((await busy()) - before) / CHANGES;
    t.diagnostic(`${name}: ${cost.toFixed(2)} ms of the main thread's CPU time`);
    assert.ok(cost < budget, `${name}: ${cost} ms`);
    await page.close();
  }
});
