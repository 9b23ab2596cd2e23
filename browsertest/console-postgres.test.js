// What the console says of the relay from Postgres.
import { test } from "node:test";
import { API_KEY, serve } from "./support/bridge.js";
import { openConsole, says, signIn } from "./support/console.js";

test("the console shows Postgres's problems, loads and slots", async (t) => {
  // No server listens in this directory.
  const page = await openConsole(t, await serve(t, { console: true, postgres: { url: "host=/nonexistent" } }));
  await signIn(page, { key: API_KEY });
  await says(page, "#trouble", /^Postgres is not ready\. .*nonexistent/);

  await page.route("**/admin/status", async (route) => {
    const status = await (await route.fetch()).json();
    const outbox = {
      ready: true, active: true, age_seconds: 120.2, parked: 3,
      tables: [{ topic: "issues", table: "<b>issues</b>", parked: 3, load: { running: true, rows: 2000, total: 5000, published: 7 } }],
      slots: [{ name: "jetbridge_left", active: false, lag_seconds: 120, retained_bytes: 2 ** 30 }],
    };
    await route.fulfill({ json: { ...status, outbox } });
  });
  await says(page, "#trouble", /^Pages are 2 minutes behind the database\. .* holds 3 rows /);
  await says(page, "#postgres-summary", /^loading issues$/);
  await page.click("#postgres summary");
  await says(page, "#postgres-lines", /from <b>issues<\/b>\. Read 2,000 of about 5,000 rows\. 3 rows parked\.\s*idle jetbridge_left of another bridge keeps 1/i);
  await page.unrouteAll({ behavior: "ignoreErrors" });
});
