// Using the console as an operator does.
import assert from "node:assert/strict";
import { open } from "./browser.js";
import { eventually } from "./wait.js";

/** `page.requests` lists what the page asked for, and `page.errors` also has what its policy blocked. */
export async function openConsole(t, { url }, hash = "") {
  const page = await open(t, "about:blank");
  page.requests = [];
  page.on("request", (request) => page.requests.push(request.url()));
  page.on("console", (message) => /Content.Security|Trusted/.test(message.text()) && page.errors.push(message.text()));
  await page.goto(`${url}/console${hash}`);
  t.after(() => assert.deepEqual(page.errors, []));
  return page;
}

/** Waits until a visible element's text matches. */
export const says = (page, selector, pattern) => eventually(async () => {
  assert.ok(await page.locator(selector).isVisible(), `${selector} is hidden`);
  assert.match(await page.locator(selector).evaluate((element) => element.textContent), pattern);
});

export const tab = (page, name) => page.getByRole("tab", { name }).click();
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

export async function keys(page, ...names) {
  for (const name of names) await page.keyboard.press(name);
}

export async function publish(page, message) {
  await page.getByLabel("Message, or an array").fill(typeof message === "string" ? message : JSON.stringify(message));
  await press(page, "Publish");
}

export async function signIn(page, { key, token }) {
  await press(page, "Credentials");
  if (key !== undefined) await page.getByLabel("API key").fill(key);
  if (token !== undefined) await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

/** The whole numbers from one to the other, rising or falling, as text. */
export const range = (from, to) => Array.from({ length: Math.abs(to - from) + 1 }, (_, i) => String(from + i * Math.sign(to - from)));
