// The issue tracker with its 100,000 issues, started by the command in its guide.
import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { becomes, open, shows } from "./support/browser.js";
import { sample } from "./support/manual.js";
import { binary, root } from "./support/paths.js";
import { launch, scratch } from "./support/process.js";
import { PHONE, outOfView, screenshot } from "./support/screen.js";
import { eventually } from "./support/wait.js";

const example = join(root, "examples", "tracker");
const [command, ...words] = sample("docs/tracker.md", "npm start").trim().split(" ");
const app = launch(command, words, { cwd: root, env: { ...process.env, PORT: "0", JETBRIDGE_BIN: binary } });
const url = await app.printed(/is at (\S+)\n/);
const bridge = await app.printed(/Bridge +(\S+)\n/);
const database = await app.printed(/psql '(.+)'\n/);
const db = new (createRequire(join(example, "package.json"))("pg").Pool)({ connectionString: database });
db.on("error", () => {}); // Postgres may end before an idle connection has closed.
after(async () => {
  if (!db.ended) await db.end();
  await app.kill("SIGINT");
});

const sql = async (text, ...values) => (await db.query({ text, values, rowMode: "array" })).rows.flat();
const npm = (...args) => promisify(execFile)("npm", ["run", "--silent", ...args], { cwd: example });
const button = (within, name) => within.getByRole("button", { name, exact: typeof name === "string" });
const row = (page, title) => page.locator("#issues li", { hasText: title });
const list = (page, ...titles) => shows(page, "#issues b", titles);
const failures = (page, ...texts) => shows(page, "#failures span", texts);
const choose = (page, label, value) => page.locator(".list").getByLabel(label, { exact: true }).selectOption(value);
const live = (page) => shows(page, "#phase", ["Live"]);
const loginOf = (page) => page.evaluate(async () => (await (await fetch("/api/login")).json()).id);
const call = (page, login, method, path, body) => page.evaluate(async ([to, request]) => {
  const response = await fetch(to, request);
  return [response.status, await response.text()];
}, [`/api/${path}`, { method, headers: { Login: login, "Content-Type": "application/json" }, body: JSON.stringify(body) }]);

/** The hours of back-off keep the page stale while the app stays in reach. */
const BREAK_CONNECTION = "Math.random = () => 20000, dispatchEvent(new Event('offline'))";

async function logIn(t, name) {
  const page = await open(t, url);
  await button(page, new RegExp(name)).click();
  await live(page);
  t.after(() => assert.deepEqual(page.errors, []));
  return page;
}

/** Leaves globex with these open issues, the first of them newest. */
async function globex(t, ...titles) {
  await sql("delete from issues where tenant = 'globex'");
  await sql(`insert into issues (id, tenant, author, title, created_at)
    select gen_random_uuid(), 'globex', 'kim', title, now() - n * interval '1 minute' from unnest($1::text[]) with ordinality as t (title, n)`, titles);
  const page = await logIn(t, "kim");
  await list(page, ...titles);
  return page;
}

async function secondTab(page) {
  const tab = await page.context().newPage();
  await tab.goto(url);
  await live(tab);
  return tab;
}

async function enter(page, label, text) {
  await page.getByLabel(label, { exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

/** Waits until the app has had every write of the page so far, as they go in order, and returns globex's other rows. */
async function saved(page) {
  await enter(page, "New issue", "last");
  await eventually(async () => assert.equal((await sql("delete from issues where tenant = 'globex' and title = 'last' returning 1")).length, 1));
  return sql("select title || ':' || status from issues where tenant = 'globex' order by created_at desc");
}

/** Records each different text that the elements have, from now on. */
const record = (page, selector) => page.evaluate((all) => {
  const read = () => [...document.querySelectorAll(all)].map((element) => element.textContent).join();
  const screens = (window.screens = [read()]);
  new MutationObserver(() => screens.at(-1) === read() || screens.push(read())).observe(document.body, { subtree: true, childList: true, characterData: true });
}, selector);

test("filters, orders and Load more show what SQL selects from 100,000 issues, and read only a little", async (t) => {
  const ann = await logIn(t, "ann");
  await shows(ann, "#total", ["100,000 issues"]);
  const read = () => ann.evaluate(() => window.rowsRead ?? 0);
  await ann.addInitScript(() => {
    const { fetch: plain } = window;
    window.fetch = async (...args) => {
      const response = await plain(...args);
      const { events = [] } = response.url.includes("/state/") ? await response.clone().json() : {};
      window.rowsRead = (window.rowsRead ?? 0) + events.length;
      return response;
    };
  });
  const step = async (name, act, where, order, limit) => {
    const began = Date.now();
    await ann.evaluate("window.rowsRead = 0");
    await act();
    await list(ann, ...(await sql(`select title from issues where tenant = 'acme' and ${where} order by ${order} limit ${limit}`)));
    const [took, rows] = [Date.now() - began, await read()];
    t.diagnostic(`${name}: ${took} ms, ${rows} rows read`);
    assert.ok(rows < 1000, `${name} read ${rows} rows`);
  };
  const more = () => button(ann, "Load more").click();
  await step("load", () => ann.reload(), "true", "created_at desc", 50);
  assert.ok((await read()) >= 50, "the reads are not counted");
  await step("more", more, "true", "created_at desc", 100);
  await step("status", () => choose(ann, "Status", "open"), "status = 'open'", "created_at desc", 50);
  await step("oldest", () => choose(ann, "Sort", "oldest"), "status = 'open'", "created_at", 50);
  await step("priority", () => choose(ann, "Priority", "high"), "status = 'open' and priority = 'high'", "created_at", 50);
  await step("by title", () => choose(ann, "Sort", "title"), "status = 'open' and priority = 'high'", "title", 50);
  const found = "status = 'open' and priority = 'high' and title ilike '%DARK mode%'";
  await step("search", () => ann.getByLabel("Search").fill("DARK mode"), found, "title", 50);
  await step("more", more, found, "title", 100);
  const change = (set, where) => sql(`update issues set ${set} where id in (select id from issues where tenant = 'acme' and ${where})`);
  await step("rows leave", () => change("status = 'done'", `${found} order by title limit 30`), found, "title", 100);
  await step("a row enters", () => change("title = 'A dark mode', status = 'open', priority = 'high'", "true order by created_at limit 1"), found, "title", 100);
  await step("reload", () => ann.reload(), found, "title", 50);
  await ann.getByLabel("Search").fill("no such words");
  await shows(ann, ".empty, .more", ["No issue matches."]);
});

test("an issue is added, changed, discussed and deleted; only its tenant sees it, and who is online", async (t) => {
  const [ann, bob, kim] = [await logIn(t, "ann"), await logIn(t, "bob"), await globex(t, "theirs")];
  await shows(ann, "#online li", ["ann", "bob"]);
  await shows(kim, "#online li", ["kim"]);
  await button(ann.locator("#issues li").nth(1), /2\d{3}/).click();
  await becomes(ann, "document.querySelectorAll('#comments li').length", 2);
  await screenshot(ann, "tracker");

  await enter(ann, "New issue", "<b>Bold</b> plan");
  for (const page of [ann, bob]) await button(page, /<b>Bold<\/b> plan/).click();
  await enter(bob, "New comment", "I will take it");
  await shows(ann, "#comments p", ["I will take it"]);
  await bob.locator("aside").getByLabel("Priority").selectOption("high");
  await button(ann, "Rename").click();
  await enter(ann, "Title", "Plain plan");
  await shows(bob, "#issues li:first-child :is(b, .priority), h2", ["Plain plan", "high", "Plain plan"]);
  await list(kim, "theirs");

  const [id] = await sql("select id from issues where title = 'Plain plan'");
  const login = await loginOf(kim);
  const [, token] = await call(kim, login, "GET", "token");
  const status = async (path) => (await fetch(`${bridge}/state/${path}?limit=1`, { headers: { Authorization: `Bearer ${token}` } })).status;
  assert.deepEqual(await Promise.all(["issues/globex", "issues/acme", "comments/acme", "online/acme", "issues"].map(status)), [200, 403, 403, 403, 403]);
  assert.equal((await call(kim, login, "PATCH", `issues/${id}`, { title: "taken" }))[0], 404);
  assert.equal((await call(kim, login, "PUT", `comments/${crypto.randomUUID()}`, { issue_id: id, body: "hello" }))[0], 422);
  await call(kim, login, "DELETE", `issues/${id}`);
  assert.deepEqual(await sql("select title from issues where id = $1", id), ["Plain plan"]);

  // The cascade is one transaction, so nobody sees a comment without its issue.
  await bob.getByLabel("New comment").fill("half a thou");
  for (const page of [ann, bob]) await record(page, "h2, #comments p");
  ann.once("dialog", (dialog) => dialog.accept());
  await button(ann, "Delete").click();
  await shows(bob, "aside .empty", ["This issue has been deleted."]);
  for (const page of [ann, bob]) await becomes(page, "screens", ["Plain plan,I will take it", ""]);
  await button(bob, "Comment").click();
  await failures(bob, "Add “half a thou”: that issue has been deleted.");
  await shows(bob, "#failures button", ["Dismiss"]);
});

test("a write shows before the app has it, and settles with no flicker", async (t) => {
  const kim = await globex(t, "one");
  await record(kim, "#issues b, .advance");
  let release;
  const held = new Promise((resolve) => (release = resolve));
  await kim.route("**/api/issues/*", (route) => held.then(() => route.continue()));
  await enter(kim, "New issue", "two");
  await button(row(kim, "two"), "Start").click();
  await shows(kim, ".advance", ["Finish", "Start"]);
  assert.deepEqual(await sql("select title from issues where tenant = 'globex'"), ["one"]);
  release();
  await eventually(async () => assert.deepEqual(await sql("select status from issues where tenant = 'globex' and title = 'two'"), ["started"]));
  // Only once the writes have settled can the row show a later change.
  await sql("update issues set title = 'second' where tenant = 'globex' and title = 'two'");
  await becomes(kim, "screens", ["one,Start", "two,Start,one,Start", "two,Finish,one,Start", "second,Finish,one,Start"]);
});

test("when someone else starts an issue first, a click 150 ms later does not start the next", async (t) => {
  const kim = await globex(t, "one", "two");
  await choose(kim, "Status", "open");
  await button(row(kim, "one"), "Start").hover();
  const animations = await kim.context().newCDPSession(kim);
  await animations.send("Animation.setPlaybackRate", { playbackRate: 0 });
  await sql("update issues set status = 'started' where tenant = 'globex' and title = 'one'");
  await list(kim, "two");
  await kim.evaluate("document.getAnimations().forEach((animation) => (animation.currentTime = 150))");
  await kim.mouse.down();
  await kim.mouse.up();
  assert.deepEqual(await saved(kim), ["one:started", "two:open"]);
  await animations.send("Animation.setPlaybackRate", { playbackRate: 1 });
  await list(kim, "two");
  await button(row(kim, "two"), "Start").click();
  await list(kim);
});

test("a held Enter and a double click each move an issue on by one stage", async (t) => {
  const kim = await globex(t, "one", "two");
  await button(row(kim, "one"), "Start").focus();
  await kim.keyboard.down("Enter");
  await shows(kim, ".advance", ["Finish", "Start"]);
  await kim.keyboard.down("Enter");
  await kim.keyboard.up("Enter");
  await button(row(kim, "two"), "Start").dblclick();
  assert.deepEqual(await saved(kim), ["one:started", "two:started"]);
});

test("on a dead network each failed write stays in view, with its text, until it is retried or dismissed", async (t) => {
  const titles = Array.from({ length: 20 }, (_, n) => `issue ${n + 10}`);
  const kim = await globex(t, ...titles);
  await kim.setViewportSize(PHONE);
  await kim.route("**/api/**", (route) => route.abort());
  await kim.evaluate(BREAK_CONNECTION);
  await shows(kim, "#phase", ["Reconnecting…"]);
  for (const title of ["one", "two"]) await enter(kim, "New issue", title);
  await failures(kim, "Add “one”: the app does not answer.", "Add “two”: the app does not answer.");
  await button(kim, /issue 22/).click();
  await button(kim, "Rename").click();
  await enter(kim, "Title", "renamed");
  await button(kim, "Close").click();
  const failed = ["Add “one”", "Add “two”", "Rename to “renamed”"].map((what) => `${what}: the app does not answer.`);
  await failures(kim, ...failed);
  await list(kim, ...titles);
  assert.ok(await kim.evaluate("scrollY > 0"));
  assert.deepEqual(await outOfView(kim, "#failures *"), []);
  await screenshot(kim, "tracker-failures");

  await kim.unroute("**/api/**");
  await kim.evaluate("dispatchEvent(new Event('online'))");
  await live(kim);
  await failures(kim, ...failed);
  await button(kim, "Dismiss").first().click();
  for (const left of [2, 3]) {
    await button(kim, "Retry").first().click();
    await failures(kim, ...failed.slice(left));
  }
  await list(kim, "two", ...titles.with(12, "renamed"));
});

test("a retry after a lost reply adds an issue once", async (t) => {
  const kim = await globex(t);
  await kim.route("**/api/issues/*", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await enter(kim, "New issue", "one");
  await failures(kim, "Add “one”: the app does not answer.");
  await button(kim, "Retry").click();
  assert.deepEqual(await saved(kim), ["one:open"]);
  await failures(kim);
});

test("it fits a phone, and a title of spaces is stopped in its field, and by the app", async (t) => {
  const ann = await logIn(t, "ann");
  await ann.setViewportSize(PHONE);
  await button(ann, "Load more").waitFor();
  assert.deepEqual(await outOfView(ann, "header *, form *, .filters > *, #issues li:first-child > *"), []);
  assert.equal(await ann.evaluate("document.documentElement.scrollWidth"), PHONE.width);
  await screenshot(ann, "tracker-phone");
  await enter(ann, "New issue", "   ");
  assert.equal(await ann.getByLabel("New issue").evaluate((input) => input.validity.patternMismatch), true);
  assert.deepEqual(await call(ann, await loginOf(ann), "PUT", `issues/${crypto.randomUUID()}`, { title: " ", priority: "low" }), [422, "a title needs 1 to 200 characters"]);
  await ann.locator(".open-issue").first().click();
  await enter(ann, "New comment", "w".repeat(100));
  await button(ann, "Rename").click();
  assert.deepEqual(await outOfView(ann, "aside, aside *"), []);
  await screenshot(ann, "tracker-phone-issue");
});

test("a tab with a broken connection is told of a logout, keeps nothing for the next user, and cannot act as them", async (t) => {
  const kim = await globex(t, "theirs");
  const tab = await secondTab(kim);
  const oldLogin = await loginOf(tab);
  await tab.getByLabel("New issue").fill("a secret");
  await tab.evaluate(BREAK_CONNECTION);
  await shows(tab, "#phase", ["Reconnecting…"]);
  await kim.goto(`${url}/?later`);
  await button(kim, /Log out/).click();
  await becomes(tab, "document.body.innerText.trim()", "You are no longer logged in as kim. Continue");
  assert.equal(await tab.locator("input, button, li").count(), 0);
  await button(kim, /ann/).waitFor();
  await screenshot(kim, "tracker-login");
  await kim.evaluate("history.back()");
  await eventually(async () => assert.equal(await kim.evaluate("navigation.canGoForward && document.querySelector('.card') && !document.querySelector('li')"), true));

  await kim.goto(url);
  await button(kim, /ann/).click();
  await live(kim);
  for (const [method, path] of [["DELETE", "login"], ["GET", "token"], ["PUT", `issues/${crypto.randomUUID()}`]]) {
    assert.deepEqual(await call(tab, oldLogin, method, path), [401, "you are no longer logged in"]);
  }
  assert.equal((await call(kim, await loginOf(kim), "GET", "token"))[0], 200);
});

test("logging in as someone else empties the browser's other tabs", async (t) => {
  const first = await open(t, url);
  const tab = await first.context().newPage();
  await tab.goto(url);
  await button(tab, /kim/).click();
  await live(tab);
  await button(first, /bob/).click();
  await becomes(tab, "document.body.innerText.trim()", "You are no longer logged in as kim. Continue");
});

test("the row types are those that /schema gives, and the app type-checks", async () => {
  const file = join(scratch(), "rows.ts");
  await npm("types", "--", bridge, file);
  assert.equal(readFileSync(file, "utf8"), readFileSync(join(example, "web", "rows.ts"), "utf8"));
  await npm("typecheck").catch(({ stdout }) => assert.fail(stdout));
});

test("the app outlives the bridge, and a page that was loaded without one fills when it is back", async (t) => {
  const kim = await globex(t, "one");
  const tab = await secondTab(kim);
  // The bridge is back within seconds. Until the test lets go, it stays out of the tab's reach.
  await tab.route(`${bridge}/**`, (route) => route.abort());
  process.kill(Number(execFileSync("pgrep", ["-g", String(app.pid), "-f", "serve --config"], { encoding: "utf8" })), "SIGKILL");
  await tab.reload();
  await shows(tab, ".empty", ["Loading…"]);
  await enter(kim, "New issue", "two");
  await list(kim, "two", "one");
  await app.printed(/(starting it again)/);
  await tab.unroute(`${bridge}/**`);
  for (const page of [tab, kim]) {
    await live(page);
    await list(page, "two", "one");
    await failures(page);
  }
});

test("Ctrl-C ends Postgres and the bridge, and removes their data", async () => {
  await db.end();
  await app.kill("SIGINT");
  await eventually(() => assert.equal(existsSync(new URL(database).searchParams.get("host")), false));
  await assert.rejects(fetch(`${bridge}/readyz`));
});
