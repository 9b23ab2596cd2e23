// The messages that failed validation, from /admin/rejected.

import { call, poll } from "./api.js";
import { browse } from "./browse.js";
import { element, span } from "./dom.js";
import { clip, sentence } from "./format.js";

/** @typedef {{ id: number, nats_subject: string, reason: string, body?: string, body_base64?: string }} Rejected */

const POLL_MS = 2000;

/**
 * Returns the body, with a mark on the character that the reason points to.
 * @param {Rejected} message
 */
function markedBody({ reason, body, body_base64 }) {
  if (!body) return element("pre", {}, body_base64 ? `Not UTF-8. In base64: ${body_base64}` : "(empty)");
  const offset = Number(reason.match(/ at byte (\d+)/)?.[1] ?? Infinity);
  const { read } = new TextEncoder().encodeInto(body, new Uint8Array(Math.min(offset, 3 * body.length)));
  const [fault = ""] = body.slice(read, read + 2);
  return element("pre", {}, body.slice(0, read), ...(fault ? [element("mark", {}, fault)] : []), body.slice(read + fault.length));
}

/** @param {AbortSignal} signal */
export function showRejected(signal) {
  /** @type {Rejected[]} */
  let messages = [];
  /** @type {[string, string?]} */
  let whyEmpty = ["Reading the rejected messages"];

  const redraw = browse("rejected", {
    nouns: ["rejected message", "rejected messages"],
    items: () => messages,
    key: ({ id }) => String(id),
    text: ({ id, nats_subject, reason, body = "" }) => `${id} ${nats_subject} ${reason} ${body}`,
    summary: ({ id, nats_subject, reason, body = "" }) => [
      span("line", span("name", span("subject", clip(nats_subject))), span("id quiet", String(id))),
      span("reason", reason),
      span("line quiet", span("preview", clip(body))),
    ],
    detail: (message) => [markedBody(message)],
    whyEmpty: () => whyEmpty,
  }, signal);

  poll(async () => {
    try {
      /** @type {{ rejected: Rejected[] }} */
      const { rejected } = await call("admin/rejected");
      // A message keeps its object, and so its row.
      const known = new Map(messages.map((message) => [`${message.id} ${message.reason}`, message]));
      messages = rejected.map((message) => known.get(`${message.id} ${message.reason}`) ?? message).reverse();
      whyEmpty = ["No recent message was rejected", "A message that NATS stored but that failed validation is listed here, with the reason."];
    } catch (error) {
      messages = [];
      whyEmpty = ["Cannot list rejected messages", sentence(error)];
    }
    redraw();
  }, POLL_MS, signal);
}
