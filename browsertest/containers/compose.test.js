import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { open, shows } from "../support/browser.js";
import { sample } from "../support/manual.js";
import { eventually } from "../support/wait.js";
import { order, sh } from "./shell.js";

const command = sample("docs/operate.md", "docker compose").trim();
const up = (flags = "") => sh(`${command.replace("docker compose", `docker-compose ${flags}`)} --detach --no-build --pull never`);
const inspect = (service, field) => sh(`podman inspect --format '{{${field}}}' jetbridge-${service}-1`);
const KEYS = "tbody td:first-child";
const DEMO = ["demo-1", "demo-2", "demo-3"];

function cleanUp(t) {
  t.after(async () => {
    if (!t.passed) t.diagnostic(await sh("docker-compose --profile postgres logs --tail 30"));
    await sh("docker-compose --profile postgres down --volumes");
  });
}

/** Runs the command that the page prints. */
async function followThePage(page) {
  await sh((await page.locator("pre").textContent()).replace("docker compose", "docker-compose"));
}

async function keepsChanging(page) {
  const before = await page.locator("tbody").textContent();
  await eventually(async () => assert.notEqual(await page.locator("tbody").textContent(), before));
  await shows(page, "#status", ["live"]);
}

test("docker compose up shows a live page, which outlasts killed containers and a down", async (t) => {
  cleanUp(t);
  await up();
  for (const service of ["nats", "jetbridge", "page"]) {
    await eventually(async () => assert.equal(await inspect(service, ".State.Health.Status"), "healthy"));
  }
  const page = await open(t, "http://127.0.0.1:3000");
  await shows(page, KEYS, DEMO);
  await keepsChanging(page);
  await followThePage(page);
  await shows(page, KEYS, [...DEMO, "mine"]);
  const publish = (key) => fetch("http://127.0.0.1:8080/publish/orders/42", { method: "POST", headers: { Authorization: `Bearer ${key}` }, body: order("posted") });
  assert.equal((await publish("")).status, 403);

  // A kill by Podman would count as a stop, after which no restart policy applies.
  for (const service of ["jetbridge", "nats"]) {
    const pid = Number(await inspect(service, ".State.Pid"));
    assert.ok(pid > 1);
    process.kill(pid, "SIGKILL");
    await eventually(async () => assert.equal(await inspect(service, ".RestartCount"), "1"));
    await eventually(() => sh(`docker-compose exec producer jetbridge pub orders.42 '${order(`no-${service}`)}'`));
  }
  const kept = [...DEMO, "mine", "no-jetbridge", "no-nats"];
  await shows(page, KEYS, kept);

  await sh("docker-compose down");
  await shows(page, "#status", ["stale"]);
  const key = randomUUID();
  await sh("docker-compose up --detach --no-build --pull never", { env: { ...process.env, JETBRIDGE_API_KEY: key } });
  assert.equal((await publish(key)).status, 200);
  await shows(page, KEYS, [...kept, "posted"]);
  await keepsChanging(page);
  await page.reload();
  await shows(page, KEYS, [...kept, "posted"]);
  assert.deepEqual(page.errors, []);
});

test("with the Postgres profile, an insert in psql appears on a page", async (t) => {
  cleanUp(t);
  await up("--profile postgres");
  const page = await open(t, "http://127.0.0.1:3000/issues.html");
  await shows(page, KEYS, ["1"]);
  await shows(page, "#status", ["live"]);
  await followThePage(page);
  await shows(page, KEYS, ["1", "2"]);
  assert.match(await page.locator("tbody").textContent(), /Try jetbridge/);
  assert.deepEqual(page.errors, []);
});
