// The messages that broke a rule, from /admin/rejected.

import { call, poll } from "./api.js";
import { MAX_ROWS, byId, element, explain } from "./dom.js";
import { clip, sentence } from "./format.js";

/** @typedef {{ id: number, nats_subject: string, reason: string, body?: string, body_base64?: string }} Rejected */

const POLL_MS = 2000;

/** @param {Rejected} message */
function row({ id, nats_subject, reason, body, body_base64 }) {
  return element("li", { className: "refusal" },
    element("code", { className: "quiet" }, `${id} · ${clip(nats_subject)}`),
    element("strong", {}, reason),
    element("pre", {}, clip(body_base64 ? `Not UTF-8. In base64: ${body_base64}` : body || "(empty)", 2000)),
  );
}

/** @param {AbortSignal} signal */
export function showRejected(signal) {
  let drawn = "";
  poll(async () => {
    try {
      /** @type {Rejected[]} */
      const rejected = (await call("admin/rejected")).rejected.slice(0, MAX_ROWS);
      const text = JSON.stringify(rejected);
      // Drawing the same rows again would clear what the reader has selected.
      if (signal.aborted || text === drawn) return;
      drawn = text;
      byId("rejected-rows").replaceChildren(...rejected.map(row));
      explain("rejected-empty", rejected.length ? "" : "Nothing was rejected", "A message that reaches NATS but breaks a rule is listed here, with the reason.");
    } catch (error) {
      if (signal.aborted) return;
      drawn = "";
      byId("rejected-rows").replaceChildren();
      explain("rejected-empty", "Cannot list rejected messages", sentence(error));
    }
  }, POLL_MS, signal);
}
