// Small line charts of the last five minutes, from /admin/activity.

import { byId, say } from "./dom.js";
import { count, duration, number } from "./format.js";

/** @typedef {{ at: string, rate: number | null, connections: number, lag_seconds: number | null }} Point */

/** The width of a chart's viewBox, in which a unit is a second. */
const SECONDS = 300;
const HEIGHT = 30;
/** Points that are further apart are not joined: there was nothing to measure between them. */
const MAX_JOIN_SECONDS = 5;

/** @type {[id: string, measure: (point: Point) => number | null, format: (value: number) => string][]} */
const CHARTS = [
  ["rate", ({ rate }) => rate, (rate) => `${number(rate < 10 ? rate : Math.round(rate))}/s`],
  ["connections", ({ connections }) => connections, number],
  ["lag", ({ lag_seconds }) => lag_seconds, duration],
];

/** @param {Point[]} points Oldest first. */
export function drawCharts(points) {
  // The bridge's clock places the points, as the browser's may differ.
  const end = Date.parse(points.at(-1)?.at ?? "");
  for (const [id, measure, format] of CHARTS) {
    const values = points.flatMap((point) => {
      const value = measure(point);
      return value === null ? [] : [{ x: SECONDS - (end - Date.parse(point.at)) / 1000, value }];
    });
    const peak = Math.max(0, ...values.map(({ value }) => value));
    const path = values.map(({ x, value }, index) => {
      const at = `${x.toFixed(1)},${(HEIGHT * (1 - value / (peak || 1))).toFixed(1)}`;
      // A line of no length draws a lone point as a dot.
      return x - values[index - 1]?.x <= MAX_JOIN_SECONDS ? `L${at}` : `M${at}h0`;
    });
    const latest = values.at(-1);
    byId(`chart-${id}`).setAttribute("d", path.join(""));
    // stats.js writes the number of connections, as it may have a fresher one.
    if (id !== "connections") say(`stat-${id}`, latest?.x === SECONDS ? format(latest.value) : "–");
    byId(`peak-${id}`).textContent = latest ? `peak ${format(peak)}` : `none in ${count(SECONDS / 60, "minute")}`;
  }
}
