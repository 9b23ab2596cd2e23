// A pattern as the subject, on a topic with wildcards.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ORDERS, change, control, insert, serve } from "./support/bridge.js";
import { becomes } from "./support/browser.js";
import { watch } from "./support/watch.js";

test("a pattern's store keeps each subject's entities apart, and its events and history have their own subjects", async (t) => {
  const bridge = await serve(t, { topics: [{ ...ORDERS, wildcards: true }] });
  for (const subject of ["eu.1", "eu.2", "eu.3", "us.1"]) await bridge.publish(`orders/${subject}`, insert("same"));
  const filter = { topic: "orders", subject: "eu.*" };
  const page = await watch(t, bridge.url, { filter });
  await page.evaluate((of) => {
    window.subjects = [];
    window.client.subscribe({ ...of, since: 0 }, { onEvent: ({ subject }) => window.subjects.push(subject) });
  }, filter);
  const ENTITIES = "state.getSnapshot().map(({ subject, key }) => subject + ' ' + key)";
  await becomes(page, `[${ENTITIES}, subjects]`, [["eu.1 same", "eu.2 same", "eu.3 same"], ["eu.1", "eu.2", "eu.3"]]);
  assert.deepEqual(await page.evaluate((of) => window.client.history(of).then(({ events }) => events.map(({ subject }) => subject)), filter), ["eu.1", "eu.2", "eu.3"]);

  await bridge.publish("orders/eu.2", control("snapshot-start"), insert("fresh"));
  await bridge.publish("orders/eu.1", control("reset"));
  await bridge.publish("orders/eu.2", control("snapshot-end"));
  await bridge.publish("orders/us.1", change("delete", "same"));
  await becomes(page, ENTITIES, ["eu.3 same", "eu.2 fresh"]);
  assert.deepEqual(await page.evaluate("[state.getSnapshot(), phases]"), [await bridge.entities("orders/eu.*"), ["live"]]);

  await bridge.replaceStream();
  await becomes(page, "phases.at(-1)", "incomplete");
  await bridge.publish("orders/eu.2", control("reset"), insert("after"));
  await becomes(page, "[keys().at(-1), phases.at(-1)]", ["after", "incomplete"]);
});
