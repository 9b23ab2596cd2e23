import assert from "node:assert/strict";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { findChromium } from "./paths.js";
import { proxyWithoutUpgrades } from "./proxy.js";
import { PATIENCE_MS, eventually } from "./wait.js";

export { html, site } from "./site.js";

/**
 * How the pages of this run reach a bridge: `open` lets sockets through, `sse` forces Server-Sent Events on clients
 * that pass on `window.transport`, and `proxy` puts the browser behind a proxy that refuses upgrades.
 */
export const NETWORK = process.env.NETWORK ?? "open";
assert.ok(["open", "sse", "proxy"].includes(NETWORK), "NETWORK must be open, sse or proxy");

const proxy = NETWORK === "proxy" ? await proxyWithoutUpgrades() : undefined;
after(() => proxy?.close());

const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"], ignoreDefaultArgs: ["--disable-back-forward-cache"] });
after(() => browser.close());

/** Opens a page with cookies of its own. `page.errors` lists what it left uncaught. */
export async function open(t, url) {
  const context = await browser.newContext({ proxy: proxy && { server: proxy.server } });
  t.after(() => context.close());
  context.setDefaultTimeout(PATIENCE_MS);
  if (NETWORK === "sse") await context.addInitScript("window.transport = 'sse'");
  const page = await context.newPage();
  page.errors = [];
  page.on("pageerror", (error) => page.errors.push(error.message));
  await page.goto(url);
  return page;
}

/** Waits until an expression in the page has the value. */
export const becomes = (page, expression, want) => eventually(async () => assert.deepEqual(await page.evaluate(expression), want));

/** Waits until the elements that match a selector have these texts. */
export const shows = (page, selector, want) => eventually(async () => assert.deepEqual(await page.locator(selector).allTextContents(), want));
