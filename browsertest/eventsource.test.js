// A bare EventSource, with no library.
import assert from "node:assert/strict";
import { test } from "node:test";
import { insert, serve } from "./support/bridge.js";
import { becomes, open, site } from "./support/browser.js";
import { relay } from "./support/network.js";

test("a bare EventSource gets every event once across kill -9, a change of bridge and a cut in mid-replay", async (t) => {
  const home = await serve(t);
  const [first, second] = await Promise.all([1, 2].map(() => serve(t, { nats: { url: home.natsURL } })));
  const target = { port: first.port };
  const network = await relay(t, target);
  const page = await open(t, await site(t));
  await page.evaluate((url) => {
    const seen = (window.seen = { ids: [], notices: [], cuts: [] });
    const source = new EventSource(`${url}/events?topic=orders:a&topic=orders:b`);
    source.onerror = () => seen.cuts.push(seen.ids.length);
    source.onmessage = ({ data }) => {
      const { id, truncated } = JSON.parse(data);
      if (id) seen.ids.push(id);
      else seen.notices.push(truncated);
    };
  }, network.url);
  await becomes(page, "seen.notices", [false, false]);
  const ids = await home.publish("orders/a", insert("live"));
  await becomes(page, "seen.ids", ids);

  await first.kill();
  for (const subject of "abab") ids.push(...await home.publish(`orders/${subject}`, ...Array.from({ length: 250 }, (_, key) => insert(key, "x".repeat(300)))));
  target.port = second.port;
  await network.cutAfter(200_000, () => becomes(page, "seen.ids.length > 1", true));
  await becomes(page, `seen.ids.length >= ${ids.length}`, true);
  ids.push(...await home.publish("orders/b", insert("live again")));
  await becomes(page, "seen.ids", ids);
  const { cuts, notices } = await page.evaluate("seen");
  assert.ok(cuts.some((count) => count > 1 && count < 1001), `no cut fell in the replay: ${cuts}`);
  assert.ok(!notices.includes(true));
});
