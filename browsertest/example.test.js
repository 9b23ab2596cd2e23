// The order board, started by the command in its README.
import assert from "node:assert/strict";
import { test } from "node:test";
import { open, shows } from "./support/browser.js";
import { root } from "./support/paths.js";
import { launch } from "./support/process.js";

test("in the example, two shops see different boards, and a revocation or a logout empties one at once", async (t) => {
  const app = launch("go", ["run", "./examples/orderboard", "-listen", "127.0.0.1:0"], { cwd: root });
  t.after(() => app.kill("SIGINT"));
  const url = await app.printed(/is at (\S+)\n/);

  const [manager, cook, other] = await Promise.all(["harbour manager", "harbour cook", "market cook"].map(async (name) => {
    const page = await open(t, url);
    await page.getByRole("button", { name }).click();
    await shows(page, "#phase", ["live"]);
    return page;
  }));
  async function order(page, item) {
    await page.getByLabel("New order").fill(item);
    await page.getByRole("button", { name: "Add order" }).click();
  }

  await order(manager, "<b>two</b> teas");
  await order(other, "one soup");
  await cook.getByRole("button", { name: "Start" }).click();
  for (const page of [manager, cook]) await shows(page, "#preparing span", ["<b>two</b> teas"]);
  await shows(other, "li span", ["one soup"]);
  await shows(cook, "li span", ["<b>two</b> teas"]);

  const status = (page, path, request) => page.evaluate(async (args) => (await fetch(...args)).status, [path, request]);
  assert.equal(await status(other, "/realtime/state/orders/harbour"), 403);
  assert.equal(await status(other, "/access?id=harbour-cook&access=remove", { method: "POST" }), 403);
  assert.equal(await status(cook, "/orders/1", { method: "PUT", body: '{"item":"tea","stage":"lost"}' }), 422);

  const asked = Date.now();
  await manager.getByRole("button", { name: "access away" }).click();
  await shows(cook, "li span", []);
  const took = Date.now() - asked;
  t.diagnostic(`the board emptied ${took} ms after the click`);
  assert.ok(took < 10_000, "the board waited for the bridge's recheck");
  await shows(cook, "#phase", ["failed"]);
  assert.equal(await status(cook, "/orders/1", { method: "DELETE" }), 403);
  await shows(manager, "li span", ["<b>two</b> teas"]);

  await manager.getByRole("button", { name: "access again" }).click();
  await manager.getByRole("button", { name: "access away" }).waitFor();
  await cook.reload();
  await cook.getByRole("button", { name: "Done" }).click();
  await cook.getByRole("button", { name: "Serve" }).click();
  await shows(manager, "li span", []);

  const [{ name, value }] = await other.context().cookies();
  const secondTab = await other.context().newPage();
  await secondTab.goto(url);
  await shows(secondTab, "li span", ["one soup"]);
  await other.getByRole("button", { name: "Log out" }).click();
  await other.getByRole("button", { name: "market cook" }).waitFor();
  const withOldCookie = await fetch(`${url}/realtime/state/orders/market`, { headers: { Cookie: `${name}=${value}` } });
  assert.equal(withOldCookie.status, 401);
  await shows(secondTab, "li span", []);
  await other.getByRole("button", { name: "market cook" }).click();
  await shows(other, "li span", ["one soup"]);
  assert.deepEqual([manager, cook, other].flatMap((page) => page.errors), []);
});
