// The order board, started by the command in its README.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { becomes, open, shows } from "./support/browser.js";
import { root } from "./support/paths.js";
import { launch } from "./support/process.js";
import { eventually } from "./support/wait.js";

const prebuilt = process.env.JETBRIDGE_BIN ? ["-jetbridge", process.env.JETBRIDGE_BIN] : [];
const app = launch("go", ["run", "./examples/orderboard", "-listen", "127.0.0.1:0", ...prebuilt], { cwd: root });
after(() => app.kill("SIGINT"));
const url = await app.printed(/is at (\S+)\n/);

const button = (within, name) => within.getByRole("button", { name });
const card = (page, item) => page.locator("li", { hasText: item });
const board = (page, ...items) => shows(page, "li span", items);
const status = (page, path, request) => page.evaluate(async (args) => (await fetch(...args)).status, [path, request]);
const put = (page, path, value) => status(page, path, { method: "PUT", body: JSON.stringify(value) });

async function logIn(t, name) {
  const page = await open(t, url);
  await button(page, name).click();
  await shows(page, "#phase", ["live"]);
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
  await shows(tab, "#phase", ["live"]);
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

test("a double click or a retry after a lost reply adds an order once, and text typed during a save stays", async (t) => {
  const [, cook] = await harbour(t);
  const field = cook.getByLabel("New order");
  await field.fill("tea");
  await button(cook, "Add order").dblclick();
  await board(cook, "tea");

  await loseNextReply(cook);
  await order(cook, "soup");
  await shows(cook, "#trouble", ["soup: the app does not answer; try again"]);
  assert.equal(await field.inputValue(), "soup");
  await button(cook, "Add order").click();
  await shows(cook, "#trouble", [""]);

  await cook.route("**/shops/**", (route) => field.fill("half a pi").then(() => route.continue()), { times: 1 });
  await order(cook, "cake");
  await board(cook, "tea", "soup", "cake");
  await settles(cook, "tea", "soup", "cake");
  assert.equal(await field.inputValue(), "half a pi");
});

test("an item that is typed again after a lost reply is a new order", async (t) => {
  const [, cook] = await harbour(t);
  await loseNextReply(cook);
  await order(cook, "soup");
  await shows(cook, "#trouble", ["soup: the app does not answer; try again"]);
  await order(cook, "tea");
  await board(cook, "soup", "tea");
  await order(cook, "soup");
  await board(cook, "soup", "tea", "soup");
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

test("stale cards look it, a press on one brings no served order back, and the error goes when the board is live", async (t) => {
  const [manager, cook] = await harbour(t, "tea");
  // The hours of back-off keep the board stale while the app stays in reach.
  await cook.evaluate("Math.random = () => 20000, dispatchEvent(new Event('offline'))");
  await becomes(cook, "getComputedStyle(document.querySelector('li')).opacity", "0.5");
  await button(manager, "Serve").click();
  await board(manager);
  await button(cook, "Back").click();
  await shows(cook, "#trouble", ["tea: someone else changed that order first\n"]);
  await cook.evaluate("dispatchEvent(new Event('online'))");
  await shows(cook, "#phase, #trouble", ["live", ""]);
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
  await shows(cook, "#phase", ["failed"]);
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
  await shows(tab, "#phase", ["failed"]);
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
  await shows(tab, "#phase", ["live"]);
  await button(login, "market cook").click();
  await shows(login, "#phase", ["live"]);
  await tab.getByText("no longer logged in").waitFor();
  assert.equal(await button(tab, "Add order").isDisabled(), true);
  await tab.evaluate("item.value = 'stray', add.requestSubmit()");
  await shows(tab, "#trouble", ["stray: you have no access to this shop\n"]);
});
