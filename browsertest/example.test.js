// The order board, started by the command in its README.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test } from "node:test";
import { becomes, open, shows } from "./support/browser.js";
import { root } from "./support/paths.js";
import { launch } from "./support/process.js";
import { PHONE, outOfView, screenshot } from "./support/screen.js";
import { eventually } from "./support/wait.js";

const prebuilt = process.env.JETBRIDGE_BIN ? ["-jetbridge", process.env.JETBRIDGE_BIN] : [];
const app = launch("go", ["run", "./examples/orderboard", "-listen", "127.0.0.1:0", ...prebuilt], { cwd: root });
after(() => app.kill("SIGINT"));
const url = await app.printed(/is at (\S+)\n/);

const button = (within, name) => within.getByRole("button", { name });
const card = (page, item) => page.locator("li", { hasText: item });
const board = (page, ...items) => shows(page, "li span", items);
const failures = (page, ...texts) => shows(page, "#writes span", texts);
const status = (page, path, request) => page.evaluate(async (args) => (await fetch(...args)).status, [path, request]);
const put = (page, path, value) => status(page, path, { method: "PUT", body: JSON.stringify(value) });

/** The hours of back-off keep the board stale while the app stays in reach. */
const BREAK_CONNECTION = "Math.random = () => 20000, dispatchEvent(new Event('offline'))";

async function logIn(t, name) {
  const page = await open(t, url);
  await button(page, name).click();
  await shows(page, "#phase", ["Live"]);
  return page;
}

/** Logs in the harbour's manager and cook, on a board with only these orders. */
async function harbour(t, ...items) {
  const [manager, cook] = await Promise.all([logIn(t, "harbour manager"), logIn(t, "harbour cook")]);
  const { events } = await manager.evaluate(async () => (await fetch("/realtime/state/orders/harbour")).json());
  for (const { data: { key, value } } of events) await put(manager, `/shops/harbour/orders/${key}`, { ...value, stage: "gone" });
  for (const item of items) await put(manager, `/shops/harbour/orders/${crypto.randomUUID()}`, { item, stage: "ready" });
  for (const page of [manager, cook]) await board(page, ...items);
  t.after(() => assert.deepEqual([...manager.errors, ...cook.errors], []));
  return [manager, cook];
}

async function order(page, item) {
  await page.getByLabel("New order").fill(item);
  await button(page, "Add order").click();
}

/** Waits until every write so far has reached the page, which then shows these orders. */
async function settles(page, ...items) {
  await put(page, `/shops/harbour/orders/${crypto.randomUUID()}`, { item: "last", stage: "ready" });
  await board(page, ...items, "last");
}

/** Lets the app take the page's next write, and drops the reply. Playwright's own fetch needs a tunnel, which the proxy refuses. */
function loseNextReply(page) {
  return page.route("**/shops/**", async (route, request) => {
    const { cookie } = await request.allHeaders();
    const reply = await fetch(request.url(), { method: request.method(), headers: { cookie }, body: request.postData() });
    assert.ok(reply.ok, await reply.text());
    await route.abort();
  }, { times: 1 });
}

async function secondTab(page) {
  const tab = await page.context().newPage();
  await tab.goto(url);
  await shows(tab, "#phase", ["Live"]);
  return tab;
}

test("an order is added, moved on and back, edited, served or cancelled, and only its shop sees it", async (t) => {
  const [manager, cook] = await harbour(t);
  const other = await logIn(t, "market cook");
  await order(manager, "<b>two</b> teas");
  await order(other, "one soup");
  await button(cook, "Start").click();
  await shows(manager, "#preparing span", ["<b>two</b> teas"]);
  await button(manager, "Back").click();
  await shows(cook, "#new span", ["<b>two</b> teas"]);
  await button(cook, "Edit").click();
  await cook.getByLabel("Order", { exact: true }).fill("three teas");
  await button(cook, "Save").click();
  await board(manager, "three teas");
  await board(other, "one soup");
  await button(other, "Cancel").click();
  await board(other);
  for (const step of ["Start", "Done", "Serve"]) await button(manager, step).click();
  await board(cook);

  assert.equal(await status(other, "/realtime/state/orders/harbour"), 403);
  assert.equal(await status(other, "/access?id=harbour-cook&access=remove", { method: "POST" }), 403);
  assert.equal(await put(other, "/shops/harbour/orders/1", { item: "tea", stage: "new" }), 403);
  assert.equal(await put(cook, "/shops/harbour/orders/1", { item: "tea", stage: "lost" }), 422);
});

test("a double click on Serve serves one order, though the next slides under the pointer", async (t) => {
  const [, cook] = await harbour(t, "tea", "soup");
  await button(card(cook, "tea"), "Serve").click();
  await board(cook, "soup");
  await cook.mouse.down({ clickCount: 2 });
  await cook.mouse.up({ clickCount: 2 });
  await settles(cook, "soup");
});

test("of two who cancel one order, the slower does not cancel the next", async (t) => {
  const [manager, cook] = await harbour(t, "tea", "soup");
  await button(card(cook, "tea"), "Cancel").hover();
  // The cook's click comes 150 ms after the event, however slow the machine is.
  const animations = await cook.context().newCDPSession(cook);
  await animations.send("Animation.setPlaybackRate", { playbackRate: 0 });
  await button(card(manager, "tea"), "Cancel").click();
  await board(cook, "soup");
  await cook.evaluate("document.getAnimations().forEach((animation) => (animation.currentTime = 150))");
  await cook.mouse.down();
  await cook.mouse.up();
  await settles(cook, "soup");

  await animations.send("Animation.setPlaybackRate", { playbackRate: 1 });
  await button(card(cook, "soup"), "Cancel").click();
  await board(manager, "last");
});

test("Enter held on Start moves an order on by one stage", async (t) => {
  const [, cook] = await harbour(t);
  await order(cook, "tea");
  await button(cook, "Start").focus();
  await cook.keyboard.down("Enter");
  await shows(cook, "#preparing span", ["tea"]);
  await cook.keyboard.down("Enter");
  await settles(cook, "tea");
  await shows(cook, "#preparing span", ["tea"]);
});

test("a double click or a retry after a lost reply adds an order once, and text typed during a save stays", async (t) => {
  const [, cook] = await harbour(t);
  const field = cook.getByLabel("New order");
  await field.fill("tea");
  await button(cook, "Add order").dblclick();
  await board(cook, "tea");

  await loseNextReply(cook);
  await order(cook, "soup");
  await failures(cook, "Add “soup”: the app does not answer.");
  await button(cook, "Retry").click();
  await failures(cook);

  await cook.route("**/shops/**", (route) => field.fill("half a pi").then(() => route.continue()), { times: 1 });
  await order(cook, "soup");
  await settles(cook, "tea", "soup", "soup");
  assert.equal(await field.inputValue(), "half a pi");
});

test("on a dead network each failed write stays in view, with its text, until it is retried or dismissed", async (t) => {
  const items = Array.from({ length: 15 }, (_, n) => `dish ${n + 10}`);
  const [manager, cook] = await harbour(t, ...items);
  await cook.setViewportSize(PHONE);
  await cook.route("**/shops/**", (route) => route.abort());
  await cook.evaluate(BREAK_CONNECTION);
  for (const item of ["tea", "soup"]) await order(cook, item);
  await button(card(cook, "dish 17"), "Edit").click();
  await cook.getByLabel("Order", { exact: true }).fill("pie");
  await button(cook, "Save").click();
  const failed = ["Add “tea”", "Add “soup”", "Change to “pie”"].map((what) => `${what}: the app does not answer.`);
  await failures(cook, ...failed);
  assert.ok(await cook.evaluate("scrollY > 0"));
  assert.deepEqual(await outOfView(cook, "#writes *"), []);
  await screenshot(cook, "board-failures");

  await cook.unroute("**/shops/**");
  await cook.evaluate("dispatchEvent(new Event('online'))");
  await shows(cook, "#phase", ["Live"]);
  await failures(cook, ...failed);
  await button(cook, "Dismiss").first().click();
  for (const left of [2, 3]) {
    await button(cook, "Retry").first().click();
    await failures(cook, ...failed.slice(left));
  }
  await board(manager, "soup", ...items.with(7, "pie"));
});

test("the editor fits a phone, and an order of spaces is stopped in its field", async (t) => {
  const [, cook] = await harbour(t, "tea");
  await screenshot(cook, "board");
  await cook.setViewportSize(PHONE);
  await order(cook, "   ");
  assert.equal(await cook.evaluate("item.validity.patternMismatch"), true);
  await button(cook, "Edit").click();
  assert.deepEqual(await outOfView(cook, "#editor, #editor *"), []);
  assert.equal(await cook.evaluate("editor.scrollWidth - editor.clientWidth + document.documentElement.scrollWidth"), PHONE.width);
  await screenshot(cook, "board-editor");
  await cook.getByLabel("Order", { exact: true }).fill(" ");
  await button(cook, "Save").click();
  assert.equal(await cook.evaluate("editor.open && edited.validity.patternMismatch"), true);
  await failures(cook);
});

test("the app outlives the bridge, and a page that was loaded without one fills when it is back", async (t) => {
  const [manager, cook] = await harbour(t, "tea");
  // The bridge is back within a second or so. Until the test lets go, the cook's page sees what the proxy answers meanwhile.
  await cook.route("**/realtime/**", (route) => route.fulfill({ status: 502 }));
  const bridge = execFileSync("pgrep", ["-g", String(app.pid), "-f", "serve --config"], { encoding: "utf8" });
  process.kill(Number(bridge), "SIGKILL");
  await app.printed(/(starting it again)/);
  assert.equal(await put(manager, "/shops/harbour/orders/while-down", { item: "soup", stage: "ready" }), 204);
  await cook.reload();
  await shows(cook, "#phase", ["Connecting…"]);
  await cook.unroute("**/realtime/**");
  for (const page of [cook, manager]) await board(page, "tea", "soup");
});

test("events swallow no click and leave the keyboard's focus, also on a card that moves", async (t) => {
  const [manager, cook] = await harbour(t, "tea", "soup");
  await button(card(cook, "tea"), "Back").hover();
  await cook.mouse.down();
  await order(manager, "cake");
  await board(cook, "cake", "tea", "soup");
  await cook.mouse.up();
  await shows(cook, "#preparing span", ["tea"]);

  await button(card(cook, "cake"), "Start").focus();
  await button(card(manager, "soup"), "Serve").click();
  await board(cook, "cake", "tea");
  await cook.keyboard.press("Enter");
  await shows(cook, "#preparing span", ["tea", "cake"]);
  await cook.keyboard.press("Enter");
  await shows(cook, "#ready span", ["cake"]);
});

test("stale cards look it, and a press on one brings no served order back", async (t) => {
  const [manager, cook] = await harbour(t, "tea");
  await cook.evaluate(BREAK_CONNECTION);
  await becomes(cook, "getComputedStyle(document.querySelector('li')).opacity", "0.5");
  await button(manager, "Serve").click();
  await board(manager);
  await button(cook, "Back").click();
  await failures(cook, "Back “tea”: someone else changed that order first.");
  await shows(cook, "#writes button:visible", ["Dismiss"]);
  await cook.evaluate("dispatchEvent(new Event('online'))");
  await shows(cook, "#phase", ["Live"]);
  await settles(cook);
});

test("a board empties at once when access is taken away, takes no orders, and recovers when it returns; the manager sees who is online", async (t) => {
  const [manager, cook] = await harbour(t, "tea");
  await shows(manager, "#online", ["Online: cook, manager"]);
  const asked = Date.now();
  await button(manager, "access away").click();
  await board(cook);
  const took = Date.now() - asked;
  t.diagnostic(`the board emptied ${took} ms after the click`);
  assert.ok(took < 10_000, "the board waited for the bridge's recheck");
  await shows(cook, "#phase", ["No access"]);
  await cook.getByText("You have no access").waitFor();
  assert.equal(await button(cook, "Add order").isDisabled(), true);
  assert.equal(await put(cook, "/shops/harbour/orders/1", { item: "tea", stage: "new" }), 403);
  await board(manager, "tea");
  await shows(manager, "#online", ["Online: manager"]);

  await button(manager, "access again").click();
  await board(cook, "tea");
  await shows(cook, ".notice:visible", []);
  await order(cook, "soup");
  await board(manager, "soup", "tea");
  for (const page of [manager, cook]) await shows(page, "#online", ["Online: cook, manager"]);
});

test("a logout empties every tab and says why, and Back shows no orders", async (t) => {
  const [, cook] = await harbour(t, "tea");
  const [{ name, value }] = await cook.context().cookies();
  const tab = await secondTab(cook);
  await cook.goto(`${url}/?later`);
  await button(cook, "Log out").click();
  await button(cook, "harbour cook").waitFor();
  assert.equal((await fetch(`${url}/realtime/state/orders/harbour`, { headers: { Cookie: `${name}=${value}` } })).status, 401);
  await board(tab);
  await shows(tab, ".notice:visible", ["You are no longer logged in as the harbour cook. Continue"]);

  await cook.evaluate("history.go(-2)");
  await eventually(async () => assert.equal(await cook.evaluate("document.querySelector('.login, #logged-out:not([hidden])') && !document.querySelector('li')"), true));
});

test("a board that loses its access closes the editor, and says so when its user then logs out", async (t) => {
  const [manager, cook] = await harbour(t, "tea");
  const tab = await secondTab(cook);
  await button(tab, "Edit").click();
  await button(manager, "access away").click();
  await shows(tab, "#phase", ["No access"]);
  const editorStayed = await tab.locator("#editor").isVisible();
  await button(cook, "Log out").click();
  await button(manager, "access again").click();
  await shows(tab, ".notice:visible", ["You are no longer logged in as the harbour cook. Continue"]);
  assert.equal(editorStayed, false);
});

test("logging in elsewhere ends the browser's old session, and its tabs cannot write to the new shop", async (t) => {
  const login = await open(t, url);
  const tab = await login.context().newPage();
  await tab.goto(url);
  await button(tab, "harbour cook").click();
  await shows(tab, "#phase", ["Live"]);
  await button(login, "market cook").click();
  await shows(login, "#phase", ["Live"]);
  await tab.getByText("no longer logged in").waitFor();
  assert.equal(await put(tab, "/shops/harbour/orders/1", { item: "stray", stage: "new" }), 403);
});

test("a tab with a broken connection is told of a logout, keeps nothing for the next user, and cannot end their session", async (t) => {
  const [, cook] = await harbour(t, "tea");
  const tab = await secondTab(cook);
  const oldLogin = await button(tab, "Log out").getAttribute("value");
  await tab.getByLabel("New order").fill("a secret");
  await tab.evaluate(BREAK_CONNECTION);
  await shows(tab, "#phase", ["Reconnecting…"]);
  await button(cook, "Log out").click();
  await becomes(tab, "document.body.innerText.trim()", "You are no longer logged in as the harbour cook. Continue");
  assert.equal(await tab.locator("input, button, li").count(), 0);

  await button(cook, "market cook").click();
  await shows(cook, "#phase", ["Live"]);
  await status(tab, `/logout?login=${oldLogin}`, { method: "POST" });
  assert.equal(await status(cook, "/realtime/state/orders/market"), 200);
});
