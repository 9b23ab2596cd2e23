// The figures of the chosen topic's stream, from /admin/status.

import { chosen } from "./address.js";
import { Problem, call, poll } from "./api.js";
import { drawCharts } from "./chart.js";
import { byId, say } from "./dom.js";
import { bytes, count, duration, number, sentence } from "./format.js";
import { drawPostgres, postgresTrouble } from "./postgres.js";

const POLL_MS = 1000;

/** @param {Record<string, string>} texts By the id of the element, less its prefix. */
function fill(texts) {
  for (const [name, text] of Object.entries(texts)) byId(`stat-${name}`).textContent = text;
}

/** @type {(status: any, activity: any) => void} */
function draw(status, activity) {
  /** @type {{ topics: { name: string, stream: string }[], streams: any[] }} */
  const { topics, streams } = status;
  const stream = streams.find(({ name }) => name === topics.find((topic) => topic.name === chosen.topic)?.stream) ?? streams[0];
  const points = activity.streams[stream.name] ?? [];
  const onlyStream = streams.length === 1;
  const [retention = "Unlimited", ...limits] = [
    stream.max_age_seconds > 0 && duration(stream.max_age_seconds),
    stream.max_bytes > 0 && bytes(stream.max_bytes),
    stream.max_msgs > 0 && count(stream.max_msgs, "message"),
  ].filter((limit) => limit !== false);
  fill({
    head: String(stream.head),
    messages: stream.messages ? `${count(stream.messages, "message")}, ${bytes(stream.bytes)}` : "the stream is empty",
    first: stream.messages ? `from id ${stream.first_id}` : "",
    retention,
    limits: limits.length ? `or ${limits.join(", or ")}` : "no other limit",
    stream: onlyStream ? "" : ` of ${stream.name}`,
    // Only the bridge's totals are as fresh as this request. A stream's share comes from the last point.
    connections: number(onlyStream ? status.connections : points.at(-1)?.connections ?? 0),
    subscriptions: onlyStream ? `${count(status.subscriptions, "subscription")}, ` : "",
  });
  drawCharts(points);
  // `outbox` is the status of the whole Postgres relay.
  drawPostgres(status.outbox);
  say("version", status.version);
  say("rejected-total", status.rejected ? number(status.rejected) : "");
  const streamTroubles = streams.filter(({ ready }) => !ready).map(({ name, detail }) => `The bridge cannot follow the stream ${name}. ${sentence(detail)}`);
  const trouble = status.ready ? postgresTrouble(status.outbox) : "The bridge is not ready. /readyz gives the cause.";
  say("trouble", [...streamTroubles, trouble].join(" ").trim(), "warn");
}

/** Returns the first topic of the settings, if the API key allows. /schema has them only sorted by name. */
export const firstTopic = () => call("admin/status").then(({ topics }) => /** @type {string} */ (topics[0].name), () => undefined);

/** @param {AbortSignal} signal */
export function showStats(signal) {
  const done = new AbortController();
  poll(async () => {
    try {
      const [status, activity] = await Promise.all([call("admin/status"), call("admin/activity")]);
      if (signal.aborted) return;
      draw(status, activity);
      byId("stats").hidden = false;
    } catch (error) {
      if (signal.aborted) return;
      const keyRefused = error instanceof Problem && [401, 403].includes(error.status);
      say("trouble", `The stream's figures are not available. ${sentence(error)}`, keyRefused ? "info" : "warn");
      byId("stats").hidden = true;
      drawPostgres(undefined);
      if (keyRefused) done.abort();
    }
  }, POLL_MS, AbortSignal.any([signal, done.signal]));
}
