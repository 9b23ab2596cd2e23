// What the console says of the relay from Postgres.
import { test } from "node:test";
import { API_KEY, serve } from "./support/bridge.js";
import { openConsole, says, signIn } from "./support/console.js";

test("the console warns when Postgres is down, the outbox is behind, or rows are parked", async (t) => {
  // No server listens in this directory.
  const page = await openConsole(t, await serve(t, { console: true, postgres: { url: "host=/nonexistent" } }));
  await signIn(page, { key: API_KEY });
  await says(page, "#trouble", /^Postgres is down/);

  await page.route("**/admin/status", async (route) => {
    const status = await (await route.fetch()).json();
    await route.fulfill({ json: { ...status, outbox: { ...status.outbox, ready: true, age_seconds: 120.2, parked: 3 } } });
  });
  await says(page, "#trouble", /^The oldest change in the outbox has waited for 2 minutes\. .* holds 3 rows /);
  await page.unrouteAll({ behavior: "ignoreErrors" });
});
