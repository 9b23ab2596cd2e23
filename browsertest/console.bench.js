// How responsive the console is at 5,000 events a second, and on a large state. It drives Chromium directly, as
// Playwright has every WebSocket frame reported to it, which costs more than the page does.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { WebSocket } from "ws";
import { dev, insert } from "./support/bridge.js";
import { findChromium } from "./support/paths.js";
import { launch, scratch } from "./support/process.js";
import { eventually } from "./support/wait.js";

const RATE = 5000;
const SECONDS = 10;

/** Opens a page, and returns a function that calls its DevTools protocol, one call at a time. */
async function devTools(t, url) {
  const browser = launch(findChromium(), [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
    "--disable-sync", "--window-size=1280,800", "--remote-debugging-port=0", `--user-data-dir=${scratch()}`,
    ...(process.getuid() === 0 ? ["--no-sandbox"] : []), url,
  ]);
  t.after(() => browser.kill());
  const address = await browser.printed(/ws:\/\/(127\.0\.0\.1:\d+)\//);
  const socket = await eventually(async () => {
    const targets = await (await fetch(`http://${address}/json`)).json();
    return new WebSocket(targets.find(({ type }) => type === "page").webSocketDebuggerUrl);
  });
  await once(socket, "open");
  return async (method, params) => {
    socket.send(JSON.stringify({ id: 1, method, params }));
    return JSON.parse((await once(socket, "message"))[0]).result;
  };
}

for (const view of ["tail", "state"]) {
  test(view, async (t) => {
    const bridge = await dev(t);
    const call = await devTools(t, `${bridge.url}/console#view=${view}`);
    const evaluate = async (expression) => (await call("Runtime.evaluate", { expression, returnByValue: true })).result.value;
    const says = (id, pattern) => eventually(async () => assert.match(await evaluate(`document.getElementById("${id}").textContent`), pattern));
    await says("tail-empty", /Waiting/);
    await call("Performance.enable", { timeDomain: "threadTicks" });
    await evaluate("delays = []; last = performance.now(); setInterval(() => { delays.push(performance.now() - last - 10); last = performance.now(); }, 10)");

    await bridge.flood(RATE * SECONDS, RATE);
    const sent = performance.now();
    await says("tail-count", new RegExp(`^${(RATE * SECONDS).toLocaleString("en")} `));
    const behind = Math.round(performance.now() - sent);

    const delays = (await evaluate("delays")).sort((a, b) => a - b);
    const [median, p99, worst] = [0.5, 0.99, 1].map((part) => Math.round(delays[Math.ceil(part * delays.length) - 1]));
    const busy = (await call("Performance.getMetrics")).metrics.find(({ name }) => name === "TaskDuration").value;
    t.diagnostic(`a timer waited ${median} ms (median), ${p99} ms (p99), ${worst} ms (worst)`);
    t.diagnostic(`the main thread used ${busy.toFixed(1)} CPU-s in ${SECONDS} s, and showed the last event ${behind} ms after it was sent`);
  });
}

test("a million entities", async (t) => {
  const bridge = await dev(t);
  for (let from = 0; from < 1_000_000; from += 1000) await bridge.publish("orders/42", ...Array.from({ length: 1000 }, (_, i) => insert(from + i, { n: from + i })));
  const call = await devTools(t, "about:blank");
  await call("Performance.enable", { timeDomain: "threadTicks" });
  const started = performance.now();
  await call("Page.navigate", { url: `${bridge.url}/console#topic=orders&view=state` });
  const expression = 'document.getElementById("state-count")?.textContent ?? ""';
  await eventually(async () => assert.match((await call("Runtime.evaluate", { expression })).result.value, /^1,000,000 entities/));
  const seconds = (performance.now() - started) / 1000;
  const busy = (await call("Performance.getMetrics")).metrics.find(({ name }) => name === "TaskDuration").value;
  t.diagnostic(`the State view opened in ${seconds.toFixed(1)} s, and the main thread used ${busy.toFixed(1)} CPU-s`);
});
