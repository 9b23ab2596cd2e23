// The State view on more entities than it loads.
import assert from "node:assert/strict";
import { test } from "node:test";
import { change, dev, insert } from "./support/bridge.js";
import { shows } from "./support/browser.js";
import { openConsole, press, range, says } from "./support/console.js";

const KEYS = "#state-rows .key";

async function apply(page, fields) {
  for (const [label, text] of Object.entries(fields)) await page.getByLabel(label, { exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

test("a large state opens with its first rows, and a query reaches any row, stays live and is kept in the link", async (t) => {
  const bridge = await dev(t);
  for (let from = 0; from < 6000; from += 1000) await bridge.publish("orders/a", ...range(from, from + 999).map((n) => insert(n, { n: Number(n), odd: n % 2 === 1 })));
  const page = await openConsole(t, bridge, "#topic=orders&view=state");
  await says(page, "#state-count", /^6,000 entities, 2,000 loaded, showing 1–100$/);
  const limits = page.requests.filter((url) => url.includes("/state/")).map((url) => Number(new URL(url).searchParams.get("limit")));
  assert.ok(limits.length > 0 && limits.every((limit) => limit > 0 && limit < 3000), `it asked for ${limits}`);
  await page.getByLabel("Search").fill("order/5999");
  await says(page, "#state-empty", /Only the loaded rows were searched/);
  await page.getByLabel("Search").fill("");
  await press(page, "Load more");
  await says(page, "#state-count", /^6,000 entities, 4,000 loaded/);

  await apply(page, { Order: "-n, odd" });
  await shows(page, KEYS, range(5999, 5900));
  await press(page, "Next");
  await shows(page, KEYS, range(5899, 5800));

  await apply(page, { Where: '{"odd": true, "n": {"$gt": 5994}}', Type: "order" });
  await shows(page, KEYS, ["5999", "5997", "5995"]);
  await bridge.publish("orders/a", change("update", "5997", { n: 5997, odd: false }), insert("new", { n: 5996, odd: true }), change("insert", "cart", { n: 7000, odd: true }, "cart"));
  await shows(page, KEYS, ["5999", "new", "5995"]);

  const other = await openConsole(t, bridge, new URL(page.url()).hash);
  await shows(other, KEYS, ["5999", "new", "5995"]);
  assert.equal(await other.getByLabel("Where").inputValue(), '{"odd": true, "n": {"$gt": 5994}}');
  await page.goBack();
  await says(page, "#state-count", /^6,002 entities/);
  assert.equal(await page.getByLabel("Where").inputValue(), "");
});

test("a bad query names its place, and one that matches nothing says so", async (t) => {
  const bridge = await dev(t);
  await bridge.publish("orders/a", insert("only", { n: 1 }));
  const page = await openConsole(t, bridge, "#topic=orders&view=state");
  for (const [where, message] of [['{"n":{"$over":1}}', /where\/n\/\$over: .*Correct the query/], ["{n: 1}", /where.*JSON.*Correct the query/], ['{"n":2}', /^No entity matches/]]) {
    await apply(page, { Where: "" });
    await shows(page, KEYS, ["only"]);
    await apply(page, { Where: where });
    await says(page, "#state-empty", message);
    await shows(page, KEYS, []);
  }
});
