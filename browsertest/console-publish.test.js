// The console's publish form.
import assert from "node:assert/strict";
import { test } from "node:test";
import { dev } from "./support/bridge.js";
import { becomes } from "./support/browser.js";
import { openConsole, press, says } from "./support/console.js";

const stored = async (bridge) => (await bridge.call("/admin/status")).messages;

test("a double click, a held key or Enter pressed twice publishes once, and a later press publishes again", async (t) => {
  const bridge = await dev(t);
  const page = await openConsole(t, bridge);
  await says(page, "#tail-empty", /Waiting/);
  const twice = [
    () => press(page, "Publish"),
    () => page.locator("#publish-button").press("Enter"),
    () => page.locator("#publish-subject").press("Enter"),
    () => page.locator("#message").press("Control+Enter"),
  ];
  for (const [index, act] of twice.entries()) {
    // A held key repeats for longer than the pause that ends a press.
    for (const ms of [0, 600, 1200]) {
      await page.clock.setFixedTime(10_000 * (index + 1) + ms);
      await act();
      await says(page, "#publish-result", new RegExp(`Published as id ${index + 1}`));
    }
  }
  assert.deepEqual([page.requests.filter((url) => url.includes("/publish/")).length, await stored(bridge)], [4, 4]);
});

test("after a lost answer, Retry does not store the message twice", async (t) => {
  const bridge = await dev(t);
  const page = await openConsole(t, bridge);
  await says(page, "#tail-empty", /Waiting/);
  await page.route("**/publish/**", async (route) => {
    await route.fetch();
    await route.abort();
  }, { times: 1 });
  await press(page, "Publish");
  await says(page, "#publish-result", /may have been stored/);
  await press(page, "Retry");
  await says(page, "#publish-result", /Already published as id 1/);
  assert.equal(await stored(bridge), 1);
  await page.clock.setFixedTime(Date.now() + 2000);
  await press(page, "Publish");
  await says(page, "#publish-result", /Published as id 2/);
});

test("a draft that a sample replaced comes back by undo, or by its button", async (t) => {
  const page = await openConsole(t, await dev(t));
  const text = "document.getElementById('message').value";
  await page.locator("#message").fill('{"my": "draft"}');
  await press(page, "delete");
  assert.match(await page.evaluate(text), /"delete"/);
  await page.keyboard.press("Control+z");
  await becomes(page, text, '{"my": "draft"}');

  await press(page, "update");
  await press(page, "insert");
  await press(page, "my draft");
  await becomes(page, text, '{"my": "draft"}');
});
