// The stream's figures, from /admin/status.

import { Problem, call, poll } from "./api.js";
import { byId, say } from "./dom.js";
import { bytes, count, duration, number, sentence } from "./format.js";

const POLL_MS = 1000;

/** @param {Record<string, string>} texts By the id of the element, less its prefix. */
function fill(texts) {
  for (const [name, text] of Object.entries(texts)) byId(`stat-${name}`).textContent = text;
}

/**
 * @param {any} status
 * @param {number} rate
 */
function draw(status, rate) {
  const [retention = "Unlimited", ...limits] = [
    status.max_age_seconds > 0 && duration(status.max_age_seconds),
    status.max_bytes > 0 && bytes(status.max_bytes),
    status.max_msgs > 0 && count(status.max_msgs, "message"),
  ].filter((limit) => limit !== false);
  fill({
    head: String(status.head),
    rate: `${count(rate, "message")} a second`,
    messages: count(status.messages, "message"),
    bytes: status.messages ? `${bytes(status.bytes)}, from id ${status.first_id}` : "the stream is empty",
    retention,
    limits: limits.length ? `or ${limits.join(", or ")}` : "no other limit",
    connections: number(status.connections),
    subscriptions: count(status.subscriptions, "subscription"),
  });
  say("version", status.version);
  say("rejected-total", status.rejected ? number(status.rejected) : "");
  say("trouble", status.ready ? "" : "The bridge is not ready: it has lost the stream, or is shutting down.", "warn");
}

/** Returns the first topic of the settings, if the API key allows. /schema has them only sorted by name. */
export const firstTopic = () => call("admin/status").then(({ topics }) => /** @type {string} */ (topics[0].name), () => undefined);

/** @param {AbortSignal} signal */
export function showStats(signal) {
  /** @type {{ head: number, epoch: string, at: number } | undefined} */
  let last;
  const done = new AbortController();
  poll(async () => {
    try {
      const status = await call("admin/status");
      if (signal.aborted) return;
      const at = performance.now();
      const grown = last && last.epoch === status.epoch ? ((status.head - last.head) * 1000) / (at - last.at) : 0;
      last = { head: status.head, epoch: status.epoch, at };
      draw(status, Math.max(0, Math.round(grown)));
      byId("stats").hidden = false;
    } catch (error) {
      if (signal.aborted) return;
      const locked = error instanceof Problem && [401, 403].includes(error.status);
      say("trouble", `The stream's figures are not available. ${sentence(error)}`, locked ? "info" : "warn");
      byId("stats").hidden = true;
      if (locked) done.abort();
    }
  }, POLL_MS, AbortSignal.any([signal, done.signal]));
}
